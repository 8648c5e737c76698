"""Running a tool under limits of time, memory and output."""

import contextlib
import os
import select
import selectors
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Literal

_CHUNK_BYTES = 1 << 16
_DIAGNOSTIC_BYTES = 16 << 20
_POLL_SECONDS = 0.1


class OverLimit(Exception):
    def __init__(self, limit: Literal["time", "memory", "output"]) -> None:
        super().__init__(limit)
        self.limit = limit


def run(
    command: Sequence[str | Path],
    *,
    timeout: float,
    memory: int | None = None,
    output: int | None = None,
    stdin: bytes = b"",
    stdout: IO[bytes] | None = None,
    cwd: Path | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Raises `OverLimit` past `timeout` s, `memory` resident bytes or `output` captured bytes."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=stdout or pipe, stderr=pipe, cwd=cwd, bufsize=0
    ) as process:
        try:
            out, err = _exchange(process, memoryview(stdin), timeout, memory, output)
        except BaseException:
            _kill_with_children(process.pid)
            raise
    return subprocess.CompletedProcess(command, process.returncode, bytes(out), bytes(err))


def _exchange(
    process: subprocess.Popen[bytes],
    unsent: memoryview,
    timeout: float,
    memory: int | None,
    output: int | None,
) -> tuple[bytearray, bytearray]:
    """Feed the process its input, and collect its standard output and error until it ends."""
    assert process.stdin and process.stderr
    out, err = bytearray(), bytearray()
    start = measured = time.monotonic()
    with selectors.PollSelector() as selector:
        selector.register(process.stdin, selectors.EVENT_WRITE)
        selector.register(process.stderr, selectors.EVENT_READ, err)
        if process.stdout:
            selector.register(process.stdout, selectors.EVENT_READ, out)
        while selector.get_map():
            for key, _ in selector.select(min(_POLL_SECONDS, timeout)):
                if key.fileobj is process.stdin:
                    if not (unsent := _feed(key.fd, unsent)):
                        selector.unregister(process.stdin)
                        process.stdin.close()
                elif chunk := os.read(key.fd, _CHUNK_BYTES):
                    key.data.extend(chunk)
                else:
                    selector.unregister(key.fileobj)
            del err[_DIAGNOSTIC_BYTES:]
            if output is not None and len(out) > output:
                raise OverLimit("output")
            if (now := time.monotonic()) - start > timeout:
                raise OverLimit("time")
            if memory is not None and now - measured >= _POLL_SECONDS:
                measured = now
                if resident_bytes(process.pid) > memory:
                    raise OverLimit("memory")
    return out, err


def _kill_with_children(pid: int) -> None:
    """GCC's driver does its work in children, which would outlive it."""
    import psutil

    with contextlib.suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for process in (parent, *parent.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


def _feed(pipe: int, unsent: memoryview) -> memoryview:
    try:
        return unsent[os.write(pipe, unsent[: select.PIPE_BUF]) :]
    except BrokenPipeError:  # The tool's exit status says why it stopped reading.
        return unsent[:0]


def resident_bytes(pid: int) -> int:
    import psutil

    try:
        return psutil.Process(pid).memory_info().rss
    except psutil.NoSuchProcess:
        return 0
