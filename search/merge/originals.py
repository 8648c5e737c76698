"""The runs to be merged, and which of them gives each benchmark and search."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from cgray.base.errors import UsageError
from cgray.base.places import Place
from search.merge.manifests import conflict
from search.store import schema
from search.store.folder import (
    DamagedRunError,
    keys_of,
    ledger_files,
    list_shards,
    open_manifest,
    read_table,
    reading,
    rows_of,
)
from search.store.log import SearchKey
from search.store.log_index import Key, LogIndex
from search.store.manifest import require_resumable

Row = dict[str, Any]

_REPAIR = "Repair that run with resume=true"
# Two logs of one search must agree on these, as far as both go.
_DECIDED = ["index", "actions", "recipe", "status", "cost"]


class Original:
    """A run as it stands now. It may be unfinished, or still being written."""

    def __init__(self, path: Place) -> None:
        self.path, self.manifest = path, open_manifest(path)
        try:
            with reading(path / schema.MANIFEST):
                require_resumable(self.manifest)
            # In this order, so that all that a result rests on is seen too.
            self.results = self._ledger(schema.RESULTS, schema.RESULT_SCHEMA, schema.SEARCH_KEY)
            self.shards, self.log = list_shards(path), LogIndex(path)
            listed = self._ledger(schema.BENCHMARKS, schema.BENCHMARK_SCHEMA, ["benchmark"])
            for shard in self.shards:
                self.log.include(shard)
        except DamagedRunError as error:
            raise UsageError(f"Can't merge: {error} {_REPAIR}.") from None
        self.benchmarks = {row["benchmark"]: row for row in rows_of(listed)}
        self.has_result = set(keys_of(self.results))
        self.finished = set(self._finished())
        """The searches that resuming would leave as they are."""
        self.dropped: set[Key] = set()
        """The searches that another run gives."""

    def __str__(self) -> str:
        return str(self.path)

    def _finished(self) -> Iterator[Key]:
        config, limits = self.manifest["config"], ("evaluations", "seconds")
        # A project gives each of its searches a budget of its own.
        is_own = (self.path / schema.UNITS).exists()
        columns = [*schema.SEARCH_KEY, "evaluations", *(f"budget_{x}" for x in limits)]
        for key, row in zip(
            keys_of(self.results), rows_of(self.results.select(columns)), strict=True
        ):
            if not self.log.is_whole(key, row["evaluations"] or 0):
                conflict([f"{self} has lost some of the log of {SearchKey(*key)}. {_REPAIR}"])
            if is_own or all(row[f"budget_{x}"] == config["budget"][x] for x in limits):
                yield key

    def _ledger(self, name: str, columns: pa.Schema, key: Sequence[str]) -> pa.Table:
        table, *parts = ledger_files(self.path, name)
        # A part that is gone was merged into the table, which is therefore read last.
        pending = [x for part in parts if (x := _unless_gone(part, columns))]
        rows = pa.concat_tables([read_table(table, columns), *pending])
        latest = {x: place for place, x in enumerate(keys_of(rows, key))}
        return rows.take(pa.array(latest.values(), pa.int64()))


def _unless_gone(part: Place, columns: pa.Schema) -> pa.Table | None:
    try:
        return read_table(part, columns)
    except DamagedRunError:
        if part.exists():
            raise
        return None


def benchmarks_of(runs: Sequence[Original]) -> dict[str, Row]:
    """One that was skipped in one run may have compiled in another."""
    found: dict[str, tuple[Row, Original]] = {}
    for run in runs:
        for name, row in run.benchmarks.items():
            earlier, other = found.setdefault(name, (row, run))
            if earlier["error"]:
                found[name] = row, run
            elif not row["error"] and row["fingerprint"] != earlier["fingerprint"]:
                conflict([f"the source, headers or inputs of {name} differ in {other} and {run}"])
    return {name: row for name, (row, _) in found.items()}


def drop_repeats(runs: Sequence[Original]) -> None:
    """A search that several runs have is taken from the first that finished it, or got furthest."""
    holders = defaultdict[Key, list[Original]](list)
    for run in runs:
        for key in {*run.log, *run.has_result}:
            holders[key].append(run)
    for key, several in ((key, x) for key, x in holders.items() if len(x) > 1):
        logs = {x: x.log.log(key) or schema.EVALUATION_SCHEMA.empty_table() for x in several}
        kept = max(several, key=lambda x: (True, 0) if key in x.finished else (False, len(logs[x])))
        for run in (x for x in several if x is not kept):
            shared = min(len(logs[kept]), len(logs[run]))
            ours, theirs = (logs[x].select(_DECIDED).slice(0, shared) for x in (kept, run))
            if not ours.equals(theirs):
                conflict([f"{SearchKey(*key)} has different evaluations in {kept} and {run}"])
            run.dropped.add(key)
