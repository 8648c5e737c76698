"""Deciding what runs when: it admits jobs, places them on coordinators, and shares out workers."""

import asyncio
import contextlib
import heapq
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
from search.driver.usage import Usage
from search.loop.stages import Standing
from search.loop.worker import Worker

R = TypeVar("R")
Job = Callable[[Handle[Coordinator]], Awaitable[R]]

_COLLECT_SECONDS = 0.5
# More coordinators than this report less often, as each report costs the submitter a call.
_PROMPT_COORDINATORS = 32
# A job that outlives this many coordinators is probably what kills them.
_TRIES = 20
# Jobs are let in this far ahead of the room for them, so that their programs are ready in time.
_AHEAD = 1.25


class _CoordinatorState:
    """What the scheduler knows of a coordinator."""

    def __init__(self, handle: Handle[Coordinator]) -> None:
        self.handle = handle
        self.jobs = 0
        self.workers: list[str] = []
        self.assigned: list[str] = []
        self.standings: dict[str, list[Standing]] = {}
        self.collecting = asyncio.Lock()  # Keeps its rows in order.
        self.is_due = asyncio.Event()
        self.awaiting: list[asyncio.Future[bool]] = []
        """Each learns whether the next report arrived."""
        self.is_removed = False


class Scheduler:
    """Use it within `working`. Several runs may share it, each under a name of its own."""

    def __init__(
        self,
        pool: WorkerPool[Worker],
        *,
        jobs_per_worker: int,
        workers_per_coordinator: int,
        one_job_per_machine: bool = False,
    ) -> None:
        self.sinks: dict[str, Callable[[pa.RecordBatch], None]] = {}
        """By run, where its rows go."""
        self.usable: dict[str, int] = {}
        """By run, the most workers that what it has left could keep busy."""
        self.usage = Usage()
        self._pool, pool.demand = pool, 0
        self._jobs_per_worker, self._one_job_per_machine = jobs_per_worker, one_job_per_machine
        self._workers_per_coordinator = workers_per_coordinator
        self._coordinators: list[_CoordinatorState] = []
        self._running = self._reserved = 0
        self._urgent: deque[asyncio.Future[None]] = deque()
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._tasks: set[asyncio.Task[None]] = set()
        self._services: set[asyncio.Task[None]] = set()
        self._changed, self._is_unbalanced = asyncio.Event(), asyncio.Event()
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
    def has_room(self) -> bool:
        return self._reserved <= _AHEAD * self.capacity + 1

    def standings(self, run: str) -> list[Standing]:
        return [standing for x in self._coordinators for standing in x.standings.get(run, ())]

    @contextlib.asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        """Leaving it waits for all that `start` began."""
        try:
            async with asyncio.TaskGroup() as self._group:
                self._add_coordinators()  # A coordinator can start while the workers do.
                self._serve(self._pool.maintain(self._admit))
                self._serve(self._balance_often())
                yield
                while self._tasks:
                    await asyncio.wait(self._tasks)
                for task in self._services:
                    task.cancel()
        finally:
            self._tester.kill()
            # After Ctrl-C, save what the coordinators still hold.
            with contextlib.suppress(TimeoutError):
                reports = asyncio.gather(*map(self._collect, self._coordinators))
                await asyncio.wait_for(reports, 2 * _COLLECT_SECONDS)
            for coordinator in self._coordinators:
                self._pool.stop(coordinator.handle)
            await self._pool.close()

    async def until(self, condition: Callable[[], bool]) -> None:
        """It is tested whenever workers join, or a job comes or goes."""
        while not condition():
            self._changed.clear()
            await self._changed.wait()

    async def reserve(self, jobs: int) -> None:
        """Wait until few enough jobs are owed, and then owe these, until they are released.

        So a caller can go through a huge list, and hold only what will soon be needed.
        """
        await self.until(lambda: self.has_room)
        self._reserved += jobs

    def release(self, jobs: int) -> None:
        self._reserved -= jobs
        self._changed.set()

    async def start(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Begin something that runs one job at a time, once it can be reserved."""
        await self.reserve(1)
        self._tasks.add(task := self._group.create_task(work()))
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: self.release(1))

    async def run(self, job: Job[R], *, is_urgent: bool = False) -> R:
        """Run a job when there is room. If its coordinator is lost, run it again on another.

        An urgent job is one that others wait for, and it goes ahead of the rest.
        """
        for tries in range(_TRIES):
            with contextlib.suppress(Lost):
                async with self._turn(self._urgent if is_urgent or tries else self._waiting):
                    coordinator, result = await self._run_once(job)
                if await self._has_reported(coordinator):
                    return result
        raise CgrayError(f"A search lost its coordinator {_TRIES} times.")

    @contextlib.asynccontextmanager
    async def _turn(self, queue: deque[asyncio.Future[None]]) -> AsyncIterator[None]:
        queue.append(turn := asyncio.get_running_loop().create_future())
        self._admit()
        try:
            await turn
            yield
        finally:
            self._running -= not turn.cancelled()
            self._admit()

    async def _run_once(self, job: Job[R]) -> tuple[_CoordinatorState, R]:
        self._add_coordinators()
        coordinator = min(self._coordinators[: self._coordinators_wanted], key=lambda x: x.jobs)
        coordinator.jobs += 1
        if not coordinator.workers:
            self._is_unbalanced.set()
        try:
            return coordinator, await job(coordinator.handle)
        except Lost:
            async with coordinator.collecting:
                self._remove(coordinator)
            raise
        except Exception:  # The run may end with this job, and should have its rows.
            await self._has_reported(coordinator)
            raise
        finally:
            coordinator.jobs -= 1

    async def _has_reported(self, coordinator: _CoordinatorState) -> bool:
        """A result must never be stored before its evaluations."""
        if coordinator.is_removed:
            return False
        coordinator.awaiting.append(report := asyncio.get_running_loop().create_future())
        # On a large cluster, a call of its own for each job would cost the submitter too much.
        if len(self._coordinators) == 1:
            coordinator.is_due.set()
        return await report

    def _admit(self) -> None:
        self._changed.set()
        while (queue := self._urgent or self._waiting) and self._running < self.capacity:
            if not (turn := queue.popleft()).cancelled():
                self._running += 1
                turn.set_result(None)

    def _serve(self, service: Coroutine[Any, Any, None]) -> None:
        self._services.add(task := self._group.create_task(service))
        task.add_done_callback(self._services.discard)

    @property
    def _coordinators_wanted(self) -> int:
        return max(1, math.ceil(self.workers / self._workers_per_coordinator))

    def _add_coordinators(self) -> None:
        for _ in range(len(self._coordinators), self._coordinators_wanted):
            self._coordinators.append(added := _CoordinatorState(self._pool.start(Coordinator)))
            self._serve(self._answer_messages(added.handle))
            self._serve(self._collect_often(added))

    async def _balance_often(self) -> None:
        while True:
            self._share_workers()
            self.usage.note(self.workers, is_queued=bool(self._urgent or self._waiting))
            self._pool.demand = self.usage.demand(sum(self.usable.values()), self._running)
            await _when_set(self._is_unbalanced, _COLLECT_SECONDS)

    def _share_workers(self) -> None:
        """In proportion to jobs, moving as few as possible. A lone search gets them all."""
        workers, jobs = self._pool.workers, sum(x.jobs for x in self._coordinators)
        for coordinator in self._coordinators:
            kept = [name for name in coordinator.workers if name in workers]
            share = math.ceil(len(workers) * coordinator.jobs / jobs) if jobs else None
            coordinator.workers = kept[:share]
        taken = {name for x in self._coordinators for name in x.workers}
        busy = [x for x in self._coordinators if x.jobs]
        poorest = sorted((len(x.workers) / x.jobs, number) for number, x in enumerate(busy))
        for name in (x for x in workers if busy and x not in taken):
            (taker := busy[number := poorest[0][1]]).workers.append(name)
            heapq.heapreplace(poorest, (len(taker.workers) / taker.jobs, number))
        for coordinator in (x for x in busy if not x.workers):
            if len((richest := max(busy, key=lambda x: len(x.workers))).workers) > 1:
                coordinator.workers.append(richest.workers.pop())
        for coordinator in (x for x in self._coordinators if x.workers != x.assigned):
            coordinator.is_due.set()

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

    async def _collect_often(self, coordinator: _CoordinatorState) -> None:
        """Each has its own loop, as one on a dead node may not answer for half a minute."""
        while not coordinator.is_removed:
            slowing = max(1, len(self._coordinators) / _PROMPT_COORDINATORS)
            await _when_set(coordinator.is_due, _COLLECT_SECONDS * slowing)
            await self._collect(coordinator)
            is_spare = coordinator in self._coordinators[self._coordinators_wanted :]
            is_idle = not (coordinator.jobs or coordinator.awaiting)
            # The searches of one that must leave go on elsewhere, from the rows just collected.
            if (is_spare and is_idle) or self._pool.is_leaving(coordinator.handle):
                self._remove(coordinator)

    async def _collect(self, coordinator: _CoordinatorState) -> None:
        # Shielded, as a report that is dropped halfway would leave a gap in the log.
        await asyncio.shield(self._exchange(coordinator))

    async def _exchange(self, coordinator: _CoordinatorState) -> None:
        async with coordinator.collecting:
            if coordinator.is_removed:
                return
            covered = len(coordinator.awaiting)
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
            self.usage.busy_seconds += report.busy_seconds
            for name in report.lost_workers:
                self._pool.drop(name)
            for run in report.rows.keys() & self.sinks.keys():
                self.sinks[run](report.rows[run])
            _settle(coordinator.awaiting[:covered], True)
            del coordinator.awaiting[:covered]

    def _remove(self, coordinator: _CoordinatorState) -> None:
        if not coordinator.is_removed:
            coordinator.is_removed = True
            self._coordinators.remove(coordinator)
            self._pool.stop(coordinator.handle)
            _settle(coordinator.awaiting, False)


async def _when_set(event: asyncio.Event, seconds: float) -> None:
    """Or after that long."""
    timer = asyncio.get_running_loop().call_later(seconds, event.set)
    await event.wait()
    timer.cancel()
    event.clear()


def _settle(futures: list[asyncio.Future[bool]], result: bool) -> None:
    for future in (x for x in futures if not x.done()):
        future.set_result(result)
