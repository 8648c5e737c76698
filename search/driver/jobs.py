"""What a coordinator is asked to do: prepare a benchmark, or run one search on it."""

import asyncio
import dataclasses
import functools
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import pyarrow as pa

from cgray.base.errors import CgrayError
from cgray.cluster.dispatch import Lane, Pool
from cgray.compilers import codegen
from cgray.evaluation.outcomes import Build, Evaluation, Survey
from cgray.evaluation.task import Limits, Task
from cgray.programs.program import Program
from search.algorithm import Algorithm, Problem
from search.driver.coordinator import Coordinator, Standing
from search.loop.ask_tell import Budget, Loop
from search.loop.minimise import Allowance, minimise
from search.store.log import SearchKey, entries

# The rest of `budget.seconds` is kept for minimising.
_SEARCHING_SHARE = 0.92


class Prepared(NamedTuple):
    task: Task
    survey: Survey

    def problem(self, passes: tuple[str, ...]) -> Problem:
        benchmark, survey = self.task.benchmark, self.survey
        checked = survey.baseline.validation == "passed"
        return Problem(
            passes=passes,
            baseline=survey.baseline.evaluation,
            objective=self.task.objective,
            functions=survey.functions,
            calls=survey.calls,
            codegen=codegen.available(
                benchmark.target.triple, benchmark.flags, benchmark.engine, checked=checked
            ),
        )


class Finished(NamedTuple):
    winner: Build | None
    """None if nothing beat the baseline."""
    evaluations: int
    seconds: float
    columns: Mapping[str, Any]
    """Those of its result that the builds can't tell, such as timings."""


def ratio(baseline: float | None, best: float | None) -> float:
    assert baseline is not None and best is not None
    return 1.0 if baseline == best else baseline / best if best else math.inf


@dataclass(frozen=True)
class PrepareJob:
    program: Program
    objective: str
    limits: Limits
    budget: Budget = field(default_factory=Budget)

    async def run(self, coordinator: Coordinator) -> Prepared:
        with coordinator.pool.lane() as lane:
            benchmark = await lane.request("compile", self.program)
        task = Task(benchmark, self.objective, self.limits)
        with coordinator.pool.lane(task) as lane:
            # Workers that would idle set themselves up too, or the search would wait for that.
            surveys = (lane.request("survey") for _ in range(lane.workers))
            survey, *_ = await asyncio.gather(*surveys)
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
    loop_class: ClassVar[type[Loop]] = Loop

    async def run(self, coordinator: Coordinator) -> Finished:
        sink = functools.partial(coordinator.outbox.add, self.key)
        log, seconds = entries(self.log), self.budget.seconds or math.inf
        name, seed = str(self.key), self.key.seed
        loop = self.loop_class(name, self.algorithm, self.problem, seed, log, sink)
        spent = await loop.replay(self.budget.evaluations)
        start = time.monotonic() - spent

        def standing() -> Standing:
            by_count = loop.told / (self.budget.evaluations or math.inf)
            done = min(1.0, max(by_count, (time.monotonic() - start) / seconds))
            return Standing(done, ratio(self.problem.baseline.cost, loop.best.cost), *loop.stage)

        with coordinator.showing(standing):
            winner, columns = await self._search(loop, coordinator.pool, start)
        return Finished(winner, loop.told, time.monotonic() - start, columns)

    async def _search(
        self, loop: Loop, pool: Pool, start: float
    ) -> tuple[Build | None, dict[str, Any]]:
        seconds = self.budget.seconds or math.inf
        with pool.lane(self.task, start + _SEARCHING_SHARE * seconds) as lane:
            await loop.run(lane, self.budget.evaluations, start)
        if loop.best is self.problem.baseline:
            return None, {}
        with pool.lane(self.task, start + seconds) as lane:
            winner = loop.best_build or await self._rebuild(loop.best, lane)
            return await minimise(winner, lane, self._allowance(loop)), {}

    def _allowance(self, loop: Loop) -> Allowance:
        def show(detail: str) -> None:
            loop.stage = "minimising", detail

        return Allowance(self.budget.evaluations, show)

    async def _rebuild(self, logged: Evaluation, lane: Lane) -> Build:
        build = await lane.build(logged.recipe)
        if (now := build.evaluation).cost != logged.cost:
            raise CgrayError(
                f"Can't resume {self.key}: its leader cost {logged.cost}, and now gives "
                f"{now.error or now.cost}."
            )
        return build
