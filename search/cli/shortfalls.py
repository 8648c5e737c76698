"""The searches in which no candidate got a cost, so that their ratio of 1 shows nothing."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import pyarrow.compute as pc

from cgray.base.places import Place
from search.store import schema
from search.store.folder import list_shards, read_shard, read_superseded, rows_of, shard_schema

_Key = tuple[Any, ...]
_LIMITS = {
    "timeout": ("No candidate finished within the time limit for one", "Raise limits.seconds."),
    "oom": ("No candidate finished within the memory limit", "Raise limits.memory_mb."),
}
# A search that ran out of time has used at least this share of it, even if its cost is noisy.
_SPENT_SHARE = 0.25


def shortfalls(folder: Place, rows: Iterable[dict[str, Any]]) -> Counter[tuple[str, str]]:
    """For each cause and its remedy, the number of these results that it explains."""
    found, tried = Counter[tuple[str, str]](), set[_Key]()
    for row in (x for x in rows if x["ratio"] == 1):
        if row["evaluations"] > 1:
            tried.add(_key(row))
        else:
            found[_why_untried(row)] += 1
    for statuses in _all_failed(folder, tried).values():
        ((status, _),) = statuses.most_common(1)
        advice = f"Most were logged as {status}, and the report gives the errors."
        found[_LIMITS.get(status, ("Every candidate failed", advice))] += 1
    return found


def _why_untried(row: dict[str, Any]) -> tuple[str, str]:
    if row["budget_evaluations"] == 1:
        cause = "No candidate finished within the budget, which went to the baseline"
        return cause, "Raise budget.evaluations."
    if row["budget_seconds"] and row["seconds"] > _SPENT_SHARE * row["budget_seconds"]:
        return "No candidate finished within the budget", "Raise budget.seconds."
    return "The algorithm asked for no candidate", ""


def _all_failed(run: Place, searches: set[_Key]) -> dict[_Key, Counter[str]]:
    """The statuses of those whose every candidate failed. It reads no more than it must."""
    columns, superseded = [*schema.SEARCH_KEY, "status"], read_superseded(run)
    counts: dict[_Key, Counter[str]] = defaultdict(Counter)
    for shard in itertools.takewhile(lambda _: searches, list_shards(run)):
        table = read_shard(shard, shard_schema([*columns, "index"]), superseded.get(shard.name, ()))
        candidates = table.filter(pc.greater(table["index"], 0)).unify_dictionaries()
        for row in rows_of(candidates.group_by(columns).aggregate([([], "count_all")])):
            if row["status"] == "ok":
                searches.discard(_key(row))
            elif _key(row) in searches:
                counts[_key(row)][row["status"]] += row["count_all"]
    return {key: statuses for key, statuses in counts.items() if key in searches}


def _key(row: dict[str, Any]) -> _Key:
    return tuple(row[name] for name in schema.SEARCH_KEY)
