"""The jobs of `objective=runtime`: search on quick timings, then race and confirm the best."""

import asyncio
import contextlib
import dataclasses
import math
import statistics
import time
from dataclasses import dataclass
from typing import Any

from cgray.base.errors import BenchmarkInitError
from cgray.cluster.dispatch import Lane, Pool
from cgray.compilers.recipe import Recipe
from cgray.evaluation.outcomes import Build, Evaluation
from cgray.evaluation.supervisor import Supervisor
from cgray.evaluation.task import Limits, Task
from cgray.evaluation.timing import MAX_RUN_SECONDS, Heat, Laps, Pace, Stopwatch
from cgray.programs.benchmark import Benchmark
from cgray.toolchain import machine_lock
from search.driver.coordinator import Coordinator
from search.driver.jobs import Finished, Prepared, PrepareJob, SearchJob
from search.loop import races
from search.loop.ask_tell import Budget, Loop
from search.loop.minimise import minimise
from search.loop.timed_lanes import MOST_ROUNDS, ObjectLane, TimedLane, object_state
from search.store.log import entries

_FINALISTS = 8
# Shares of `budget.seconds`. The search has the rest.
_RACING_SHARE, _CONFIRMING_SHARE, _MINIMISING_SHARE = 0.12, 0.14, 0.08
_CONTENDER_SHARE = 0.05
# Without `budget.seconds`, racing and confirming each get the longer of these.
_STAGE_SECONDS, _STAGE_RUNS = 10.0, 60


def require_timeable(benchmark: Benchmark, limits: Limits, budget: Budget) -> None:
    """Refuse here and now what a worker would refuse later."""
    with Supervisor() as supervisor, machine_lock.compiling():
        task = Task(benchmark, "runtime", limits)
        baseline = supervisor.build(task, Recipe((benchmark.level,)), check=False)
    if error := baseline.evaluation.error:
        raise BenchmarkInitError(f"The baseline of {benchmark} failed: {error}")
    with contextlib.closing(Stopwatch()) as stopwatch:
        stopwatch.calibrate(benchmark, baseline.code, budget.seconds)


@dataclass(frozen=True)
class TimedPrepareJob(PrepareJob):
    async def run(self, coordinator: Coordinator) -> Prepared:
        await races.load_statistics()
        task, survey = await super().run(coordinator)
        initial, baseline = survey.initial, survey.baseline
        with coordinator.pool.lane(task) as lane:
            pace: Pace = await lane.request("calibrate", baseline.code, self.budget.seconds)
            # Unoptimised code may be many times slower than any candidate is allowed to be.
            patient = dataclasses.replace(pace, elapsed=MAX_RUN_SECONDS / 5)
            heat = Heat(patient, (initial.code,), rounds=2, bar=0.0)
            laps: Laps = (await lane.request("time", heat))[0]
        slow = (
            pace.seconds / math.exp(statistics.median(laps.gains)) if laps.status == "ok" else None
        )
        survey = dataclasses.replace(
            survey, initial=_costing(initial, slow), baseline=_costing(baseline, pace.seconds)
        )
        return Prepared(dataclasses.replace(task, pace=pace), survey)


class _TimedLoop(Loop):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.objects = {self.best.state: self.best}
        """What was told of each, in earlier runs too."""

    def _tell(self, evaluation: Evaluation, checked: bool) -> None:
        super()._tell(evaluation, checked)
        if evaluation.state and (checked or evaluation.state not in self.objects):
            self.objects[evaluation.state] = evaluation


