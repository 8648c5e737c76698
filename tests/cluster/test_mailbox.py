"""Calls from an actor to the submitting machine, with both ends in this process."""

import asyncio

import pytest

from cgray.cluster.mailbox import Mailbox

pytestmark = pytest.mark.timeout(60)


async def send(mailbox, text, rank=0):
    sender = asyncio.create_task(mailbox.call(str.upper, text, rank=rank))
    await asyncio.sleep(0)
    return sender


def test_lower_ranks_go_first_and_each_sender_gets_its_own_answer():
    async def main():
        mailbox, ranks = Mailbox(), {"d": 2, "c": 1, "b": 1, "a": -1}
        senders = [await send(mailbox, text, rank) for text, rank in ranks.items()]
        messages = [await mailbox.take() for _ in senders]
        assert [message.args[0] for message in messages] == ["a", "c", "b", "d"]
        for message in messages:
            mailbox.answer(message.number, message.method(*message.args))
        assert await asyncio.gather(*senders) == ["D", "C", "B", "A"]

    asyncio.run(main())


def test_an_exception_is_raised_in_the_sender():
    async def main():
        sender = await send(mailbox := Mailbox(), "a")
        mailbox.answer((await mailbox.take()).number, OSError("unplugged"))
        with pytest.raises(OSError, match="unplugged"):
            await sender

    asyncio.run(main())


def test_a_message_that_is_no_longer_wanted_is_never_taken():
    async def main():
        (await send(mailbox := Mailbox(), "stale")).cancel()
        taking = asyncio.create_task(mailbox.take())
        for _ in range(5):
            await asyncio.sleep(0)
        assert not taking.done()
        await send(mailbox, "fresh", rank=9)
        assert (await taking).args == ("fresh",)

    asyncio.run(main())


@pytest.mark.parametrize("has_noticed", [False, True])
def test_an_answer_for_a_sender_that_has_left_disturbs_no_other(has_noticed):
    async def main():
        mailbox = Mailbox()
        leaving, staying = await send(mailbox, "a"), await send(mailbox, "b")
        first, second = await mailbox.take(), await mailbox.take()
        leaving.cancel()
        if has_noticed:
            await asyncio.sleep(0)
        mailbox.answer(first.number, "A")
        mailbox.answer(second.number, "B")
        assert (await staying, leaving.cancelled()) == ("B", True)

    asyncio.run(main())
