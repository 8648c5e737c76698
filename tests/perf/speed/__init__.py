"""The programs that searches for run time are tuned on (`train`) and judged on (`test`).

Each is one translation unit: a driver that includes a third-party library's sources. Those are
downloaded into cgray's cache on first use, and `corpus.toml` credits them. Link with -lm.
"""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from corpus.download import sources

from cgray.base.errors import unknown
from cgray.base.files import cached, digest

from . import inputs

__all__ = ["SPLITS", "Input", "Program", "names", "program"]

_HERE = Path(__file__).absolute().parent
_MANIFEST = tomllib.loads((_HERE / "corpus.toml").read_text(encoding="utf-8"))
_ENTRIES = {name: entry for split in _MANIFEST.values() for name, entry in split.items()}
SPLITS = tuple(_MANIFEST)


class Input(NamedTuple):
    args: tuple[str, ...]
    stdin: Path


class Program(NamedTuple):
    source: Path
    flags: tuple[str, ...]
    tuning: Input
    reporting: Input


def names(split: str) -> list[str]:
    if split not in _MANIFEST:
        raise unknown("set of programs", split, _MANIFEST)
    return list(_MANIFEST[split])


def program(name: str) -> Program:
    if name not in _ENTRIES:
        raise unknown("program", name, _ENTRIES)
    entry = _ENTRIES[name]
    folder = sources(entry["archive"], entry["sha256"])
    flags = (
        *(f"-I{folder / path}" for path in entry["include"]),
        *(f"-D{macro}" for macro in ("NDEBUG", *entry.get("define", ()))),
    )
    [source] = (_HERE / "drivers").glob(f"{name}.c*")
    return Program(source, flags, _input(entry["tuning"]), _input(entry["reporting"]))


def _input(entry: Mapping[str, Any]) -> Input:
    if "script" in entry:
        text = (_HERE / "scripts" / entry["script"]).read_bytes()
        path = cached("speed", f"{digest(text)}-{entry['script']}", lambda: text)
    else:
        name = entry["generator"]
        key = f"{digest(Path(inputs.__file__).read_bytes())}-{name}"
        path = cached("speed", key, lambda: getattr(inputs, name)(Random(name)))
    return Input((str(entry["rounds"]),), path)
