"""One writer at a time, in a store that has neither locks nor renaming.

Each would-be writer keeps rewriting a file of its own, and then lists the others. As it writes
before it lists, two can't both miss each other. Ages are by the store's clock, so the writers'
clocks need not agree.
"""

import contextlib
import json
import sys
import threading
import time
import uuid
from typing import Any, Self

from cgray.base.errors import CgrayError, UsageError
from cgray.base.places import StoreError, StorePath
from search.store.processes import Process
from search.store.schema import WRITERS

_RENEW_SECONDS = 4.0
# A writer stops by itself well before another may replace it, as an upload may be on its way.
_VALID_SECONDS, _EXPIRY_SECONDS = 20.0, 40.0
_LOOK_SECONDS, _LEAVING_SECONDS = 1.0, 5.0


class ReplacedError(CgrayError):
    """Another writer has taken the folder over."""


def last_renewed(run: StorePath) -> float:
    """In Unix time, by the store's clock. 0 if the run has no writer."""
    return max((x.mtime.timestamp() for x in (run / WRITERS).files().values()), default=0.0)


class Lease:
    def __init__(self, run: StorePath) -> None:
        self._run, self._folder, self._name = run, run / WRITERS, uuid.uuid4().hex
        self._renewed, self._is_replaced = 0.0, False
        self._trouble = StoreError(f"Could not keep the claim on {run}.")
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._keep, daemon=True)

    def __enter__(self) -> Self:
        try:
            self._acquire()
        except BaseException:
            self._release()
            raise
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join(_LEAVING_SECONDS)  # If the store hangs, the claim expires instead.

    def require(self) -> None:
        """Call this before each write. After a `StoreError` it may hold again."""
        if self._is_replaced:
            raise ReplacedError(
                f"Another process has taken over {self._run}, as this one could not reach it or "
                "was paused."
            )
        if self._has_lapsed:
            raise self._trouble

    @property
    def _has_lapsed(self) -> bool:
        # The monotonic clock stands still while a laptop sleeps.
        return not 0 <= time.time() - self._renewed < _VALID_SECONDS

    def _acquire(self) -> None:
        """Wait until each other writer shows that it lives, or has been silent for long enough."""
        first_seen: dict[str, Any] = {}
        start, has_said = time.monotonic(), False
        while True:
            began = self._write()
            times = {name: x.mtime for name, x in self._writers().items()}
            now = times.pop(self._name)
            for name, then in list(times.items()):
                other = self._process(name)
                is_silent = (now - then).total_seconds() > _EXPIRY_SECONDS
                if not other or other.is_alive is False or is_silent:
                    (self._folder / name).unlink()
                    del times[name]
                elif first_seen.setdefault(name, then) != then:
                    raise UsageError(f"Another process is writing to {self._run}: {other}.")
            if not times:
                self._renewed = began
                return
            if not has_said and time.monotonic() - start > 2 * _RENEW_SECONDS:
                has_said, note = (
                    True,
                    f"waiting up to {_EXPIRY_SECONDS:g} s for its claim to expire",
                )
                print(
                    f"cgray: The last writer of {self._run} is silent, so {note}.", file=sys.stderr
                )
            time.sleep(_LOOK_SECONDS)

    def _keep(self) -> None:
        while not (self._ended.wait(_RENEW_SECONDS) or self._is_replaced):
            try:
                self._renew()
            except StoreError as error:
                self._trouble = error
        self._release()

    def _renew(self) -> None:
        if self._name not in self._writers():
            self._is_replaced = True
            return
        began = self._write()
        # After a lapse, another writer may be about to delete this one's file.
        if self._has_lapsed and self._writers().keys() != {self._name}:
            self._is_replaced = True
        else:
            self._renewed = began

    def _write(self) -> float:
        began = time.time()
        (self._folder / self._name).write_bytes(json.dumps(Process.current()).encode())
        return began

    def _writers(self) -> dict[str, Any]:
        return {name: x for name, x in self._folder.files().items() if not name.startswith(".")}

    def _process(self, name: str) -> Process | None:
        """None if it has left."""
        try:
            return Process(*json.loads((self._folder / name).read_bytes()))
        except FileNotFoundError:
            return None
        except (ValueError, TypeError):
            return Process("an unknown machine", 0, "")

    def _release(self) -> None:
        with contextlib.suppress(StoreError):  # The claim then expires.
            (self._folder / self._name).unlink()
