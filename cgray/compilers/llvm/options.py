"""LLVM's numeric and global options as parameters. `options.toml` lists those that are offered."""

import functools
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cgray.base.choice import cached_per_engine, using
from cgray.base.errors import UsageError, unknown
from cgray.base.files import cached, digest
from cgray.compilers.parameters import Choice, Flag, Integer, Parameter, Value, setting
from cgray.programs.benchmark import Benchmark
from cgray.toolchain import clang, triples, zig

_LISTED = re.compile(r"^ +--?([\w-]+)(?:=<(\w+)>)? ", re.MULTILINE)
_LARGEST = 2**31 - 1
# Numbers that a user may not add, as they bear on hardening, the ABI, floating point or debugging.
_NOT_HEURISTIC = re.compile(
    r"stack|ssp|san(-|$)|cfi|align|section|small-data|(^|-)(fp|float|abi)(-|$)|bisect|debug|stress"
    r"|vector-bits|print|dump"
)


def offered(benchmark: Benchmark) -> dict[str, Parameter]:
    """The default set, with the ranges that are worth searching."""
    level, found = benchmark.level, {}
    for name, entry in _catalogue().items():
        if (level in entry or level in entry.get("levels", level)) and not _refusal(
            benchmark, name
        ):
            found[name] = _parameter(entry | entry.get(level, {}))
    return found


def widest(benchmark: Benchmark, name: str) -> Parameter:
    if refusal := _refusal(benchmark, name):
        raise refusal
    known = _parameter(_catalogue()[name]) if name in _catalogue() else Integer(0, 0)
    if not isinstance(known, Integer):
        return known
    with using(benchmark.engine):
        is_signed = _listed()[name] in ("int", "long")
    return Integer(-_LARGEST * is_signed, _LARGEST, known.default)


@functools.cache
def for_functions() -> dict[str, Parameter]:
    """Those that a function's own passes may have."""
    return {name: _parameter(x) for name, x in _catalogue().items() if "read_by" in x}


def readers() -> dict[str, str]:
    """For each of those, an action that reads it."""
    return {name: _catalogue()[name]["read_by"] for name in for_functions()}


def is_catalogued(name: str) -> bool:
    return name in _catalogue()


def for_optimiser(values: Mapping[str, Value]) -> dict[str, Value]:
    """Those that may change the IR. A user's own option may belong to either stage."""
    return {name: x for name, x in values.items() if _stage(name) in ("optimiser", "")}


def for_generator(values: Mapping[str, Value]) -> dict[str, Value]:
    return {name: x for name, x in values.items() if _stage(name) != "optimiser"}


def features(values: Mapping[str, Value]) -> tuple[str, ...]:
    """As the attribute `target-features` has them."""
    chosen = ((name, x) for name, x in values.items() if _stage(name) == "feature")
    return tuple(f"{'+' if is_on else '-'}{name}" for name, is_on in chosen)


def llvm_options(values: Mapping[str, Value]) -> tuple[str, ...]:
    return tuple(f"-{setting(name, x)}" for name, x in values.items() if _stage(name) != "feature")


def clang_flags(values: Mapping[str, Value]) -> tuple[str, ...]:
    switches = (f"-m{'no-' * (x[0] == '-')}{x[1:]}" for x in features(values))
    return (*(word for option in llvm_options(values) for word in ("-mllvm", option)), *switches)


def _stage(name: str) -> str:
    return _catalogue().get(name, {}).get("stage", "")


def _refusal(benchmark: Benchmark, name: str) -> UsageError | None:
    entry = _catalogue().get(name, {})
    given = {option.lstrip("-").partition("=")[0] for option in benchmark.target.options}
    if name in given or {f"-m{name}", f"-mno-{name}"}.intersection(benchmark.flags):
        return UsageError(f"The program's own flags set {name}, so it is not searched.")
    if not triples.Triple.parse(benchmark.target.triple).family.startswith(entry.get("family", "")):
        return UsageError(f"The parameter {name} does not apply to {benchmark.target.triple}.")
    if entry.get("stage") == "feature":
        return None
    with using(benchmark.engine):
        listed = _listed()
    if name not in listed:
        return unknown("parameter of clang", name, [*_catalogue(), *listed])
    if not entry and (
        listed[name] not in ("int", "uint", "long", "ulong") or _NOT_HEURISTIC.search(name)
    ):
        return UsageError(f"LLVM's {name} is not known to leave meaning, ABI and hardening alone.")
    return None


def _parameter(entry: Mapping[str, Any]) -> Parameter:
    if "range" in entry:
        return Integer(entry["range"][0], entry["range"][1], entry.get("default"))
    if "choices" in entry:
        return Choice(tuple(entry["choices"]), entry.get("default"))
    return Flag(entry["default"])


@functools.cache
def _catalogue() -> dict[str, dict[str, Any]]:
    stages = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {name: x | {"stage": stage} for stage in stages for name, x in stages[stage].items()}


@cached_per_engine
def _listed() -> dict[str, str]:
    """Every option of the engine's LLVM, and the type of its value."""
    args = [clang.program(), f"--target={triples.host()}", "-mllvm", "-help-list-hidden"]
    args += ["-c", "-xc", "-", "-o", "-"]
    key = digest(args, clang.version())
    text = cached("options", key, lambda: zig.run(args, doing="list LLVM's options").stdout)
    return dict(_LISTED.findall(text.read_text(errors="replace")))
