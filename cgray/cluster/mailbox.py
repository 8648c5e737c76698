"""Calls from an actor to an object on the submitting machine, which an actor can't call."""

import asyncio
import itertools
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar, TypeVarTuple

T = TypeVar("T")
R = TypeVar("R")
Args = TypeVarTuple("Args")


class Message(NamedTuple):
    rank: int
    number: int
    method: Callable[..., Any]
    args: tuple[Any, ...]


class Mailbox(Generic[T]):
    """The submitter takes one message at a time, so none is stale by when it runs."""

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._messages: asyncio.PriorityQueue[Message] = asyncio.PriorityQueue()
        self._answers: dict[int, asyncio.Future[Any]] = {}

    async def call(self, method: Callable[[T, *Args], R], *args: *Args, rank: int = 0) -> R:
        """Lower ranks go first."""
        message = Message(rank, next(self._numbers), method, args)
        self._messages.put_nowait(message)
        self._answers[message.number] = answer = asyncio.get_running_loop().create_future()
        try:
            return await answer
        finally:
            del self._answers[message.number]

    async def take(self) -> Message:
        """Wait for a message whose sender still wants an answer."""
        while (message := await self._messages.get()).number not in self._answers:
            pass
        return message

    def answer(self, number: int, result: object) -> None:
        """An exception is raised in the sender."""
        if (answer := self._answers.get(number)) and not answer.done():
            if isinstance(result, Exception):
                answer.set_exception(result)
            else:
                answer.set_result(result)
