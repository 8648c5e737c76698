"""A clang command line, as an input to `make_benchmark`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from cgray.base.errors import UsageError
from cgray.programs.source import SourceFile
from cgray.toolchain import clang, zig

# cgray chooses what clang writes, and where.
_OUTPUT = {"-c", "-S", "-E", "-emit-llvm", "-M", "-MM", "-MD", "-MMD", "-MP"}
_OUTPUT_WITH_VALUE = {"-o", "-MF", "-MT", "-MQ"}
_JOINABLE = {"-x", "-l", "-L"}
_WITH_VALUE = {
    *("-D", "-U", "-I", "-idirafter", "-imacros", "-include", "-iquote", "-isysroot", "-isystem"),
    *("-mllvm", "--param", "--sysroot", "-target", "-Xassembler", "-Xclang", "-Xpreprocessor"),
}
_LANGUAGES: dict[str, clang.Language | None] = {"c": "c", "c++": "c++", "ir": None, "none": None}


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
    """A path object is a file, even if its name starts like a flag."""
    return arg if isinstance(arg, str) else clang.as_argument(Path(arg))


def source_files(invocation: ClangInvocation) -> list[SourceFile]:
    if isinstance(invocation.args, str):
        raise TypeError("A ClangInvocation takes a list of arguments, not one string.")
    flags: list[str] = []
    files: list[tuple[Path, clang.Language | None]] = []
    language = None
    words = map(_word, invocation.args)
    for word in words:
        if word in _JOINABLE:
            word += next(words, "")
        if word in _OUTPUT_WITH_VALUE:
            next(words, "")
        elif word in _WITH_VALUE:
            flags += [word, next(words, "")]
        elif word.startswith("-x"):
            if word[2:] not in _LANGUAGES:
                raise UsageError(f"cgray compiles C and C++, not {word[2:]!r}.")
            language = _LANGUAGES[word[2:]]
        elif not word.startswith("-"):
            files.append((Path(word).expanduser(), language))
        elif word not in _OUTPUT:
            flags.append(word)
    if not files:
        raise UsageError(f"{invocation} names no source file.")
    return [
        SourceFile(path, tuple(flags), invocation.system_includes, language=language)
        for path, language in files
    ]
