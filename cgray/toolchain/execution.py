"""Running a built program under limits, in a scratch folder."""

import contextlib
import fcntl
import math
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cgray.errors import UsageError
from cgray.files import digest

MEMORY_BYTES = 8 << 30
OUTPUT_BYTES = 256 << 20
_LAST_LINE_BYTES = 1 << 20


@dataclass(frozen=True)
class Execution:
    """How to link and run a benchmark. It holds bytes, not paths, so it can go to any machine."""

    args: tuple[str, ...] = ()
    stdin: bytes = b""
    inputs: Mapping[str, bytes] = field(default_factory=dict)
    """Files to put in the scratch folder, by relative path."""
    outputs: tuple[str, ...] = ()
    """Files that the program writes there."""
    link_flags: tuple[str, ...] = ()
    harness: bytes = b""
    """An object with a `main`, for a benchmark that has none. It is linked in but not counted."""
    caveat: str = ""
    """What the harness leaves untested, or why there is none."""

    def __post_init__(self) -> None:
        for path in map(Path, (*self.inputs, *self.outputs)):
            if path.is_absolute() or ".." in path.parts or not path.parts:
                raise UsageError(
                    f"A program runs in a scratch folder, so its files need relative names "
                    f"without `..`, unlike {str(path)!r}."
                )


@dataclass(frozen=True)
class Behaviour:
    """What one run did."""

    status: int | None
    """The exit status, negative for a signal, or None if it ran out of time."""
    streams: Mapping[str, str]
    """A hash of standard output, standard error and each output file."""
    seconds: float
    cpu_seconds: float = 0.0
    """Of its main thread. 0 where the system does not say."""
    queued_seconds: float = 0.0
    """How long that thread waited for a core."""
    last_line: str = field(default="", kw_only=True)
    """Of standard error, which is where a harness reports."""

    @property
    def finished(self) -> bool:
        return self.status is not None and self.status >= 0

    @property
    def ending(self) -> str:
        if self.status is None:
            return "ran out of time"
        if self.status < 0:
            return f"was ended by signal {-self.status} ({signal.strsignal(-self.status)})"
        return f"exited with status {self.status}"

    def differences(self, other: "Behaviour") -> set[str]:
        changed = {name for name, value in self.streams.items() if other.streams[name] != value}
        return changed | ({"exit status"} if self.status != other.status else set())


def execute(program: bytes, execution: Execution, timeout: float) -> Behaviour:
    """Run a program once. The limits guard against miscompiles; they are not a sandbox."""
    with tempfile.TemporaryDirectory(prefix="cgray-") as scratch:
        outer = Path(scratch)
        folder = outer / "work"
        folder.mkdir()
        for name, content in execution.inputs.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        (outer / "program").write_bytes(program)
        (outer / "program").chmod(0o700)
        (outer / "in").write_bytes(execution.stdin)
        status, times = _run(outer, execution.args, timeout)
        files = {"standard output": outer / "out", "standard error": outer / "err"}
        files |= {f"file {name}": folder / name for name in execution.outputs}
        streams = {
            name: digest(path.read_bytes()) if path.is_file() else "missing"
            for name, path in files.items()
        }
        said = (outer / "err").read_bytes() if (outer / "err").is_file() else b""
    last_line = said[-_LAST_LINE_BYTES:].rpartition(b"\n")[2].decode(errors="replace")
    return Behaviour(status, streams, *times, last_line=last_line)


def _run(outer: Path, args: tuple[str, ...], timeout: float) -> tuple[int | None, list[float]]:
    limits = (
        f"ulimit -c 0; ulimit -v {MEMORY_BYTES >> 10}; ulimit -f {OUTPUT_BYTES // 512}; "
        f"ulimit -t {math.ceil(timeout) * (os.cpu_count() or 1) + 1}"
    )
    # The same name and environment each time, as a program may print them.
    script = f'{{ {limits}; }} 2>/dev/null; exec ../program "$@" <../in >../out 2>../err'
    environment = {"PATH": os.defpath, "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")}
    late = threading.Event()
    lifeline, held = os.pipe()
    with os.fdopen(lifeline), os.fdopen(held, "w"):
        start = time.perf_counter()
        # Its own group, so that one signal ends whatever it starts.
        process = subprocess.Popen(
            ["/bin/sh", "-c", script, "sh", *args],
            cwd=outer / "work",
            env=environment,
            pass_fds=[lifeline],
            process_group=0,
        )
        # If this process is killed, the pipe closes and SIGIO ends that group.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -process.pid)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        # A timer, because `wait(timeout)` polls, which would round up the time measured.
        timer = threading.Timer(timeout, _stop_late, (process, late))
        timer.start()
        try:
            # Not yet reaped, so its id can't be given to another process before the kill.
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
            times = [time.perf_counter() - start, *_scheduled_seconds(process.pid)]
        finally:
            timer.cancel()
            _kill(process)
            status = process.wait()
    return None if late.is_set() else status, times


def _scheduled_seconds(pid: int) -> list[float]:
    """On a core, and waiting for one."""
    try:
        return [int(x) / 1e9 for x in Path(f"/proc/{pid}/schedstat").read_text().split()[:2]]
    except OSError:
        return []


def _stop_late(process: subprocess.Popen[bytes], late: threading.Event) -> None:
    late.set()
    _kill(process)


def _kill(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
