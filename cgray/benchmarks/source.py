"""Files on this machine, and reading them into a `Program` that any machine can compile."""

import codecs
import dataclasses
import errno
from dataclasses import dataclass, field
from pathlib import Path

from cgray.benchmarks.program import Program, Unit
from cgray.errors import BenchmarkInitError, UsageError
from cgray.toolchain import clang, linker, zig
from cgray.toolchain.execution import Execution

LANGUAGES: dict[str, clang.Language | None] = {
    ".c": "c",
    **dict.fromkeys((".cpp", ".cc", ".cxx", ".c++", ".C"), "c++"),
    ".ll": None,
    ".bc": None,
}
MAX_FILE_BYTES = 512 << 20


@dataclass(frozen=True)
class SourceFile:
    path: Path
    flags: tuple[str, ...] = ()
    system_includes: bool = True
    directory: Path | None = None
    """Where clang runs. Paths that are relative to it keep `__FILE__` the same on any machine."""


@dataclass(frozen=True)
class Source:
    """A benchmark that is not yet compiled. Several files are linked into one module."""

    name: str
    files: tuple[SourceFile, ...]
    execution: Execution = field(default_factory=Execution)

    def read(
        self,
        copt: tuple[str, ...] = (),
        level: clang.Level = "Oz",
        *,
        as_clang: bool = False,
        timeout: float = zig.TIMEOUT_SECONDS,
    ) -> Program:
        """`as_clang` gives `.ll` and `.bc` files the attributes that clang adds at `level`."""
        link_flags = (*self.execution.link_flags, *filter(linker.is_link_flag, copt))
        flags = tuple(flag for flag in copt if not linker.is_link_flag(flag))
        units = tuple(_read(file, flags, level, timeout) for file in self.files)
        execution = dataclasses.replace(self.execution, link_flags=link_flags)
        return Program(self.name, units, level, as_clang, execution)


def _read(file: SourceFile, copt: tuple[str, ...], level: clang.Level, timeout: float) -> Unit:
    path = (file.directory or Path()) / file.path
    if not path.is_file():
        raise FileNotFoundError(errno.ENOENT, "No such file", str(path))
    if path.suffix not in LANGUAGES:
        raise UsageError(f"{path} is not a .c, .cpp, .ll or .bc file.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise BenchmarkInitError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MiB.")
    data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    if not data.strip():
        raise BenchmarkInitError(f"{path} is empty.")
    flags = (*file.flags, *copt)
    if language := LANGUAGES[path.suffix]:
        data = clang.preprocess(
            file.path,
            language,
            flags,
            level,
            system_includes=file.system_includes,
            cwd=file.directory,
            timeout=timeout,
        )
    return Unit(str(file.path), language, data, flags)
