"""The ziglang wheel, which holds clang, lld, and the headers and sources of libc and libc++."""

import functools
import importlib.util
import subprocess
from collections.abc import Sequence
from pathlib import Path

from cgray.errors import CompileError

TIMEOUT_SECONDS = 600.0
_DIAGNOSTIC_LINES = 12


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
    """Run one of its tools. `doing` completes the error's "Could not ..."."""
    done = subprocess.run(
        [home() / "zig", *args], input=stdin, capture_output=True, cwd=cwd, timeout=timeout
    )
    if done.returncode:
        lines = done.stderr.decode(errors="replace").strip().splitlines()
        shown = [line[:300] for line in lines[:_DIAGNOSTIC_LINES]]
        raise CompileError("\n".join([f"Could not {doing}:", *shown]))
    return done
