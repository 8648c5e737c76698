"""Repeating in a store each change to a local folder, in the order that the changes were made.

The store thus holds a state that the folder once had, which opens and resumes as that one would.
What waits to be sent is on disk, as hard links.
"""

import contextlib
import itertools
import sys
import threading
import time
from collections import deque
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from cgray.base import files, threads
from cgray.base.errors import CgrayError
from cgray.base.places import StoreError, StorePath, files_in
from search.store import schema
from search.store.lease import Lease

TRANSFERS = 16
"""How many files travel at once."""
_OUTAGE_SECONDS, _RETRY_SECONDS = 180.0, 2.0
# How long an outage is waited for, once the command has been stopped or has failed.
_PARTING_SECONDS = 10.0
_RESUME = "Once the store is back, continue with resume=true."
_MOST_WAITING, _AT_ONCE = 50_000, 1024


class _Change(NamedTuple):
    name: str
    contents: Path | None
    """None for a file that was removed."""


class Uploads:
    def __init__(self, folder: Path, run: StorePath, lease: Lease, unread: Collection[str]) -> None:
        """The files of the `unread` inner folders are not kept on this machine."""
        self._folder, self._run, self._lease, self._unread = folder, run, lease, unread
        self._links, self._numbers = folder.with_name("unsent"), itertools.count()
        self._links.mkdir()
        self._known = {name: _version(folder / name) for name in files_in(folder)}
        self._waiting: deque[_Change] = deque()
        self._changed = threading.Condition()
        self._failure: Exception | None = None
        self._patience, self._is_ending = _OUTAGE_SECONDS, False
        self._failing_since: float | None = None
        self._sent = 0.0
        """When a file last arrived, on the monotonic clock."""

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Leaving waits until all is sent. Once that is given up, each change raises the reason."""
        thread = threading.Thread(target=self._send_all, daemon=True)
        thread.start()
        files.watchers[self._folder] = self._note
        try:
            yield
            self._note_logs()
        except BaseException:
            self._patience = _PARTING_SECONDS
            with contextlib.suppress(CgrayError, OSError):
                self._note_logs()
            raise
        finally:
            del files.watchers[self._folder]
            with self._changed:
                self._is_ending = True
                self._changed.notify_all()
            self._wait_for(thread)
        if self._failure:
            raise self._failure

    def _wait_for(self, thread: threading.Thread) -> None:
        """For as long as files keep arriving. A call to a store that hangs is left behind."""
        ending = time.monotonic()
        try:
            while thread.is_alive() and time.monotonic() - max(ending, self._sent) < self._patience:
                thread.join(_RETRY_SECONDS / 10)
        finally:
            if thread.is_alive():
                self._failure = self._failure or StoreError(
                    f"Could not reach {self._run}. {_RESUME}"
                )

    def _note(self, path: Path) -> None:
        name = path.relative_to(self._folder).as_posix()
        with self._changed:
            self._changed.wait_for(lambda: self._failure or len(self._waiting) < _MOST_WAITING)
            if self._failure:
                raise self._failure
            link = self._links / str(next(self._numbers)) if path.exists() else None
            self._known.pop(name, None)
            if link and name.partition("/")[0] in self._unread:
                path.rename(link)
            elif link:
                link.hardlink_to(path)
                self._known[name] = _version(link)
            self._waiting.append(_Change(name, link))
            self._changed.notify_all()

    def _note_logs(self) -> None:
        """A check's log is not written whole, so nothing has noted it."""
        for name in files_in(self._folder):
            if self._known.get(name) != _version(self._folder / name):
                self._note(self._folder / name)

    def _send_all(self) -> None:
        try:
            while changes := self._take():
                # Other files name an artifact, so it may go early. Each name goes only once.
                early = {x.name: x for x in changes if x.contents and _is_artifact(x)}
                threads.each(self._send, early.values(), TRANSFERS)
                status = [x for x in changes if x.name == schema.STATUS]
                for change in changes:
                    if not (change.contents and _is_artifact(change)) and change not in status[:-1]:
                        self._send(change)
                    if change.contents:
                        change.contents.unlink()
        except Exception as error:
            with self._changed:
                self._failure = self._failure or error
                self._changed.notify_all()

    def _take(self) -> list[_Change]:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._is_ending)
            self._changed.notify_all()
            return [self._waiting.popleft() for _ in range(min(_AT_ONCE, len(self._waiting)))]

    def _send(self, change: _Change) -> None:
        while not self._failure:
            began = time.monotonic()
            try:
                self._lease.require()
                if change.contents:
                    (self._run / change.name).write_bytes(change.contents.read_bytes())
                else:
                    (self._run / change.name).unlink()
            except StoreError as error:
                self._wait_out(error, began)
            else:
                self._failing_since, self._sent = None, time.monotonic()
                return
        raise self._failure

    def _wait_out(self, error: StoreError, began: float) -> None:
        with self._changed:
            if (since := self._failing_since) is None:
                self._failing_since = since = began
                print(f"cgray: {error} Trying again for {self._patience:g} s.", file=sys.stderr)
        if time.monotonic() - since > self._patience:
            raise StoreError(f"{error} {_RESUME}")
        time.sleep(_RETRY_SECONDS)


def _is_artifact(change: _Change) -> bool:
    return change.name.startswith(f"{schema.ARTIFACTS}/")


def _version(path: Path) -> tuple[int, int]:
    return (found := path.stat()).st_mtime_ns, found.st_size
