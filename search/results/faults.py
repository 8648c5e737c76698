"""Which evaluations failed, and which passes they had in common."""

from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cgray.base.errors import unknown
from search.results.notes import annotated, counted
from search.results.run import Run

# An evaluation may list hundreds of actions.
_CHUNK_ROWS = 20_000


def failures(run: Run, by: str = "status") -> pd.DataFrame:
    """Failed evaluations by `"status"`, or by `"pass"` and status, the highest rate first.

    The log does not say which pass failed. A faulty pass stands out by its `rate`: the share of
    the evaluations with it that failed.
    """
    if by not in ("status", "pass"):
        raise unknown("value of by", by, ("status", "pass"), "Give status or pass.")
    table = _by_status(run)
    caption = "Failed evaluations, and their share of all."
    if by == "pass":
        table = _by_pass(run, list(table["status"]))
        caption = "Failed evaluations that held each pass, and their share of all that held it."
    table = table.astype({"failed": "int64", "tried": "int64"})
    table.insert(list(table).index("tried") + 1, "rate", table["failed"] / table["tried"])
    table = table.sort_values(["rate", "failed", by], ascending=[False, False, True])
    skipped = [f"Skipped {counted(len(run.damaged), 'damaged shard')}."] if run.damaged else []
    return annotated(table, caption, skipped)


def _by_status(run: Run) -> pd.DataFrame:
    tried = 0
    errors: dict[str, Counter[str]] = {}
    for chunk in run._chunks(["status", "error"]):
        tried += len(chunk)
        failed = chunk.filter(pc.field("status") != "ok").unify_dictionaries()
        for row in failed.group_by(["status", "error"]).aggregate([([], "count_all")]).to_pylist():
            errors.setdefault(row["status"], Counter())[row["error"] or ""] += row["count_all"]
    rows = [(name, seen.total(), tried, seen.most_common(1)[0][0]) for name, seen in errors.items()]
    return pd.DataFrame(rows, columns=["status", "failed", "tried", "commonest_error"])


def _by_pass(run: Run, statuses: list[str]) -> pd.DataFrame:
    tried: Counter[str] = Counter()
    failed: dict[str, Counter[str]] = {status: Counter() for status in statuses}
    for chunk in run._chunks(["status", "actions"], _CHUNK_ROWS) if statuses else ():
        tried.update(_uses(chunk))
        for status, seen in failed.items():
            seen.update(_uses(chunk.filter(pc.is_in(chunk["status"], pa.array([status])))))
    rows = [
        (name, status, count, tried[name])
        for status, seen in sorted(failed.items())
        for name, count in seen.items()
    ]
    return pd.DataFrame(rows, columns=["pass", "status", "failed", "tried"])


def _uses(chunk: pa.Table) -> dict[str, int]:
    """How many evaluations held each action, however often each held it."""
    actions = chunk["actions"].combine_chunks()
    flat = actions.flatten()
    if not (kinds := len(flat.dictionary)):
        return {}
    pairs = np.sort(pc.list_parent_indices(actions).to_numpy() * kinds + flat.indices.to_numpy())
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    counts = zip(flat.dictionary.to_pylist(), np.bincount(pairs % kinds).tolist(), strict=False)
    return {name: count for name, count in counts if count}
