"""What a run does every few moments: saving its log, and saying how it is getting on."""

import asyncio
import dataclasses
import math
import sys
import time
from collections.abc import Sequence

from search.driver.advice import idle_workers, more_workers
from search.driver.progress import Progress
from search.driver.scheduler import Scheduler
from search.driver.settings import Settings
from search.loop.stages import Standing
from search.store.ranking import Ranking
from search.store.status import Status, StatusFile
from search.store.writer import RunWriter

# With the half second that rows wait in a coordinator, this bounds the work that a kill loses.
_FLUSH_SECONDS = 3.0
_TICK_SECONDS = 0.25
_STALL_SECONDS = 60.0


class Reporter:
    def __init__(
        self, settings: Settings, writer: RunWriter, status: StatusFile, programs: int, noun: str
    ) -> None:
        """`noun` is what the line of progress calls a search."""
        self._settings, self._writer, self._status = settings, writer, status
        self._each_algorithm = programs * len(settings.seeds)
        self.progress = Progress(self._each_algorithm * len(settings.algorithms), noun)
        self.ranking, self.skipped = Ranking(), 0
        self.line = self.progress.describe(0, [])
        self.advised: set[str] = set()
        """The kinds of advice that have been given."""
        self.later_runs = 0
        """How many like this one wait to begin, which an autoscaler should hear of too."""
        self._latest = Status("running", 0, 0, 0, activity="starting")
        """The part of the status that only a running scheduler knows."""

    def save(self) -> None:
        """Flush the run, and then say in its status what it now holds."""
        self._writer.flush()
        status = dataclasses.replace(
            self._latest,
            searches=self.progress.searches,
            finished=len(self.ranking),
            evaluations=self._writer.evaluations.total,
            failed=len(self._writer.errors),
            skipped=self.skipped,
            leaderboard=self.ranking.ranks(),
        )
        self._status.write(status)

    async def watch(self, scheduler: Scheduler, run: str) -> None:
        """Until it is cancelled. `run` is the name that the scheduler knows."""
        progress, settings = self.progress, self._settings
        widest = max(x.algorithm._cgray_most_workers for x in settings.algorithms)
        # Only a call that has returned shows progress, and one may take as long as its limits.
        patience = _STALL_SECONDS + 2 * settings.limit_seconds
        patience += settings.check_seconds * bool(settings.goal.check or settings.goal.measure)
        flushed, moved, seen = -math.inf, 0.0, None
        while True:
            left = progress.searches * (1 + self.later_runs) - progress.done
            scheduler.usable[run], standings = left * widest, scheduler.standings(run)
            self._advise(scheduler, standings)
            self.line = progress.describe(scheduler.workers, standings)
            if seen != (work := (left, progress.evaluations, scheduler.usage.busy_seconds)):
                seen, moved = work, time.time()
            self._latest = dataclasses.replace(
                self._latest,
                running=len(standings),
                activity="searching" if scheduler.workers else "waiting for workers",
                workers=scheduler.workers,
                busy=scheduler.usage.share,
                evaluations_per_second=progress.rate,
                seconds_left=progress.seconds_left,
                stalls_at=moved + patience,
            )
            if time.monotonic() - flushed >= _FLUSH_SECONDS:
                flushed = time.monotonic()
                self.save()
            await asyncio.sleep(_TICK_SECONDS)

    def _advise(self, scheduler: Scheduler, standings: Sequence[Standing]) -> None:
        """Each kind once, as soon as it applies."""
        searches = self._each_algorithm * (1 + self.later_runs)
        queued = self.progress.searches - self.progress.done - scheduler.capacity
        advice = {
            "idle": idle_workers(self._settings.algorithms, searches, scheduler.workers),
            "queued": more_workers(self._settings.cluster, queued if standings else 0),
        }
        for kind in (x for x in advice if advice[x] and x not in self.advised):
            self.advised.add(kind)
            print(f"cgray: {advice[kind]}", file=sys.stderr)
