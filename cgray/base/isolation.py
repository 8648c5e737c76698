"""An object in a child process, so that an abort, hang or leak in LLVM can't harm the caller.

The child is a plain subprocess, which daemonic `multiprocessing` workers may also start.
"""

import contextlib
import os
import pickle
import resource
import select
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from types import GeneratorType
from typing import Any, Generic, Literal, Self, TypeVar, TypeVarTuple

from cgray.base import bounded, choice, orphans, scratch

T = TypeVar("T")
R = TypeVar("R")
Args = TypeVarTuple("Args")

_LENGTH = struct.Struct("!Q")
_START_SECONDS = 120.0
_END_SECONDS = 5.0
_POLL_SECONDS = 0.05
_FORK = "<fork>"
_BOOT = "import sys; sys.path[:] = sys.argv[3:]; from cgray.base.isolation import _main; _main()"
_in_child = False
_ending = threading.Lock()
"""A child takes this lock when it starts to shut down, which stops any further replies."""


class ChildDied(Exception):
    """The child ended during a call. `killed` means that something outside cgray ended it."""

    def __init__(self, cause: Literal["crash", "timeout", "oom", "killed"], message: str) -> None:
        super().__init__(cause, message)
        self.cause = cause
        self.message = message

    def __str__(self) -> str:
        return self.message


class Child(Generic[T]):
    """Runs `factory(*args)` in a new process and calls its methods there. Not thread-safe.

    When the child is closed, or its caller dies, its descendants end and its files are removed.
    """

    def __init__(self, factory: Callable[..., T], *args: Any, memory: int | None = None):
        inherited = {**os.environ, choice.INHERITED: choice.chosen()}
        with self._connect(memory) as (channel, lifeline, stderr):
            process = subprocess.Popen(
                [sys.executable, "-c", _BOOT, str(channel), str(lifeline), *sys.path],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=stderr,
                pass_fds=(channel, lifeline),
                env={**inherited, "TMPDIR": str(self._resources.scratch)},
                # In its own process group the child misses Ctrl-C, and one signal ends the group.
                start_new_session=True,
            )
            self._resources.process, self._resources.pid = process, process.pid
        self._request((factory, args))
        self._reply(_START_SECONDS)

    def fork(self) -> Self:
        """An exact copy of the process. Either of the two may outlive the other."""
        other = object.__new__(type(self))
        with other._connect(self.memory) as descriptors:
            self._request((_FORK, str(other._resources.scratch)))
            with contextlib.suppress(ConnectionError):
                socket.send_fds(self._socket, [b"."], descriptors)
        other._resources.pid = self._reply(_START_SECONDS)[1]
        other._reply(_START_SECONDS)
        return other

    @property
    def pid(self) -> int:
        return self._resources.pid

    @property
    def alive(self) -> bool:
        return self._end.alive

    def call(self, method: Callable[[T, *Args], R], *args: *Args, timeout: float) -> R:
        """Call a method, or any function of the object. Its exceptions are raised here."""
        self._request((method, args))
        return self._reply(timeout)[1]

    def stream(
        self, method: Callable[[T, *Args], Iterator[R]], *args: *Args, timeout: float
    ) -> Iterator[R]:
        """Call a generator method, allowing `timeout` for each item. Read it to the end."""
        self._request((method, args))
        while (reply := self._reply(timeout))[0] == "item":
            yield reply[1]

    def resident_bytes(self) -> int:
        return bounded.resident_bytes(self.pid)

    def close(self) -> None:
        self._end()

    @contextlib.contextmanager
    def _connect(self, memory: int | None) -> Iterator[tuple[int, int, int]]:
        """Set up the caller's side, and yield the child's channel, lifeline and standard error.

        The lifeline is a pipe. The child shuts down when it can be read, or has been closed.
        """
        self.memory = memory
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(True)  # Whatever `socket.setdefaulttimeout` says.
        theirs.setblocking(True)
        lifeline, held = os.pipe()
        with scratch.needing_room():
            self._resources = _ChildResources(
                self._socket, held, Path(tempfile.mkdtemp(prefix="cgray-"))
            )
        self._end = weakref.finalize(self, self._resources.end)
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)
        try:
            with theirs, (self._resources.scratch / "stderr").open("ab", buffering=0) as stderr:
                yield theirs.fileno(), lifeline, stderr.fileno()
        finally:
            os.close(lifeline)

    def _request(self, message: object) -> None:
        if not self.alive:
            raise ChildDied("killed", "LLVM's process has already ended")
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
            # Close on Ctrl-C too, or the next call would read this call's reply.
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
            if self.memory and self.resident_bytes() > self.memory:
                raise ChildDied("oom", f"LLVM used more than {self.memory >> 20} MiB")

    def _death(self) -> ChildDied:
        code = self._resources.exit_code()
        how = signal.Signals(-code).name if code < 0 else f"exit status {code or 'unknown'}"
        if code in (-signal.SIGKILL, -signal.SIGTERM):
            return ChildDied("killed", f"LLVM's process was killed ({how})")
        stderr = (self._resources.scratch / "stderr").read_text(errors="replace")
        lines = stderr.strip().splitlines()
        return ChildDied("crash", " ".join([f"LLVM stopped ({how}).", *lines[-1:]])[:1000])


