"""Writing `evaluations/`, and finding what a search's log has lost."""

import json
from pathlib import Path

import pyarrow as pa

from cgray.base.files import write_whole
from search.store import schema
from search.store.files import set_aside, write_table
from search.store.folder import DamagedRunError
from search.store.log_index import PLACES, Key, LogIndex

# A shard is sorted by search, and cut into row groups, so one search's rows are quick to read.
_GROUP_ROWS = 8192


class Shards(LogIndex):
    """The log's Parquet files, which are never rewritten. The caller holds the run's lock."""

    def __init__(self, run: Path, notes: list[str]) -> None:
        super().__init__(run)
        self._run, self._folder = run, run / schema.EVALUATIONS
        self._batches: list[pa.RecordBatch] = []
        paths = [path for path in sorted(self._folder.glob("*.parquet")) if path.stem.isdecimal()]
        # A lost shard's name is not used again while `superseded.json` has it.
        names = [*paths, *map(Path, self._superseded)]
        self._next = max((int(name.stem) + 1 for name in names), default=0)
        for path in paths:
            try:
                self.include(path)
            except DamagedRunError as error:
                notes.append(set_aside(run, path, error))
        if not any(path.exists() for path in paths):
            self._write(schema.EVALUATION_SCHEMA.empty_table())

    def add(self, batch: pa.RecordBatch) -> None:
        self._batches.append(batch)

    def flush(self) -> None:
        if self._batches:
            self._write(pa.Table.from_batches(self._batches))
            self._batches = []

    def supersede(self, key: Key, index: int) -> None:
        """Void a search's rows from `index` on. They stay in their shards, and are not read."""
        search = dict(zip(schema.SEARCH_KEY, key, strict=True))
        for path, rows in list(self._parts(key, PLACES)):
            if max(rows["index"].to_pylist(), default=-1) >= index:
                self._superseded.setdefault(path.name, []).append(search | {"index": index})
        write_whole(self._run / schema.SUPERSEDED, json.dumps(self._superseded, indent=1).encode())
        self.total -= self._rows[key] - index
        self._rows[key] = self._ends[key] = index

    def _write(self, table: pa.Table) -> None:
        table, path = write_shard(self._run, self._next, table), _path(self._run, self._next)
        self._next += 1
        for group, start in enumerate(range(0, len(table), _GROUP_ROWS)):
            self._index(path, group, table.slice(start, _GROUP_ROWS))


def write_shard(run: Path, number: int, rows: pa.Table) -> pa.Table:
    """Returns the rows in the order that the shard has them."""
    rows = rows.combine_chunks().sort_by([(x, "ascending") for x in (*schema.SEARCH_KEY, "index")])
    write_table(_path(run, number), rows, _GROUP_ROWS)
    return rows


def _path(run: Path, number: int) -> Path:
    return run / schema.EVALUATIONS / f"{number:08}.parquet"
