"""Running a built program under limits, in a scratch folder."""

import contextlib
import dataclasses
import fcntl
import math
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from cgray.base import orphans, scratch
from cgray.base.errors import UsageError
from cgray.base.files import digest
from cgray.base.isolation import contained

REFERENCE_SECONDS = 20.0
"""The limit for one run of an unoptimised program."""
MEMORY_BYTES = 8 << 30
OUTPUT_BYTES = 256 << 20
DISK_FULL = "the temporary folder, TMPDIR, is full"
_LAST_LINE_BYTES = 1 << 20
_COMPLAINT_BYTES, _OTHER_FILES = 200, 100
_BLOCK_BYTES = 512  # The unit of `ulimit -f`.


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
    """What one run of a program did."""

    status: int | None
    """The exit status, negative for a signal, or None if it ran out of time."""
    streams: Mapping[str, str]
    """A hash of standard output, standard error, each output file, and any other files."""
    seconds: float
    cpu_seconds: float = 0.0
    """The time that the main thread spent on a core. 0 where the system does not say, or if other
    threads or processes did part of the work."""
    queued_seconds: float = 0.0
    """How long that thread waited for a core."""
    last_line: str = field(default="", kw_only=True)
    """The last line of standard error, which is where a harness reports."""
    complaint: str = field(default="", kw_only=True)
    """The end of standard error, if it failed and gave no other output."""
    failed_write: str = field(default="", kw_only=True)
    """Why its output may have been cut short. Such a run agrees with no other."""

    @property
    def finished(self) -> bool:
        return self.status is not None and self.status >= 0 and not self.failed_write

    @property
    def ending(self) -> str:
        if self.failed_write:
            return f"could not write all of its output, as {self.failed_write}"
        if self.status is None:
            return "ran out of time"
        if self.status < 0:
            return f"was ended by signal {-self.status} ({signal.strsignal(-self.status)})"
        return f"exited with status {self.status}"

    def differences(self, other: "Behaviour") -> set[str]:
        changed = {name for name, _ in self.streams.items() ^ other.streams.items()}
        changed |= {"output"} if self.failed_write or other.failed_write else set()
        return changed | ({"exit status"} if self.status != other.status else set())


def execute(program: bytes, execution: Execution, timeout: float) -> Behaviour:
    """Run a program. The limits guard against miscompiles; they are not a sandbox."""
    inherited = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    limit = OUTPUT_BYTES if inherited == resource.RLIM_INFINITY else min(OUTPUT_BYTES, inherited)
    return contained(_execute, program, execution, timeout, limit)


def _execute(program: bytes, execution: Execution, timeout: float, limit: int) -> Behaviour:
    seen, room = _in_scratch(program, execution, timeout, limit)
    if not seen.finished or room >= limit:
        return seen
    # The program may have filled the disk with a file that it then removed. Run it again with the
    # free space as its limit on file size, so that such a write ends it by a signal.
    again = _in_scratch(program, execution, timeout, room)[0]
    return dataclasses.replace(again, failed_write=DISK_FULL) if again.failed_write else seen


