"""A clang command line, as an input to `make_benchmark`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from cgray.base.errors import UsageError
from cgray.programs.source import SourceFile
from cgray.toolchain import clang, command_line, zig

_LANGUAGES = ("c", "c++", "ir", "none")
# cgray chooses what clang writes, and where.
_NOT_FLAGS = ("input", "language", "output", "stage", "dependency")


@dataclass(frozen=True)
class ClangInvocation:
    """Clang's arguments: source files and their flags, without the program's name."""

    args: Sequence[str | os.PathLike[str]]
    system_includes: bool = True
    timeout: float = zig.TIMEOUT_SECONDS

    @classmethod
    def from_c_file(
        cls,
        path: str | os.PathLike[str],
        copt: Sequence[str] | None = None,
        system_includes: bool = True,
        timeout: float = zig.TIMEOUT_SECONDS,
    ) -> Self:
        return cls([*(copt or ()), Path(path)], system_includes, timeout)


def _word(arg: str | os.PathLike[str]) -> str:
    """An argument as text. A path object stays a file, even if its name starts like a flag."""
    return arg if isinstance(arg, str) else clang.as_argument(Path(arg))


def source_files(invocation: ClangInvocation) -> list[SourceFile]:
    if isinstance(invocation.args, str):
        raise TypeError("A ClangInvocation takes a list of arguments, not one string.")
    command = command_line.parse([_word(arg) for arg in invocation.args], Path())
    for language in (chosen := command.values("-x")):
        if language not in _LANGUAGES:
            raise UsageError(f"cgray compiles C and C++, not {language!r}.")
    if not (inputs := list(command.inputs())):
        raise UsageError(f"{invocation} names no source file.")
    flags = tuple(word for x in command.arguments if x.kind not in _NOT_FLAGS for word in x.words)
    return [
        SourceFile(
            Path(source.path).expanduser(),
            flags,
            invocation.system_includes,
            language=source.language if chosen else None,
        )
        for source in inputs
    ]
