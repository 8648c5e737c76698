import asyncio

import pytest

from cgray.cluster.handles import ThreadLink
from cgray.cluster.workers import RayFleet
from search.loop.worker import Worker


@pytest.mark.parametrize(("arriving", "patience"), [(2, 600), (1, 0)])
def test_work_waits_for_workers_that_are_starting_but_not_for_ever(arriving, patience, monkeypatch):
    monkeypatch.setattr("cgray.cluster.workers._STRAGGLER_SECONDS", patience)
    fleet, links = RayFleet(2), [ThreadLink(Worker()), ThreadLink(Worker())]
    fleet._starting = {link.name: link for link in links}

    async def workers_at_first_notice():
        notices = asyncio.Queue()
        admissions = [
            asyncio.create_task(fleet._admit(link, lambda: notices.put_nowait(len(fleet.workers))))
            for link in links[:arriving]
        ]
        try:
            return await notices.get()
        finally:
            for admission in admissions:
                admission.cancel()
            await fleet.close()

    assert asyncio.run(workers_at_first_notice()) == arriving
