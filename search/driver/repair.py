"""Making again the evaluations that a search's log has lost."""

import math
import time
from dataclasses import dataclass

import pyarrow as pa

from search.driver.coordinator import Coordinator, Standing
from search.driver.jobs import SearchJob
from search.loop.ask_tell import Entry, Loop
from search.store.log import Outbox, entries


@dataclass(frozen=True)
class RepairJob:
    search: SearchJob
    evaluations: int
    """How many the search is known to have made."""
    seconds: float
    """When it had made them all, or infinity if it had not finished."""

    async def run(self, coordinator: Coordinator) -> pa.RecordBatch | None:
        """The missing rows. None if the rows that were kept do not follow from them."""
        search, made = self.search, Outbox()
        log, budget = search.log, search.budget.evaluations
        earliest, latest = 0.0, 0.0

        def sink(index: int, entry: Entry) -> None:
            # The true times are lost, but they lay between those of the rows on either side.
            made.add(search.key, index, entry._replace(elapsed=min(entry.elapsed, latest)))

        def standing() -> Standing:
            return Standing(0.0, math.nan, "repairing", f"at evaluation {loop.told:,}")

        key = search.key
        loop = Loop(str(key), search.algorithm, search.problem, key.seed, iter(()), sink)
        indices = log["index"].to_pylist() if log else []
        with coordinator.showing(standing), coordinator.pool.lane(search.task) as lane:
            for index, entry in zip(indices, entries(log), strict=True):
                if loop.told < index:
                    latest = entry.elapsed
                    await loop.run(lane, budget, time.monotonic() - earliest, until=index)
                # Nothing leads unchecked, so such a row was logged under another leader.
                stale = entry.evaluation.beats(loop.best) and not entry.checked
                if loop.told != index or stale or not await loop.retell(entry, budget):
                    return None
                earliest = entry.elapsed
            latest = max(earliest, self.seconds)
            await loop.run(lane, budget, time.monotonic() - earliest, until=self.evaluations)
        return made.take() if loop.told >= self.evaluations else None


def intact_rows(log: pa.Table | None) -> int:
    """How many rows come before the first that is missing, or is there twice."""
    indices = log["index"].to_pylist() if log else []
    wrong = (min(place, index) for place, index in enumerate(indices) if place != index)
    return next(wrong, len(indices))
