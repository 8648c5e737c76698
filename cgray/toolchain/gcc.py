"""Finding and running an installed GCC, native or cross."""

import functools
import os
import re
import shutil
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cgray.base import bounded, scratch
from cgray.base.errors import CgrayError, CompileError, UsageError
from cgray.toolchain import front_end, triples, zig

OLDEST = 10

_DIAGNOSTIC_LINES = 12
# The limit also holds for the compiler proper, which the driver starts. Its help is read in
# English, and the two variables would have it write to a build's dependency files.
_LAUNCH = 'ulimit -v "$0"; unset DEPENDENCIES_OUTPUT SUNPRO_DEPENDENCIES; LC_ALL=C exec "$@"'
_NO_MEMORY = re.compile(r"out of memory allocating|virtual memory exhausted")
_INSTRUCTION_SETS = ("rv32", "rv64", "armv")


class OutOfMemory(CompileError):
    pass


@dataclass(frozen=True)
class Gcc:
    """One build of GCC. It can go to another machine, which must have the same."""

    name: str
    """A name on PATH, or else an absolute path."""
    version: str
    """With its distributor's revision, as `gcc -v` gives it."""
    triple: str

    def __str__(self) -> str:
        return f"GCC {self.version} for {self.triple}"

    @property
    def major(self) -> int:
        return int(self.version.partition(".")[0].partition("-")[0])

    @property
    def path(self) -> str:
        """Where this machine has it. Raises `CgrayError` if it has none, or another."""
        return _located(self, os.environ.get("PATH"))

    def run(
        self,
        args: Sequence[str | Path],
        *,
        doing: str,
        stdin: bytes = b"",
        cwd: Path | None = None,
        output: int | None = None,
    ) -> tuple[bytes, str]:
        """Its standard output and error. Errors begin "Could not `doing`"."""
        return _run([self.path, *args], doing, stdin, cwd, output)

    def asked(self, option: str) -> str:
        """What an option such as `-print-prog-name=ar` prints."""
        return _asked(self.path, option)

    def tool(self, name: str) -> str:
        """One of the binutils that go with it."""
        found = self.asked(f"-print-prog-name={name}")
        beside = shutil.which(f"{self.triple}-{name}")
        return found if "/" in found else beside or found

    def run_tool(self, name: str, args: Sequence[str | Path], *, doing: str) -> bytes:
        return _run([self.tool(name), *args], doing)[0]

    def outputs(
        self,
        args: Sequence[str],
        *,
        doing: str,
        stdin: bytes = b"",
        cwd: Path | None = None,
        beside: Mapping[str, bytes] = {},
    ) -> dict[str, bytes]:
        """Compile to an object, and give it and its side files by suffix.

        With files that must lie `beside` it, it runs elsewhere, and debug information names `cwd`.
        """
        with scratch.folder() as folder:
            for name, data in beside.items():
                (folder / name).write_bytes(data)
            if beside:
                args, cwd = [*args, f"-fdebug-prefix-map={folder}={cwd or '.'}"], folder
            self.run(
                [*args, "-pipe", "-c", "-o", folder / "unit.o"], doing=doing, stdin=stdin, cwd=cwd
            )
            return {path.suffix: path.read_bytes() for path in folder.iterdir()}

    def macros(self, flags: Sequence[str]) -> dict[str, str]:
        text = self.run(
            [*flags, "-E", "-dM", "-xc", "-"], doing=f"use these flags with {self.name}"
        )
        return dict(re.findall(r"^#define (\S+) ?(.*)$", text[0].decode(errors="replace"), re.M))

    def triple_for(self, flags: Sequence[str]) -> str:
        """One GCC serves both widths of x86 and of RISC-V."""
        macros, (architecture, _, rest) = self.macros(flags), self.triple.partition("-")
        if "__riscv_xlen" in macros:
            architecture = f"riscv{macros['__riscv_xlen']}"
        return f"{'i686' if '__i386__' in macros else architecture}-{rest}"


def find(name: str) -> Gcc:
    """Raises `UsageError` unless `name` is a GCC that is new enough."""
    if not (path := shutil.which(os.path.expanduser(name))):  # noqa: PTH111  This never raises.
        raise UsageError(f"The compiler {name} is not installed. Put it on PATH, or give its path.")
    if not (found := _identify(os.path.abspath(path))):  # noqa: PTH100  It keeps links.
        raise UsageError(
            f"{name} is not a GCC. For cgray's own clang give compiler=clang, and for an "
            "installed one add engine=system."
        )
    gcc = Gcc(os.path.abspath(path) if "/" in name else name, *found)  # noqa: PTH100
    if gcc.major < OLDEST:
        raise UsageError(f"{name} is {gcc}, and cgray needs GCC {OLDEST} or later.")
    return gcc


