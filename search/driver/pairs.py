"""Scoring pairs of program and passes that were made elsewhere."""

import asyncio
import contextlib
import dataclasses
import functools
import os
import queue
from collections.abc import Generator, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from cachetools import LRUCache

from cgray.base.errors import UsageError, unknown
from cgray.cluster.workers import WorkerPool
from cgray.compilers.recipe import Recipe
from cgray.compilers.written import Written, to_gcc_recipe, to_recipe
from cgray.datasets import is_collection
from cgray.evaluation.builds import Build
from cgray.evaluation.goal import Goal
from cgray.evaluation.objective import SCREENED_METRICS
from cgray.evaluation.outcomes import ratio
from cgray.evaluation.task import Limits
from cgray.programs.benchmark import Benchmark
from cgray.programs.gcc import GccBenchmark
from cgray.programs.program import Program
from cgray.toolchain import front_end
from search.driver.background import in_background, open_pool
from search.driver.coordinator import Coordinator
from search.driver.programs import Compiling, list_programs
from search.driver.scheduler import Scheduler
from search.driver.settings import Cluster
from search.driver.submitter import SKIPPABLE
from search.loop.preparing import Prepared
from search.loop.worker import Worker

# Pairs are grouped by program within this many.
_READ_AHEAD = 10_000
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
    """`passed` if it was built, run and compared, `compared` if the emulator ran it, or else
    `unchecked`. None if it failed."""
    error: str | None = None
    fingerprint: str | None = None
    """A hash of the preprocessed program and its test inputs. None if the pair was not built."""
    coverage: float | None = None
    """For `compared`, the share of the reference's basic blocks that were reached."""


@dataclass(frozen=True)
class Terms:
    goal: Goal
    limits: Limits
    compiling: Compiling
    cluster: Cluster

    def __post_init__(self) -> None:
        if not self.goal.screened_by:
            raise unknown(
                "objective", self.goal.name, SCREENED_METRICS, "Use instructions or size."
            )

    def read(self, benchmark: str | Benchmark) -> Program:
        if isinstance(benchmark, str) and is_collection(benchmark):
            raise UsageError(f"{benchmark} is a dataset, not one benchmark.")
        with front_end.limited(self.limits.seconds, self.limits.memory_mb):
            return next(list_programs([benchmark], self.compiling, self.goal.level)).read()


class _Ready(NamedTuple):
    prepared: Prepared
    fingerprint: str


class _Work(NamedTuple):
    benchmark: str | Benchmark
    recipe: Recipe


def score_all(pairs: Iterable[Pair], terms: Terms) -> Generator[Score, None, None]:
    scorer = _PairScorer(terms)
    with contextlib.ExitStack() as stack:
        with terms.compiling.using_engine():  # Only here, as the caller runs between yields.
            terms.compiling.check_files()
            pool = stack.enter_context(open_pool(Worker, terms.cluster, [terms.goal.check]))
        outcome = stack.enter_context(in_background(lambda: scorer.run(pool)))
        outcome.add_done_callback(lambda _: scorer.scores.put(None))
        owed = 0
        copt = terms.compiling.llvm_options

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
                is_for_gcc = terms.compiling.gcc or isinstance(benchmark, GccBenchmark)
                recipe = to_gcc_recipe(passes) if is_for_gcc else to_recipe(passes, options)
                scorer.pairs.put((identifier, _Work(benchmark, recipe)))
                owed += 1
            except UsageError as error:
                yield Score(identifier, str(benchmark), "invalid", error=str(error))
            while owed >= _READ_AHEAD or not scorer.scores.empty():
                yield take()
        while owed:
            yield take()


class _PairScorer:
    """It runs on the event loop's thread, until it is cancelled."""

    def __init__(self, terms: Terms) -> None:
        self.pairs: queue.SimpleQueue[tuple[Hashable, _Work]] = queue.SimpleQueue()
        self.scores: queue.SimpleQueue[Score | None] = queue.SimpleQueue()
        self._terms = terms
        self._known: LRUCache[_Work, Score] = LRUCache(10 * _READ_AHEAD)
        self._askers: dict[_Work, list[Hashable]] = {}
        self._waiting: dict[str | Benchmark, list[Recipe]] = {}
        self._prepared: LRUCache[str | Benchmark, asyncio.Task[_Ready]] = LRUCache(256)

    async def run(self, pool: WorkerPool[Worker]) -> Score:
        sharing = self._terms.cluster.workers_per_coordinator
        self._scheduler = Scheduler(pool, jobs_per_worker=2, workers_per_coordinator=sharing)
        async with self._scheduler.working():
            while True:
                while not self.pairs.empty():
                    self._accept(*self.pairs.get())
                self._scheduler.usable["pairs"] = len(self._askers)
                if not self._waiting:
                    await asyncio.sleep(_POLL_SECONDS)
                    continue
                benchmark, recipes = next(iter(self._waiting.items()))
                await self._scheduler.start(
                    functools.partial(self._score, benchmark, recipes[:_CHUNK])
                )
                del recipes[:_CHUNK]
                if not recipes:
                    del self._waiting[benchmark]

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
            task = ready.prepared.task
            builds = await self._scheduler.run(lambda x: x.call(Coordinator.build, task, recipes))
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
        given = program, terms.goal, terms.limits, None, ("none",)
        prepared = await self._scheduler.run(lambda x: x.call(Coordinator.prepare, *given))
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
        coverage=build.coverage,
    )
