import asyncio
import contextlib
from collections import Counter

import pytest

from cgray.cluster import workers
from cgray.cluster.handles import Handle, ThreadHandle
from cgray.cluster.workers import Nodes, RayWorkerPool
from search.driver import usage


class Idle:
    def close(self):
        pass


@pytest.mark.parametrize(("arriving", "patience"), [(2, 600), (1, 0)])
def test_work_waits_for_workers_that_are_starting_but_not_for_ever(arriving, patience, monkeypatch):
    monkeypatch.setattr("cgray.cluster.workers._STRAGGLER_SECONDS", patience)
    pool, handles = (
        RayWorkerPool(Idle, 2, lambda _: asyncio.sleep(0)),
        [ThreadHandle(Idle(), Idle.close) for _ in range(2)],
    )
    pool._starting = {handle.name: handle for handle in handles}

    async def workers_at_first_notice():
        notices = asyncio.Queue()
        admissions = [
            asyncio.create_task(pool._admit(handle, lambda: notices.put_nowait(len(pool.workers))))
            for handle in handles[:arriving]
        ]
        try:
            return await notices.get()
        finally:
            for admission in admissions:
                admission.cancel()
            await pool.close()

    assert asyncio.run(workers_at_first_notice()) == arriving


class Toy(Handle):
    """An actor, which waits for a free CPU unless it was given a node."""

    def __init__(self, pool, cpus, node):
        super().__init__()
        self.pool, self.cpus, self.node, self.is_alive = pool, cpus, node, True

    async def locate(self):
        while self.is_alive and not self.node:
            self.node = next((x for x, free in self.pool.look().free.items() if free), "")
            await asyncio.sleep(0.001)

    def kill(self):
        self.is_alive = False

    async def _call(self, method, args):
        pass


class ToyCluster(RayWorkerPool):
    def __init__(self, cpus, count=None, most=None):
        super().__init__(Idle, count, lambda _: asyncio.sleep(0), most)
        self.cpus, self.draining, self.taken, self.actors = cpus, set(), 0, []

    def look(self):
        used = Counter(x.node for x in self.actors if x.is_alive and x.cpus) + Counter(a=self.taken)
        free = {x: cpus - used[x] for x, cpus in self.cpus.items() if x not in self.draining}
        return Nodes(free, set(self.draining), sum(self.cpus.values()), "head")

    def _launch(self, kind, cpus, node):
        self.actors.append(Toy(self, cpus, node))
        return self.actors[-1]

    async def reaches(self, **placed):
        """`waiting` counts the actors that an autoscaler would see."""
        alive = (x for x in self.actors if x.is_alive and x.cpus)
        if Counter(x.node or "waiting" for x in alive) != Counter(placed):
            await asyncio.sleep(0.01)
            return await self.reaches(**placed)
        await asyncio.sleep(0.02)
        alive = (x for x in self.actors if x.is_alive and x.cpus)
        assert Counter(x.node or "waiting" for x in alive) == Counter(placed)
        return None


@pytest.fixture
def maintained(monkeypatch):
    for name in ("_WATCH_SECONDS", "_STRAGGLER_SECONDS", "_NOTICE_SECONDS"):
        monkeypatch.setattr(workers, name, 0.002)
    monkeypatch.setattr(workers, "_count_machines", lambda: 1)

    @contextlib.asynccontextmanager
    async def maintaining(pool):
        monkeypatch.setattr(workers, "_look", pool.look)
        task = asyncio.create_task(pool.maintain(lambda: None))
        async with asyncio.timeout(30):
            yield pool
        task.cancel()

    return maintaining


def test_without_a_maximum_only_free_cpus_are_taken(maintained):
    async def main():
        (pool := ToyCluster({"a": 4, "b": 2})).taken = 3
        async with maintained(pool):
            await pool.reaches(a=1, b=2)
            del pool.cpus["b"]
            await pool.reaches(a=1)
            pool.cpus["c"] = 2
            await pool.reaches(a=1, c=2)

    asyncio.run(main())


def test_demand_is_asked_for_up_to_the_maximum_and_given_back_by_whole_nodes(maintained):
    async def main():
        async with maintained(ToyCluster({}, most=5)) as pool:
            await pool.reaches(waiting=5)
            pool.cpus |= {"a": 1, "b": 2}
            await pool.reaches(a=1, b=2, waiting=2)
            near, far = pool.start(Idle), pool.start(Idle)
            assert (near.node, far.node) == ("head", "a")
            pool.demand = 2
            await pool.reaches(b=2)
            assert (pool.is_leaving(near), pool.is_leaving(far)) == (False, True)
            pool.draining.add("b")
            await pool.reaches(a=1, waiting=1)

    asyncio.run(main())


def test_once_the_queue_has_drained_demand_follows_what_is_used(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(usage.time, "monotonic", lambda: clock[0])
    measured = usage.Usage()

    def after(seconds, busy, is_queued):
        for _ in range(seconds):
            clock[0] += 1
            measured.busy_seconds += busy
            measured.note(100, is_queued=is_queued)
        return measured.demand(usable=500, running=2), measured.share

    assert after(40, 10, is_queued=True) == (500, 0.1)
    assert after(20, 10, is_queued=False) == (500, 0.1)
    assert after(20, 10, is_queued=False) == (20, 0.1)
    assert after(40, 0, is_queued=False) == (2, 0.0)
    assert after(40, 100, is_queued=False) == (200, 1.0)
