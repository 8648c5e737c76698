"""Taking turns on one machine: any number of workers compile, or one of them times a program."""

import contextlib
import fcntl
import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager

from cgray.base.files import cache_folder


def compiling(is_timed: bool = True) -> AbstractContextManager[None]:
    """Waits until nothing is being timed. The work of a run that times nothing never waits."""
    return _turn(fcntl.LOCK_SH) if is_timed else contextlib.nullcontext()


def timing() -> AbstractContextManager[None]:
    """Waits for the whole machine, since cores share caches, memory and a power limit."""
    return _turn(fcntl.LOCK_EX)


@contextlib.contextmanager
def _turn(mode: int) -> Iterator[None]:
    # Named for the host, as nodes may share a home folder. A lock ends when its process does.
    folder = cache_folder() / "turns" / socket.gethostname()
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "door").open("a+b") as door, (folder / "machine").open("a+b") as machine:
        # Timers share the door, which keeps new compilers out until the last of them is done.
        # Then the compilers all enter together, rather than a few between each two timers.
        if mode == fcntl.LOCK_EX:
            fcntl.flock(door, fcntl.LOCK_SH)
        else:
            fcntl.flock(door, fcntl.LOCK_EX)
            fcntl.flock(door, fcntl.LOCK_UN)
        fcntl.flock(machine, mode)
        yield
