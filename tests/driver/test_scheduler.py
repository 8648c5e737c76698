"""The scheduler, with toy coordinators and workers in this process."""

import asyncio
import contextlib
import functools
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cgray.base.errors import CgrayError
from cgray.cluster.handles import Handle, Lost
from cgray.cluster.mailbox import Mailbox
from cgray.cluster.workers import WorkerPool
from search.driver import scheduler as scheduling
from search.driver.coordinator import Report

pytestmark = pytest.mark.timeout(60)


class Toy(Handle):
    """A coordinator and its handle in one. It also stands for a worker, which is never called."""

    def __init__(self):
        super().__init__()
        self.is_alive, self.mailbox = True, Mailbox()
        self.workers, self.rows, self.standings, self.lost_workers = set(), [], [], []

    def kill(self):
        self.is_alive = False

    async def _call(self, method, args):
        await asyncio.sleep(0)
        if not self.is_alive:
            raise Lost
        return await getattr(self, method.__name__)(*args)

    async def assign(self, workers):
        self.workers = {worker.name for worker in workers}

    async def collect(self):
        rows, lost, self.rows, self.lost_workers = self.rows, self.lost_workers, [], []
        return Report({"run": rows} if rows else {}, {"run": self.standings}, lost, 0.0)

    async def take_message(self):
        return await self.mailbox.take()

    async def answer_message(self, number, result):
        self.mailbox.answer(number, result)


class ToyPool(WorkerPool):
    def __init__(self, workers, machines=1):
        super().__init__(Toy)
        self.machines, self.coordinators, self.changed = machines, [], lambda: None
        self.join(workers)

    def join(self, workers):
        self.workers |= {x.name: x for x in (Toy() for _ in range(workers))}
        self.changed()

    async def maintain(self, changed):
        self.changed = changed
        changed()

    def start(self, kind):
        self.coordinators.append(Toy())
        return self.coordinators[-1]


class HeldJobs:
    """Jobs that run until they are ended. `running` has each one's coordinator."""

    def __init__(self, scheduler, count):
        self.running, self._ends = {}, [asyncio.Event() for _ in range(count)]
        jobs = (functools.partial(self._job, number) for number in range(count))
        self.results = asyncio.gather(*map(scheduler.run, jobs))

    async def _job(self, number, coordinator):
        self.running[number] = coordinator
        await self._ends[number].wait()
        del self.running[number]
        return number

    async def end(self, *numbers):
        for number in numbers:
            self._ends[number].set()
        await settle()

    async def finish(self):
        await self.end(*range(len(self._ends)))
        assert await self.results == list(range(len(self._ends)))


async def settle(turns=200):
    for _ in range(turns):
        await asyncio.sleep(0)


async def until(condition):
    while not condition():
        await asyncio.sleep(0.001)


@contextlib.asynccontextmanager
async def working(pool, rows=None, **limits):
    limits = {"jobs_per_worker": 1, "workers_per_coordinator": 8} | limits
    scheduler = scheduling.Scheduler(pool, **limits)
    scheduler.sinks["run"] = ([] if rows is None else rows).extend
    async with scheduler.working():
        yield scheduler


@pytest.fixture
def collecting_often(monkeypatch):
    monkeypatch.setattr(scheduling, "_COLLECT_SECONDS", 0.002)


def test_jobs_are_admitted_in_order_as_workers_join_and_others_end():
    async def main():
        async with working(pool := ToyPool(0), jobs_per_worker=2) as scheduler:
            jobs = HeldJobs(scheduler, 8)
            for workers, ended, running in [
                (0, [], set()),
                (1, [], {0, 1}),
                (0, [1], {0, 2}),
                (1, [], {0, 2, 3, 4}),
            ]:
                pool.join(workers)
                await jobs.end(*ended)
                assert jobs.running.keys() == running
            await jobs.finish()

    asyncio.run(main())


@pytest.mark.parametrize(("workers", "machines"), [(8, 2), (2, 8)])
def test_timed_jobs_each_have_a_machine(workers, machines):
    async def main():
        pool = ToyPool(workers, machines)
        async with working(pool, jobs_per_worker=2, one_job_per_machine=True) as scheduler:
            jobs = HeldJobs(scheduler, 5)
            await settle()
            assert len(jobs.running) == 2
            await jobs.finish()

    asyncio.run(main())


def test_a_long_list_is_read_only_a_little_ahead_and_all_of_it_is_done():
    ahead, done = [], []

    async def main():
        async with working(ToyPool(2)) as scheduler:

            async def work(number):
                await scheduler.run(lambda _: settle(20))
                done.append(number)

            for number in range(50):
                await scheduler.start(functools.partial(work, number))
                ahead.append(number + 1 - len(done))

    asyncio.run(main())
    assert sorted(done) == list(range(50))
    assert 2 < max(ahead) <= 4


def test_workers_are_shared_by_jobs_and_the_last_job_gets_them_all(collecting_often):
    async def main():
        async with working(pool := ToyPool(6), workers_per_coordinator=3) as scheduler:
            jobs = HeldJobs(scheduler, 3)
            await until(lambda: len(jobs.running) == 3)
            first, second = pool.coordinators
            assert jobs.running == {0: first, 1: second, 2: first}
            await until(lambda: (len(first.workers), len(second.workers)) == (4, 2))
            assert first.workers | second.workers == pool.workers.keys()
            before = second.workers
            await jobs.end(2)
            await until(lambda: (len(first.workers), len(second.workers)) == (3, 3))
            assert before < second.workers
            await jobs.end(0)
            await until(lambda: (len(first.workers), len(second.workers)) == (0, 6))
            await jobs.finish()

    asyncio.run(main())