def _in_scratch(
    program: bytes, execution: Execution, timeout: float, limit: int
) -> tuple[Behaviour, int]:
    """What the program did, and the free space it had, or `sys.maxsize` if it made no files."""
    limit -= limit % _BLOCK_BYTES
    with scratch.folder() as outer, _stream() as out, _stream() as err:
        folder = outer / "work"
        folder.mkdir()
        for name, content in execution.inputs.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        (outer / "program").write_bytes(program)
        (outer / "program").chmod(0o700)
        (outer / "in").write_bytes(execution.stdin)
        room = shutil.disk_usage(outer).free
        os.utime(folder, (0, 0))  # Making or removing a file there will change this.
        with orphans.leaving_none():
            status, times = _run(outer, execution.args, timeout, limit, out, err)
        full = scratch.is_full(outer)
        made_files = folder.exists() and folder.stat().st_mtime > 0
        out.seek(0)
        err.seek(0)
        printed, said = out.read(), err.read()
        streams = {"standard output": digest(printed), "standard error": digest(said)}
        streams |= {f"file {name}": _hash_file(folder / name) for name in execution.outputs}
        streams |= _other_files(folder, execution)
        for name, content in execution.inputs.items():
            if len(content) >= limit:  # A large input must not count as the program's output.
                (folder / name).unlink(missing_ok=True)
        largest = max(len(printed), len(said), 0 if folder.is_symlink() else scratch.remove(folder))
    failed_write = DISK_FULL if full else ""
    if largest >= limit or status == -signal.SIGXFSZ:
        failed_write = f"that reached the limit of {limit / (1 << 20):.3g} MiB"
    last_line = said[-_LAST_LINE_BYTES:].rpartition(b"\n")[2].decode(errors="replace")
    has_only_failed = status and not (printed or made_files)
    complaint = said.strip()[-_COMPLAINT_BYTES:].decode(errors="replace") if has_only_failed else ""
    seen = Behaviour(
        status, streams, *times, last_line=last_line, complaint=complaint, failed_write=failed_write
    )
    return seen, room if made_files else sys.maxsize


def _stream() -> BinaryIO:
    """A file in memory, which a full disk can't cut short. A pipe would sway a run's timing."""
    if sys.platform != "linux":
        return tempfile.TemporaryFile()
    return os.fdopen(os.memfd_create("output"), "r+b")


def _other_files(folder: Path, execution: Execution) -> dict[str, str]:
    """Those that the program wrote beside its inputs, though nobody named them as outputs."""
    found = []
    with contextlib.suppress(OSError):
        for path in sorted(folder.iterdir())[: _OTHER_FILES + len(execution.inputs)]:
            if path.name not in execution.outputs and path.is_file():
                given, hashed = execution.inputs.get(path.name), _hash_file(path)
                found += [path.name, hashed] * (given is None or hashed != digest(given))
    return {"set of other files": digest(found)} if found else {}


def _hash_file(path: Path) -> str:
    try:
        return digest(path.read_bytes()) if path.is_file() else "missing"
    except PermissionError:
        return "unreadable"


def _run(
    outer: Path, args: tuple[str, ...], timeout: float, limit: int, out: BinaryIO, err: BinaryIO
) -> tuple[int | None, list[float]]:
    limits = (
        f"ulimit -c 0; ulimit -v {MEMORY_BYTES >> 10}; ulimit -f {limit // _BLOCK_BYTES}; "
        f"ulimit -t {math.ceil(timeout) * (os.cpu_count() or 1) + 1}"
    )
    # The same name and environment each time, as a program may print them.
    script = f'{{ {limits}; }} 2>/dev/null; exec ../program "$@" <../in'
    environment = {"PATH": os.defpath, "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")}
    late = threading.Event()
    lifeline, held = os.pipe()
    with os.fdopen(lifeline), os.fdopen(held, "w"):
        start = time.perf_counter()
        # The program gets a process group, so that one signal ends whatever it starts.
        process = subprocess.Popen(
            ["/bin/sh", "-c", script, "sh", *args],
            cwd=outer / "work",
            env=environment,
            stdout=out,
            stderr=err,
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
            # Leave the program unreaped, so that no other process gets its pid before the kill.
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
            times = [time.perf_counter() - start, *_scheduled_seconds(process.pid)]
        finally:
            timer.cancel()
            _kill(process)
            _, ending, usage = os.wait4(process.pid, 0)
            status = process.returncode = os.waitstatus_to_exitcode(ending)
    if times[1:] and usage.ru_utime + usage.ru_stime > 1.02 * times[1] + 0.001:
        del times[1:]  # The main thread's time would leave out the work of the others.
    return None if late.is_set() else status, times


def _scheduled_seconds(pid: int) -> list[float]:
    """The seconds that a process spent on a core, and those it spent waiting for one."""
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
