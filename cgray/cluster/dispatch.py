"""Sharing workers among searches: batching, affinity, work stealing and retries."""

import asyncio
import contextlib
import math
import time
import uuid
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from cachetools import LRUCache

from cgray.checks.command import Check, judged
from cgray.cluster.handles import Link, Lost
from cgray.cluster.mailbox import Errands
from cgray.compilers.recipe import Recipe
from cgray.evaluation.outcomes import Build, Evaluation
from cgray.evaluation.supervisor import HELD_TASKS
from cgray.evaluation.task import Task
from search.loop.worker import NotHeld

# With a second batch waiting, a worker never idles for a round trip.
_IN_FLIGHT = 2
# A Ray call costs over a millisecond, which is more than a pass on a small program.
_BATCH_SECONDS = 0.2


class _Request(NamedTuple):
    method: str
    args: tuple[Any, ...]
    answer: asyncio.Future[Any]


class _Seat:
    """A worker, and what the pool knows of it."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self.busy = 0
        self.held: LRUCache[str, bool] = LRUCache(HELD_TASKS)
        self.last: Lane | None = None


class Lane:
    """One search's queue. Its work stays on one worker, whose caches are warm, unless some idle."""

    def __init__(self, pool: "Pool", task: Task | None, deadline: float) -> None:
        self.name = uuid.uuid4().hex
        self.task = task
        self.key = task.key if task else ""
        self.deadline = deadline
        self.waiting: deque[_Request] = deque()
        self.running = 0
        self.home: _Seat | None = None
        self.seconds_each = _BATCH_SECONDS / 2
        self._pool = pool

    def screen(self, recipe: Recipe) -> asyncio.Future[Evaluation]:
        return self.request("screen", recipe)

    def build(self, recipe: Recipe) -> asyncio.Future[Build]:
        """It jumps the queue, as the search is waiting for it."""
        built = self.request("build", recipe, first=True)
        if self.task and self.task.check:
            return asyncio.ensure_future(self._checked(built, self.task.check))
        return built

    async def check(self, method: str, check: Check, code: bytes) -> Any:
        """Call a method of `Checker`, on a worker or on the submitting machine."""
        assert self.task
        if check.local:
            return await self._pool.errands.ask(method, self.task.benchmark, check, code)
        return await self.request("check", method, check, code, first=True)

    async def _checked(self, built: asyncio.Future[Build], check: Check) -> Build:
        if (build := await built).evaluation.status != "ok":
            return build
        return judged(build, await self.check("failure", check, build.code))

    def request(self, method: str, *args: Any, first: bool = False) -> asyncio.Future[Any]:
        request = _Request(method, args, asyncio.get_running_loop().create_future())
        (self.waiting.appendleft if first else self.waiting.append)(request)
        self._pool.wake()
        return request.answer

    @property
    def workers(self) -> int:
        return self._pool.workers_per_lane

    @property
    def has_work(self) -> bool:
        # What is cancelled or too late must not hold up a build that waits behind it.
        late = time.monotonic() >= self.deadline
        while self.waiting and (
            self.waiting[0].answer.done() or (late and self.waiting[0].method == "screen")
        ):
            self.waiting.popleft()
        return bool(self.waiting)

    def take(self, workers: int) -> list[_Request]:
        """The next batch, small enough to leave some for each of this lane's workers."""
        batch = [self.waiting.popleft()]
        if batch[0].method == "screen":
            share = math.ceil((len(self.waiting) + self.running + 1) / (_IN_FLIGHT * workers))
            size = min(share, _BATCH_SECONDS / self.seconds_each)
            while len(batch) < size and self.waiting and self.waiting[0].method == "screen":
                batch.append(self.waiting.popleft())
        self.running += len(batch)
        return batch


