"""The dispatcher, with toy workers in this process. No test waits on a clock."""

import asyncio
import time
from collections import Counter
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cgray.cluster.dispatch import HELD_CONTEXTS, BaseWorker, Dispatcher
from cgray.cluster.handles import Handle, Lost

pytestmark = pytest.mark.timeout(60)


class Context(NamedTuple):
    key: str


A, B = Context("a"), Context("b")


class Toy(BaseWorker):
    def __init__(self, most=None):
        """It answers only the first `most` items of a batch."""
        super().__init__()
        self.most, self.batches, self.seconds = most, [], []

    def label(self, context, items, seconds):
        if items[0] == "bad":
            raise ValueError("a bad item")
        self.batches.append(list(items[: self.most]))
        self.seconds.append(seconds)
        return [(context.key, item) for item in self.batches[-1]]

    def echo(self, context, value):
        self.batches.append([value])
        return context, value


class ToyHandle(Handle):
    """Its calls wait while `open` is clear, and it is lost after `lives` of them."""

    def __init__(self, most=None, lives=None, turns=0):
        super().__init__()
        self.worker, self.lives, self.turns = Toy(most), lives, turns
        self.open, self.contexts, self.in_flight = asyncio.Event(), [], 0
        self.open.set()

    @property
    def items(self):
        return [item for batch in self.worker.batches for item in batch]

    async def _call(self, method, args):
        self.contexts.append(args[0])
        self.in_flight += 1
        await self.open.wait()
        await settle(self.turns)
        self.in_flight -= 1
        if self.lives is not None and len(self.worker.batches) >= self.lives:
            raise Lost
        return method(self.worker, *args)


async def settle(turns=20):
    for _ in range(turns):
        await asyncio.sleep(0)


def dispatching(*handles):
    (dispatcher := Dispatcher()).assign(handles)
    return dispatcher


def label_all(queue, items):
    return asyncio.gather(*(queue.batch(Toy.label, item) for item in items))


def test_lower_ranks_go_first_and_equal_ones_in_order():
    async def main():
        with dispatching(handle := ToyHandle()).queue(A) as queue:
            ranks = {"last": 2, "third": 1, "fourth": 1, "second": 0}
            items = [queue.batch(Toy.label, item, rank) for item, rank in ranks.items()]
            await asyncio.gather(*items, queue.call(Toy.echo, "first"))
        assert handle.items == ["first", "second", "third", "fourth", "last"]

    asyncio.run(main())


def test_quick_items_are_batched_and_calls_are_not():
    async def main():
        with dispatching(handle := ToyHandle()).queue(A) as queue:
            assert await label_all(queue, range(1000)) == [("a", x) for x in range(1000)]
            assert len(handle.worker.batches) < 100
            handle.contexts.clear()
            answers = await asyncio.gather(*(queue.call(Toy.echo, x) for x in range(5)))
        assert (answers, len(handle.contexts)) == ([(A, x) for x in range(5)], 5)

    asyncio.run(main())


def test_slow_items_go_one_at_a_time():
    class Slow(ToyHandle):
        async def _call(self, method, args):
            answers, _ = await super()._call(method, args)
            return answers, 5.0 * len(answers)

    async def main():
        with dispatching(handle := Slow()).queue(A) as queue:
            await label_all(queue, range(30))
        assert {len(batch) for batch in handle.worker.batches[2:]} == {1}

    asyncio.run(main())


def test_a_worker_has_one_batch_waiting_behind_the_one_that_it_runs():
    async def main():
        (handle := ToyHandle()).open.clear()
        with dispatching(handle).queue(A) as queue:
            answers = label_all(queue, range(50))
            await settle()
            assert handle.in_flight == 2
            handle.open.set()
            await answers

    asyncio.run(main())


def test_a_lone_queue_uses_every_worker():
    async def main():
        handles = [ToyHandle(turns=1) for _ in range(4)]
        with dispatching(*handles).queue(A) as queue:
            assert queue.workers == 4
            await label_all(queue, range(8))
        assert [len(handle.items) for handle in handles] == [2] * 4

    asyncio.run(main())


def test_each_queue_stays_on_its_own_worker():
    async def main():
        dispatcher = dispatching(*(handles := [ToyHandle(), ToyHandle()]))
        with dispatcher.queue(A) as first, dispatcher.queue(B) as second:
            for _ in range(10):
                await asyncio.gather(label_all(second, "b"), label_all(first, "a"))
            for _ in range(3):  # Both workers are idle now, so nothing is stolen.
                await label_all(second, "b")
        assert [handle.items for handle in handles] == [["a"] * 10, ["b"] * 13]

    asyncio.run(main())


def test_a_new_queue_goes_to_the_worker_that_holds_its_context():
    async def main():
        dispatcher = dispatching(*(handles := [ToyHandle(), ToyHandle()]))
        with dispatcher.queue(A) as first, dispatcher.queue(B) as second:
            await asyncio.gather(label_all(first, "a"), label_all(second, "b"))
        with dispatcher.queue(B) as again:
            await label_all(again, "b")
        assert [handle.contexts for handle in handles] == [[A], [B, "b"]]

    asyncio.run(main())