@dataclass(frozen=True)
class TimedSearchJob(SearchJob):
    loop_class = _TimedLoop

    async def run(self, coordinator: Coordinator) -> Finished:
        await races.load_statistics()
        # The baseline is timed anew on resuming, but the log's costs are scaled to the old time.
        first = next(entries(self.log), None)
        baseline = first.evaluation if first else self.problem.baseline
        problem = dataclasses.replace(self.problem, baseline=baseline)
        return await SearchJob.run(dataclasses.replace(self, problem=problem), coordinator)

    @property
    def _pace(self) -> Pace:
        assert self.task.pace and self.problem.baseline.cost
        return dataclasses.replace(self.task.pace, seconds=self.problem.baseline.cost)

    async def _search(
        self, loop: Loop, pool: Pool, start: float
    ) -> tuple[Build | None, dict[str, Any]]:
        assert isinstance(loop, _TimedLoop)
        pace, seconds = self._pace, self.budget.seconds
        if seconds:
            racing = _RACING_SHARE * seconds
            least = 2 * (races.LEAST_ROUNDS + 2) * pace.elapsed
            confirming = max(_CONFIRMING_SHARE * seconds, min(least, seconds / 2))
            end = start + seconds
            confirmed = end - _MINIMISING_SHARE * seconds
            rounds = min(MOST_ROUNDS, math.ceil(_CONTENDER_SHARE * seconds / (2 * pace.elapsed)))
        else:
            racing = confirming = max(_STAGE_SECONDS, _STAGE_RUNS * pace.elapsed)
            end = confirmed = math.inf
            rounds = MOST_ROUNDS

        with (
            pool.lane(self.task, confirmed - confirming - racing) as lane,
            TimedLane(lane, pace, loop.objects, lambda: loop.best.cost or 1, rounds) as timed,
        ):
            await loop.run(timed, self.budget.evaluations, start)
        loop.stage = "confirming", ""
        with pool.lane(self.task) as lane:
            raced = min(time.monotonic() + racing, confirmed - confirming)
            if not (winner := await self._choose(loop, lane, raced)):
                return None, self._columns(None, f"{races.NO_GAIN}: no candidate ran faster")
            left = min(confirming, confirmed - time.monotonic())
            gain, note = await races.confirm(lane, pace, winner.code, left)
        if not gain:
            return None, self._columns(None, note)
        # Only a recipe that gives the very same object may inherit its timings.
        with pool.lane(self.task, end) as lane, ObjectLane(lane) as objects:
            winner = await minimise(winner, objects, self._allowance(loop), same_code=True)
        return winner, self._columns(gain, note)

    async def _choose(self, loop: _TimedLoop, lane: Lane, deadline: float) -> Build | None:
        """The fastest of the search's best that passes the full check."""
        faster = [told for told in loop.objects.values() if told.beats(self.problem.baseline)]
        finalists = sorted(faster, key=lambda told: told.cost or 0)[:_FINALISTS]
        builds = {loop.best_build.code: loop.best_build} if loop.best_build else {}
        recipes = [x.recipe for x in finalists if not (builds and x.state == loop.best.state)]
        asked = [lane.request("build", recipe, False) for recipe in recipes]
        if asked:
            await asyncio.wait(asked, timeout=max(0, deadline - time.monotonic()) / 2)
            if not builds:
                await asked[0]
            lane.waiting.clear()
        for build in [answer.result() for answer in asked if answer.done()]:
            if build.evaluation.status == "ok" and build.code != self._pace.code:
                builds.setdefault(build.code, build)
        for code in await races.race(lane, self._pace, list(builds), deadline):
            if builds[code] is loop.best_build:
                return loop.best_build
            checked = await lane.build(builds[code].evaluation.recipe)
            if checked.evaluation.status == "ok":
                return checked
        return None

    def _columns(self, gain: races.Interval | None, note: str) -> dict[str, Any]:
        seconds, ratio = self._pace.seconds, gain.ratio if gain else 1.0
        return {
            "baseline_cost": seconds,
            "best_cost": seconds / ratio,
            "ratio": ratio,
            "ratio_low": gain and gain.low,
            "ratio_high": gain and gain.high,
            "timing_note": note,
        }


def _costing(build: Build, seconds: float | None) -> Build:
    timed = dataclasses.replace(build.evaluation, cost=seconds, state=object_state(build.code))
    return dataclasses.replace(build, evaluation=timed)
