"""The submitting process: it schedules searches, and writes what comes back."""

import asyncio
import subprocess
import time
from collections.abc import Callable, Iterable

import pyarrow as pa

from cgray.benchmarks.program import Program
from cgray.cluster.fleet import Fleet
from cgray.errors import CgrayError, UsageError
from search.algorithm import Algorithm
from search.driver.artifacts import Artifacts
from search.driver.checking import FitJob
from search.driver.crew import Crew
from search.driver.jobs import Prepared, PrepareJob, SearchJob
from search.driver.log import SearchKey
from search.driver.loop import Budget
from search.driver.programs import Listed
from search.driver.progress import Progress
from search.driver.settings import Settings
from search.driver.timed import TimedPrepareJob, TimedSearchJob
from search.results.schema import SEARCH_KEY
from search.results.writer import RunWriter

# With the half second that rows wait in a coordinator, this bounds the work that a kill loses.
_FLUSH_SECONDS = 3.0
_TICK_SECONDS = 0.25
SKIPPABLE = (CgrayError, subprocess.TimeoutExpired)


class Submitter:
    def __init__(self, settings: Settings, writer: RunWriter, programs: int) -> None:
        self._settings, self._writer = settings, writer
        self._timed = timed = settings.objective == "runtime"
        self._prepare_job = TimedPrepareJob if timed else PrepareJob
        self._search_job = TimedSearchJob if timed else SearchJob
        self._each = len(settings.algorithms) * len(settings.seeds)
        self._progress = Progress(programs * self._each)
        self._fingerprints = {
            row["benchmark"]: row["fingerprint"]
            for row in writer.benchmarks.read("fingerprint", "error")
            if not row["error"]
        }
        self._earlier = {
            SearchKey(*(row[name] for name in SEARCH_KEY)): (
                Budget(row["budget_evaluations"], row["budget_seconds"]),
                row["ratio"],
            )
            for row in writer.results.read("budget_evaluations", "budget_seconds", "ratio")
        }

    def require_unchanged(self, program: Program) -> None:
        if self._fingerprints.get(program.name) not in (None, program.fingerprint()):
            raise UsageError(
                f"Can't resume: the source, headers or inputs of {program.name} have changed."
            )

    async def run(
        self, fleet: Fleet, programs: Iterable[Listed], show: Callable[[float, str], None]
    ) -> None:
        self._crew = Crew(
            fleet,
            self._on_rows,
            # A search on the clock gets a worker to itself, or its budget would mean little.
            jobs_per_worker=1 if self._settings.budget.seconds else 2,
            workers_per_coordinator=self._settings.cluster.workers_per_coordinator,
            # And if it times programs, a machine, as those take turns.
            one_job_per_machine=self._timed and bool(self._settings.budget.seconds),
        )
        async with self._crew.working(), asyncio.TaskGroup() as group:
            ticking = group.create_task(self._tick(show))
            active: set[asyncio.Task[None]] = set()
            for listed in programs:
                while len(active) > self._crew.capacity + 1:
                    _, active = await asyncio.wait(
                        active, timeout=_TICK_SECONDS, return_when=asyncio.FIRST_COMPLETED
                    )
                active.add(group.create_task(self._benchmark(listed)))
            await asyncio.gather(*active)
            ticking.cancel()

    def _on_rows(self, rows: pa.RecordBatch) -> None:
        self._writer.evaluations.add(rows)
        self._progress.add_rows(rows)

    async def _tick(self, show: Callable[[float, str], None]) -> None:
        flushed = time.monotonic()
        while True:
            show(*self._progress.describe(self._crew.workers, self._crew.standings))
            await asyncio.sleep(_TICK_SECONDS)
            if time.monotonic() - flushed >= _FLUSH_SECONDS:
                flushed = time.monotonic()
                self._writer.flush()

    async def _benchmark(self, listed: Listed) -> None:
        settings, budget = self._settings, self._settings.budget.times(listed.share)
        try:
            program = await asyncio.to_thread(listed.read)
        except SKIPPABLE as error:
            return self._skip(listed.name, error)
        self.require_unchanged(program)
        if not (wanted := self._unfinished(listed.name, budget)):
            return None
        try:
            job = self._prepare_job(program, settings.objective, settings.limits, budget)
            prepared: Prepared = await self._crew.run(lambda: job)
            if settings.check:
                fitting = FitJob(prepared, settings.check)
                prepared = await self._crew.run(lambda: fitting)
        except SKIPPABLE as error:
            return self._skip(listed.name, error)
        self._writer.benchmarks.add(
            {"benchmark": listed.name, "fingerprint": program.fingerprint()}
        )
        artifacts = await asyncio.to_thread(Artifacts, self._writer.folder, prepared)
        async with asyncio.TaskGroup() as group:
            for key, algorithm in wanted.items():
                group.create_task(self._search(key, algorithm, prepared, artifacts, budget))
        return None

    def _unfinished(self, benchmark: str, budget: Budget) -> dict[SearchKey, Algorithm]:
        wanted = {}
        for seed in self._settings.seeds:
            for name, label, algorithm in self._settings.algorithms:
                key = SearchKey(benchmark, name, label, seed)
                spent, ratio = self._earlier.get(key, (None, 0.0))
                if spent == budget:
                    self._progress.finish(ratio, earlier=True)
                else:
                    wanted[key] = algorithm
        return wanted

    def _skip(self, name: str, error: Exception) -> None:
        if name in self._fingerprints:
            raise UsageError(f"Can't resume, as {name} no longer compiles. {error}")
        self._writer.benchmarks.add({"benchmark": name, "error": str(error)})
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
        problem = prepared.problem(settings.passes)
        tries = 0

        def make_job() -> SearchJob:
            nonlocal tries
            if tries:  # Its coordinator was lost, so it goes on from all that arrived.
                writer.flush()
            tries += 1
            log = writer.evaluations.log(key)
            return self._search_job(key, prepared.task, algorithm, problem, budget, log)

        finished = await self._crew.run(make_job)
        extended = key in self._earlier
        row = await asyncio.to_thread(artifacts.row, key, finished, budget, extended)
        writer.results.add(row)
        writer.evaluations.forget(key)
        self._progress.finish(row["ratio"])
