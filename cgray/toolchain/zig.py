"""The ziglang wheel, which holds clang, lld, and the headers and sources of libc and libc++."""

import functools
import importlib.util
import subprocess
from collections.abc import Sequence
from pathlib import Path

from cgray.base import bounded
from cgray.base.errors import BenchmarkInitError, CgrayError, CompileError
from cgray.toolchain import triples

TIMEOUT_SECONDS = 600.0
_DIAGNOSTIC_LINES = 12


class TookTooLong(CgrayError, subprocess.TimeoutExpired):
    """A tool ran out of time. `cmd` says what it was doing, such as "compile a.c"."""

    def __str__(self) -> str:
        return f"Could not {self.cmd} within {self.timeout:g} s."


def refusal(
    over: bounded.OverLimit, doing: str, timeout: float, memory: int | None, output: int | None
) -> CgrayError:
    """The error for a tool that was stopped at one of these limits."""
    if over.limit == "memory" and memory:
        return BenchmarkInitError(
            f"Could not {doing}: clang's memory went over the limit of {memory >> 20} MiB."
        )
    if over.limit == "output" and output:
        return BenchmarkInitError(
            f"Could not {doing}: with its macros and includes expanded, it is over the limit of "
            f"{output >> 20} MiB."
        )
    return TookTooLong(doing, timeout)


@functools.cache
def home() -> Path:
    spec = importlib.util.find_spec("ziglang")
    assert spec and spec.origin
    return Path(spec.origin).parent


def run(
    args: Sequence[str | Path],
    *,
    doing: str,
    stdin: bytes = b"",
    cwd: Path | None = None,
    timeout: float = TIMEOUT_SECONDS,
    memory: int | None = None,
    output: int | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Run one of zig's tools, or any by absolute path. Errors begin "Could not `doing`"."""
    command = args if Path(args[0]).is_absolute() else [home() / "zig", *args]
    try:
        done = bounded.run(
            command, stdin=stdin, cwd=cwd, timeout=timeout, memory=memory, output=output
        )
    except bounded.OverLimit as over:
        raise refusal(over, doing, timeout, memory, output) from None
    if done.returncode:
        lines = done.stderr.decode(errors="replace").strip().splitlines()
        shown = [line[:300] for line in lines[:_DIAGNOSTIC_LINES]]
        shown = shown or [f"{args[0]} ended with status {done.returncode}"]
        raise CompileError.could_not(doing, *shown)
    return done


def compile_c(text: bytes, flags: Sequence[str], doing: str) -> bytes:
    """An object for this machine from C of cgray's own, by the bundled clang."""
    args = ["clang", f"--target={triples.host()}", *flags, "-c", "-xc", "-", "-o", "-"]
    return run(args, doing=doing, stdin=text).stdout
