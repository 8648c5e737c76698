"""Sharing workers among queues of work: batching, affinity, work stealing and retries.

Each queue has a context, such as a program, which all its calls need. A worker holds the last few
contexts that it was sent, and is then sent only their keys.
"""

import asyncio
import contextlib
import heapq
import itertools
import math
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar, TypeVarTuple

from cachetools import LRUCache

from cgray.cluster.handles import Handle, Lost

HELD_CONTEXTS = 4
FIRST = -1
"""The rank of a call that something is waiting for."""

# With a second batch waiting, a worker never idles for a round trip.
_IN_FLIGHT = 2
# A Ray call costs over a millisecond, which is more than many items take.
_BATCH_SECONDS = 0.2


class Keyed(Protocol):
    @property
    def key(self) -> str: ...


class BaseWorker:
    """What a worker keeps for the dispatcher: contexts by key, and each queue's deadline."""

    def __init__(self) -> None:
        self.contexts: LRUCache[str, Any] = LRUCache(HELD_CONTEXTS)
        self.deadlines: LRUCache[str, float] = LRUCache(64)


W = TypeVar("W", bound=BaseWorker)
C = TypeVar("C", bound=Keyed | None)
R = TypeVar("R")
Item = TypeVar("Item")
Args = TypeVarTuple("Args")


class _NotHeld(Exception):
    """The worker was sent only a context's key, and needs the context."""


class _Request(NamedTuple):
    rank: int
    number: int
    method: Callable[..., Any]
    args: tuple[Any, ...]
    is_item: bool
    answer: asyncio.Future[Any]


class _WorkerState:
    """What the dispatcher knows of a worker."""

    def __init__(self, handle: Handle[Any]) -> None:
        self.handle = handle
        self.busy = 0
        self.held: LRUCache[str, bool] = LRUCache(HELD_CONTEXTS)
        self.last: WorkQueue[Any, Any] | None = None


class WorkQueue(Generic[W, C]):
    """A queue's work stays on one worker, whose caches are warm, unless others are idle.

    Lower ranks go first, and equal ones in the order that they came.
    """

    def __init__(self, dispatcher: "Dispatcher[W]", context: C, deadline: float) -> None:
        self.context, self.deadline = context, deadline
        self._name, self._key = uuid.uuid4().hex, getattr(context, "key", "")
        self._dispatcher, self._numbers = dispatcher, itertools.count()
        self._waiting: list[_Request] = []
        self._running = 0
        self._home: _WorkerState | None = None
        self._seconds_each = _BATCH_SECONDS / 2

    def call(
        self, method: Callable[[W, C, *Args], R], *args: *Args, rank: int = FIRST
    ) -> asyncio.Future[R]:
        """`worker.method(context, *args)`."""
        return self._add(rank, method, args, is_item=False)

    def batch(
        self, method: Callable[[W, C, Sequence[Item], float], list[R]], item: Item, rank: int = 0
    ) -> asyncio.Future[R]:
        """One item of a batch, which is dropped once the deadline has passed.

        `method` gets the batch and its seconds left, and may answer only the first few items.
        """
        return self._add(rank, method, (item,), is_item=True)

    @property
    def workers(self) -> int:
        """How many workers are this queue's share."""
        return self._dispatcher.workers_per_queue

    @property
    def _is_slow(self) -> bool:
        return self._seconds_each > _BATCH_SECONDS or not self._waiting[0].is_item

    def _add(
        self, rank: int, method: Callable[..., Any], args: tuple[Any, ...], *, is_item: bool
    ) -> asyncio.Future[Any]:
        answer = asyncio.get_running_loop().create_future()
        request = _Request(rank, next(self._numbers), method, args, is_item, answer)
        heapq.heappush(self._waiting, request)
        self._dispatcher.wake()
        return answer

    def _has_work(self) -> bool:
        # What is cancelled or too late must not hold up a call that waits behind it.
        waiting, is_late = self._waiting, time.monotonic() >= self.deadline
        while waiting and (waiting[0].answer.done() or (is_late and waiting[0].is_item)):
            heapq.heappop(waiting)
        return bool(waiting)

    def _take(self) -> list[_Request]:
        """The next batch, small enough to leave some for each of this queue's workers."""
        waiting = self._waiting
        batch = [heapq.heappop(waiting)]
        share = math.ceil((len(waiting) + self._running + 1) / (_IN_FLIGHT * self.workers))
        size = min(share, _BATCH_SECONDS / self._seconds_each) if batch[0].is_item else 1
        while len(batch) < size and waiting and waiting[0].method is batch[0].method:
            batch.append(heapq.heappop(waiting))
        self._running += len(batch)
        return batch


