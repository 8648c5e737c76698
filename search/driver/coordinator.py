"""The actor that runs search loops, apart from LLVM and from the submitting process."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from cgray.cluster.dispatch import Pool
from cgray.cluster.handles import Link
from cgray.cluster.mailbox import Errand
from search.store.log import Outbox


class Standing(NamedTuple):
    """A search in progress."""

    done: float
    """The share of its budget that is spent."""
    ratio: float
    stage: str = ""
    """What it is doing, such as "minimising". Empty while it evaluates candidates."""
    detail: str = ""


class Report(NamedTuple):
    rows: pa.RecordBatch | None
    standings: list[Standing]
    lost_workers: list[str]
    errands: list[Errand]


class Job(Protocol):
    async def run(self, coordinator: "Coordinator") -> Any: ...


class Coordinator:
    def __init__(self) -> None:
        self.pool = Pool()
        self.outbox = Outbox()
        self.searches: set[Callable[[], Standing]] = set()

    @contextlib.contextmanager
    def showing(self, standing: Callable[[], Standing]) -> Iterator[None]:
        self.searches.add(standing)
        try:
            yield
        finally:
            self.searches.discard(standing)

    async def assign(self, workers: Sequence[Link]) -> None:
        self.pool.assign(workers)

    async def run(self, job: Job) -> Any:
        return await job.run(self)

    async def collect(self) -> Report:
        lost, self.pool.lost = self.pool.lost, []
        standings = [standing() for standing in self.searches]
        return Report(self.outbox.take(), standings, lost, self.pool.errands.take())

    async def answer(self, errand: int, result: Any) -> None:
        self.pool.errands.answer(errand, result)
