"""Deciding what runs when: it admits jobs, places them on coordinators, and shares out workers."""

import asyncio
import contextlib
import math
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any, TypeVar

import pyarrow as pa

from cgray.base.errors import CgrayError
from cgray.cluster.handles import Handle, Lost, ThreadHandle
from cgray.cluster.workers import WorkerPool
from cgray.evaluation.tester import Tester
from search.driver.coordinator import Coordinator
from search.loop.stages import Standing
from search.loop.worker import Worker

R = TypeVar("R")
Job = Callable[[Handle[Coordinator]], Awaitable[R]]

_COLLECT_SECONDS = 0.5
# A job that outlives this many coordinators is probably what kills them.
_TRIES = 20


class _CoordinatorState:
    """What the scheduler knows of a coordinator."""

    def __init__(self, handle: Handle[Coordinator]) -> None:
        self.handle = handle
        self.jobs = 0
        self.workers: list[str] = []
        self.assigned: list[str] = []
        self.standings: list[Standing] = []
        self.collecting = asyncio.Lock()  # Keeps its rows in order.


class Scheduler:
    """Use it within `working`."""

    def __init__(
        self,
        pool: WorkerPool[Worker],
        on_rows: Callable[[pa.RecordBatch], None],
        *,
        jobs_per_worker: int,
        workers_per_coordinator: int,
        one_job_per_machine: bool = False,
    ) -> None:
        self._pool, self._on_rows = pool, on_rows
        self._jobs_per_worker, self._one_job_per_machine = jobs_per_worker, one_job_per_machine
        self._workers_per_coordinator = workers_per_coordinator
        self._coordinators: list[_CoordinatorState] = []
        self._running = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._tasks: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()
        self._tester = ThreadHandle(Tester(), Tester.close)

    @property
    def workers(self) -> int:
        return len(self._pool.workers)

    @property
    def capacity(self) -> int:
        """How many jobs may run at once."""
        if self._one_job_per_machine:
            return min(self.workers, self._pool.machines)
        return self.workers * self._jobs_per_worker

    @property
    def standings(self) -> list[Standing]:
        return [standing for x in self._coordinators for standing in x.standings]

    @contextlib.asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        """Leaving it waits for all that `start` began."""
        try:
            async with asyncio.TaskGroup() as self._group:
                self._services: list[asyncio.Task[None]] = []
                self._add_coordinators()  # A coordinator can start while the workers do.
                for service in (self._pool.maintain(self._admit), self._collect_often()):
                    self._services.append(self._group.create_task(service))
                yield
                while self._tasks:
                    await asyncio.wait(self._tasks)
                for task in self._services:
                    task.cancel()
        finally:
            self._tester.kill()
            # After Ctrl-C, save what the coordinators still hold.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._collect_all(), 2 * _COLLECT_SECONDS)
            for coordinator in self._coordinators:
                coordinator.handle.kill()
            await self._pool.close()

    async def start(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Begin something that runs jobs, once few enough are under way.

        So a caller can go through a huge list, and hold only what will soon be needed.
        """
        while len(self._tasks) > self.capacity + 1:
            self._changed.clear()
            await self._changed.wait()
        self._tasks.add(task := self._group.create_task(work()))
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: self._changed.set())

    async def run(self, job: Job[R]) -> R:
        """Run a job when there is room. If its coordinator is lost, run it again on another."""
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._admit()
        await turn
        try:
            for _ in range(_TRIES):
                with contextlib.suppress(Lost):
                    return await self._run_once(job)
            raise CgrayError(f"A search lost its coordinator {_TRIES} times.")
        finally:
            self._running -= 1
            self._admit()

    async def _run_once(self, job: Job[R]) -> R:
        self._add_coordinators()
        coordinator = min(self._coordinators, key=lambda x: x.jobs)
        coordinator.jobs += 1
        try:
            if not coordinator.workers:
                self._share_workers()
                await self._collect_all()
            result = await job(coordinator.handle)
        except Lost:
            async with coordinator.collecting:
                self._remove(coordinator)
            raise
        finally:
            coordinator.jobs -= 1
        await self._collect(coordinator)  # A result must never be stored before its evaluations.
        if coordinator not in self._coordinators:
            raise Lost
        return result

    def _admit(self) -> None:
        self._changed.set()
        while self._waiting and self._running < self.capacity:
            if not (turn := self._waiting.popleft()).cancelled():
                self._running += 1
                turn.set_result(None)

    def _add_coordinators(self) -> None:
        wanted = max(1, math.ceil(self.workers / self._workers_per_coordinator))
        for _ in range(len(self._coordinators), wanted):
            self._coordinators.append(_CoordinatorState(handle := self._pool.start(Coordinator)))
            self._services.append(self._group.create_task(self._answer_messages(handle)))

    def _share_workers(self) -> None:
        """In proportion to jobs, moving as few as possible. A lone search gets them all."""
        workers = self._pool.workers
        if not (jobs := sum(x.jobs for x in self._coordinators)):
            return
        for coordinator in self._coordinators:
            kept = [name for name in coordinator.workers if name in workers]
            coordinator.workers = kept[: math.ceil(len(workers) * coordinator.jobs / jobs)]
        taken = {name for x in self._coordinators for name in x.workers}
        busy = [x for x in self._coordinators if x.jobs]
        for name in workers.keys() - taken:
            min(busy, key=lambda x: len(x.workers) / x.jobs).workers.append(name)
        for coordinator in busy:
            richest = max(busy, key=lambda x: len(x.workers))
            if not coordinator.workers and len(richest.workers) > 1:
                coordinator.workers.append(richest.workers.pop())

    async def _answer_messages(self, coordinator: Handle[Coordinator]) -> None:
        """Run what must run on this machine, which may have the only board."""
        with contextlib.suppress(Lost):
            while True:
                message = await coordinator.call(Coordinator.take_message)
                try:
                    result = await self._tester.call(message.method, *message.args)
                except Exception as error:
                    result = error
                await coordinator.call(Coordinator.answer_message, message.number, result)

    async def _collect_often(self) -> None:
        while True:
            await asyncio.sleep(_COLLECT_SECONDS)
            self._share_workers()
            await self._collect_all()

    async def _collect_all(self) -> None:
        await asyncio.gather(*map(self._collect, self._coordinators))

    async def _collect(self, coordinator: _CoordinatorState) -> None:
        # Shielded, as a report that is dropped halfway would leave a gap in the log.
        await asyncio.shield(self._exchange(coordinator))

    async def _exchange(self, coordinator: _CoordinatorState) -> None:
        async with coordinator.collecting:
            if coordinator not in self._coordinators:
                return
            try:
                if coordinator.workers != coordinator.assigned:
                    coordinator.assigned, known = list(coordinator.workers), self._pool.workers
                    handles = [known[name] for name in coordinator.assigned if name in known]
                    await coordinator.handle.call(Coordinator.assign, handles)
                report = await coordinator.handle.call(Coordinator.collect)
            except Lost:
                self._remove(coordinator)
                return
            coordinator.standings = report.standings
            for name in report.lost_workers:
                self._pool.drop(name)
            if report.rows is not None:
                self._on_rows(report.rows)

    def _remove(self, coordinator: _CoordinatorState) -> None:
        if coordinator in self._coordinators:
            self._coordinators.remove(coordinator)
            coordinator.handle.kill()
