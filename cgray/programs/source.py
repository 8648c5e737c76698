"""Files on this machine, and reading them into a `Program` that any machine can compile."""

import codecs
import dataclasses
import difflib
import errno
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from cgray.base.errors import BenchmarkInitError, CgrayError, UsageError
from cgray.programs.program import Program
from cgray.programs.unit import TranslationUnit
from cgray.programs.weak_baselines import warn_if_never_inlined
from cgray.toolchain import clang, front_end, zig
from cgray.toolchain.command_line import split_link_flags
from cgray.toolchain.execution import Execution

LANGUAGES: dict[str, clang.Language | None] = {
    ".c": "c",
    **dict.fromkeys((".cpp", ".cc", ".cxx", ".c++", ".C", ".CPP", ".CC", ".CXX"), "c++"),
    **dict.fromkeys((".ll", ".bc", ".LL", ".BC"), None),
}
MAX_FILE_BYTES = 512 << 20


class MissingFile(CgrayError, FileNotFoundError):
    def __str__(self) -> str:
        return str(self.strerror)


@dataclass(frozen=True)
class SourceFile:
    path: Path
    flags: tuple[str, ...] = ()
    system_includes: bool = True
    directory: Path | None = None
    """Where clang runs. Paths that are relative to it keep `__FILE__` the same on any machine."""
    language: clang.Language | None = None
    """The file's language, if its suffix should not decide."""
    generate: Callable[[], bytes] | None = None
    """Makes the text of a source that is not on disk. The path then only names it."""
    preprocessing: tuple[str, ...] = ()
    """Flags for the preprocessor alone. They name folders here, so they stay out of the unit."""


@dataclass(frozen=True)
class Source:
    """A benchmark that is not yet compiled. Several files are linked into one module."""

    name: str
    files: tuple[SourceFile, ...]
    execution: Execution = field(default_factory=Execution)
    _is_compiled_at_level = False
    """Whether `_program` gives IR that clang has just made, which needs no more attributes."""

    def read(
        self,
        copt: tuple[str, ...] = (),
        level: clang.Level = "Oz",
        *,
        as_clang: bool = False,
        timeout: float = zig.TIMEOUT_SECONDS,
    ) -> Program:
        """`as_clang` gives `.ll` and `.bc` files the attributes that clang adds at `level`."""
        program = self._program(copt, level, timeout)
        return dataclasses.replace(program, as_clang=as_clang and not self._is_compiled_at_level)

    def _program(self, copt: tuple[str, ...], level: clang.Level, timeout: float) -> Program:
        link_flags = list(self.execution.link_flags)
        extra_flags, extra_link_flags = split_link_flags(copt)
        units = []
        for file in self.files:
            flags, for_linker = split_link_flags(file.flags)
            link_flags += for_linker
            units.append(_read(file, flags + extra_flags, level, timeout))
            if not units[-1].language:
                # A dataset gets one warning, and not one for each of its members.
                dataset = re.match(r"benchmark://[^/]+(?=/)", self.name)
                name = f"A member of {dataset[0]}" if dataset else str(file.path)
                warn_if_never_inlined(name, units[-1].data, timeout)
        link_flags += extra_link_flags
        execution = dataclasses.replace(self.execution, link_flags=tuple(link_flags))
        return Program(self.name, tuple(units), level, False, execution)


def require_file(path: Path) -> Path:
    if path.is_file():
        return path
    if path.exists():
        raise MissingFile(errno.ENOENT, f"{path} is not a regular file.", str(path))
    near = difflib.get_close_matches(path.name, [other.name for other in path.parent.glob("*")])
    guess = f" Did you mean {' or '.join(str(path.parent / x) for x in near)}?" if near else ""
    raise MissingFile(errno.ENOENT, f"No such file: {path}.{guess}", str(path))


def read_file(path: Path) -> bytes:
    front_end.require_size(require_file(path), MAX_FILE_BYTES)
    try:
        return path.read_bytes()
    except OSError as error:
        raise BenchmarkInitError(f"Could not read {path}: {error.strerror}.") from None


def read_source(file: SourceFile) -> tuple[clang.Language | None, bytes]:
    """The file's language and text. It refuses a file that no compiler should be given."""
    path = (file.directory or Path()) / file.path
    language = file.language or LANGUAGES.get(path.suffix)
    if not file.generate:
        limit = front_end.MAX_SOURCE_BYTES if language else front_end.MAX_IR_BYTES
        front_end.require_size(path, limit)
    data = (file.generate() if file.generate else read_file(path)).removeprefix(codecs.BOM_UTF8)
    if not file.language and path.suffix not in LANGUAGES:
        raise UsageError(f"{path} is not a .c, .cpp, .ll or .bc file.")
    if not data.strip():
        raise BenchmarkInitError(f"{path} is empty.")
    return language, data


def _read(
    file: SourceFile, flags: tuple[str, ...], level: clang.Level, timeout: float
) -> TranslationUnit:
    language, data = read_source(file)
    if language:
        data = clang.preprocess(
            file.path,
            language,
            (*file.preprocessing, *flags),
            level,
            text=data if file.generate else None,
            system_includes=file.system_includes,
            cwd=file.directory,
            timeout=timeout,
        )
    return TranslationUnit(str(file.path), language, data, flags)
