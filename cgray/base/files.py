"""Writing files atomically, and cgray's cache folder."""

import contextlib
import errno
import hashlib
import os
import tempfile
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import platformdirs

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

watchers: dict[Path, Callable[[Path], None]] = {}
"""By folder, what to call with each file in it that `replacing` or `remove` has changed."""


@contextlib.contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Write under a hidden name, then rename. `durable` data also survives a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        # A failed write names no file, and the hidden name would mean nothing to a user.
        if error.errno and error.filename in (None, str(partial)):
            error.filename = str(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
    _tell_watchers(path)


def remove(path: Path) -> None:
    """The file need not exist."""
    path.unlink(missing_ok=True)
    _tell_watchers(path)


def _tell_watchers(path: Path) -> None:
    for folder, watcher in list(watchers.items()):
        if path.is_relative_to(folder):
            watcher(path)


def write_whole(path: Path, data: bytes, *, durable: bool = True) -> None:
    with replacing(path, durable=durable) as file:
        file.write(data)


def digest(*parts: object) -> str:
    """A hash of bytes, and of values whose `repr` is stable."""
    total = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else repr(part).encode()
        total.update(len(data).to_bytes(8, "big"))
        total.update(data)
    return total.hexdigest()[:32]


def cache_folder() -> Path:
    return Path(os.environ.get("CGRAY_CACHE") or platformdirs.user_cache_dir("cgray")).absolute()


def cached(kind: str, key: str, make: Callable[[], bytes]) -> Path:
    """The file for `key`, made on first use. Processes that race write the same bytes."""
    path = cache_folder() / kind / key
    if not path.exists():
        write_whole(path, make())
    return path


def cache_problem(error: OSError) -> str:
    return f"Can't write to {cache_folder()}: {error.strerror}. Set CGRAY_CACHE to another folder."


def is_about_cache(error: OSError) -> bool:
    """Whether the error names a file in the cache, or a parent folder that could not be made."""
    if not isinstance(error.filename, str | os.PathLike):
        return False
    path, cache = Path(error.filename), cache_folder()
    return path.is_relative_to(cache) or (path in cache.parents and not os.path.isdir(path))  # noqa: PTH112  Path.is_dir may raise.


def explain(error: OSError) -> str:
    """A message for the user that names the file in an `OSError`, and says what to do."""
    if is_about_cache(error):
        return cache_problem(error)
    if error.errno in NO_ROOM:
        place = error.filename or f"the output, or to {tempfile.gettempdir()}"
        return f"Could not write to {place}: {error.strerror}. Free some space, then try again."
    if error.filename:
        return f"Could not use {error.filename}: {error.strerror}."
    return f"{error.strerror or error}."
