"""Turning recipes into evaluations, by calls to workers and to the submitting machine."""

import asyncio
import contextlib
import dataclasses
import itertools
import math
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar, TypeVarTuple

from cgray.cluster.dispatch import FIRST, Dispatcher, WorkQueue
from cgray.cluster.mailbox import Mailbox
from cgray.compilers.profiles import hot_state
from cgray.compilers.recipe import Recipe
from cgray.evaluation.builds import Build
from cgray.evaluation.outcomes import Evaluation
from cgray.evaluation.sampling import Rounds, Samples
from cgray.evaluation.task import Task
from cgray.evaluation.tester import Tester
from search.loop.worker import Worker

R = TypeVar("R")
Args = TypeVarTuple("Args")

MOST_ROUNDS = 16


class SearchView(NamedTuple):
    """What a scorer needs to know of a search in order to measure objects for it."""

    known: Mapping[str, Evaluation]
    """By state, those that have been measured."""
    lead: Callable[[], float]
    """Gives the cost to beat."""
    rounds: int = MOST_ROUNDS
    """For a noisy candidate that stays in contention."""


class Machines(NamedTuple):
    """Where work can be sent."""

    dispatcher: Dispatcher[Worker]
    mailbox: Mailbox[Tester]

    @contextlib.contextmanager
    def scorer(
        self, task: Task, deadline: float = math.inf, view: SearchView | None = None
    ) -> Iterator["Scorer"]:
        """No candidate is screened after `deadline`, on the monotonic clock."""
        with self.dispatcher.queue(task, deadline) as queue:
            scorer = Scorer(queue, self.mailbox, view)
            try:
                yield scorer
            finally:
                scorer.abandon()


