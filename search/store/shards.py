"""Writing `evaluations/`, and finding what a search's log has lost."""

import json
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import pyarrow as pa

from cgray.base.files import write_whole
from search.store import schema
from search.store.files import set_aside, write_table
from search.store.folder import DamagedRunError, read_shard, read_superseded, shard_schema

Key = tuple[Any, ...]

_WHOLE = shard_schema(schema.EVALUATION_SCHEMA.names)
_PLACES = shard_schema([*schema.SEARCH_KEY, "index"])


class Shards:
    """The log's Parquet files, which are never rewritten. The caller holds the run's lock."""

    def __init__(self, run: Path, notes: list[str]) -> None:
        self._run, self._folder = run, run / schema.EVALUATIONS
        self._batches: list[pa.RecordBatch] = []
        self._holding: dict[Key, list[Path]] = defaultdict(list)
        self._rows: Counter[Key] = Counter()
        self._ends: Counter[Key] = Counter()
        self._superseded = read_superseded(run)
        paths = [path for path in sorted(self._folder.glob("*.parquet")) if path.stem.isdecimal()]
        # A lost shard's name is not used again while `superseded.json` has it.
        names = [*paths, *map(Path, self._superseded)]
        self._next = max((int(name.stem) + 1 for name in names), default=0)
        for path in paths:
            try:  # Every column is read, to find damage inside the shard.
                self._index(path, self._read(path, _WHOLE))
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

    def is_whole(self, key: Key, evaluations: int) -> bool:
        """Whether a search's log has no gap, and has at least this many rows."""
        return self._rows[key] == self._ends[key] >= evaluations

    def log(self, key: Key) -> pa.Table | None:
        """One search's flushed rows, in order."""
        if not self._rows[key]:
            return None
        parts = (self._read(path, schema.EVALUATION_SCHEMA, key) for path in self._holding[key])
        return pa.concat_tables(parts).sort_by("index")

    def supersede(self, key: Key, index: int) -> None:
        """Void a search's rows from `index` on. They stay in their shards, and are not read."""
        search = dict(zip(schema.SEARCH_KEY, key, strict=True))
        for path in self._holding[key]:
            if max(self._read(path, _PLACES, key)["index"].to_pylist(), default=-1) >= index:
                self._superseded.setdefault(path.name, []).append(search | {"index": index})
        write_whole(self._run / schema.SUPERSEDED, json.dumps(self._superseded, indent=1).encode())
        self._rows[key] = self._ends[key] = index

    def forget(self, key: Key) -> None:
        for known in (self._holding, self._rows, self._ends):
            known.pop(key, None)

    def _read(self, path: Path, wanted: pa.Schema, key: Key | None = None) -> pa.Table:
        return read_shard(path, wanted, self._superseded.get(path.name, ()), key)

    def _write(self, table: pa.Table) -> None:
        write_table(path := self._folder / f"{self._next:08}.parquet", table)
        self._next += 1
        self._index(path, table)

    def _index(self, path: Path, table: pa.Table) -> None:
        places = table.select(_PLACES.names).unify_dictionaries()
        searches = places.group_by(list(schema.SEARCH_KEY), use_threads=False)
        for row in searches.aggregate([("index", "count"), ("index", "max")]).to_pylist():
            key = tuple(row[name] for name in schema.SEARCH_KEY)
            self._holding[key].append(path)
            self._rows[key] += row["index_count"]
            self._ends[key] = max(self._ends[key], row["index_max"] + 1)
