"""Ending a process's descendants, even those that left its group by `setsid` or a double fork.

Linux hands an orphan to the nearest ancestor that asks for it. Use this module only inside an
`isolation.Child`, as a user's own process has children that are not cgray's to end.
"""

import contextlib
import ctypes
import os
import signal
import sys
from collections.abc import Iterator

_SET_NAME, _SET_CHILD_SUBREAPER = 15, 36
_SELF_ENDING = "cgray-child"
_adopting = False


def mark_self_ending() -> None:
    """Make `end_all` spare this process and its forks, which end when their own callers do."""
    _prctl(_SET_NAME, _SELF_ENDING.encode())


def adopt(wanted: bool) -> None:
    """Set whether this process becomes the parent of its descendants when their parents end."""
    global _adopting
    _adopting = wanted
    _prctl(_SET_CHILD_SUBREAPER, ctypes.c_ulong(wanted))


@contextlib.contextmanager
def leaving_none() -> Iterator[None]:
    """Kill every process that the block starts, when the block ends."""
    before = _adopting
    adopt(True)
    try:
        yield
    finally:
        end_all()
        adopt(before)


def end_all() -> None:
    """Kill this process's children, then the children that it adopts from them, and so on."""
    adopt(True)
    protected: set[int] = set()
    while children := _children() - protected:
        for pid in children:
            try:
                os.kill(pid, signal.SIGKILL)
            except OSError:  # It runs as another user, as under sudo.
                protected.add(pid)
        for pid in children - protected:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, 0)


def _children() -> set[int]:
    if sys.platform != "linux":
        return set()
    try:
        # Listing processes takes milliseconds, and there is usually no child to find.
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return set()
    import psutil

    found = set()
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.NoSuchProcess):
            if child.name() != _SELF_ENDING:
                found.add(child.pid)
    return found


def _prctl(option: int, value: object) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)
