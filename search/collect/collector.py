"""Sharing out episodes among the workers, with only a few under way for each."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from cgray.base.errors import UsageError
from cgray.base.files import digest
from cgray.base.terminal import encodable
from cgray.cluster.dispatch import Dispatcher, WorkQueue
from cgray.cluster.workers import WorkerPool
from cgray.programs.benchmark import Benchmark
from cgray.programs.program import Program
from search.collect.folder import Collection
from search.collect.playing import Game, Played, Player, PolicyError, Rules
from search.driver.submitter import as_value

_FLUSH_SECONDS, _TICK_SECONDS = 5.0, 0.25
_CALLS_FOR_EACH_WORKER = 3
# A call gets the episodes that should take this long, and at first this many.
_CALL_SECONDS, _FIRST_EPISODES = 0.5, 2


class Subject(NamedTuple):
    name: str
    read: Callable[[], Program | Benchmark]
    sequences: Sequence[Sequence[str]] | None = None


class Collector:
    def __init__(self, collection: Collection, rules: Rules, episodes: int, total: int) -> None:
        """`episodes` is for each benchmark, and `total` counts the benchmarks."""
        self._collection, self._rules, self._episodes = collection, rules, episodes
        self._dispatcher: Dispatcher[Player] = Dispatcher()
        self._total, self._done, self._workers = total, 0.0, 0
        self._fingerprints = {
            row["benchmark"]: row["fingerprint"]
            for row in collection.benchmarks.read("fingerprint")
        }

    async def run(
        self,
        pool: WorkerPool[Player],
        subjects: Iterable[Subject],
        show: Callable[[float, str], None],
    ) -> None:
        def assign() -> None:
            for name in self._dispatcher.lost:
                pool.drop(name)
            self._dispatcher.lost, self._workers = [], len(pool.workers)
            self._dispatcher.assign(pool.workers.values())
            pool.demand = max(
                1, round((self._total - self._done) * self._episodes / _FIRST_EPISODES)
            )

        assign()
        try:
            async with asyncio.TaskGroup() as group:
                endless = pool.maintain(assign), self._tick(assign, show)
                services, running = list(map(group.create_task, endless)), set[asyncio.Task[None]]()
                for subject in subjects:
                    while len(running) > self._workers:
                        _, running = await asyncio.wait(
                            running, timeout=_TICK_SECONDS, return_when=asyncio.FIRST_COMPLETED
                        )
                    running.add(group.create_task(self._collect(subject)))
                await asyncio.gather(*running)
                for service in services:
                    service.cancel()
        finally:
            await pool.close()

    async def _tick(self, assign: Callable[[], None], show: Callable[[float, str], None]) -> None:
        flushed = time.monotonic()
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            assign()
            line = (
                f"{int(self._done):,}/{self._total:,} benchmarks, {self._collection.rows:,} steps"
            )
            show(self._done / self._total, f"{line}, {self._workers} workers")
            if time.monotonic() - flushed > _FLUSH_SECONDS:
                flushed = time.monotonic()
                self._collection.flush()

    async def _collect(self, subject: Subject) -> None:
        name, earlier = encodable(subject.name), self._fingerprints.get(subject.name)
        last = min(self._episodes, len(subject.sequences or range(self._episodes)))
        wanted, listing = range(self._collection.episodes[name], last), {"benchmark": name}
        try:
            program = await asyncio.to_thread(subject.read)
        except Exception as error:
            return self._skip(listing | {"fingerprint": earlier}, error)
        now = program.key if isinstance(program, Benchmark) else program.fingerprint()
        listing["fingerprint"] = now
        if earlier not in (None, now):
            raise UsageError(f"Can't resume: the source or headers of {name} have changed.")
        self._collection.benchmarks.add(listing)
        self._done += 1 - len(wanted) / last
        try:
            if wanted:
                await self._play(name, program, subject.sequences, wanted)
        except PolicyError:
            raise
        except Exception as error:
            self._skip(listing, error)
        return None

    def _skip(self, listing: Mapping[str, str | None], error: Exception) -> None:
        self._collection.benchmarks.add({**listing, "error": as_value(error)})

    async def _play(
        self,
        name: str,
        program: Program | Benchmark,
        sequences: Sequence[Sequence[str]] | None,
        wanted: range,
    ) -> None:
        if isinstance(program, Program):
            with self._dispatcher.queue(None) as compiling:
                program = await compiling.call(Player.compile, program, False)
        game = Game(digest(name, program.key), self._rules, name, program, sequences)
        with self._dispatcher.queue(game) as queue:
            async with contextlib.aclosing(_in_order(queue, wanted)) as results:
                async for played in results:
                    self._collection.add(played.rows)
                    self._done += played.episodes / wanted.stop


async def _in_order(queue: WorkQueue[Player, Game], wanted: range) -> AsyncGenerator[Played, None]:
    calls: deque[tuple[range, asyncio.Future[Played]]] = deque()
    size = _FIRST_EPISODES

    def call(episodes: range) -> tuple[range, asyncio.Future[Played]]:
        return episodes, queue.call(Player.play, episodes, rank=episodes.start)

    try:
        while wanted or calls:
            while wanted and len(calls) < _CALLS_FOR_EACH_WORKER * queue.workers:
                calls.append(call(wanted[:size]))
                wanted = wanted[size:]
            episodes, answer = calls.popleft()
            played = await answer
            if rest := episodes[played.episodes :]:
                calls.appendleft(call(rest))
            fitting = round(played.episodes * _CALL_SECONDS / played.seconds)
            size = played.episodes if rest else max(1, min(fitting, 4 * size))
            yield played
    finally:
        for _, answer in calls:
            answer.cancel()
