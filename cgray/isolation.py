"""An object in a child process, so that an abort, hang or leak in LLVM can't harm the caller.

The child is a plain subprocess, which daemonic `multiprocessing` workers may also start.
"""

import contextlib
import fcntl
import os
import pickle
import resource
import select
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any, Literal, TypeVar

T = TypeVar("T")

_LENGTH = struct.Struct("!Q")
_START_SECONDS = 120.0
_POLL_SECONDS = 0.05
_BOOT = "import sys; sys.path[:] = sys.argv[3:]; from cgray.isolation import _main; _main()"
_in_child = False


class ChildDied(Exception):
    """The child ended during a call. `killed` means that something outside cgray ended it."""

    def __init__(self, cause: Literal["crash", "timeout", "oom", "killed"], message: str) -> None:
        super().__init__(cause, message)
        self.cause = cause
        self.message = message

    def __str__(self) -> str:
        return self.message


class Child:
    """Runs `factory(*args)` in a new process and calls its methods there. Not thread-safe."""

    def __init__(self, factory: Callable[..., object], *args: Any, memory: int | None = None):
        self._memory = memory
        self._scratch = Path(tempfile.mkdtemp(prefix="cgray-"))
        self._socket, theirs = socket.socketpair()
        lifeline, held = os.pipe()
        with theirs, (self._scratch / "stderr").open("ab") as stderr:
            descriptors = (theirs.fileno(), lifeline)
            self._process = subprocess.Popen(
                [sys.executable, "-c", _BOOT, *map(str, descriptors), *sys.path],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=stderr,
                pass_fds=descriptors,
                env={**os.environ, "TMPDIR": str(self._scratch)},
                # Its own group: Ctrl-C is the caller's to handle, and one signal ends it all.
                start_new_session=True,
            )
        os.close(lifeline)
        self._end = weakref.finalize(
            self, _end, os.getpid(), self._process, self._socket, held, self._scratch
        )
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)
        self._request((factory, args))
        self._reply(_START_SECONDS)

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def alive(self) -> bool:
        return self._end.alive

    def call(self, method: str, *args: Any, timeout: float) -> Any:
        """Call a method. Its exceptions are raised here."""
        self._request((method, args))
        return self._reply(timeout)[1]

    def stream(self, method: str, *args: Any, timeout: float) -> Iterator[Any]:
        """Call a generator method, allowing `timeout` for each item. Read it to the end."""
        self._request((method, args))
        while (reply := self._reply(timeout))[0] == "item":
            yield reply[1]

    def resident_bytes(self) -> int:
        import psutil

        try:
            return psutil.Process(self.pid).memory_info().rss
        except psutil.NoSuchProcess:
            return 0

    def close(self) -> None:
        self._end()

    def _request(self, message: object) -> None:
        # If the child has died, reading its reply says how.
        with contextlib.suppress(ConnectionError):
            _send(self._socket, message)

    def _reply(self, timeout: float) -> tuple[str, Any]:
        try:
            self._wait(timeout)
            try:
                kind, value = _receive(self._socket)
            except (EOFError, ConnectionError):
                raise self._death() from None
        except BaseException:
            # After Ctrl-C too: the reply that is still owed would answer the next call.
            self.close()
            raise
        if kind == "error":
            raise value
        return kind, value

    def _wait(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while not self._poll.poll(1000 * min(_POLL_SECONDS, timeout)):
            if time.monotonic() >= deadline:
                raise ChildDied("timeout", f"LLVM did not finish within {timeout:g} s")
            if self._memory and self.resident_bytes() > self._memory:
                raise ChildDied("oom", f"LLVM used more than {self._memory >> 20} MiB")

    def _death(self) -> ChildDied:
        code = self._process.wait()
        how = signal.Signals(-code).name if code < 0 else f"exit status {code}"
        if code in (-signal.SIGKILL, -signal.SIGTERM):
            return ChildDied("killed", f"LLVM's process was killed ({how})")
        lines = (self._scratch / "stderr").read_text(errors="replace").strip().splitlines()
        return ChildDied("crash", " ".join([f"LLVM stopped ({how}).", *lines[-1:]])[:1000])


def _end(
    owner: int, process: subprocess.Popen[bytes], channel: socket.socket, held: int, scratch: Path
) -> None:
    if os.getpid() != owner:  # A fork of the caller must leave the original's child alone.
        return
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    channel.close()
    os.close(held)
    shutil.rmtree(scratch, ignore_errors=True)


def _send(channel: socket.socket, message: object) -> None:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    channel.sendall(_LENGTH.pack(len(data)) + data)


def _receive(channel: socket.socket) -> Any:
    (length,) = _LENGTH.unpack(_read(channel, _LENGTH.size))
    return pickle.loads(_read(channel, length))


def _read(channel: socket.socket, length: int) -> bytearray:
    data = bytearray(length)
    rest = memoryview(data)
    while rest:
        if not (count := channel.recv_into(rest)):
            raise EOFError
        rest = rest[count:]
    return data


def _main() -> None:
    global _in_child
    _in_child = True
    channel, lifeline = socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2])
    # When the caller dies its end closes, and SIGIO ends this group even inside native code.
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    served: object = None
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            target, args = _receive(channel)
            os.ftruncate(2, 0)  # Only this call's words explain its crash.
            try:
                if served is None:
                    served, value = target(*args), None
                else:
                    value = getattr(served, target)(*args)
                if isinstance(value, Generator):
                    for item in value:
                        _send(channel, ("item", item))
                    value = None
                _send(channel, ("value", value))
            except Exception as error:
                _send(channel, ("error", error))


class _Caller:
    def apply(self, function: Callable[..., T], args: tuple[Any, ...]) -> T:
        return function(*args)


_shared = threading.local()


def isolated(function: Callable[..., T], *args: Any, timeout: float) -> T:
    """Call a module-level function where a crash raises `ChildDied`."""
    if _in_child:
        return function(*args)
    if getattr(_shared, "owner", None) != os.getpid() or not _shared.child.alive:
        _shared.child, _shared.owner = Child(_Caller), os.getpid()
    return _shared.child.call("apply", function, args, timeout=timeout)