def describe(name: str) -> str:
    """What this machine has under a name. Another machine may keep a path's file elsewhere."""
    path = shutil.which(name) or shutil.which(Path(name).name)
    found = path and _identify(path)
    return str(Gcc(name, *found)) if found else "missing"


def cross_flags(gcc: Gcc, target: str, cpu: str, sysroot: Sequence[str]) -> tuple[str, ...]:
    """GCC's flags for `target` and `cpu`. A GCC has one target, which those keys only refine."""
    own, wanted = triples.Triple.parse(gcc.triple), triples.Triple.parse(target or gcc.triple)
    flags = [*sysroot, *["-mfloat-abi=hard"] * target.endswith("eabihf")]
    if cpu == "native":  # Named, or each node of a cluster would take it to mean its own.
        listed = gcc.run(["-march=native", "-Q", "--help=target"], doing="use cpu=native")[0]
        cpu = re.findall(r"^\s*-march=\s+(\S+)", listed.decode(), re.MULTILINE)[0]
    if cpu:
        by_march = own.family.startswith("x86") or cpu.startswith(_INSTRUCTION_SETS)
        flags.append(f"{'-march=' if by_march else '-mcpu='}{cpu}")
        flags += ["-mabi=ilp32" + "e" * cpu.startswith("rv32e")] * cpu.startswith("rv32")
    try:
        actual = triples.Triple.parse(gcc.triple_for(flags))
    except CompileError as error:
        raise UsageError(f"cpu={cpu} does not suit {gcc.name}: {error.reason}") from None
    if target and (wanted[:2] != actual[:2] or (re.match(r"(thumb|arm)v", target) and not cpu)):
        raise UsageError(
            f"{gcc.name} builds for {gcc.triple}, so target={target} can't apply. Name a cross "
            "compiler and its core, as in compiler=arm-none-eabi-gcc cpu=cortex-m4."
        )
    return tuple(flags)


@functools.lru_cache(maxsize=64)
def _located(gcc: Gcc, _search_path: str | None) -> str:
    if (here := describe(gcc.name)) != str(gcc):
        raise CgrayError(f"{gcc.name} must be {gcc}, and on {socket.gethostname()} it is {here}.")
    return shutil.which(gcc.name) or shutil.which(Path(gcc.name).name) or gcc.name


@functools.lru_cache(maxsize=64)
def _asked(path: str, option: str) -> str:
    return os.fsdecode(_run([path, option], f"start {path}")[0]).strip()


def _identify(path: str) -> tuple[str, str] | None:
    status = Path(path).stat()
    return _version_and_triple(path, status.st_size, status.st_mtime_ns)


@functools.lru_cache(maxsize=64)
def _version_and_triple(path: str, *_stamp: int) -> tuple[str, str] | None:
    try:
        said = _run([path, "-v"], f"start {path}")[1]
    except CompileError:
        return None
    version = re.search(r"^gcc version (\d.*?)\s*$", said, re.MULTILINE)
    triple = re.search(r"^Target: (\S+)", said, re.MULTILINE)
    return (version[1], triple[1]) if version and triple else None


def _run(
    command: Sequence[str | Path],
    doing: str,
    stdin: bytes = b"",
    cwd: Path | None = None,
    output: int | None = None,
) -> tuple[bytes, str]:
    seconds, memory = front_end.limits(zig.TIMEOUT_SECONDS)
    launch = ["/bin/sh", "-c", _LAUNCH, str(memory >> 10), *command]
    try:
        done = bounded.run(launch, stdin=stdin, cwd=cwd, timeout=seconds, output=output)
    except bounded.OverLimit as over:
        raise zig.refusal(over, doing, seconds, None, output) from None
    said = done.stderr.decode(errors="replace")
    if done.returncode:
        lines = [line[:300] for line in said.strip().splitlines()[:_DIAGNOSTIC_LINES]]
        kind = OutOfMemory if _NO_MEMORY.search(said) else CompileError
        raise kind.could_not(doing, *lines or [f"{command[0]} ended with status {done.returncode}"])
    return done.stdout, said
