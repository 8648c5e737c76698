"""Unpacking tar archives, which may be damaged or hostile."""

import functools
import os
import shutil
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from cgray.base.errors import UsageError

SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
MAX_BYTES = 64 << 30
MAX_FILES = 4_000_000
_INDEX = ".index"


def unpack(
    archive: Path, folder: Path, root: str = "", wanted: Callable[[str], bool] = bool
) -> None:
    """Unpack the regular files under `root` into `folder`, which appears whole or not at all."""
    from filelock import FileLock

    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f".{folder.name}.lock")):
        if is_unpacked(folder):
            return
        if folder.exists():
            raise UsageError(f"{folder} exists and was not made by cgray. Move it away.")
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as scratch:
            partial = Path(scratch, "files")
            partial.mkdir()
            try:
                names = _extract(archive, partial, root, wanted)
            except (tarfile.TarError, EOFError, OSError) as error:
                reason = str(error).partition("\n")[0].rstrip(":")  # tarfile lists each format.
                raise UsageError(f"Could not unpack {archive}: {reason}") from None
            if not names:
                raise UsageError(f"{archive} holds none of the files expected in {root or 'it'}.")
            (partial / _INDEX).write_bytes(os.fsencode("\0".join(sorted(names))))
            partial.rename(folder)


def is_unpacked(folder: Path) -> bool:
    return (folder / _INDEX).is_file()


def stems_in(folder: Path, suffix: str) -> list[str]:
    """The stems of the files with a suffix. They come from an index, as there may be a million."""
    return _read_index(folder / _INDEX, (folder / _INDEX).stat().st_mtime_ns, suffix)


@functools.lru_cache(maxsize=16)
def _read_index(path: Path, _version: int, suffix: str) -> list[str]:
    names = os.fsdecode(path.read_bytes()).split("\0")
    return [name.removesuffix(suffix) for name in names if name.endswith(suffix)]


def _extract(archive: Path, folder: Path, root: str, wanted: Callable[[str], bool]) -> set[str]:
    names: set[str] = set()
    total = 0
    with tarfile.open(archive) as tar:
        for count, entry in enumerate(tar, 1):
            path = PurePosixPath(entry.name)
            total += entry.size
            if path.is_absolute() or ".." in path.parts:
                raise tarfile.TarError(f"its entry {entry.name} leads outside the folder")
            if total > MAX_BYTES or count > MAX_FILES:
                raise tarfile.TarError(
                    f"it is over the limit of {MAX_BYTES >> 30} GiB or {MAX_FILES:,} files"
                )
            # No link or device is ever made, so no later entry can be written through one.
            if not entry.isfile() or not path.is_relative_to(root) or path.name.startswith("."):
                continue
            name = str(path.relative_to(root))
            if wanted(name) and (content := tar.extractfile(entry)):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                with (folder / name).open("wb") as file:
                    shutil.copyfileobj(content, file)
                names.add(name)
    return names
