"""One pool of workers and one scheduler, which runs submit their searches to from any thread."""

import asyncio
import concurrent.futures
import contextlib
import functools
from collections.abc import Callable, Coroutine, Iterable, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple, Self

from cgray.cluster.workers import WorkerPool
from search.driver.background import in_background, open_pool
from search.driver.scheduler import Scheduler
from search.driver.settings import Cluster, Settings
from search.loop.worker import Worker

Work = Callable[[Scheduler], Coroutine[Any, Any, None]]


class Needs(NamedTuple):
    """Runs that agree on these can share workers without changing what either measures."""

    cluster: Cluster
    is_on_clock: bool
    is_noisy: bool
    memory_mb: int
    """A worker replaces its child process whenever this changes."""

    @classmethod
    def of(cls, settings: Settings) -> Self:
        is_on_clock, is_noisy = bool(settings.budget.seconds), settings.goal.objective.noisy
        return cls(settings.cluster, is_on_clock, is_noisy, settings.limit_memory_mb)

    def scheduler(self, pool: WorkerPool[Worker]) -> Scheduler:
        return Scheduler(
            pool,
            # A search on the clock gets a worker to itself, or its budget would mean little.
            jobs_per_worker=1 if self.is_on_clock else 2,
            workers_per_coordinator=self.cluster.workers_per_coordinator,
            # If its cost is noisy it gets a machine, as the samples on one machine take turns.
            one_job_per_machine=self.is_on_clock and self.is_noisy,
        )


class Service:
    """It starts its cluster with the first work, and ends it on `close`."""

    def __init__(self, runs: Sequence[Settings]) -> None:
        self._needs, self._plugins = Needs.of(runs[0]), [x for y in runs for x in _plugins(y)]
        self._stack = contextlib.ExitStack()
        self._outcome: Future[None] | None = None
        self._ready: Future[Callable[[Work, Future[None]], object]] = Future()
        self._scheduler: Scheduler | None = None

    @property
    def has_room(self) -> bool:
        return not self._scheduler or self._scheduler.has_room

    def submit(self, work: Work, compilers: Sequence[str], *, is_idle: bool) -> Future[None]:
        """`compilers` names the GCCs that each node must have. Idle work needs no cluster."""
        if not self._outcome:
            cluster = Cluster(0) if is_idle else self._needs.cluster
            pool = self._stack.enter_context(open_pool(Worker, cluster, self._plugins, compilers))
            serve = functools.partial(self._serve, pool)
            self._outcome = self._stack.enter_context(in_background(serve))
        self.wait([self._ready], None)
        self._ready.result()(work, done := Future[None]())
        return done

    def wait(self, futures: Iterable[Future[Any]], seconds: float | None) -> None:
        """Until one of them is done. It raises what has ended the service, if anything has."""
        assert self._outcome
        concurrent.futures.wait([self._outcome, *futures], seconds, "FIRST_COMPLETED")
        if self._outcome.done():
            self._outcome.result()

    def close(self) -> None:
        """Work that is under way is cancelled, and gets the rows that it had made."""
        self._stack.close()
        self._outcome, self._ready, self._scheduler = None, Future(), None

    async def _serve(self, pool: WorkerPool[Worker]) -> None:
        self._scheduler = scheduler = self._needs.scheduler(pool)

        async def attempt(work: Work, done: Future[None]) -> None:
            try:
                await work(scheduler)
            except Exception as error:  # One run's trouble does not end the others.
                while isinstance(error, ExceptionGroup):
                    error = error.exceptions[0]
                done.set_exception(error)
            else:
                done.set_result(None)

        async with scheduler.working(), asyncio.TaskGroup() as group:
            begin = asyncio.get_running_loop().call_soon_threadsafe
            self._ready.set_result(lambda *x: begin(lambda: group.create_task(attempt(*x))))
            await asyncio.Event().wait()


def _plugins(settings: Settings) -> list[object]:
    algorithms = [x.algorithm for x in settings.algorithms]
    code = (code for x in algorithms for code in x._cgray_code)
    return [settings.goal.objective, settings.goal.check, *algorithms, *code]
