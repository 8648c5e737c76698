"""Keeping as many workers as the cluster has room for, as nodes join and leave."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Generic, Protocol, TypeVar

from cgray.cluster.handles import ActorHandle, DirectHandle, Handle, Lost, ThreadHandle

_WATCH_SECONDS = 1.0
_CLOSE_SECONDS = 1.0
_STRAGGLER_SECONDS = 1.0


class Closable(Protocol):
    def close(self) -> None: ...


T = TypeVar("T")
W = TypeVar("W", bound=Closable)


class WorkerPool(Generic[W]):
    """One worker in this process, for `workers=0`."""

    def __init__(self, kind: type[W]) -> None:
        self.workers: dict[str, Handle[W]] = {}
        self.machines = 1
        self._kind = kind

    async def maintain(self, changed: Callable[[], None]) -> None:
        """Start workers, and call `changed` whenever there are more."""
        handle = ThreadHandle(self._kind(), self._kind.close)
        self.workers[handle.name] = handle
        changed()

    def start(self, kind: type[T]) -> Handle[T]:
        """Another object, such as a coordinator, which needs no core of its own."""
        return DirectHandle(kind())

    def drop(self, name: str) -> None:
        if handle := self.workers.pop(name, None):
            handle.kill()

    async def close(self) -> None:
        for name in list(self.workers):
            self.drop(name)


class RayWorkerPool(WorkerPool[W]):
    def __init__(
        self, kind: type[W], limit: int | None, vet: Callable[[Handle[W]], Awaitable[None]]
    ) -> None:
        """`vet` is given each new worker, and raises if its node is unfit."""
        super().__init__(kind)
        self._limit, self._vet = limit, vet
        self._starting: dict[str, Handle[W]] = {}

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
                    handle = ActorHandle(self._kind, cpus=1)
                    self._starting[handle.name] = handle
                    group.create_task(self._admit(handle, changed))
                await asyncio.sleep(_WATCH_SECONDS)

    def start(self, kind: type[T]) -> Handle[T]:
        return ActorHandle(kind, cpus=0)

    async def close(self) -> None:
        # A worker that is simply killed leaves its child's scratch folder behind.
        closing = (handle.call(self._kind.close) for handle in self.workers.values())
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*closing, return_exceptions=True), _CLOSE_SECONDS)
        self.workers |= self._starting
        await super().close()

    async def _admit(self, handle: Handle[W], changed: Callable[[], None]) -> None:
        try:
            await self._vet(handle)
        except Lost:
            self._starting.pop(handle.name).kill()
            return
        self.workers[handle.name] = self._starting.pop(handle.name)
        if self._starting:
            # Wait for the other workers, so that a late one's start-up is not charged to the
            # budget of a search that has begun.
            await asyncio.sleep(_STRAGGLER_SECONDS)
        changed()


def _count_machines() -> int:
    import ray

    working = (node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU"))
    return len({node["NodeManagerHostname"] for node in working}) or 1
