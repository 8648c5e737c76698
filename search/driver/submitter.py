"""The submitting process: it schedules searches, and writes what comes back."""

import asyncio
import math
import subprocess
import uuid
from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa

from cgray.base.errors import CgrayError, UsageError
from cgray.base.files import NO_ROOM, is_about_cache
from cgray.base.terminal import encodable
from cgray.cluster.handles import Packed
from cgray.programs.program import Program
from search.algorithm import Algorithm
from search.driver.coordinator import Coordinator
from search.driver.programs import Listed
from search.driver.reporter import Reporter
from search.driver.scheduler import Scheduler
from search.driver.settings import Settings
from search.loop.ask_tell import Budget
from search.loop.preparing import Prepared
from search.loop.repair import intact_rows
from search.loop.stages import Assignment, Common
from search.store.artifacts import Artifacts
from search.store.log import SearchKey
from search.store.schema import SEARCH_KEY
from search.store.writer import RunWriter

SKIPPABLE = (CgrayError, subprocess.TimeoutExpired)


class _Result(NamedTuple):
    """What an earlier attempt stored of a finished search."""

    budget: Budget | None = None
    ratio: float = 0.0
    evaluations: int = 0
    seconds: float = math.inf
    is_ranked: bool = False


def as_value(error: Exception) -> str:
    """The text to store for one benchmark or search. Trouble that all would meet is raised."""
    if isinstance(error, OSError) and (error.errno in NO_ROOM or is_about_cache(error)):
        raise error
    kind = "" if isinstance(error, SKIPPABLE) else f"{type(error).__name__}: "
    return encodable(f"{kind}{error}")


