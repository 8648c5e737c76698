"""Scoring pairs of program and passes that were made elsewhere."""

import asyncio
import contextlib
import dataclasses
import os
import queue
import shlex
from collections.abc import Generator, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from cachetools import LRUCache

from cgray.base.errors import UsageError, unknown
from cgray.checks.command import Check
from cgray.cluster.workers import Fleet
from cgray.compilers.recipe import Recipe
from cgray.compilers.written import Written, to_recipe
from cgray.datasets import is_collection
from cgray.evaluation.outcomes import Build
from cgray.evaluation.task import LEVELS, Limits, Task
from cgray.programs.benchmark import Benchmark
from cgray.programs.program import Program
from cgray.toolchain import front_end
from search.driver.background import in_background, open_fleet
from search.driver.checking import FitJob
from search.driver.coordinator import Coordinator
from search.driver.jobs import Prepared, PrepareJob, ratio
from search.driver.programs import Compiling, list_programs
from search.driver.scheduler import Crew
from search.driver.settings import Cluster
from search.driver.submitter import SKIPPABLE

# Pairs are grouped by program within this many.
_READ_AHEAD = 10_000
_OBJECTIVES = ("instructions", "size")
_CHUNK = 8
_POLL_SECONDS = 0.02

Pair = tuple[Hashable, str | os.PathLike[str] | Benchmark, Written]


@dataclass(frozen=True)
class Score:
    id: Any
    benchmark: str
    status: str
    """`ok`, `crash`, `timeout`, `oom`, `invalid` or `miscompile`."""
    cost: float | None = None
    initial_cost: float | None = None
    baseline_cost: float | None = None
    ratio: float | None = None
    validation: str | None = None
    """`passed` if it was built, run and compared, or else `unchecked`. None if it failed."""
    error: str | None = None
    fingerprint: str | None = None
    """A hash of the preprocessed program and its test inputs. None if the pair was not built."""


@dataclass(frozen=True)
class Terms:
    objective: str
    limits: Limits
    compiling: Compiling
    cluster: Cluster
    check: Check | None = None

    def __post_init__(self) -> None:
        if self.objective not in _OBJECTIVES:
            raise unknown("objective", self.objective, _OBJECTIVES, "Use instructions or size.")
        if self.check and "{}" not in self.check.command:
            raise UsageError("check= needs {} here, which stands for each built candidate.")

    def read(self, benchmark: str | Benchmark) -> Program:
        if isinstance(benchmark, str) and is_collection(benchmark):
            raise UsageError(f"{benchmark} is a dataset, not one benchmark.")
        with front_end.limited(self.limits.seconds, self.limits.memory_mb):
            return next(list_programs([benchmark], self.compiling, LEVELS[self.objective])).read()


@dataclass(frozen=True)
class _BuildJob:
    task: Task
    recipes: list[Recipe]

    async def run(self, coordinator: Coordinator) -> list[Build]:
        with coordinator.pool.lane(self.task) as lane:
            builds = await asyncio.gather(*map(lane.build, self.recipes))
        return [dataclasses.replace(build, bitcode=b"", code=b"") for build in builds]


class _Ready(NamedTuple):
    prepared: Prepared
    fingerprint: str


class _Work(NamedTuple):
    benchmark: str | Benchmark
    recipe: Recipe


def score_all(pairs: Iterable[Pair], terms: Terms) -> Generator[Score, None, None]:
    scorer = _Scorer(terms)
    with contextlib.ExitStack() as stack:
        with terms.compiling.using_engine():  # Only here, as the caller runs between yields.
            terms.compiling.check_files()
            fleet = stack.enter_context(open_fleet(terms.cluster))
        outcome = stack.enter_context(in_background(lambda: scorer.run(fleet)))
        outcome.add_done_callback(lambda _: scorer.scores.put(None))
        owed = 0
        copt = {word.removeprefix("-mllvm=") for word in shlex.split(terms.compiling.copt)}

        def take() -> Score:
            nonlocal owed
            owed -= 1
            return scorer.scores.get() or outcome.result()

        for identifier, benchmark, passes in pairs:
            if isinstance(benchmark, os.PathLike):
                benchmark = os.fspath(benchmark)
            try:
                if not isinstance(benchmark, str | Benchmark) or passes is None:
                    raise UsageError("A pair needs a benchmark and passes.")
                options = benchmark.target.options if isinstance(benchmark, Benchmark) else copt
                scorer.pairs.put((identifier, _Work(benchmark, to_recipe(passes, options))))
                owed += 1
            except UsageError as error:
                yield Score(identifier, str(benchmark), "invalid", error=str(error))
            while owed >= _READ_AHEAD or not scorer.scores.empty():
                yield take()
        while owed:
            yield take()


