"""Keeping as many workers as the cluster has room for, as nodes join and leave."""

import asyncio
import contextlib
from collections.abc import Callable

from cgray.base.choice import chosen
from cgray.base.errors import CgrayError
from cgray.cluster.handles import ActorLink, DirectLink, Link, Lost, ThreadLink
from cgray.llvm.versions import identity
from search.loop.worker import Worker

_WATCH_SECONDS = 1.0
_RETIRE_SECONDS = 1.0
_STRAGGLER_SECONDS = 1.0


class Fleet:
    """One worker in this process, for `workers=0`."""

    def __init__(self) -> None:
        self.workers: dict[str, Link] = {}
        self.machines = 1

    async def maintain(self, changed: Callable[[], None]) -> None:
        link = ThreadLink(Worker())
        self.workers[link.name] = link
        changed()

    def start(self, kind: type) -> Link:
        """Another object, such as a coordinator, which needs no core of its own."""
        return DirectLink(kind())

    def drop(self, name: str) -> None:
        if link := self.workers.pop(name, None):
            link.kill()

    async def close(self) -> None:
        for name in list(self.workers):
            self.drop(name)


def _count_machines() -> int:
    import ray

    working = (node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU"))
    return len({node["NodeManagerHostname"] for node in working}) or 1


class RayFleet(Fleet):
    def __init__(self, limit: int | None) -> None:
        super().__init__()
        self._limit = limit
        self._engine, self._identity = chosen(), identity()
        self._starting: dict[str, Link] = {}

    async def maintain(self, changed: Callable[[], None]) -> None:
        import ray

        counted = 0
        async with asyncio.TaskGroup() as group:
            while True:
                cpus = int((await asyncio.to_thread(ray.cluster_resources)).get("CPU", 0))
                if cpus != counted:
                    self.machines, counted = await asyncio.to_thread(_count_machines), cpus
                # Ask for one at least, so that an autoscaler sees demand.
                wanted = self._limit or max(cpus, 1)
                for _ in range(wanted - len(self.workers) - len(self._starting)):
                    link = ActorLink(Worker, cpus=1)
                    self._starting[link.name] = link
                    group.create_task(self._admit(link, changed))
                await asyncio.sleep(_WATCH_SECONDS)

    def start(self, kind: type) -> Link:
        return ActorLink(kind, cpus=0)

    async def close(self) -> None:
        # A worker that is simply killed leaves its child's scratch folder behind.
        retiring = asyncio.gather(
            *(link.call("retire") for link in self.workers.values()), return_exceptions=True
        )
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(retiring, _RETIRE_SECONDS)
        self.workers |= self._starting
        await super().close()

    async def _admit(self, link: Link, changed: Callable[[], None]) -> None:
        try:
            theirs = await link.call("identity", self._engine)
        except Lost:
            self._starting.pop(link.name).kill()
            return
        ours = self._identity
        if different := [name for name in ours if theirs.get(name) != ours[name]]:
            details = "; ".join(f"{x} {theirs.get(x)} there, {ours[x]} here" for x in different)
            raise CgrayError(
                f"A node differs from this machine: {details}. Install the same on every node."
            )
        self.workers[link.name] = self._starting.pop(link.name)
        if self._starting:
            # One that joined after a lone search was prepared would set itself up on its clock.
            await asyncio.sleep(_STRAGGLER_SECONDS)
        changed()
