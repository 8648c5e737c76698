"""Taking turns on one machine: any number of workers compile, or one of them times a program."""

import contextlib
import fcntl
import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager

from cgray.base.files import cache_folder


def compiling(is_timed: bool = True) -> AbstractContextManager[None]:
    """Wait until no program is being timed. A run that times nothing passes False, to not wait."""
    return _turn(fcntl.LOCK_SH) if is_timed else contextlib.nullcontext()


def timing() -> AbstractContextManager[None]:
    """Wait for the whole machine, since cores share caches, memory and a power limit."""
    return _turn(fcntl.LOCK_EX)


@contextlib.contextmanager
def _turn(mode: int) -> Iterator[None]:
    # The folder is per host, as nodes may share a home folder. A lock ends when its process does.
    folder = cache_folder() / "turns" / socket.gethostname()
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "door").open("a+b") as door, (folder / "machine").open("a+b") as machine:
        # Workers that time hold a shared lock on `door`, which new compilations must pass. So all
        # queued timings run first, and then the compilations start together.
        if mode == fcntl.LOCK_EX:
            fcntl.flock(door, fcntl.LOCK_SH)
        else:
            fcntl.flock(door, fcntl.LOCK_EX)
            fcntl.flock(door, fcntl.LOCK_UN)
        fcntl.flock(machine, mode)
        yield