class Scorer:
    """An objective that can't be screened is measured once for each distinct object.

    An evaluation's `state` then stands for that object. Without a `SearchView` nothing is measured,
    and its cost means nothing. A noisy cost is the baseline's, scaled by how the two compared side
    by side, so that costs from different nodes, or from calm and busy moments, can be compared.
    """

    def __init__(
        self, queue: WorkQueue[Worker, Task], mailbox: Mailbox[Tester], view: SearchView | None
    ) -> None:
        self.queue, self.task, self.deadline = queue, queue.context, queue.deadline
        self._goal, self._mailbox, self._view = self.task.goal, mailbox, view
        self._ranks = itertools.count()
        self._tasks: set[asyncio.Task[Evaluation]] = set()
        self._shared: dict[Hashable, asyncio.Task[Evaluation]] = {}
        self._by_hot_code: dict[str, asyncio.Future[list[Samples]]] = {}
        if view and (profile := self.task.profile) and self.task.baseline:
            (same := asyncio.get_running_loop().create_future()).set_result([Samples([0.0])])
            self._by_hot_code[hot_state(self.task.baseline, profile.cold)] = same

    def screen(self, recipe: Recipe) -> asyncio.Future[Evaluation]:
        """A cost that nothing has checked."""
        if self._goal.screened_by:
            return self.queue.batch(Worker.screen, recipe)
        # A candidate's later calls keep its rank, so that none further ahead holds it up.
        return self._start(self._by_object(recipe, next(self._ranks)))

    def observe(self, recipe: Recipe) -> asyncio.Future[Evaluation]:
        """The task's observations, with no cost."""
        return self.queue.batch(Worker.screen, dataclasses.replace(recipe, _purpose="observe"))

    async def build(self, recipe: Recipe) -> Build:
        """Replayed from clean input, checked and measured."""
        build, goal = await self.queue.call(Worker.build, recipe, True), self._goal
        if build.is_ok and goal.check:
            build = await self.test(Tester.check, build, is_local=goal.is_local)
        if not goal.screened_by:
            return dataclasses.replace(build, evaluation=await self._of_object(build, FIRST))
        return await self._measured(build, FIRST, needs_tester=goal.runs_commands)

    def sample(
        self, builds: Sequence[Build], plan: Rounds, rank: int = FIRST
    ) -> Awaitable[list[Samples]]:
        return self.test(
            Tester.sample, builds, plan, is_local=self._goal.measures_locally, rank=rank
        )

    def test(
        self,
        method: Callable[[Tester, Task, *Args], R],
        *args: *Args,
        is_local: bool,
        rank: int = FIRST,
    ) -> Awaitable[R]:
        """Call a method of `Tester`, on the submitting machine or on a worker."""
        if is_local:
            return self._mailbox.call(method, self.task, *args, rank=rank)
        return self.queue.call(Worker.test, method, args, rank=rank)

    def abandon(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _by_object(self, recipe: Recipe, rank: int) -> Evaluation:
        async def compile_and_measure() -> Evaluation:
            # A timed run compares what the program does. Any other measurement needs the checks.
            check = bool(self._view) and not self._goal.checks_itself
            built = await self.queue.call(Worker.build, recipe, check, rank=rank)
            return await self._of_object(built, rank)

        # Screening would only repeat the work of building, unless it is of plain passes.
        if not (recipe.is_pipeline or self.task.observations):
            return dataclasses.replace(await self._once(recipe, compile_and_measure), recipe=recipe)
        screened = await self.queue.batch(Worker.screen, recipe, rank)
        if screened.status != "ok":
            return screened
        # Most steps change nothing, and screening shows that without generating code.
        module = screened.state, dataclasses.replace(recipe, actions=())
        measured = await self._once(module, compile_and_measure)
        return dataclasses.replace(measured, recipe=recipe, observations=screened.observations)

    async def _of_object(self, build: Build, rank: int) -> Evaluation:
        if not build.is_ok:
            return build.evaluation
        own, state = build.evaluation, self._goal.state(build)
        if not (view := self._view):
            return dataclasses.replace(own, state=state)
        found = view.known.get(state) or await self._once(
            state, lambda: self._cost(build, view, rank)
        )
        return inheriting(dataclasses.replace(own, state=state), found)

    async def _cost(self, build: Build, view: SearchView, rank: int) -> Evaluation:
        goal, calibration = self._goal, self.task.calibration
        # Sampling gives a noisy objective's metrics too, unless they are needed first or apart.
        needs_tester = not calibration or bool(
            goal.runs_commands and (goal.at_most or goal.checks_itself)
        )
        build = await self._measured(build, rank, needs_tester=needs_tester)
        if not build.is_ok:
            return build.evaluation
        if not calibration:
            return with_cost(build.evaluation, goal.name, build.evaluation.cost)
        plan = Rounds(view.rounds, bar=math.log(calibration.cost / view.lead()))
        samples = await self._sampled_once(build, plan, rank)
        if samples.status != "ok":
            return build.failed(samples.status, samples.error).evaluation
        # A bounded metric keeps the value that was held to its bound.
        sampled = {name: x for name, x in samples.metrics.items() if name not in goal.at_most}
        return with_cost(build.evaluation, goal.name, calibration.cost / samples.ratio, sampled)

    async def _sampled_once(self, build: Build, plan: Rounds, rank: int) -> Samples:
        """One whose hot code has been timed in another object is not run."""
        earlier = self._by_hot_code.get(build.hot_state)
        if earlier and (samples := (await asyncio.shield(earlier))[0]).status == "ok":
            return Samples(samples.gains)
        sampling = asyncio.ensure_future(self.sample([build], plan, rank))
        if build.hot_state:
            self._by_hot_code[build.hot_state] = sampling
        return (await sampling)[0]

    async def _measured(self, build: Build, rank: int, *, needs_tester: bool) -> Build:
        """With its metrics, and held to `at_most`."""
        goal, baseline = self._goal, self.task.baseline
        if build.is_ok and needs_tester:
            build = await self.test(
                Tester.measure, build, is_local=goal.measures_locally, rank=rank
            )
        if (
            build.is_ok
            and baseline
            and (excess := goal.excess(build.evaluation.metrics or {}, baseline.metrics))
        ):
            return build.failed("invalid", excess)
        return build

    def _once(
        self, key: Hashable, work: Callable[[], Coroutine[Any, Any, Evaluation]]
    ) -> asyncio.Future[Evaluation]:
        if key not in self._shared:
            self._shared[key] = self._start(work())
        return asyncio.shield(self._shared[key])

    def _start(self, work: Coroutine[Any, Any, Evaluation]) -> asyncio.Task[Evaluation]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: asyncio.Task[Evaluation]) -> None:
        self._tasks.remove(task)
        if not task.cancelled():
            task.exception()  # The first to be awaited ends the search, and speaks for the rest.


def inheriting(own: Evaluation, twin: Evaluation) -> Evaluation:
    """With what was measured of `twin`, which is the same object, but not always the same IR."""
    metrics = twin.metrics and {**twin.metrics, **(own.metrics or {})}
    return dataclasses.replace(twin, recipe=own.recipe, state=own.state, metrics=metrics)


def with_cost(
    told: Evaluation, objective: str, cost: float | None, metrics: Mapping[str, float] | None = None
) -> Evaluation:
    """A measured objective is among the metrics too, so that it can be set against the others."""
    own = {} if cost is None else {objective: cost}
    every = {**(told.metrics or {}), **(metrics or {}), **own}
    return dataclasses.replace(told, cost=cost, metrics=every)
