"""Users' own classes, which a key names as `package:Class`."""

import functools
import importlib
import inspect
import re
import sys
import sysconfig
import traceback
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any, TypeVar

from cgray.base.errors import CgrayError, UsageError, unknown
from cgray.base.terminal import encodable

T = TypeVar("T")

_NAME = re.compile(r"[^\W\d][\w.]*:[^\W\d]\w*")


def is_class_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text))


def name_of(item: object) -> str:
    """The name of a function, of a class, or of any other object's class."""
    named = definition(item)
    return f"{named.__module__}:{named.__qualname__}"


def module_of(item: object) -> str:
    return str(definition(item).__module__)


def is_installed(module: str) -> bool:
    """Whether an installer put this loaded module where it is, as it may have on other machines."""
    path = Path(getattr(sys.modules.get(module), "__file__", None) or "/")
    places = (sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    return "site-packages" in path.parts or any(map(path.is_relative_to, places))


def definition(item: object) -> type | FunctionType:
    while isinstance(item, functools.partial | MethodType):
        item = item.func if isinstance(item, functools.partial) else item.__func__
    return item if isinstance(item, type | FunctionType) else type(item)


def failure(doing: str, error: BaseException) -> str:
    """What to log for an exception from a user's code."""
    if isinstance(error, CgrayError):
        return encodable(f"{doing} failed: {error}")
    place = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{place.filename}, line {place.lineno}"
    return encodable(f"{doing} raised {type(error).__name__}: {error} ({where})")


def find(name: str, role: str, kind: str) -> Any:
    """Import `package:name`. For messages, `role` is what it is for, and `kind` what it is."""
    module_name, _, attribute = name.partition(":")
    # The working folder goes last, so that a user's search.py or random.py hides no other module.
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        module = importlib.import_module(module_name)
    except (ImportError, SyntaxError) as error:
        raise UsageError(f"Could not import the {role} {name}: {error}.") from None
    if not hasattr(module, attribute):
        raise unknown(f"{kind} of {module_name}", attribute, dir(module))
    return getattr(module, attribute)


def find_class(name: str, base: type[T], shown_as: str) -> type[T]:
    """Import a subclass of `base`. Messages call the base `shown_as`, as in `search.Algorithm`."""
    found = find(name, base.__name__.lower(), "class")
    if not (isinstance(found, type) and issubclass(found, base)) or inspect.isabstract(found):
        (method,) = base.__abstractmethods__  # type: ignore[attr-defined]
        raise UsageError(f"{name} must be a subclass of {shown_as} that defines {method}().")
    return found
