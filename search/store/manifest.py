"""Reading `run.json`, and naming the part of it that is missing or wrong."""

from collections.abc import Iterator, Mapping
from types import NoneType
from typing import Any

_NUMBER = (int, float)
# A dict gives keys that must be there, a list the shape of each item, and the rest are types.
_CONFIG = {
    "benchmark": [str],
    "algorithms": [{"name": str, "variant": str, "parameters": dict}],
    "seeds": [int],
    "objective": str,
    "budget": {"evaluations": (int, NoneType), "seconds": (*_NUMBER, NoneType)},
    "limits": {"seconds": _NUMBER, "memory_mb": int},
    "passes": [str],
    "program": {"args": str, "stdin": str, "inputs": list, "outputs": list},
    **dict.fromkeys(("copt", "target", "cpu", "sysroot", "engine", "check", "share"), str),
    "check_seconds": (*_NUMBER, NoneType),
    "exclude": list,
}
_NEEDED = {"format": int, "config": dict, "versions": {"llvm": str}}
_OPTIONAL = {"command": [str], "hardware": dict}


def require_readable(manifest: Any) -> None:
    """Raises `ValueError`. An analysis can do without a setting, but not with a wrong one."""
    _require(manifest, _NEEDED)
    _require(manifest, _present(_OPTIONAL, manifest))
    _require(manifest, {"config": _present(_CONFIG, manifest["config"])})


def require_resumable(manifest: Mapping[str, Any]) -> None:
    """Raises `ValueError`. A default in place of a lost setting would mix two runs in one."""
    _require(manifest, {"config": _CONFIG})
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
        for key, inner in shape.items():
            path = f"{name}.{key}" if name else key
            yield from _faults(value[key], inner, path) if key in value else [f"it has no {path}"]
