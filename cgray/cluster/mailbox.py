"""Checks that a coordinator leaves for the submitting machine, which may have the only board."""

import asyncio
import contextlib
import itertools
from typing import Any, NamedTuple

from cgray.checks.command import Checker
from cgray.cluster.handles import Link, Lost


class Errand(NamedTuple):
    number: int
    method: str
    """Of `Checker`."""
    args: tuple[Any, ...]


class Errands:
    """The coordinator's side. The submitter collects them, as an actor can't call it."""

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._waiting: list[Errand] = []
        self._answers: dict[int, asyncio.Future[Any]] = {}

    async def ask(self, method: str, *args: Any) -> Any:
        errand = Errand(next(self._numbers), method, args)
        self._waiting.append(errand)
        self._answers[errand.number] = answer = asyncio.get_running_loop().create_future()
        try:
            return await answer
        finally:
            del self._answers[errand.number]

    def take(self) -> list[Errand]:
        waiting, self._waiting = self._waiting, []
        return [errand for errand in waiting if errand.number in self._answers]

    def answer(self, number: int, result: Any) -> None:
        if (answer := self._answers.get(number)) and not answer.done():
            (answer.set_exception if isinstance(result, Exception) else answer.set_result)(result)


class Runner:
    """The submitter's side."""

    def __init__(self) -> None:
        self.queue: asyncio.Queue[tuple[Link, Errand]] = asyncio.Queue()

    async def serve(self) -> None:
        """One at a time, until it is cancelled."""
        with contextlib.closing(Checker()) as checker:
            while True:
                coordinator, errand = await self.queue.get()
                try:
                    result = await asyncio.to_thread(getattr(checker, errand.method), *errand.args)
                except Exception as error:
                    result = error
                with contextlib.suppress(Lost):
                    await coordinator.call("answer", errand.number, result)
