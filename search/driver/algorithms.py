"""Finding algorithms by name, checking their parameters, and sending them to other machines."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from cgray.base import plugins
from cgray.base.errors import UsageError, unknown
from search.algorithm import Algorithm

BUILT_IN = {
    "random": "search.random:Random",
    "greedy": "search.greedy:Greedy",
    "evolutionary": "search.evolutionary:Evolutionary",
    "auto": "search.auto:Auto",
    "policy": "search.policy:Policy",
    "nevergrad": "search.nevergrad_peer:Nevergrad",
    "optuna": "search.optuna_peer:Optuna",
}
MAX_PARAMETER = 100_000


class Variant(NamedTuple):
    """An algorithm with one choice of its parameters."""

    name: str
    label: str
    """The parameters in which this algorithm differs from others of the same name."""
    algorithm: Algorithm


def find_class(name: str) -> type[Algorithm]:
    if ":" not in (full := BUILT_IN.get(name, name))[1:]:
        raise unknown("algorithm", name, BUILT_IN, "Name your own as package:Class.")
    return plugins.find_class(full, Algorithm, "search.Algorithm")  # type: ignore[type-abstract]


def name_of(algorithm: Algorithm, given: str = "") -> str:
    """A built-in's name, or else the path that was given, or else where its class is defined."""
    built_in = (name for name in BUILT_IN if _loaded(name) is type(algorithm))
    return next(built_in, given or plugins.name_of(algorithm))


def is_called(kind: type[Algorithm], name: str) -> bool:
    """Whether the name is a path to the class, or its own short name. Nothing is imported."""
    return _loaded(name) is kind or name == kind.__name__


def _loaded(name: str) -> object:
    module, _, attribute = BUILT_IN.get(name, name).partition(":")
    return getattr(sys.modules.get(module), attribute, None)


def parameters(algorithm: Algorithm) -> dict[str, Any]:
    fields = dataclasses.fields(algorithm)
    return algorithm._cgray_stored({x.name: getattr(algorithm, x.name) for x in fields if x.init})


def defaults(name: str) -> dict[str, Any]:
    """Those that are plain values. A user's class is never imported for this, and may have none."""
    try:
        kind = find_class(name) if name in BUILT_IN else _loaded(name)
    except UsageError:  # A peer's package is not installed here.
        return {}
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    return {x.name: x.default for x in fields if isinstance(x.default, int | float | str | None)}


def make(name: str, values: Mapping[str, Any]) -> Algorithm:
    try:
        return find_class(name)(**values)
    except TypeError as error:
        raise UsageError(f"Could not make the algorithm {name}: {error}.") from None


def variants(named: Sequence[tuple[str, Algorithm]]) -> tuple[Variant, ...]:
    found: dict[tuple[str, str], Variant] = {}
    for name, algorithm in named:
        _require_valid(name, algorithm)
        own = parameters(algorithm)
        others = [parameters(other) for other_name, other in named if other_name == name]
        label = label_of(own, others)
        if (name, label) in found:
            advice = " Give each a `name`." * ("name" in own)
            twice = f"The algorithm {name} {label} is given twice.{advice}"
            raise UsageError(twice.replace("  ", " "))
        found[name, label] = Variant(name, label, algorithm)
    return tuple(found.values())


def label_of(own: Mapping[str, Any], others: Sequence[Mapping[str, Any]]) -> str:
    """From an algorithm's parameters, and those of each of its name."""
    swept = [key for key in own if any(other.get(key) != own[key] for other in others)]
    return ",".join(f"{key}={own[key]}" for key in swept)


def _require_valid(name: str, algorithm: Algorithm) -> None:
    if type(algorithm).lookahead != algorithm.__dataclass_fields__["lookahead"].default:
        raise UsageError(f"{name} must set lookahead as a field: `lookahead: int` in a @dataclass.")
    checked = parameters(algorithm) if name in BUILT_IN else {"lookahead": algorithm.lookahead}
    for key, value in checked.items():
        kind = algorithm.__dataclass_fields__[key].type
        low, high = (0, 1) if kind is float else (1, MAX_PARAMETER)
        if kind in (int, float) and not low <= value <= high:
            raise UsageError(f"algorithm.{key} must be from {low} to {high}, not {value}.")


@contextlib.contextmanager
def sent_by_value(instances: Iterable[object]) -> Iterator[None]:
    """Have Ray send the code of users' classes and local modules, which other nodes lack."""
    import cloudpickle
    import ray.cloudpickle

    # A function or a model may be a large library's, which the nodes must have.
    own = (
        x
        for x in instances
        if x is not None and not (callable(x) and plugins.is_installed(plugins.module_of(x)))
    )
    packages = {plugins.module_of(x).partition(".")[0] for x in own}
    packages -= {"search", "cgray", "__main__"}
    modules = []
    for name, module in list(sys.modules.items()) if packages else ():
        if "." in name or name in ("search", "cgray", "__main__"):
            continue
        path = Path(getattr(module, "__file__", None) or "/")
        is_local = path.suffix == ".py" and path.is_relative_to(Path.cwd())
        if name in packages or (is_local and not plugins.is_installed(name)):
            modules.append(module)
            for pickler in (cloudpickle, ray.cloudpickle):
                pickler.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in set(modules):
            for pickler in (cloudpickle, ray.cloudpickle):
                pickler.unregister_pickle_by_value(module)
