"""Keeping as many workers as the work can use and the cluster can give, as nodes come and go.

A waiting actor is how an autoscaler is asked for a CPU. Unlike `request_resources`, that request
ends with this process, and does not replace those of other jobs.
"""

import asyncio
import contextlib
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from typing import Generic, NamedTuple, Protocol, TypeVar

from cgray.cluster.handles import ActorHandle, DirectHandle, Handle, Lost, ThreadHandle, this_node

_WATCH_SECONDS = 1.0
_CLOSE_SECONDS = 1.0
_STRAGGLER_SECONDS = 1.0
# A retired worker may get work until its users hear of it, and then has a while to finish that.
_NOTICE_SECONDS, _FINISHING_SECONDS = 2.0, 20.0


class Closable(Protocol):
    def close(self) -> None: ...


T = TypeVar("T")
W = TypeVar("W", bound=Closable)


class WorkerPool(Generic[W]):
    """One worker in this process, for `workers=0`."""

    def __init__(self, kind: type[W]) -> None:
        self.workers: dict[str, Handle[W]] = {}
        self.machines = 1
        self.demand = sys.maxsize
        """How many workers the work in hand can use. Only a pool that autoscales heeds it."""
        self._kind = kind

    async def maintain(self, changed: Callable[[], None]) -> None:
        """Start workers, and call `changed` whenever there are more."""
        handle = ThreadHandle(self._kind(), self._kind.close)
        self.workers[handle.name] = handle
        changed()

    def start(self, kind: type[T]) -> Handle[T]:
        """Another object, such as a coordinator, which needs no core of its own."""
        return DirectHandle(kind())

    def is_leaving(self, handle: Handle[T]) -> bool:
        """Whether what `start` made should be replaced, so that its node can go."""
        return False

    def stop(self, handle: Handle[T]) -> None:
        """End what `start` made."""
        handle.kill()

    def drop(self, name: str) -> None:
        if handle := self.workers.pop(name, None):
            handle.kill()

    async def close(self) -> None:
        for name in list(self.workers):
            self.drop(name)


class Nodes(NamedTuple):
    """The cluster at one moment."""

    free: dict[str, int]
    """The unused CPUs of each node that is not being drained."""
    draining: Collection[str]
    cpus: int
    home: str
    """This process's node."""


