"""The submitting process: it schedules searches, and writes what comes back."""

import asyncio
import functools
import math
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

import pyarrow as pa

from cgray.base.errors import CgrayError, UsageError
from cgray.base.files import NO_ROOM, is_about_cache
from cgray.base.terminal import encodable
from cgray.cluster.workers import WorkerPool
from cgray.programs.program import Program
from search.algorithm import Algorithm
from search.driver.algorithms import idle_workers
from search.driver.coordinator import Coordinator
from search.driver.programs import Listed
from search.driver.progress import Progress
from search.driver.scheduler import Scheduler
from search.driver.settings import Settings
from search.loop.ask_tell import Budget
from search.loop.preparing import Prepared
from search.loop.repair import intact_rows
from search.loop.stages import Assignment
from search.loop.worker import Worker
from search.store.artifacts import Artifacts
from search.store.log import SearchKey
from search.store.schema import SEARCH_KEY
from search.store.writer import RunWriter

# With the half second that rows wait in a coordinator, this bounds the work that a kill loses.
_FLUSH_SECONDS = 3.0
_TICK_SECONDS = 0.25
SKIPPABLE = (CgrayError, subprocess.TimeoutExpired)


class _Result(NamedTuple):
    """What an earlier attempt stored of a finished search."""

    budget: Budget | None = None
    ratio: float = 0.0
    evaluations: int = 0
    seconds: float = math.inf


def as_value(error: Exception) -> str:
    """The text to store for one benchmark or search. Trouble that all would meet is raised."""
    if isinstance(error, OSError) and (error.errno in NO_ROOM or is_about_cache(error)):
        raise error
    kind = "" if isinstance(error, SKIPPABLE) else f"{type(error).__name__}: "
    return encodable(f"{kind}{error}")