class Pool:
    def __init__(self) -> None:
        self.lost: list[str] = []
        self.errands = Errands()
        self._seats: dict[str, _Seat] = {}
        self._lanes: list[Lane] = []
        self._calls: set[asyncio.Task[None]] = set()
        self._awake = False

    def assign(self, links: Iterable[Link]) -> None:
        """Use these workers from now on. Others finish what they have."""
        self._seats = {link.name: self._seats.get(link.name) or _Seat(link) for link in links}
        self.wake()

    @contextlib.contextmanager
    def lane(self, task: Task | None = None, deadline: float = math.inf) -> Iterator[Lane]:
        """No candidate is screened after `deadline`, on the monotonic clock."""
        lane = Lane(self, task, deadline)
        self._lanes.append(lane)
        try:
            yield lane
        finally:
            self._lanes.remove(lane)

    @property
    def workers_per_lane(self) -> int:
        return max(1, len(self._seats) // max(1, len(self._lanes)))

    def wake(self) -> None:
        # Waiting a turn lets a search finish asking, so that its candidates form batches.
        if not self._awake:
            self._awake = True
            asyncio.get_running_loop().call_soon(self._dispatch)

    def _dispatch(self) -> None:
        self._awake = False
        for lane in self._lanes:
            if lane.home is None or lane.home.link.name not in self._seats:
                lane.home = self._choose_home(lane)
        homes = {lane.home for lane in self._lanes}
        workers = self.workers_per_lane
        for depth in range(_IN_FLIGHT):
            for seat in self._seats.values():
                if seat.busy <= depth and (chosen := self._choose_lane(seat, seat in homes)):
                    seat.busy += 1
                    seat.last = chosen
                    call = asyncio.create_task(self._send(seat, chosen, chosen.take(workers)))
                    self._calls.add(call)
                    call.add_done_callback(self._calls.discard)

    def _choose_home(self, new: Lane) -> _Seat | None:
        def burden(seat: _Seat) -> tuple[int, bool, int]:
            lanes = sum(lane.home is seat for lane in self._lanes)
            return lanes, new.key not in seat.held, seat.busy

        return min(self._seats.values(), key=burden, default=None)

    def _choose_lane(self, seat: _Seat, is_home: bool) -> Lane | None:
        ready = [lane for lane in self._lanes if lane.has_work]
        if own := [lane for lane in ready if lane.home is seat]:
            return min(own, key=lambda lane: lane.running)
        if not is_home and seat.last in ready:
            return seat.last
        if seat.busy:
            return None
        # Steal, but not from a worker that is about to take the work itself.
        behind = [lane for lane in ready if lane.home and lane.home.busy]
        return max(behind, key=lambda x: (x.key in seat.held, len(x.waiting)), default=None)

    async def _send(self, seat: _Seat, lane: Lane, batch: list[_Request]) -> None:
        answers: list[Any] = []
        try:
            answers = await self._call(seat, lane, batch)
            for request, answer in zip(batch, answers, strict=False):
                if not request.answer.done():
                    request.answer.set_result(answer)
        except NotHeld:
            seat.held.pop(lane.key, None)
        except Lost:
            if self._seats.pop(seat.link.name, None):
                self.lost.append(seat.link.name)
        except Exception as error:
            answers = [error]
            if not batch[0].answer.done():
                batch[0].answer.set_exception(error)
        lane.waiting.extendleft(reversed(batch[len(answers) :]))
        lane.running -= len(batch)
        seat.busy -= 1
        self.wake()

    async def _call(self, seat: _Seat, lane: Lane, batch: list[_Request]) -> list[Any]:
        method, args, _ = batch[0]
        if lane.task is None:
            return [await seat.link.call(method, *args)]
        task = lane.key if seat.held.get(lane.key) else lane.task
        seat.held[lane.key] = True
        if method != "screen":
            return [await seat.link.call(method, task, *args)]
        recipes = [request.args[0] for request in batch]
        left = lane.deadline - time.monotonic()
        done, seconds = await seat.link.call(method, task, recipes, lane.name, left)
        if done:
            lane.seconds_each = 0.7 * lane.seconds_each + 0.3 * seconds / len(done) + 1e-6
        return done
