"""From what a user types as `benchmark=` to sources."""

import functools
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from cgray.benchmarks.source import LANGUAGES, Source, SourceFile
from cgray.errors import UsageError, unknown
from cgray.toolchain.execution import Execution

_PROGRAMS = Path(__file__).with_name("programs")


@functools.cache
def _manifest() -> Mapping[str, Any]:
    return tomllib.loads((_PROGRAMS / "programs.toml").read_text(encoding="utf-8"))


def _builtin(name: str) -> Source:
    entry = _manifest()[name]
    execution = Execution(
        args=tuple(entry.get("args", ())),
        stdin=(_PROGRAMS / entry["stdin"]).read_bytes() if "stdin" in entry else b"",
        inputs={Path(x).name: (_PROGRAMS / x).read_bytes() for x in entry.get("inputs", ())},
        outputs=tuple(entry.get("outputs", ())),
    )
    return Source(name, (SourceFile(Path(entry["source"]), directory=_PROGRAMS),), execution)


def is_collection(spec: str) -> bool:
    """Whether `spec` names a dataset or a folder, rather than one benchmark."""
    return spec == "builtin" or (spec not in _manifest() and Path(spec).expanduser().is_dir())


def count_sources(spec: str) -> int:
    return sum(1 for _ in find_sources(spec))


def find_sources(spec: str) -> Iterator[Source]:
    """Each source that a name, dataset, file or folder stands for, lazily and in a fixed order."""
    path = Path(spec).expanduser()
    if spec == "builtin":
        yield from map(_builtin, _manifest())
    elif spec in _manifest():
        yield _builtin(spec)
    elif path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.suffix in LANGUAGES)
        if not files:
            raise UsageError(f"{spec} holds no .c, .cpp, .ll or .bc file.")
        yield from (Source(str(file), (SourceFile(file),)) for file in files)
    elif path.is_file():
        yield Source(str(path), (SourceFile(path),))
    else:
        raise unknown(
            "benchmark", spec, [*_manifest(), "builtin"], "`cgray benchmarks` lists them."
        )
