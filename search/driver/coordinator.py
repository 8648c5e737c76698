"""The actor that runs searches, apart from LLVM and from the submitting process."""

import asyncio
import contextlib
import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from cgray.cluster.dispatch import Dispatcher
from cgray.cluster.handles import Handle, Packed
from cgray.cluster.mailbox import Mailbox, Message
from cgray.compilers.recipe import Recipe
from cgray.evaluation.builds import Build
from cgray.evaluation.goal import Goal
from cgray.evaluation.task import Limits, Task
from cgray.programs.program import Program
from search.algorithm import Algorithm
from search.loop.preparing import Prepared, prepare
from search.loop.repair import Repair
from search.loop.scorer import Machines
from search.loop.stages import Assignment, Common, Search, Standing
from search.loop.worker import Worker
from search.store.artifacts import SearchResult
from search.store.log import Outbox, SearchKey


class Report(NamedTuple):
    """What has happened since the last. `rows` and `standings` are by run."""

    rows: dict[str, pa.RecordBatch]
    standings: dict[str, list[Standing]]
    lost_workers: list[str]
    busy_seconds: float


class Coordinator:
    """The first four methods are the jobs that a scheduler gives it."""

    def __init__(self) -> None:
        self._machines = Machines(Dispatcher(), Mailbox())
        self._outboxes = defaultdict[str, Outbox](Outbox)
        self._standings: dict[Callable[[], Standing], str] = {}

    async def prepare(
        self,
        program: Program,
        goal: Goal,
        limits: Limits,
        budget: float | None,
        parameters: tuple[str, ...],
    ) -> Prepared:
        return await prepare(self._machines, program, goal, limits, budget, parameters)

    async def search(
        self,
        run: str,
        common: Packed[Common],
        key: SearchKey,
        algorithm: Algorithm,
        log: pa.Table | None,
    ) -> SearchResult:
        sink = functools.partial(self._outboxes[run].add, key)
        assignment = common.value.assignment(key, algorithm, log)
        search = Search(await assignment.completed(self._machines), self._machines, sink)
        with self._showing(run, search.standing):
            return await search.run()

    async def repair(
        self, run: str, assignment: Assignment, evaluations: int, seconds: float
    ) -> pa.RecordBatch | None:
        repair = Repair(await assignment.completed(self._machines), self._machines)
        with self._showing(run, repair.standing):
            return await repair.run(evaluations, seconds)

    async def build(self, task: Task, recipes: Sequence[Recipe]) -> list[Build]:
        """Without their bitcode and objects."""
        with self._machines.scorer(task) as scorer:
            builds = await asyncio.gather(*map(scorer.build, recipes))
        return [dataclasses.replace(x, bitcode=b"", code=b"", relink=None) for x in builds]

    async def assign(self, workers: Sequence[Handle[Worker]]) -> None:
        self._machines.dispatcher.assign(workers)

    async def collect(self) -> Report:
        dispatcher = self._machines.dispatcher
        lost, dispatcher.lost = dispatcher.lost, []
        seconds, dispatcher.busy_seconds = dispatcher.busy_seconds, 0.0
        standings: dict[str, list[Standing]] = {}
        for standing, run in self._standings.items():
            standings.setdefault(run, []).append(standing())
        rows = {run: batch for run, x in self._outboxes.items() if (batch := x.take())}
        return Report(rows, standings, lost, seconds)

    async def take_message(self) -> Message:
        return await self._machines.mailbox.take()

    async def answer_message(self, number: int, result: object) -> None:
        self._machines.mailbox.answer(number, result)

    @contextlib.contextmanager
    def _showing(self, run: str, standing: Callable[[], Standing]) -> Iterator[None]:
        self._standings[standing] = run
        try:
            yield
        finally:
            del self._standings[standing]