def test_a_lost_worker_is_dropped_and_progress_is_collected_while_a_job_runs(collecting_often):
    async def main():
        async with working(pool := ToyPool(2), rows := []) as scheduler:

            async def job(coordinator):
                lost, kept = pool.workers.values()
                coordinator.rows, coordinator.standings = ["row"], ["halfway"]
                coordinator.lost_workers = [lost.name]
                await until(lambda: coordinator.workers == {kept.name})
                assert (rows, scheduler.standings("run")) == (["row"], ["halfway"])
                assert (lost.is_alive, scheduler.capacity) == (False, 1)

            await scheduler.run(job)

    asyncio.run(main())


def test_a_coordinator_whose_node_is_leaving_hands_over_its_rows_and_its_job(collecting_often):
    async def main():
        async with working(pool := ToyPool(1), rows := []) as scheduler:
            pool.is_leaving = lambda x: x is pool.coordinators[0] and bool(rows)

            async def job(coordinator):
                coordinator.rows.append(number := pool.coordinators.index(coordinator))
                if not number:
                    await until(lambda: not coordinator.is_alive)
                    raise Lost

            await scheduler.run(job)
            assert rows == [0, 1]

    asyncio.run(main())


def test_a_job_that_always_loses_its_coordinator_fails_alone():
    async def fatal(coordinator):
        raise Lost

    async def main():
        async with working(pool := ToyPool(1)) as scheduler:
            with pytest.raises(CgrayError, match="lost its coordinator") as raised:
                await scheduler.run(fatal)
            assert f" {len(pool.coordinators)} times" in str(raised.value)
            assert not any(coordinator.is_alive for coordinator in pool.coordinators)
            await HeldJobs(scheduler, 1).finish()

    asyncio.run(main())


def test_a_job_that_raises_is_not_run_again_and_frees_its_place():
    runs = []

    async def mistaken(coordinator):
        runs.append(coordinator)
        raise KeyError("mine")

    async def main():
        async with working(pool := ToyPool(1)) as scheduler:
            with pytest.raises(KeyError, match="mine"):
                await scheduler.run(mistaken)
            await HeldJobs(scheduler, 1).finish()
        assert runs == pool.coordinators

    asyncio.run(main())


def test_local_calls_run_on_one_thread_and_their_errors_go_back():
    async def job(coordinator):
        with pytest.raises(ZeroDivisionError):
            await coordinator.mailbox.call(lambda _, x: 1 / x, 0)
        return await coordinator.mailbox.call(lambda _: threading.get_ident())

    async def main():
        async with working(pool := ToyPool(3), workers_per_coordinator=1) as scheduler:
            threads = set(await asyncio.gather(*(scheduler.run(job) for _ in range(3))))
        assert (len(pool.coordinators), len(threads)) == (3, 1)
        assert threading.get_ident() not in threads

    asyncio.run(main())


def test_an_interruption_saves_the_rows_that_are_held_and_ends_every_actor():
    async def main():
        pool, rows = ToyPool(2), []
        workers = list(pool.workers.values())

        async def job(coordinator):
            coordinator.rows.append("held")
            running.cancel()
            await asyncio.Event().wait()

        async def submit():
            async with working(pool, rows) as scheduler:
                await scheduler.start(functools.partial(scheduler.run, job))

        with pytest.raises(asyncio.CancelledError):
            await (running := asyncio.create_task(submit()))
        assert rows == ["held"]
        assert not any(actor.is_alive for actor in (*workers, *pool.coordinators))

    asyncio.run(main())


# The turns that one attempt at a job takes, and whether its coordinator is then lost.
ATTEMPTS = st.lists(st.tuples(st.integers(0, 12), st.booleans()), min_size=1, max_size=3)


@settings(max_examples=60)
@given(st.integers(1, 5), st.integers(1, 3), st.lists(ATTEMPTS, min_size=1, max_size=6))
def test_a_result_never_comes_before_its_rows_whatever_is_lost(workers, per_coordinator, plans):
    """A coordinator may be lost during a job, or after it with the rows still in its hands."""
    rows, running, finished = [], set(), []

    async def search(scheduler, number, plan):
        attempts = enumerate([*plan, *[(0, False)] * 20])

        async def job(coordinator):
            attempt, (turns, is_fatal) = next(attempts)
            running.add(number)
            assert len(running) <= workers
            await settle(turns)
            running.remove(number)
            if not coordinator.is_alive:
                raise Lost
            coordinator.rows.append((number, attempt))
            if is_fatal:
                coordinator.kill()
            return number, attempt

        assert rows.count(await scheduler.run(job)) == 1
        finished.append(number)

    async def main():
        async with working(ToyPool(workers), rows, workers_per_coordinator=per_coordinator) as x:
            for number, plan in enumerate(plans):
                await x.start(functools.partial(search, x, number, plan))

    asyncio.run(main())
    assert sorted(finished) == list(range(len(plans)))
