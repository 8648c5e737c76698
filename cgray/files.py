"""Files that appear whole or not at all, and the cache that is made of them."""

import contextlib
import hashlib
import os
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import platformdirs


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
    finally:
        partial.unlink(missing_ok=True)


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
