"""Between the entries of a search's log and the rows of `evaluations/`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from cgray.compilers.recipe import Recipe
from cgray.evaluation.outcomes import Evaluation
from search.store.schema import EVALUATION_SCHEMA


class SearchKey(NamedTuple):
    benchmark: str
    algorithm: str
    variant: str
    seed: int

    def __str__(self) -> str:
        variant = f" ({self.variant})" if self.variant else ""
        return f"{self.algorithm}{variant} on {self.benchmark}, seed {self.seed}"


class LogEntry(NamedTuple):
    """What the algorithm was told."""

    evaluation: Evaluation
    checked: bool
    elapsed: float


class Outbox:
    """Rows that await collection."""

    def __init__(self) -> None:
        self._rows: list[tuple[Any, ...]] = []

    def add(self, key: SearchKey, index: int, entry: LogEntry) -> None:
        told = entry.evaluation
        recipe = None if told.recipe == Recipe(told.recipe.actions) else told.recipe.to_json()
        maps = (None if x is None else list(x.items()) for x in (told.function_costs, told.metrics))
        scored = told.recipe.actions, told.status, told.cost, entry.elapsed, told.error or None
        self._rows.append((*key, index, *scored, entry.checked, told.state, recipe, *maps))

    def take(self) -> pa.RecordBatch | None:
        rows, self._rows = self._rows, []
        if not rows:
            return None
        return pa.record_batch(list(map(list, zip(*rows, strict=True))), schema=EVALUATION_SCHEMA)


def entries(rows: pa.Table | None) -> Iterator[LogEntry]:
    for batch in rows.to_batches(1024) if rows else ():
        for row in batch.to_pylist():
            recipe = Recipe.from_json(row["recipe"]) if row["recipe"] else Recipe(row["actions"])
            maps: dict[str, Any] = {
                x: None if row[x] is None else dict(row[x]) for x in ("function_costs", "metrics")
            }
            told = Evaluation(
                recipe, row["status"], row["cost"], row["error"] or "", row["state"], **maps
            )
            yield LogEntry(told, row["checked"], row["elapsed"])
