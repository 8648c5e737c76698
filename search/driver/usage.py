"""How busy the workers are, and so how many are worth renting."""

import math
import time
from collections import deque
from typing import NamedTuple

_WINDOW_SECONDS = 30.0
# Workers are given back until those that are left would be busy for this share of the time.
_LEAST_BUSY = 0.5


class _Sample(NamedTuple):
    time: float
    busy_seconds: float
    held_seconds: float


class Usage:
    def __init__(self) -> None:
        self.busy_seconds = 0.0
        """What all workers have spent on calls. The scheduler adds to it."""
        self.share: float | None = None
        """Of their time, lately. None until there have been workers for a while."""
        self._samples = deque([_Sample(time.monotonic(), 0.0, 0.0)])
        self._last_queued = self._samples[0].time

    def note(self, workers: int, *, is_queued: bool) -> None:
        """`is_queued` says whether a job waits for room."""
        now, last = time.monotonic(), self._samples[-1]
        held = last.held_seconds + workers * (now - last.time)
        self._samples.append(_Sample(now, self.busy_seconds, held))
        while now - self._samples[1].time > _WINDOW_SECONDS:
            self._samples.popleft()
        if (spent := held - (first := self._samples[0]).held_seconds) > 0:
            self.share = min(1.0, (self.busy_seconds - first.busy_seconds) / spent)
        if is_queued:
            self._last_queued = now

    def demand(self, usable: int, running: int) -> int:
        """`usable` is the most workers that the work could use, and `running` counts its jobs.

        Searches often use far fewer, so once the queue has drained, what they do use decides.
        """
        first, last = self._samples[0], self._samples[-1]
        if last.time - self._last_queued < _WINDOW_SECONDS:
            return usable
        busy = (last.busy_seconds - first.busy_seconds) / (last.time - first.time)
        return min(usable, max(1, running, math.ceil(busy / _LEAST_BUSY)))