class Submitter:
    def __init__(self, settings: Settings, writer: RunWriter, programs: int, noun: str) -> None:
        self._settings, self._writer = settings, writer
        self.restarted: list[SearchKey] = []
        """The searches that could not follow their logs, and went on from their logged best."""
        self._programs, self.has_advised = programs, False
        self._each = len(settings.algorithms) * len(settings.seeds)
        self._progress = Progress(programs * self._each, noun)
        self._fingerprints = {
            row["benchmark"]: row["fingerprint"]
            for row in writer.benchmarks.read("fingerprint", "error")
            if not row["error"]
        }
        stored = _Result._fields[1:]
        self._earlier = {
            SearchKey(*(row[name] for name in SEARCH_KEY)): _Result(
                Budget(row["budget_evaluations"], row["budget_seconds"]),
                *(row[name] for name in stored),
            )
            for row in writer.results.read("budget_evaluations", "budget_seconds", *stored)
        }

    def require_unchanged(self, program: Program) -> None:
        if self._fingerprints.get(program.name) not in (None, program.fingerprint()):
            raise UsageError(
                f"Can't resume: the source, headers or inputs of {program.name} have changed."
            )

    async def run(
        self,
        pool: WorkerPool[Worker],
        programs: Iterable[Listed],
        show: Callable[[float, str], None],
    ) -> None:
        settings, is_on_clock = self._settings, bool(self._settings.budget.seconds)
        self._scheduler = Scheduler(
            pool,
            self._on_rows,
            # A search on the clock gets a worker to itself, or its budget would mean little.
            jobs_per_worker=1 if is_on_clock else 2,
            workers_per_coordinator=settings.cluster.workers_per_coordinator,
            # If its cost is noisy it gets a machine, as the samples on one machine take turns.
            one_job_per_machine=is_on_clock and settings.goal.objective.noisy,
        )
        async with asyncio.TaskGroup() as group:
            ticking = group.create_task(self._tick(show))
            async with self._scheduler.working():
                for listed in programs:
                    await self._scheduler.start(functools.partial(self._benchmark, listed))
            ticking.cancel()

    def _on_rows(self, rows: pa.RecordBatch) -> None:
        self._writer.evaluations.add(rows)
        self._progress.add_rows(rows)

    async def _tick(self, show: Callable[[float, str], None]) -> None:
        flushed = time.monotonic()
        while True:
            self._advise()
            show(*self._progress.describe(self._scheduler.workers, self._scheduler.standings))
            await asyncio.sleep(_TICK_SECONDS)
            if time.monotonic() - flushed >= _FLUSH_SECONDS:
                flushed = time.monotonic()
                self._writer.flush()

    def _advise(self) -> None:
        """Once, as soon as enough workers have joined."""
        searches = self._programs * len(self._settings.seeds)
        advice = idle_workers(self._settings.algorithms, searches, self._scheduler.workers)
        if advice and not self.has_advised:
            self.has_advised = True
            print(f"cgray: {advice}", file=sys.stderr)

    async def _benchmark(self, listed: Listed) -> None:
        settings, budget = self._settings, self._settings.budget.times(listed.share)
        if (name := encodable(listed.name)) != listed.name:
            return self._skip(name, UsageError(f"The name {name} is not UTF-8. Rename the file."))
        try:
            program = await asyncio.to_thread(listed.read)
        except Exception as error:
            return self._skip(listed.name, error)
        self.require_unchanged(program)
        listing = {"benchmark": name, "fingerprint": program.fingerprint()}
        if not (wanted := self._unfinished(listed.name, budget)):
            if name not in self._fingerprints:  # The file that listed it was lost.
                self._writer.benchmarks.add(listing)
            return None
        try:
            terms = program, settings.goal, settings.limits, budget.seconds, settings.parameters
            prepared = await self._scheduler.run(lambda x: x.call(Coordinator.prepare, *terms))
        except Exception as error:
            return self._skip(listed.name, error)
        self._writer.benchmarks.add(listing)
        artifacts = await asyncio.to_thread(Artifacts, self._writer.folder, *prepared)
        async with asyncio.TaskGroup() as group:
            for key, algorithm in wanted.items():
                group.create_task(self._search(key, algorithm, prepared, artifacts, budget))
        return None

    def _unfinished(self, benchmark: str, budget: Budget) -> dict[SearchKey, Algorithm]:
        wanted = {}
        for seed in self._settings.seeds:
            for name, label, algorithm in self._settings.algorithms:
                key = SearchKey(benchmark, name, label, seed)
                earlier = self._earlier.get(key, _Result())
                is_whole = self._writer.evaluations.is_whole(key, earlier.evaluations)
                if earlier.budget == budget and is_whole:
                    self._progress.finish(earlier.ratio, earlier=True)
                elif (own := algorithm._cgray_for_search(benchmark, seed)) is not None:
                    wanted[key] = own
                else:
                    self._progress.searches -= 1
        return wanted

    def _skip(self, name: str, error: Exception) -> None:
        reason = as_value(error)
        if name in self._fingerprints:
            raise UsageError(f"Can't resume, as {name} no longer compiles. {reason}")
        self._writer.benchmarks.add({"benchmark": name, "error": reason})
        self._progress.searches -= self._each

    async def _search(
        self,
        key: SearchKey,
        algorithm: Algorithm,
        prepared: Prepared,
        artifacts: Artifacts,
        budget: Budget,
    ) -> None:
        settings, writer = self._settings, self._writer
        reference = None if settings.start == "baseline" else prepared.survey.baseline.evaluation
        tries = 0

        def assign() -> Assignment:
            nonlocal tries
            if tries:  # Its coordinator was lost, so it goes on from all that arrived.
                writer.flush()
            tries += 1
            log = writer.evaluations.log(key)
            problem = prepared.problem(settings.actions, settings.parameters, settings.start)
            return Assignment(key, prepared.task, algorithm, problem, budget, log, reference)

        earlier = self._earlier.get(key, _Result())
        try:
            if not writer.evaluations.is_whole(key, earlier.evaluations):
                repaired = await self._repair(assign(), earlier)
                if repaired and earlier.budget == budget:
                    writer.evaluations.forget(key)
                    self._progress.finish(earlier.ratio)
                    return
            finished = await self._scheduler.run(lambda x: x.call(Coordinator.search, assign()))
        except UsageError:  # The run can't be resumed as it was asked to be.
            raise
        except Exception as error:
            writer.errors.append(key._asdict() | {"error": as_value(error)})
            self._progress.finish(math.nan)
            return
        extended = key in self._earlier
        self.restarted += [key] * finished.has_restarted
        row = await asyncio.to_thread(artifacts.row, key, finished, extended)
        spent = {"budget_evaluations": budget.evaluations, "budget_seconds": budget.seconds}
        source = writer.manifest["sources"].get(key.algorithm, {}).get(key.variant)
        writer.results.add(row | spent | {"start": settings.start, "source_hash": source})
        writer.evaluations.forget(key)
        self._progress.finish(row["ratio"])

    async def _repair(self, search: Assignment, earlier: _Result) -> bool:
        """Fill the gaps in a log. Failing that, cut it at the first, to go on from there."""
        shards = self._writer.evaluations
        # Noisy costs never repeat, so the rows after a gap could not follow from new ones.
        if not search.task.calibration:
            seconds = earlier.seconds if earlier.budget == search.budget else math.inf
            terms = search, earlier.evaluations, seconds
            rows = await self._scheduler.run(lambda x: x.call(Coordinator.repair, *terms))
            if rows is not None:
                self._on_rows(rows)
                shards.flush()
                return True
        shards.supersede(search.key, intact_rows(search.log))
        return False
