"""The programs that come with cgray."""

import functools
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cgray.datasets.dataset import Dataset
from cgray.programs.source import Source, SourceFile
from cgray.toolchain.execution import Execution

_PROGRAMS = Path(__file__).with_name("programs")


@functools.cache
def manifest() -> Mapping[str, Any]:
    return tomllib.loads((_PROGRAMS / "programs.toml").read_text(encoding="utf-8"))


class Builtin(Dataset):
    name = "benchmark://builtin"
    description = "Runnable C and C++ programs written for cgray; not cBench's"

    def _members(self) -> list[str]:
        return list(manifest())

    def _source(self, member: str) -> Source:
        entry = manifest()[member]
        execution = Execution(
            args=tuple(entry.get("args", ())),
            stdin=(_PROGRAMS / entry["stdin"]).read_bytes() if "stdin" in entry else b"",
            inputs={Path(x).name: (_PROGRAMS / x).read_bytes() for x in entry.get("inputs", ())},
            outputs=tuple(entry.get("outputs", ())),
        )
        return Source(member, (SourceFile(Path(entry["source"]), directory=_PROGRAMS),), execution)
