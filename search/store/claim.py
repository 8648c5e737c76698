"""Becoming the one writer of a folder. For one in a store, that is through a local working copy."""

import contextlib
import functools
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

import filelock

from cgray.base import threads
from cgray.base.errors import CgrayError, UsageError
from cgray.base.files import cache_folder, digest, write_whole
from cgray.base.places import Place, StorePath, files_in
from search.store import schema
from search.store.lease import Lease
from search.store.uploads import TRANSFERS, Uploads


@contextlib.contextmanager
def lock(folder: Path, name: object = None) -> Iterator[None]:
    """Claim a local folder until this process ends. `name` is what a message calls it."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise UsageError(f"Another process is writing to {name or folder}.") from None
    with held:
        yield


@contextlib.contextmanager
def claim(
    out: Place,
    manifest: str = schema.MANIFEST,
    read: Collection[str] = (schema.EVALUATIONS,),
    unread: Collection[str] = (schema.ARTIFACTS,),
) -> Iterator[Path]:
    """Gives the local folder to write in, with `replacing` and `remove` of `cgray.base.files`.

    If a store has the `manifest`, that folder starts with its tables and its `read` inner folders.
    What is written to the `unread` ones can't be read back.
    """
    if isinstance(out, Path):
        with lock(out):
            yield out
        return
    home = cache_folder() / "runs" / digest(str(out))
    work = home / "work"
    with lock(home, out), Lease(out) as lease:
        shutil.rmtree(work, ignore_errors=True)  # A killed writer leaves its copy behind.
        (folder := work / "copy").mkdir(parents=True)
        try:
            if (out / manifest).exists():
                _download(out, folder, (schema.PENDING, *read))
            with Uploads(folder, out, lease, unread).running():
                yield folder
        except CgrayError as error:
            error.args = (str(error).replace(str(folder), out.uri),)
            raise
        finally:
            shutil.rmtree(work, ignore_errors=True)


def _download(out: StorePath, folder: Path, inner: Collection[str]) -> None:
    names = [name for name in out.files() if name.endswith((".json", ".parquet"))]
    names += [f"{x}/{name}" for x in inner for name in files_in(out / x)]
    threads.each(functools.partial(_fetch, out, folder), names, TRANSFERS)


def _fetch(out: StorePath, folder: Path, name: str) -> None:
    write_whole(folder / name, (out / name).read_bytes(), durable=False)