class _Scorer:
    """It runs on the event loop's thread, until it is cancelled."""

    def __init__(self, terms: Terms) -> None:
        self.pairs: queue.SimpleQueue[tuple[Hashable, _Work]] = queue.SimpleQueue()
        self.scores: queue.SimpleQueue[Score | None] = queue.SimpleQueue()
        self._terms = terms
        self._known: LRUCache[_Work, Score] = LRUCache(10 * _READ_AHEAD)
        self._askers: dict[_Work, list[Hashable]] = {}
        self._waiting: dict[str | Benchmark, list[Recipe]] = {}
        self._prepared: LRUCache[str | Benchmark, asyncio.Task[_Ready]] = LRUCache(256)

    async def run(self, fleet: Fleet) -> Score:
        sharing = self._terms.cluster.workers_per_coordinator
        self._crew = Crew(fleet, lambda _: None, jobs_per_worker=2, workers_per_coordinator=sharing)
        async with self._crew.working(), asyncio.TaskGroup() as group:
            active: set[asyncio.Task[None]] = set()
            while True:
                while not self.pairs.empty():
                    self._accept(*self.pairs.get())
                active = {task for task in active if not task.done()}
                while self._waiting and len(active) <= self._crew.capacity:
                    benchmark, recipes = next(iter(self._waiting.items()))
                    active.add(group.create_task(self._score(benchmark, recipes[:_CHUNK])))
                    del recipes[:_CHUNK]
                    if not recipes:
                        del self._waiting[benchmark]
                await asyncio.sleep(_POLL_SECONDS)

    def _accept(self, identifier: Hashable, work: _Work) -> None:
        if known := self._known.get(work):
            self.scores.put(dataclasses.replace(known, id=identifier))
        elif work in self._askers:
            self._askers[work].append(identifier)
        else:
            self._askers[work] = [identifier]
            self._waiting.setdefault(work.benchmark, []).append(work.recipe)

    async def _score(self, benchmark: str | Benchmark, recipes: list[Recipe]) -> None:
        if benchmark not in self._prepared:
            self._prepared[benchmark] = asyncio.create_task(self._prepare(benchmark))
        try:
            ready = await self._prepared[benchmark]
            builds = await self._crew.run(lambda: _BuildJob(ready.prepared.task, recipes))
            scores = [_to_score(str(benchmark), ready, build) for build in builds]
        except SKIPPABLE as error:
            scores = [Score(None, str(benchmark), "invalid", error=str(error))] * len(recipes)
        for recipe, score in zip(recipes, scores, strict=True):
            self._known[work := _Work(benchmark, recipe)] = score
            for identifier in self._askers.pop(work):
                self.scores.put(dataclasses.replace(score, id=identifier))

    async def _prepare(self, benchmark: str | Benchmark) -> _Ready:
        terms = self._terms
        program = await asyncio.to_thread(terms.read, benchmark)
        prepared = await self._crew.run(lambda: PrepareJob(program, terms.objective, terms.limits))
        if check := terms.check:
            prepared = await self._crew.run(lambda: FitJob(prepared, check))
        return _Ready(prepared, program.fingerprint())


def _to_score(benchmark: str, ready: _Ready, build: Build) -> Score:
    survey = ready.prepared.survey
    told, baseline = build.evaluation, survey.baseline.evaluation.cost
    passed = told.status == "ok"
    return Score(
        id=None,
        benchmark=benchmark,
        status=told.status,
        cost=told.cost,
        initial_cost=survey.initial.evaluation.cost,
        baseline_cost=baseline,
        ratio=ratio(baseline, told.cost) if passed else None,
        validation=build.validation if passed else None,
        error=told.error or None,
        fingerprint=ready.fingerprint,
    )
