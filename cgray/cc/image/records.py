"""How each object was compiled, kept in the cache under a hash of the object."""

import contextlib
import json
import os
from pathlib import Path
from typing import NamedTuple

from cgray.base.files import cache_folder, digest, write_whole
from cgray.cc import compiler
from cgray.toolchain.command_line import Command, Input, Language


class Record(NamedTuple):
    compiler: str
    args: list[str]
    directory: str
    source: str
    language: Language
    started: float
    environment: dict[str, str]

    @classmethod
    def of(cls, program: str, command: Command, source: Input, started: float) -> "Record":
        language = command.language(source, program)
        assert language
        kept = command.without(lambda x: x.kind in ("input", "language", "output", "stage"))
        args = [word for argument in kept.arguments for word in argument.words]
        directory = str(command.directory)
        return cls(program, args, directory, source.path, language, started, environment())

    @property
    def path(self) -> Path:
        return Path(os.path.normpath(Path(self.directory, self.source)))


def environment() -> dict[str, str]:
    return {name: os.environ[name] for name in compiler.ENVIRONMENT if name in os.environ}


def keep(code: bytes, record: Record) -> None:
    name = digest(record.directory, record.source)
    write_whole(_folder(code) / name, json.dumps(record).encode(), durable=False)


def find(code: bytes, directory: Path, since: float) -> Record | None:
    """Two checkouts may build the same object, so the one nearest to the link is taken."""
    found = []
    for path in _folder(code).glob("[!.]*"):
        with contextlib.suppress(OSError, ValueError, TypeError):
            found.append(Record(*json.loads(path.read_bytes())))

    def nearness(record: Record) -> tuple[int, float]:
        return len(os.path.commonpath([record.directory, directory])), record.started

    return max((x for x in found if x.started >= since), key=nearness, default=None)


def _folder(code: bytes) -> Path:
    return cache_folder() / "objects" / digest(code)