class Submitter:
    def __init__(
        self,
        settings: Settings,
        writer: RunWriter,
        reporter: Reporter,
        programs: Iterable[Listed],
    ) -> None:
        self._settings, self._writer, self.reporter = settings, writer, reporter
        self._progress, self._ranking = reporter.progress, reporter.ranking
        self._programs, self._name = programs, uuid.uuid4().hex
        self.restarted: list[SearchKey] = []
        """The searches that could not follow their logs, and went on from their logged best."""
        self.has_listed_all = False
        self._each = len(settings.algorithms) * len(settings.seeds)
        self._fingerprints = {
            row["benchmark"]: row["fingerprint"]
            for row in writer.benchmarks.rows("fingerprint", "error")
            if not row["error"]
        }
        stored = _Result._fields[1:-1]
        self._earlier = {
            SearchKey(*(row[name] for name in SEARCH_KEY)): _Result(
                Budget(row["budget_evaluations"], row["budget_seconds"]),
                *(row[name] for name in stored),
            )
            for row in writer.results.rows("budget_evaluations", "budget_seconds", *stored)
        }
        # A benchmark's turn may be long in coming, and the status should count its results now.
        for key, earlier in self._earlier.items():
            if self._is_done(key, settings.budget):
                self._ranking.add(*key[:3], earlier.ratio)
                self._earlier[key] = earlier._replace(is_ranked=True)
        self._scheduler: Scheduler

    def require_unchanged(self, program: Program) -> str:
        """Returns its fingerprint."""
        if self._fingerprints.get(program.name) not in (None, now := program.fingerprint()):
            raise UsageError(
                f"Can't resume: the source, headers or inputs of {program.name} have changed."
            )
        return now

    async def run(self, scheduler: Scheduler) -> None:
        self._scheduler, self._reserved = scheduler, 0
        scheduler.sinks[self._name] = self._on_rows
        try:
            async with asyncio.TaskGroup() as services:
                ticking = services.create_task(self.reporter.watch(scheduler, self._name))
                async with asyncio.TaskGroup() as group:
                    for listed in self._programs:
                        await scheduler.reserve(self._each)
                        self._reserved += self._each
                        group.create_task(self._benchmark(listed))
                    self.has_listed_all = True
                ticking.cancel()
        except Exception:  # A cancelled run stays, as the scheduler has its last rows to hand over.
            self._leave()
            raise
        self._leave()

    def _leave(self) -> None:
        self._release(self._reserved)
        del self._scheduler.sinks[self._name]
        self._scheduler.usable.pop(self._name, None)

    def _release(self, searches: int) -> None:
        self._reserved -= searches
        self._scheduler.release(searches)

    def _on_rows(self, rows: pa.RecordBatch) -> None:
        self._writer.evaluations.add(rows)
        self._progress.add_rows(rows)

    async def _benchmark(self, listed: Listed) -> None:
        settings, budget = self._settings, self._settings.budget.times(listed.share)
        if not (ready := await self._prepare(listed, budget)):
            return self._release(self._each)
        wanted, prepared = ready
        self._release(self._each - len(wanted))
        artifacts = await asyncio.to_thread(Artifacts, self._writer.folder, *prepared)
        try:
            problem = prepared.problem(settings.actions, settings.parameters, settings.start)
        except CgrayError as error:
            for key in wanted:
                self._fail(key, error)
            return self._release(len(wanted))
        reference = None if settings.start == "baseline" else prepared.survey.baseline.evaluation
        common = Packed(Common(prepared.task, problem, budget, reference))
        searching: set[asyncio.Task[None]] = set()

        def end(task: asyncio.Task[None]) -> None:
            searching.remove(task)
            if not task.cancelled():
                self._release(1)

        async with asyncio.TaskGroup() as group:
            for key, algorithm in wanted.items():
                await self._scheduler.until(lambda: len(searching) <= 2 * self._scheduler.capacity)
                search = self._search(key, algorithm, common, artifacts)
                searching.add(task := group.create_task(search))
                task.add_done_callback(end)
        return None

    async def _prepare(
        self, listed: Listed, budget: Budget
    ) -> tuple[dict[SearchKey, Algorithm], Prepared] | None:
        """The searches that it still needs. None if it needs none, or is skipped."""
        settings = self._settings
        if (name := encodable(listed.name)) != listed.name:
            self._skip(name, UsageError(f"The name {name} is not UTF-8. Rename the file."))
            return None
        try:
            program = await asyncio.to_thread(listed.read)
        except Exception as error:
            self._skip(listed.name, error)
            return None
        listing = {"benchmark": name, "fingerprint": self.require_unchanged(program)}
        if not (wanted := self._unfinished(listed.name, budget)):
            if name not in self._fingerprints:  # The file that listed it was lost.
                self._writer.benchmarks.add(listing)
            return None
        try:
            terms = program, settings.goal, settings.limits, budget.seconds, settings.parameters
            prepared = await self._scheduler.run(
                lambda x: x.call(Coordinator.prepare, *terms), is_urgent=True
            )
        except Exception as error:
            self._skip(listed.name, error)
            return None
        self._writer.benchmarks.add(listing)
        return wanted, prepared

    def _unfinished(self, benchmark: str, budget: Budget) -> dict[SearchKey, Algorithm]:
        wanted = {}
        for seed in self._settings.seeds:
            for name, label, algorithm in self._settings.algorithms:
                key = SearchKey(benchmark, name, label, seed)
                if self._is_done(key, budget):
                    self._finish(key, self._earlier[key].ratio, was_earlier=True)
                elif (own := algorithm._cgray_for_search(benchmark, seed)) is not None:
                    wanted[key] = own
                else:
                    self._progress.searches -= 1
        return wanted

    def _is_done(self, key: SearchKey, budget: Budget) -> bool:
        earlier, log = self._earlier.get(key, _Result()), self._writer.evaluations
        return earlier.budget == budget and log.is_whole(key, earlier.evaluations)

    def _finish(self, key: SearchKey, ratio: float, *, was_earlier: bool = False) -> None:
        self._writer.evaluations.forget(key)
        if not self._earlier.pop(key, _Result()).is_ranked:
            self._ranking.add(*key[:3], ratio)
        self._progress.finish(ratio, earlier=was_earlier)

    def _fail(self, key: SearchKey, error: Exception) -> None:
        self._writer.errors.append(key._asdict() | {"error": as_value(error)})
        self._progress.finish(math.nan)

    def _skip(self, name: str, error: Exception) -> None:
        reason = as_value(error)
        if name in self._fingerprints:
            raise UsageError(f"Can't resume, as {name} no longer compiles. {reason}")
        self._writer.benchmarks.add({"benchmark": name, "error": reason})
        self._progress.searches -= self._each
        self.reporter.skipped += 1

    async def _search(
        self, key: SearchKey, algorithm: Algorithm, common: Packed[Common], artifacts: Artifacts
    ) -> None:
        settings, writer, budget, tries = self._settings, self._writer, common.value.budget, 0

        def log() -> pa.Table | None:
            nonlocal tries
            if tries:  # Its coordinator was lost, so it goes on from all that arrived.
                writer.flush()
            tries += 1
            return writer.evaluations.log(key)

        earlier = self._earlier.get(key, _Result())
        try:
            if not writer.evaluations.is_whole(key, earlier.evaluations):
                repaired = await self._repair(
                    common.value.assignment(key, algorithm, log()), earlier
                )
                if repaired and earlier.budget == budget:
                    self._finish(key, earlier.ratio)
                    return
            finished = await self._scheduler.run(
                lambda x: x.call(Coordinator.search, self._name, common, key, algorithm, log())
            )
        except UsageError:  # The run can't be resumed as it was asked to be.
            raise
        except Exception as error:
            self._fail(key, error)
            return
        extended = key in self._earlier
        self.restarted += [key] * finished.has_restarted
        row = await asyncio.to_thread(artifacts.row, key, finished, extended)
        spent = {"budget_evaluations": budget.evaluations, "budget_seconds": budget.seconds}
        source = writer.manifest["sources"].get(key.algorithm, {}).get(key.variant)
        writer.results.add(row | spent | {"start": settings.start, "source_hash": source})
        self._finish(key, row["ratio"])

    async def _repair(self, search: Assignment, earlier: _Result) -> bool:
        """Fill the gaps in a log. Failing that, cut it at the first, to go on from there."""
        shards = self._writer.evaluations
        # Noisy costs never repeat, so the rows after a gap could not follow from new ones.
        if not search.task.calibration:
            seconds = earlier.seconds if earlier.budget == search.budget else math.inf
            terms = self._name, search, earlier.evaluations, seconds
            rows = await self._scheduler.run(lambda x: x.call(Coordinator.repair, *terms))
            if rows is not None:
                self._on_rows(rows)
                shards.flush()
                return True
        shards.supersede(search.key, intact_rows(search.log))
        return False
