"""What a coordinator is asked to do: prepare a benchmark, or run one search on it."""

import dataclasses
import functools
import math
import time
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from cgray.benchmarks.program import Program
from cgray.cluster.pool import Lane
from cgray.errors import CgrayError
from cgray.evaluation.outcomes import Build, Evaluation, Survey
from cgray.evaluation.task import Limits, Task
from search.algorithm import Algorithm, Problem
from search.driver.coordinator import Coordinator, Standing
from search.driver.log import SearchKey, entries
from search.driver.loop import Budget, Loop
from search.driver.minimise import minimise

# The rest of `budget.seconds` is kept for minimising.
_SEARCHING_SHARE = 0.92


class Prepared(NamedTuple):
    task: Task
    survey: Survey


class Finished(NamedTuple):
    winner: Build | None
    """None if nothing beat the baseline."""
    evaluations: int
    seconds: float


def ratio(baseline: float | None, best: float | None) -> float:
    assert baseline is not None and best is not None
    return 1.0 if baseline == best else baseline / best if best else math.inf


@dataclass(frozen=True)
class PrepareJob:
    program: Program
    objective: str
    limits: Limits

    async def run(self, coordinator: Coordinator) -> Prepared:
        with coordinator.pool.lane() as lane:
            benchmark = await lane.request("compile", self.program)
        task = Task(benchmark, self.objective, self.limits)
        with coordinator.pool.lane(task) as lane:
            survey = await lane.request("survey")
        return Prepared(dataclasses.replace(task, offset=survey.offset), survey)


@dataclass(frozen=True)
class SearchJob:
    key: SearchKey
    task: Task
    algorithm: Algorithm
    problem: Problem
    budget: Budget
    log: pa.Table | None
    """What earlier runs of this search were told."""

    async def run(self, coordinator: Coordinator) -> Finished:
        sink = functools.partial(coordinator.outbox.add, self.key)
        log, seconds = entries(self.log), self.budget.seconds or math.inf
        loop = Loop(str(self.key), self.algorithm, self.problem, self.key.seed, log, sink)
        spent = await loop.replay(self.budget.evaluations)
        start = time.monotonic() - spent

        def standing() -> Standing:
            by_count = loop.told / (self.budget.evaluations or math.inf)
            done = min(1.0, max(by_count, (time.monotonic() - start) / seconds))
            return Standing(done, ratio(self.problem.baseline.cost, loop.best.cost))

        coordinator.searches.add(standing)
        try:
            with coordinator.pool.lane(self.task, start + _SEARCHING_SHARE * seconds) as lane:
                await loop.run(lane, self.budget.evaluations, start)
            winner = None
            if loop.best is not self.problem.baseline:
                with coordinator.pool.lane(self.task, start + seconds) as lane:
                    winner = loop.best_build or await self._rebuild(loop.best, lane)
                    winner = await minimise(winner, lane)
        finally:
            coordinator.searches.discard(standing)
        return Finished(winner, loop.told, time.monotonic() - start)

    async def _rebuild(self, logged: Evaluation, lane: Lane) -> Build:
        build = await lane.build(logged.recipe)
        if (now := build.evaluation).cost != logged.cost:
            raise CgrayError(
                f"Can't resume {self.key}: its leader cost {logged.cost}, and now gives "
                f"{now.error or now.cost}."
            )
        return build
