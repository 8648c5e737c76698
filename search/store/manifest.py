"""Reading `run.json`, and naming the part of it that is missing or wrong."""

from collections.abc import Iterator, Mapping
from types import NoneType
from typing import Any

from search.store.keys import RESTORED, Key, Kind, OnResume, nested

# A shape is a type or a tuple of types, a list that holds the shape of each item, or a dict of
# the keys that must be there. The key `str` gives the shape of every value of a dict.
_SHAPES: dict[Kind, Any] = {
    Kind.TEXT: (str,),
    Kind.COMMAND_WORDS: (str,),
    Kind.LIST: [str],
    Kind.PATHS: [str],
    Kind.SEEDS: [int],
    Kind.MULTIPLES: {str: (int, float)},
    Kind.FLAG: (bool,),
    Kind.WHOLE: (int,),
    Kind.NUMBER: (int, float),
}


def _shape(key: Key) -> Any:
    # Earlier releases stored null for a key that may change, if it was of no use to the run.
    is_nullable = key.is_nullable or key.on_resume is OnResume.FREE
    shape = _SHAPES[key.kind]
    return (*shape, NoneType) if is_nullable and isinstance(shape, tuple) else shape


_CONFIG = nested({key.name: _shape(key) for key in RESTORED}) | {
    "algorithms": [{"name": str, "variant": str, "parameters": dict}]
}
_NEEDED = {"format": int, "config": dict, "versions": {"llvm": str}}
_OPTIONAL = {"command": [str], "hardware": dict}


def require_readable(manifest: Any) -> None:
    """Raises `ValueError`. An analysis accepts a missing setting, but not one of a wrong type."""
    _require(manifest, _NEEDED)
    _require(manifest, _present(_OPTIONAL, manifest))
    _require(manifest, {"config": _present(_CONFIG, manifest["config"])})


def require_resumable(manifest: Mapping[str, Any]) -> None:
    """Raises `ValueError` if a setting is lost, as its default would mix two runs in one."""
    needed = {key.name.partition(".")[0] for key in RESTORED if not key.is_optional}
    optional = _CONFIG.keys() - needed - {"algorithms"}
    _require(manifest, {"config": {x: _CONFIG[x] for x in _CONFIG if x not in optional}})
    for key in ("benchmark", "algorithms", "seeds", "passes"):
        if not manifest["config"][key] or "" in manifest["config"][key]:
            raise ValueError(f"config.{key} is empty")


def _present(shapes: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: shape for key, shape in shapes.items() if key in values}


def _require(manifest: Any, shape: Mapping[str, Any]) -> None:
    for fault in _faults(manifest, shape, ""):
        raise ValueError(fault)


def _faults(value: Any, shape: Any, name: str) -> Iterator[str]:
    if not isinstance(value, type(shape) if isinstance(shape, dict | list) else shape):
        yield f"{name or 'it'} holds the wrong kind of value"
    elif isinstance(shape, list):
        for item in value:
            yield from _faults(item, shape[0], name)
    elif isinstance(shape, dict):
        inners = dict.fromkeys(value, shape[str]) if str in shape else shape
        for key, inner in inners.items():
            path = f"{name}.{key}" if name else key
            yield from _faults(value[key], inner, path) if key in value else [f"it has no {path}"]
