"""The source of a user's algorithm, which a run keeps as text and never executes."""

import ast
import contextlib
import importlib.util
import inspect
import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

from cgray.base import plugins
from cgray.base.files import digest, write_whole
from search.algorithm import Algorithm
from search.store import schema

_OURS = ("search", "cgray", "builtins")
_MAIN = "__main__"
_MOST_BYTES = 16 << 20

Source = Mapping[str, bytes]
"""By the name of a module."""


def source_of(algorithm: Algorithm) -> Source:
    package = plugins.module_of(algorithm).partition(".")[0]
    source = source_of_code([type(algorithm), *(code := algorithm._cgray_code)], package)
    inputs = algorithm._cgray_inputs if code else {}
    return {**source, "_inputs": f"# {inputs}\n".encode()} if inputs else source


def source_of_code(code: Iterable[object], package: str = "") -> Source:
    """The user's modules that define this code, or that it uses. `package` is theirs if installed.

    A script or notebook also holds the experiment, so only the definitions in use are taken.
    """
    found: dict[str, bytes] = {}
    definitions: set[str] = set()
    waiting: list[object] = list(map(plugins.definition, code))
    seen: dict[int, object] = {}
    while waiting and sum(map(len, found.values())) < _MOST_BYTES:
        if id(item := waiting.pop()) in seen:
            continue
        seen[id(item)], name = item, _module_name(item)
        if name == _MAIN and not isinstance(item, ModuleType):
            definitions.update(_definition(item))
            definitions.update(_constants(item))
            waiting += _used_by(item)
        elif name not in found and (path := _users_file(name, package)):
            found[name] = path.read_bytes()
            waiting += [
                *vars(sys.modules[name]).values(),
                *_imported(sys.modules[name], found[name]),
            ]
    # A class's source already holds that of its methods.
    whole = sorted(x for x in definitions if not any(x != y and x in y for y in definitions))
    return found | ({_MAIN: "\n".join(whole).encode()} if any(whole) else {})


def hash_of(source: Source) -> str:
    """Line endings are left out, as a checkout may change them."""
    return digest(*((name, x.splitlines()) for name, x in sorted(source.items())))[:16]


def store(run: Path, source: Source) -> None:
    folder = run / schema.ALGORITHMS / hash_of(source)
    for name, text in source.items():
        if not (path := folder / f"{name}.py").exists():
            write_whole(path, text)


def _module_name(item: object) -> str:
    return item.__name__ if isinstance(item, ModuleType) else plugins.module_of(item)


def _users_file(module: str, package: str) -> Path | None:
    path = Path(getattr(sys.modules.get(module), "__file__", None) or "/")
    if (top := module.partition(".")[0]) in (*_OURS, _MAIN) or path.suffix != ".py":
        return None
    return path if (top == package or not plugins.is_installed(module)) and path.is_file() else None


def _definition(item: object) -> Iterator[str]:
    """A notebook has no source for a class, but has for its methods. `python -c` has neither."""
    with contextlib.suppress(OSError, TypeError):
        yield inspect.getsource(item) if isinstance(item, type | FunctionType) else ""
        return
    if isinstance(item, FunctionType):
        parts = [(x.co_code, x.co_names, _literals(x)) for x in _nested(item.__code__)]
        yield f"# {item.__qualname__} has no source. Its bytecode's hash is {digest(parts)}.\n"


def _used_by(item: object) -> list[object]:
    if isinstance(item, type):
        members = (getattr(x, "fget", getattr(x, "__func__", x)) for x in vars(item).values())
        # What `@dataclass` generates is no part of the user's source.
        own = (x for x in members if isinstance(x, FunctionType) and not _is_generated(x))
        return [*item.__bases__, *own]
    return list(_globals(item).values()) if isinstance(item, FunctionType) else [type(item)]


def _is_generated(method: FunctionType) -> bool:
    return method.__name__.startswith("__") and method.__code__.co_qualname != method.__qualname__


def _globals(function: FunctionType) -> dict[str, object]:
    names = {name for code in _nested(function.__code__) for name in code.co_names}
    return {x: function.__globals__[x] for x in sorted(names) if x in function.__globals__}


def _constants(item: object) -> Iterator[str]:
    """The global numbers, text and lists of those that a function uses."""
    for name, value in _globals(item).items() if isinstance(item, FunctionType) else ():
        with contextlib.suppress(TypeError, ValueError, RecursionError):
            json.dumps(value)
            yield f"{name} = {value!r}\n"


def _imported(module: ModuleType, text: bytes) -> Iterator[object]:
    """A constant that it imports from a module does not show where it came from."""
    with contextlib.suppress(SyntaxError, ValueError, ImportError):
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.ImportFrom):
                relative = "." * node.level + (node.module or "")
                yield sys.modules.get(importlib.util.resolve_name(relative, module.__package__))


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _literals(code: CodeType) -> list[object]:
    return [x for x in code.co_consts if not isinstance(x, CodeType | frozenset)]
