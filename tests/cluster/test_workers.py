import asyncio

import pytest

from cgray.cluster.handles import ThreadHandle
from cgray.cluster.workers import RayWorkerPool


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