class _ChildResources:
    """A child's socket, lifeline and folder. A fork has no `process`: its parent is a child."""

    def __init__(self, channel: socket.socket, held: int, folder: Path) -> None:
        self._owner, self._channel, self._held = os.getpid(), channel, held
        self.scratch = folder
        self.process: subprocess.Popen[bytes] | None = None
        self.pid = 0

    def exit_code(self) -> int:
        if self.process:
            return self.process.wait()
        # Only its parent may wait for a fork, but Linux shows the status until then.
        with contextlib.suppress(OSError):
            status = Path(f"/proc/{self.pid}/stat").read_bytes().split()[-1]
            return os.waitstatus_to_exitcode(int(status))
        return 0

    def end(self) -> None:
        if os.getpid() != self._owner:  # A fork of the caller must leave the child alone.
            return
        hangup = select.poll()
        hangup.register(self._channel, select.POLLHUP)
        # Never signal a fork that has hung up, as another process may have its pid by now.
        if self.process or (self.pid and not hangup.poll(0)):
            # The child is asked first, as only it can find the processes that left its group.
            with contextlib.suppress(BrokenPipeError):
                os.write(self._held, b".")
            if not hangup.poll(1000 * _END_SECONDS) or self.process:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(self.pid, signal.SIGKILL)
            if self.process:
                self.process.wait()
        self._channel.close()
        os.close(self._held)
        scratch.remove(self.scratch)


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
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    orphans.mark_self_ending()
    folder = os.environ["TMPDIR"]
    _watch(lifeline, folder)
    served: object = None
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            target, args = _receive(channel)
            if os.lseek(2, 0, os.SEEK_END):
                os.ftruncate(2, 0)  # A crash is explained by this call's stderr alone.
            try:
                if served is None:
                    served, value = target(*args), None
                elif target == _FORK:
                    channel, lifeline, value = _fork(channel, lifeline, args)
                    folder = folder if value else args
                else:
                    value = target(served, *args)
                if isinstance(value, GeneratorType):
                    for item in value:
                        _answer(channel, "item", item)
                    value = None
                _answer(channel, "value", value)
            except Exception as error:
                _answer(channel, "error", error)
    _end(folder)


def _answer(channel: socket.socket, kind: str, value: object) -> None:
    # A program that was killed because this process is ending must not be reported as failing.
    with _ending:
        pass
    _send(channel, (kind, value))


def _watch(lifeline: int, folder: str) -> None:
    """Shut down when the caller asks or dies. A thread can do so while LLVM's native code runs."""

    def wait() -> None:
        os.read(lifeline, 1)
        _end(folder)

    orphans.adopt(True)
    threading.Thread(target=wait, daemon=True).start()


def _end(folder: str) -> None:
    _ending.acquire()
    try:
        orphans.end_all()
        scratch.remove(Path(folder))
    finally:
        os.killpg(0, signal.SIGKILL)


def _fork(channel: socket.socket, lifeline: int, folder: str) -> tuple[socket.socket, int, int]:
    """Returns twice, with the channel and lifeline to go on with, and what `os.fork` gave."""
    global _ending
    new_channel, new_lifeline, stderr = socket.recv_fds(channel, 1, 3)[1]
    unused = [new_channel, new_lifeline, stderr]
    try:
        # An idle process that adopted the forks of its forks would keep them as zombies.
        orphans.adopt(False)
        # Ignoring SIGCHLD would reap forks too, but would hide the exit status of clang.
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        if pid := os.fork():
            return channel, lifeline, pid
        os.setpgid(0, 0)  # A group is enough. A session would also be a new scheduling group.
        os.dup2(stderr, 2)
        os.environ["TMPDIR"] = tempfile.tempdir = folder
        _ending = threading.Lock()
        _watch(new_lifeline, folder)
        channel.close()
        unused = [lifeline, stderr]
        return socket.socket(fileno=new_channel), new_lifeline, 0
    finally:
        for descriptor in unused:
            os.close(descriptor)


def _apply(_: object, function: Callable[..., T], args: tuple[Any, ...]) -> T:
    return function(*args)


_shared = threading.local()


def isolated(
    function: Callable[..., T], *args: Any, timeout: float, memory: int | None = None
) -> T:
    """Call a module-level function in a shared child process. A crash raises `ChildDied`."""
    if _in_child:
        return function(*args)
    owner = os.getpid(), choice.chosen()
    if getattr(_shared, "owner", None) != owner or not _shared.child.alive:
        _shared.child, _shared.owner = Child(object), owner
    _shared.child.memory = memory
    return _shared.child.call(_apply, function, args, timeout=timeout)


def contained(function: Callable[..., T], *args: Any) -> T:
    """Call a module-level function in a child process of its own, where it may use `orphans`."""
    if _in_child:
        return function(*args)
    with contextlib.closing(Child(object)) as child:
        return child.call(_apply, function, args, timeout=float("inf"))
