"""Which shards hold each search's rows, and whether they are all there."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from cgray.base.places import Place
from search.store import schema
from search.store.folder import read_groups, read_shard, read_superseded, shard_schema

Key = tuple[Any, ...]

PLACES = shard_schema([*schema.SEARCH_KEY, "index"])
_WHOLE = shard_schema(schema.EVALUATION_SCHEMA.names)


class LogIndex:
    def __init__(self, run: Place) -> None:
        self.total = 0
        """The rows of every search, forgotten ones too."""
        self._holding: dict[Key, list[tuple[Place, int]]] = defaultdict(list)
        """The shards and row groups that have each search."""
        self._rows: Counter[Key] = Counter()
        self._ends: Counter[Key] = Counter()
        self._superseded = read_superseded(run)

    def __iter__(self) -> Iterator[Key]:
        return iter(self._rows)

    def include(self, shard: Place) -> None:
        """Every column is read, so that damage inside the shard raises, and adds nothing."""
        groups = read_groups(shard, _WHOLE, self._superseded.get(shard.name, ()))
        for group, places in enumerate([x.select(PLACES.names) for x in groups]):
            self._index(shard, group, places)

    def is_whole(self, key: Key, evaluations: int) -> bool:
        """Whether a search's log has no gap, and has at least this many rows."""
        return self._rows[key] == self._ends[key] >= evaluations

    def log(self, key: Key) -> pa.Table | None:
        """One search's flushed rows, in order."""
        if not self._rows[key]:
            return None
        parts = (rows for _, rows in self._parts(key, schema.EVALUATION_SCHEMA))
        return pa.concat_tables(parts).sort_by("index")

    def forget(self, key: Key) -> None:
        for known in (self._holding, self._rows, self._ends):
            known.pop(key, None)

    def _parts(self, key: Key, wanted: pa.Schema) -> Iterator[tuple[Place, pa.Table]]:
        groups = defaultdict[Place, list[int]](list)
        for path, group in self._holding[key]:
            groups[path].append(group)
        for path, own in groups.items():
            yield path, read_shard(path, wanted, self._superseded.get(path.name, ()), key, own)

    def _index(self, path: Place, group: int, table: pa.Table) -> None:
        places, where = table.select(PLACES.names).unify_dictionaries(), (path, group)
        searches = places.group_by(list(schema.SEARCH_KEY), use_threads=False)
        found = searches.aggregate([("index", "count"), ("index", "max")])
        columns = (found[x].to_pylist() for x in (*schema.SEARCH_KEY, "index_count", "index_max"))
        for *search, count, last in zip(*columns, strict=True):
            self._holding[key := tuple(search)].append(where)
            self._rows[key] += count
            self._ends[key] = max(self._ends[key], last + 1)
        self.total += len(table)
