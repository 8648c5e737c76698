"""Random runnable C programs from csmith, named by their seeds."""

import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from cgray.base.errors import BenchmarkInitError, UsageError
from cgray.base.files import cached, digest
from cgray.datasets.dataset import Dataset, NotFound
from cgray.programs.source import Source, SourceFile

TIMEOUT_SECONDS = 120.0
_SEEDS = range(1 << 32)


class Csmith(Dataset):
    name = "generator://csmith-v0"
    description = "Random runnable C programs, by seed; needs csmith"
    license = "BSD-2-Clause"
    _endless = True

    @property
    def installed(self) -> bool:
        return _installation() is not None

    def install(self, *archives: str | os.PathLike[str]) -> None:
        super().install(*archives)
        _require()

    def _members(self) -> range:
        _require()
        return _SEEDS

    def _has(self, member: str) -> bool:
        return member.isdecimal() and int(member) in _SEEDS

    def _find(self, member: str) -> Source:
        if not self._has(member):
            raise NotFound(f"A csmith seed is a number from 0 to {_SEEDS[-1]}, unlike {member!r}.")
        return self._source(str(int(member)))

    def _source(self, member: str) -> Source:
        program, headers = _require()
        file = SourceFile(
            Path(f"csmith-{member}.c"),
            ("-I.", "-Wno-incompatible-pointer-types"),
            directory=headers,
            generate=functools.partial(_generate, program, member),
        )
        return Source(self._uri(member), (file,))


def _installation() -> tuple[Path, Path] | None:
    if not (found := shutil.which("csmith")):
        return None
    program = Path(found).resolve()
    include = program.parents[1] / "include"
    headers = [*include.glob("csmith*/csmith.h"), *include.glob("csmith.h")]
    return (program, max(headers).parent) if headers else None


def _require() -> tuple[Path, Path]:
    if found := _installation():
        return found
    raise UsageError(
        "The csmith dataset needs csmith on PATH, with its headers. "
        "On Debian or Ubuntu: apt install csmith libcsmith-dev"
    )


def _generate(program: Path, seed: str) -> bytes:
    def run() -> bytes:
        with tempfile.TemporaryDirectory(prefix="cgray-") as scratch:  # It writes platform.info.
            try:
                command = [str(program), "--seed", seed]
                return subprocess.check_output(command, cwd=scratch, timeout=TIMEOUT_SECONDS)
            except subprocess.SubprocessError as error:
                raise BenchmarkInitError(f"csmith failed: {error}") from None

    return cached("csmith", f"{digest(program, program.stat().st_mtime, seed)}.c", run).read_bytes()
