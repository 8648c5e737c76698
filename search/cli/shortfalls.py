"""The searches in which no candidate got a cost, so that their ratio of 1 shows nothing."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from search.store import schema
from search.store.folder import RunFolder, shard_schema

_Key = tuple[Any, ...]
_LIMITS = {
    "timeout": ("No candidate finished within the time limit for one", "Raise limits.seconds."),
    "oom": ("No candidate finished within the memory limit", "Raise limits.memory_mb."),
}
# A search that ran out of time has used at least this share of it, even if its cost is noisy.
_SPENT_SHARE = 0.25


def shortfalls(folder: Path, rows: Sequence[dict[str, Any]]) -> Counter[tuple[str, str]]:
    """For each cause and its remedy, the number of these results that it explains."""
    no_gain = {_key(row): row for row in rows if row["ratio"] == 1}
    statuses = _statuses(folder) if no_gain else {}
    found = (_explained(row, statuses.get(key, Counter())) for key, row in no_gain.items())
    return Counter(filter(None, found))


def _explained(row: dict[str, Any], statuses: Counter[str]) -> tuple[str, str] | None:
    if row["evaluations"] > 1:
        if statuses["ok"] or not statuses:
            return None
        ((status, _),) = statuses.most_common(1)
        advice = f"Most were logged as {status}, and the report gives the errors."
        return _LIMITS.get(status, ("Every candidate failed", advice))
    if row["budget_evaluations"] == 1:
        cause = "No candidate finished within the budget, which went to the baseline"
        return cause, "Raise budget.evaluations."
    if row["budget_seconds"] and row["seconds"] > _SPENT_SHARE * row["budget_seconds"]:
        return "No candidate finished within the budget", "Raise budget.seconds."
    return "The algorithm asked for no candidate", ""


def _statuses(path: Path) -> dict[_Key, Counter[str]]:
    """How many of each search's candidates had each status, without the baseline."""
    folder, columns = RunFolder(path), [*schema.SEARCH_KEY, "status"]
    counts: dict[_Key, Counter[str]] = defaultdict(Counter)
    for shard in folder.shards:
        table = folder.shard(shard, shard_schema([*columns, "index"]))
        candidates = table.filter(pc.greater(table["index"], 0)).unify_dictionaries()
        for row in candidates.group_by(columns).aggregate([([], "count_all")]).to_pylist():
            counts[_key(row)][row["status"]] += row["count_all"]
    return counts


def _key(row: dict[str, Any]) -> _Key:
    return tuple(row[name] for name in schema.SEARCH_KEY)
