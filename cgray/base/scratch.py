"""Temporary folders, which the programs that run in them may fill, lock or nest without end."""

import contextlib
import errno
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from cgray.base.errors import CgrayError, CompileError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_PROBE_BYTES = 1 << 16


class NoRoom(CgrayError):
    """The temporary folder is full, which is no candidate's fault."""

    def __str__(self) -> str:
        return "The temporary folder is full. Free some space, or set TMPDIR to another folder."


@contextlib.contextmanager
def needing_room() -> Iterator[None]:
    """Raise `NoRoom` where a write, ours or a tool's, fails for want of space."""
    try:
        yield
    except CompileError as error:
        if any(os.strerror(code) in str(error) for code in _NO_ROOM):
            raise NoRoom from None
        raise
    except OSError as error:
        if error.errno in _NO_ROOM:
            raise NoRoom from None
        raise


@contextlib.contextmanager
def folder() -> Iterator[Path]:
    with needing_room():
        path = Path(tempfile.mkdtemp(prefix="cgray-"))
        try:
            yield path
        finally:
            remove(path)


def is_full(path: Path) -> bool:
    """Whether a write to the folder fails for want of space. Free space would not show a quota."""
    try:
        with tempfile.TemporaryFile(dir=path) as probe:
            probe.write(bytes(_PROBE_BYTES))
    except OSError as error:
        return error.errno in _NO_ROOM
    return False


def remove(top: Path) -> int:
    """Remove all that can be removed of a folder, and give the size of its largest file.

    `shutil.rmtree` recurses, and fails on deep nests. This moves each folder up to the top
    before it is emptied, so no path grows long.
    """
    largest, moved, waiting = 0, 0, [top]
    prefix = os.urandom(8).hex()
    while waiting:
        current, entries = waiting.pop(), []
        with contextlib.suppress(OSError):
            current.chmod(0o700)
            entries = list(os.scandir(current))
        for entry in entries:
            with contextlib.suppress(OSError):
                path = Path(entry)
                if entry.is_dir(follow_symlinks=False):
                    moved += 1
                    path.chmod(0o700)
                    waiting.append(path.rename(top / f"{prefix}{moved}"))
                else:
                    largest = max(largest, path.lstat().st_size)
                    path.unlink()
        if current != top:
            with contextlib.suppress(OSError):
                current.rmdir()
    with contextlib.suppress(OSError):
        top.rmdir()
    return largest