def test_an_idle_worker_steals_from_one_that_is_stuck():
    async def main():
        dispatcher = dispatching(stuck := ToyHandle(), idle := ToyHandle())
        stuck.open.clear()
        with dispatcher.queue(A) as behind, dispatcher.queue(B):
            calls = [behind.call(Toy.echo, x) for x in range(10)]
            await settle(200)
            # A call may take long, so none waits behind the one that is stuck.
            assert (sum(x.done() for x in calls), len(idle.items)) == (9, 9)
            stuck.open.set()
            assert await asyncio.gather(*calls) == [(A, x) for x in range(10)]

    asyncio.run(main())


def test_a_context_is_sent_once_and_again_if_the_worker_has_forgotten_it():
    async def main():
        with dispatching(handle := ToyHandle()).queue(A) as queue:
            for item in range(2):
                await queue.call(Toy.echo, item)
            # Another coordinator has used the worker meanwhile.
            handle.worker.contexts.update({str(x): B for x in range(HELD_CONTEXTS)})
            assert await queue.call(Toy.echo, 2) == (A, 2)
        assert (handle.contexts, handle.items) == ([A, "a", "a", A], [0, 1, 2])

    asyncio.run(main())


def test_work_outlives_every_worker_and_goes_on_when_another_joins():
    async def main():
        dispatcher = dispatching(lost := ToyHandle(lives=1))
        with dispatcher.queue(A) as queue:
            answers = label_all(queue, range(20))
            await settle()
            assert (answers.done(), dispatcher.lost) == (False, [lost.name])
            dispatcher.assign([fresh := ToyHandle()])
            assert await answers == [("a", x) for x in range(20)]
        assert lost.items + fresh.items == list(range(20))

    asyncio.run(main())


def test_a_worker_that_is_taken_away_finishes_what_it_has_and_gets_no_more():
    async def main():
        (old := ToyHandle()).open.clear()
        with (dispatcher := dispatching(old)).queue(None) as queue:
            answers = asyncio.gather(*(queue.call(Toy.echo, x) for x in range(6)))
            await settle()
            dispatcher.assign([new := ToyHandle()])
            old.open.set()
            assert await answers == [(None, x) for x in range(6)]
        assert (old.items, new.items, dispatcher.lost) == ([0], [1, 2, 3, 4, 5], [])

    asyncio.run(main())


def test_an_exception_reaches_one_caller_and_the_rest_are_answered():
    async def main():
        with (dispatcher := dispatching(ToyHandle())).queue(A) as queue:
            bad, rest = queue.batch(Toy.label, "bad"), label_all(queue, range(9))
            with pytest.raises(ValueError, match="a bad item"):
                await bad
            assert await rest == [("a", x) for x in range(9)]
        assert dispatcher.lost == []

    asyncio.run(main())


def test_cancelled_and_late_items_are_dropped_and_hold_up_no_call():
    async def main():
        dispatcher = dispatching(handle := ToyHandle())
        with dispatcher.queue(A) as queue:
            queue.batch(Toy.label, "cancelled").cancel()
            await queue.call(Toy.echo, "first", rank=1)
        with dispatcher.queue(A, time.monotonic()) as queue:
            queue.batch(Toy.label, "late")
            await queue.call(Toy.echo, "second", rank=1)
        assert handle.items == ["first", "second"]

    asyncio.run(main())


def test_a_batch_that_waited_behind_a_slow_one_is_not_given_its_time_again(monkeypatch):
    waited, clock = [0.0], time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: clock() + waited[0])

    def label_slowly(worker, context, items, seconds):
        waited[0] += 1000
        return worker.label(context, items, seconds)

    async def main():
        handle = ToyHandle(turns=1)
        with dispatching(handle).queue(A, time.monotonic() + 1500) as queue:
            await asyncio.gather(*(queue.batch(label_slowly, x) for x in range(2)))
        first, second = handle.worker.seconds
        assert 1000 < first <= 1500
        assert 0 < second <= 500

    asyncio.run(main())


WORKERS = st.fixed_dictionaries(
    {
        "most": st.none() | st.integers(1, 3),
        "lives": st.none() | st.integers(0, 4),
        "turns": st.integers(0, 5),
    }
)


@settings(max_examples=60)
@given(st.lists(WORKERS, max_size=4), st.lists(st.integers(0, 25), min_size=1, max_size=7))
def test_every_item_runs_once_whatever_the_workers_do(workers, lengths):
    wanted = [[(str(n), x) for x in range(length)] for n, length in enumerate(lengths)]

    async def search(dispatcher, number):
        with dispatcher.queue(Context(str(number))) as queue:
            return await label_all(queue, wanted[number])

    async def main():
        handles = [*(ToyHandle(**worker) for worker in workers), ToyHandle(turns=3)]
        dispatcher = dispatching(*handles)
        answers = await asyncio.gather(*(search(dispatcher, n) for n in range(len(wanted))))
        assert answers == [[(item[0], item) for item in items] for items in wanted]
        ran = Counter(item for handle in handles for item in handle.items)
        assert ran == Counter(item for items in wanted for item in items)
        assert Counter(dispatcher.lost) <= Counter(x.name for x in handles if x.lives is not None)

    asyncio.run(main())
