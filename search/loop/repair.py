"""Making again the evaluations that a search's log has lost."""

import math
import time

import pyarrow as pa

from search.loop.observing import observed_again
from search.loop.scorer import Machines
from search.loop.stages import Assignment, Search, Standing
from search.store.log import LogEntry, Outbox, entries


class Repair:
    def __init__(self, assignment: Assignment, machines: Machines) -> None:
        self._assignment, self._machines, self._made = assignment, machines, Outbox()
        self._search, self._latest = Search(assignment, machines, self._add), 0.0

    def standing(self) -> Standing:
        return Standing(0.0, math.nan, "repairing", f"at evaluation {self._search.loop.told:,}")

    async def run(self, evaluations: int, seconds: float) -> pa.RecordBatch | None:
        """The missing rows. None if the rows that were kept do not follow from them.

        The search is known to have made this many evaluations, and by then, if it had finished.
        """
        log, budget = self._assignment.log, self._assignment.budget.evaluations
        loop, earliest = self._search.loop, 0.0
        indices = iter(log["index"].to_pylist() if log else [])
        with self._machines.scorer(self._assignment.task, view=self._search.view) as scorer:
            async for entry in observed_again(entries(log), scorer):
                if loop.told < (index := next(indices)):
                    self._latest = entry.elapsed
                    await loop.run(scorer, budget, time.monotonic() - earliest, until=index)
                # Nothing leads unchecked, so such a row was logged under another leader.
                stale = entry.evaluation.beats(loop.best) and not entry.checked
                if loop.told != index or stale or not await loop.retell(entry, budget):
                    return None
                earliest = entry.elapsed
            self._latest = max(earliest, seconds)
            await loop.run(scorer, budget, time.monotonic() - earliest, until=evaluations)
        return self._made.take() if loop.told >= evaluations else None

    def _add(self, index: int, entry: LogEntry) -> None:
        # The true times are lost, but they lay between those of the rows on either side.
        elapsed = min(entry.elapsed, self._latest)
        self._made.add(self._assignment.key, index, entry._replace(elapsed=elapsed))


def intact_rows(log: pa.Table | None) -> int:
    """How many rows come before the first that is missing, or is there twice."""
    indices = log["index"].to_pylist() if log else []
    wrong = (min(place, index) for place, index in enumerate(indices) if place != index)
    return next(wrong, len(indices))
