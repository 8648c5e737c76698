"""Lanes that tell candidates apart by their real objects, and score those by running them."""

import asyncio
import dataclasses
import math
import statistics
from collections import deque
from collections.abc import Callable, Coroutine, Hashable, Mapping
from typing import Any, Self

from cgray.base.files import digest
from cgray.cluster.dispatch import Lane
from cgray.compilers.recipe import Recipe
from cgray.evaluation.outcomes import Build, Evaluation
from cgray.evaluation.timing import Heat, Laps, Pace

MOST_ROUNDS = 16
# A candidate takes several requests, so those far ahead would hold up the one that is owed next.
_UNDER_WAY_PER_WORKER = 2


def object_state(code: bytes) -> str:
    return digest(code)[:16]


class ObjectLane:
    """An evaluation's `state` stands for clang's object, and its `cost` means nothing."""

    def __init__(self, lane: Lane) -> None:
        self.deadline = lane.deadline
        self.waiting = lane.waiting
        self._lane = lane
        self._tasks: set[asyncio.Task[Evaluation]] = set()
        self._shared: dict[Hashable, asyncio.Task[Evaluation]] = {}
        self._queue: deque[asyncio.Future[None]] = deque()
        self._under_way = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()

    def screen(self, recipe: Recipe) -> asyncio.Future[Evaluation]:
        return self._start(self._in_turn(recipe))

    async def build(self, recipe: Recipe) -> Build:
        build = await self._lane.build(recipe)
        return dataclasses.replace(build, evaluation=await self._scored(build))

    async def _score(self, code: bytes) -> Evaluation:
        return Evaluation(Recipe(), "ok", 0, state=object_state(code))

    async def _in_turn(self, recipe: Recipe) -> Evaluation:
        turn = asyncio.get_running_loop().create_future()
        self._queue.append(turn)
        self._admit()
        await turn
        try:
            screened = await self._lane.screen(recipe)
            if screened.status != "ok":
                return screened
            # Most steps change nothing, and screening shows that without generating code.
            module = screened.state, dataclasses.replace(recipe, actions=())
            found = await self._once(module, lambda: self._compile(recipe))
            return dataclasses.replace(found, recipe=recipe)
        finally:
            self._under_way -= 1
            self._admit()

    def _admit(self) -> None:
        while self._queue and self._under_way < _UNDER_WAY_PER_WORKER * self._lane.workers:
            if not (turn := self._queue.popleft()).cancelled():
                self._under_way += 1
                turn.set_result(None)

    async def _compile(self, recipe: Recipe) -> Evaluation:
        return await self._scored(await self._lane.request("build", recipe, False, first=True))

    async def _scored(self, build: Build) -> Evaluation:
        if build.evaluation.status != "ok":
            return build.evaluation
        found = await self._once(object_state(build.code), lambda: self._score(build.code))
        return dataclasses.replace(found, recipe=build.evaluation.recipe)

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


class TimedLane(ObjectLane):
    """A cost is the baseline's seconds, scaled by how the two compared when run side by side.

    So costs from different nodes, or from calm and busy moments, can be compared.
    """

    def __init__(
        self,
        lane: Lane,
        pace: Pace,
        known: Mapping[str, Evaluation],
        lead: Callable[[], float],
        rounds: int = MOST_ROUNDS,
    ) -> None:
        """`known` is by state. `lead` gives the cost to beat, and a contender gets `rounds`."""
        super().__init__(lane)
        self._pace, self._known, self._lead, self._rounds = pace, known, lead, rounds

    async def _score(self, code: bytes) -> Evaluation:
        if known := self._known.get(state := object_state(code)):
            return known
        bar = math.log(self._pace.seconds / self._lead())
        heat = Heat(self._pace, (code,), self._rounds, bar=bar)
        laps: Laps = (await self._lane.request("time", heat, first=True))[0]
        if laps.status != "ok":
            return Evaluation(Recipe(), laps.status, error=laps.error, state=state)
        cost = self._pace.seconds / math.exp(statistics.median(laps.gains))
        return Evaluation(Recipe(), "ok", cost, state=state)
