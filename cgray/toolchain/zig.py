"""The ziglang wheel, which holds clang, lld, and the headers and sources of libc and libc++."""

import functools
import importlib.util
import subprocess
from collections.abc import Sequence
from pathlib import Path

from cgray.errors import CgrayError, CompileError

TIMEOUT_SECONDS = 600.0
_DIAGNOSTIC_LINES = 12


class TookTooLong(CgrayError, subprocess.TimeoutExpired):
    """Its `cmd` completes the message's "Could not ..."."""

    def __str__(self) -> str:
        return f"Could not {self.cmd} within {self.timeout:g} s."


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
) -> subprocess.CompletedProcess[bytes]:
    """Run one of its tools, or another by absolute path. `doing` completes "Could not ..."."""
    command = args if Path(args[0]).is_absolute() else [home() / "zig", *args]
    try:
        done = subprocess.run(command, input=stdin, capture_output=True, cwd=cwd, timeout=timeout)
    except subprocess.TimeoutExpired:
        raise TookTooLong(doing, timeout) from None
    if done.returncode:
        lines = done.stderr.decode(errors="replace").strip().splitlines()
        shown = [line[:300] for line in lines[:_DIAGNOSTIC_LINES]]
        shown = shown or [f"{args[0]} ended with status {done.returncode}"]
        raise CompileError("\n".join([f"Could not {doing}:", *shown]))
    return done
