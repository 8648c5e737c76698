"""The submitter's side of the cluster: it places jobs on coordinators, and shares out workers."""

import asyncio
import contextlib
import math
from collections import deque
from collections.abc import AsyncIterator, Callable
from typing import Any

import pyarrow as pa

from cgray.base.errors import CgrayError
from cgray.cluster.handles import Link, Lost
from cgray.cluster.mailbox import Runner
from cgray.cluster.workers import Fleet
from search.driver.coordinator import Coordinator, Job, Report, Standing

_COLLECT_SECONDS = 0.5
# A job that outlives this many coordinators is probably what kills them.
_TRIES = 20


class _Desk:
    """A coordinator, and what it has been given."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self.jobs = 0
        self.workers: list[str] = []
        self.assigned: list[str] = []
        self.standings: list[Standing] = []
        self.turn = asyncio.Lock()  # Keeps its rows in order.


class Crew:
    def __init__(
        self,
        fleet: Fleet,
        on_rows: Callable[[pa.RecordBatch], None],
        *,
        jobs_per_worker: int,
        workers_per_coordinator: int,
        one_job_per_machine: bool = False,
    ) -> None:
        self._fleet = fleet
        self._on_rows = on_rows
        self._jobs_per_worker = jobs_per_worker
        self._workers_per_coordinator = workers_per_coordinator
        self._one_job_per_machine = one_job_per_machine
        self._desks: list[_Desk] = []
        self._running = 0
        self._checks = Runner()
        self._queue: deque[asyncio.Future[None]] = deque()

    @property
    def workers(self) -> int:
        return len(self._fleet.workers)

    @property
    def capacity(self) -> int:
        if self._one_job_per_machine:
            return min(self.workers, self._fleet.machines)
        return self.workers * self._jobs_per_worker

    @property
    def standings(self) -> list[Standing]:
        return [standing for desk in self._desks for standing in desk.standings]

    @contextlib.asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        self._add_desks()  # A coordinator can start while the workers do.
        try:
            async with asyncio.TaskGroup() as group:
                chores = [self._fleet.maintain(self._admit), self._collect_often()]
                chores.append(self._checks.serve())
                tasks = list(map(group.create_task, chores))
                yield
                for task in tasks:
                    task.cancel()
        finally:
            # After Ctrl-C, save what the coordinators still hold.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._collect_all(), 2 * _COLLECT_SECONDS)
            for desk in self._desks:
                desk.link.kill()
            await self._fleet.close()

    async def run(self, make_job: Callable[[], Job]) -> Any:
        """Run a job when there is room. If its coordinator is lost, make it again and retry."""
        turn = asyncio.get_running_loop().create_future()
        self._queue.append(turn)
        self._admit()
        await turn
        try:
            for _ in range(_TRIES):
                with contextlib.suppress(Lost):
                    return await self._run_once(make_job())
            raise CgrayError(f"A search lost its coordinator {_TRIES} times.")
        finally:
            self._running -= 1
            self._admit()

    async def _run_once(self, job: Job) -> Any:
        self._add_desks()
        desk = min(self._desks, key=lambda desk: desk.jobs)
        desk.jobs += 1
        try:
            if not desk.workers:
                self._share_workers()
                await self._collect_all()
            result = await desk.link.call("run", job)
        except Lost:
            await self._dismiss(desk)
            raise
        finally:
            desk.jobs -= 1
        await self._visit(desk)  # A result must never be stored before its evaluations.
        if desk not in self._desks:
            raise Lost
        return result

    def _admit(self) -> None:
        while self._queue and self._running < self.capacity:
            if not (turn := self._queue.popleft()).cancelled():
                self._running += 1
                turn.set_result(None)

    def _add_desks(self) -> None:
        wanted = max(1, math.ceil(self.workers / self._workers_per_coordinator))
        self._desks += [
            _Desk(self._fleet.start(Coordinator)) for _ in range(len(self._desks), wanted)
        ]

    def _share_workers(self) -> None:
        """In proportion to jobs, moving as few as possible. A lone search gets them all."""
        workers = self._fleet.workers
        jobs = sum(desk.jobs for desk in self._desks)
        if not jobs:
            return
        for desk in self._desks:
            kept = [name for name in desk.workers if name in workers]
            desk.workers = kept[: math.ceil(len(workers) * desk.jobs / jobs)]
        taken = {name for desk in self._desks for name in desk.workers}
        busy = [desk for desk in self._desks if desk.jobs]
        for name in workers.keys() - taken:
            min(busy, key=lambda desk: len(desk.workers) / desk.jobs).workers.append(name)
        for desk in busy:
            richest = max(busy, key=lambda desk: len(desk.workers))
            if not desk.workers and len(richest.workers) > 1:
                desk.workers.append(richest.workers.pop())

    async def _collect_often(self) -> None:
        while True:
            await asyncio.sleep(_COLLECT_SECONDS)
            self._share_workers()
            await self._collect_all()

    async def _collect_all(self) -> None:
        await asyncio.gather(*map(self._visit, self._desks))

    async def _visit(self, desk: _Desk) -> None:
        # Shielded, as a report that is dropped halfway would leave a gap in the log.
        await asyncio.shield(self._exchange(desk))

    async def _exchange(self, desk: _Desk) -> None:
        async with desk.turn:
            if desk not in self._desks:
                return
            try:
                if desk.workers != desk.assigned:
                    desk.assigned = list(desk.workers)
                    links = self._fleet.workers
                    await desk.link.call("assign", [links[x] for x in desk.assigned if x in links])
                report: Report = await desk.link.call("collect")
            except Lost:
                self._remove(desk)
                return
            desk.standings = report.standings
            for errand in report.errands:
                self._checks.queue.put_nowait((desk.link, errand))
            for name in report.lost_workers:
                self._fleet.drop(name)
            if report.rows is not None:
                self._on_rows(report.rows)

    async def _dismiss(self, desk: _Desk) -> None:
        async with desk.turn:
            self._remove(desk)

    def _remove(self, desk: _Desk) -> None:
        if desk in self._desks:
            self._desks.remove(desk)
            desk.link.kill()