class RayWorkerPool(WorkerPool[W]):
    def __init__(
        self,
        kind: type[W],
        count: int | None,
        vet: Callable[[Handle[W]], Awaitable[None]],
        most: int | None = None,
    ) -> None:
        """With `most` it autoscales. Otherwise it keeps `count` workers, or takes each free CPU.

        `vet` is given each new worker, and raises if its node is unfit.
        """
        super().__init__(kind)
        self._count, self._vet, self._most = count, vet, most
        self._starting: dict[str, Handle[W]] = {}
        self._retiring: dict[str, Handle[W]] = {}
        self._others: Counter[str] = Counter()
        """By node, how many objects `start` has there."""
        self._working: Counter[str] = Counter()
        """By node, how many workers it had at the last look."""
        self._nodes: Nodes | None = None

    async def maintain(self, changed: Callable[[], None]) -> None:
        async with asyncio.TaskGroup() as group:
            while True:
                before, self._nodes = self._nodes, await asyncio.to_thread(_look)
                if not before or before.cpus != self._nodes.cpus:
                    self.machines = await asyncio.to_thread(_count_machines)
                # No call may be under way to tell of a dead node's workers.
                gone = before.free.keys() - self._nodes.free.keys() if before else set()
                for handle in self._unwanted({*gone, *self._nodes.draining}, self._nodes.home):
                    self._retiring[handle.name] = self.workers.pop(handle.name)
                    group.create_task(self._retire(handle))
                self._working = Counter(x.node for x in self.workers.values())
                for node in self._vacancies(self._nodes):
                    handle = self._launch(self._kind, 1, node)
                    self._starting[handle.name] = handle
                    group.create_task(self._admit(handle, changed))
                    await asyncio.sleep(0)  # Thousands take seconds to start.
                await asyncio.sleep(_WATCH_SECONDS)

    def start(self, kind: type[T]) -> Handle[T]:
        """The first is on this process's node, which outlasts the run. Others go beside workers."""
        home = self._nodes.home if self._nodes else this_node()
        working = Counter(x.node for x in self.workers.values())
        node = min([home, *working], key=lambda x: self._others[x] / (working[x] or 1))
        self._others[node] += 1
        return self._launch(kind, 0, node)

    def is_leaving(self, handle: Handle[T]) -> bool:
        if not self._nodes or handle.node == self._nodes.home or self._working[handle.node]:
            return False
        return all(x.node != handle.node for x in self.workers.values())

    def stop(self, handle: Handle[T]) -> None:
        self._others[handle.node] -= 1
        handle.kill()

    async def close(self) -> None:
        # A worker that is simply killed leaves its child's scratch folder behind.
        self.workers |= self._retiring
        closing = (handle.call(self._kind.close) for handle in self.workers.values())
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*closing, return_exceptions=True), _CLOSE_SECONDS)
        self.workers |= self._starting
        await super().close()

    def _launch(self, kind: type[T], cpus: int, node: str) -> Handle[T]:
        return ActorHandle(kind, cpus=cpus, node=node)

    @property
    def _wanted(self) -> int | None:
        return (
            min(self._most, self._count or self._most, self.demand) if self._most else self._count
        )

    def _unwanted(self, leaving: Collection[str], home: str) -> list[Handle[W]]:
        """Those on the nodes that are leaving, and any surplus, which frees whole nodes first."""
        kept = [x for x in self.workers.values() if x.node not in leaving]
        if (wanted := self._wanted) is not None:
            while self._starting and len(kept) + len(self._starting) > wanted:
                self._starting.popitem()[1].kill()
            sizes = Counter(x.node for x in kept)
            kept = sorted(kept, key=lambda x: (x.node != home, -sizes[x.node], x.node))[:wanted]
        return list({*self.workers.values()} - {*kept})

    def _vacancies(self, nodes: Nodes) -> list[str]:
        """The node of each worker to start. One with no node waits for room anywhere."""
        if (wanted := self._wanted) is not None:
            return [""] * (wanted - len(self.workers) - len(self._starting))
        if not (nodes.cpus or self._starting):  # Without one CPU, nothing could ever run.
            return [""]
        starting = Counter(x.node for x in self._starting.values())
        return list((Counter(nodes.free) - starting).elements())

    async def _admit(self, handle: Handle[W], changed: Callable[[], None]) -> None:
        try:
            await handle.locate()
            await self._vet(handle)
        except Lost:
            self._starting.pop(handle.name, handle).kill()
            return
        if not self._starting.pop(handle.name, None):
            return
        self.workers[handle.name] = handle
        if self._starting:
            # Wait for the other workers, so that a late one's start-up is not charged to the
            # budget of a search that has begun.
            await asyncio.sleep(_STRAGGLER_SECONDS)
        changed()

    async def _retire(self, handle: Handle[W]) -> None:
        """What it has not finished by then is lost, and so goes to other workers."""
        await asyncio.sleep(_NOTICE_SECONDS)
        with contextlib.suppress(TimeoutError, Lost):
            await asyncio.wait_for(handle.call(self._kind.close), _FINISHING_SECONDS)
        self._retiring.pop(handle.name).kill()


def _look() -> Nodes:
    import ray
    from ray._private.state import state

    draining = state.get_draining_nodes()
    free = state.available_resources_per_node().items()
    staying = {node: int(x.get("CPU", 0)) for node, x in free if node not in draining}
    return Nodes(staying, draining, int(ray.cluster_resources().get("CPU", 0)), this_node())


def _count_machines() -> int:
    import ray

    working = (node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU"))
    return len({node["NodeManagerHostname"] for node in working}) or 1