class Dispatcher(Generic[W]):
    def __init__(self) -> None:
        self.lost: list[str] = []
        """The workers that have died."""
        self.busy_seconds = 0.0
        """What the workers have spent on calls, by their own clocks."""
        self._workers: dict[str, _WorkerState] = {}
        self._queues: list[WorkQueue[W, Any]] = []
        self._calls: set[asyncio.Task[None]] = set()
        self._awake = False

    def assign(self, handles: Iterable[Handle[W]]) -> None:
        """Use these workers from now on. Others finish what they have."""
        self._workers = {x.name: self._workers.get(x.name) or _WorkerState(x) for x in handles}
        self.wake()

    @contextlib.contextmanager
    def queue(self, context: C, deadline: float = math.inf) -> Iterator[WorkQueue[W, C]]:
        """`deadline` is on the monotonic clock."""
        queue = WorkQueue(self, context, deadline)
        self._queues.append(queue)
        try:
            yield queue
        finally:
            self._queues.remove(queue)

    @property
    def workers_per_queue(self) -> int:
        return max(1, len(self._workers) // max(1, len(self._queues)))

    def wake(self) -> None:
        # Waiting a turn lets a caller finish adding items, so that they form batches.
        if not self._awake:
            self._awake = True
            asyncio.get_running_loop().call_soon(self._dispatch)

    def _dispatch(self) -> None:
        self._awake = False
        for queue in self._queues:
            if queue._home is None or queue._home.handle.name not in self._workers:
                queue._home = self._choose_home(queue)
        homes = {queue._home for queue in self._queues}
        ready = [x for x in self._queues if x._has_work()]
        # Behind a slow item, the next would wait while another worker could have taken it.
        quick = [x for x in ready if not x._is_slow]
        for depth, worker in itertools.product(range(_IN_FLIGHT), self._workers.values()):
            if worker.busy > depth or not (offered := quick if worker.busy else ready):
                continue
            if chosen := self._choose_queue(worker, worker in homes, offered):
                worker.busy += 1
                worker.last = chosen
                call = asyncio.create_task(self._send(worker, chosen, chosen._take()))
                self._calls.add(call)
                call.add_done_callback(self._calls.discard)
                if not chosen._has_work():
                    ready.remove(chosen)
                quick = [x for x in ready if not x._is_slow]

    def _choose_home(self, new: WorkQueue[W, Any]) -> _WorkerState | None:
        def burden(worker: _WorkerState) -> tuple[int, bool, int]:
            queues = sum(queue._home is worker for queue in self._queues)
            return queues, new._key not in worker.held, worker.busy

        return min(self._workers.values(), key=burden, default=None)

    def _choose_queue(
        self, worker: _WorkerState, is_home: bool, ready: list[WorkQueue[W, Any]]
    ) -> WorkQueue[W, Any] | None:
        if own := [queue for queue in ready if queue._home is worker]:
            return min(own, key=lambda queue: queue._running)
        if not is_home and worker.last in ready:
            return worker.last
        if worker.busy:
            return None
        # Steal, but not from a worker that is about to take the work itself.
        behind = [queue for queue in ready if queue._home and queue._home.busy]
        return max(behind, key=lambda x: (x._key in worker.held, len(x._waiting)), default=None)

    async def _send(
        self, worker: _WorkerState, queue: WorkQueue[W, Any], batch: list[_Request]
    ) -> None:
        answers: list[Any] = []
        try:
            answers = await self._call(worker, queue, batch)
            for request, answer in zip(batch, answers, strict=False):
                if not request.answer.done():
                    request.answer.set_result(answer)
        except _NotHeld:
            worker.held.pop(queue._key, None)
        except Lost:
            if self._workers.pop(worker.handle.name, None):
                self.lost.append(worker.handle.name)
        except Exception as error:
            answers = [error]
            if not batch[0].answer.done():
                batch[0].answer.set_exception(error)
        for request in batch[len(answers) :]:
            heapq.heappush(queue._waiting, request)
        queue._running -= len(batch)
        worker.busy -= 1
        self.wake()

    async def _call(
        self, worker: _WorkerState, queue: WorkQueue[W, Any], batch: list[_Request]
    ) -> list[Any]:
        context = queue._key if worker.held.get(queue._key) else queue.context
        if queue.context:
            worker.held[queue._key] = True
        if not (first := batch[0]).is_item:
            answer, seconds = await worker.handle.call(_run_call, context, first.method, first.args)
            self.busy_seconds += seconds
            return [answer]
        items, left = [request.args[0] for request in batch], queue.deadline - time.monotonic()
        args = context, first.method, items, queue._name, left
        done, seconds = await worker.handle.call(_run_batch, *args)
        self.busy_seconds += seconds
        if done:
            queue._seconds_each = 0.7 * queue._seconds_each + 0.3 * seconds / len(done) + 1e-6
        return done


def _held(worker: BaseWorker, context: Keyed | str | None) -> Any:
    if isinstance(context, str):
        if context not in worker.contexts:
            raise _NotHeld
        return worker.contexts[context]
    if context:
        worker.contexts[context.key] = context
    return context


def _run_call(
    worker: BaseWorker, context: Any, method: Callable[..., Any], args: tuple[Any, ...]
) -> tuple[Any, float]:
    start = time.monotonic()
    return method(worker, _held(worker, context), *args), time.monotonic() - start


def _run_batch(
    worker: BaseWorker,
    context: Any,
    method: Callable[..., Any],
    items: list[Any],
    queue: str,
    left: float,
) -> tuple[list[Any], float]:
    """The answers, and the seconds that they took."""
    start = time.monotonic()
    # This batch may have waited behind a slow one, which knew the deadline better.
    deadline = worker.deadlines[queue] = min(start + left, worker.deadlines.get(queue, math.inf))
    return method(worker, _held(worker, context), items, deadline - start), time.monotonic() - start
