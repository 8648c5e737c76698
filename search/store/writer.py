"""Writing a run folder so that it opens whole, whenever the writer is killed."""

import itertools
import json
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cgray.base.errors import UsageError
from cgray.base.files import remove, replacing, write_whole
from cgray.base.places import Place
from search.store import schema
from search.store.files import OPTIONS, set_aside, write_table
from search.store.folder import DamagedRunError, keys_of, load_manifest, reading
from search.store.manifest import require_resumable
from search.store.shards import Shards

_ROWS_AT_ONCE = 512
# A table is rewritten for at most this share of the time, however long it grows.
_MERGING_SHARE = 0.02


def read_manifest(folder: Place) -> dict[str, Any] | None:
    """With all that resuming needs. None if the folder holds no run."""
    path = folder / schema.MANIFEST
    if not path.exists():
        return None
    try:
        manifest = load_manifest(path, str(folder))
        with reading(path):
            require_resumable(manifest)
    except DamagedRunError as error:
        raise UsageError(f"{error} Restore it, or start a new run with another out=.") from None
    return manifest


def _read_table(path: Path, columns: Sequence[str] | None = None) -> pa.Table:
    with reading(path):
        return pq.ParquetFile(path, page_checksum_verification=True).read(columns)


def _verify(path: Path) -> None:
    with reading(path), pq.ParquetFile(path, page_checksum_verification=True) as file:
        file.scan_contents()


class Ledger:
    """A table in one file. New rows are saved at once in small files, and merged in now and then.

    A row replaces an earlier one with the same key.
    """

    def __init__(self, path: Path, columns: pa.Schema, key: Sequence[str], parts: Path) -> None:
        self._path, self._schema, self._key, self._parts = path, columns, list(key), parts
        self._rows: list[Mapping[str, Any]] = []
        self._next_merge = 0.0
        if not path.exists():
            write_table(path, columns.empty_table())
        for file in (path, *parts.glob(f"{path.stem}-*")):
            if pq.read_schema(file).names != columns.names:  # It is from before a column was added.
                write_table(file, pa.Table.from_pylist(_read_table(file).to_pylist(), columns))
        self.merge()

    def read(self, *columns: str) -> list[dict[str, Any]]:
        return list(self.rows(*columns))

    def rows(self, *columns: str) -> Iterator[dict[str, Any]]:
        """The merged ones, with the key's columns and these, and only a few in memory at once."""
        with reading(self._path), pq.ParquetFile(self._path) as file:
            for batch in file.iter_batches(_ROWS_AT_ONCE, columns=[*self._key, *columns]):
                yield from batch.to_pylist()

    def add(self, row: Mapping[str, Any]) -> None:
        self._rows.append(row)

    def flush(self) -> None:
        if self._rows:
            table = pa.Table.from_pylist(self._rows, self._schema)
            write_table(self._parts / f"{self._path.stem}-{time.time_ns()}", table)
            self._rows = []
        if time.monotonic() > self._next_merge:
            self.merge()

    def merge(self) -> None:
        start = time.monotonic()
        if not (parts := sorted(self._parts.glob(f"{self._path.stem}-*"))):
            return
        keys = (key for part in parts for key in keys_of(_read_table(part, self._key), self._key))
        fresh = {key: place for place, key in enumerate(keys)}
        places = itertools.count()
        with (
            replacing(self._path) as file,
            pq.ParquetWriter(file, self._schema, **OPTIONS) as writer,
        ):
            for batch in pq.ParquetFile(self._path).iter_batches(_ROWS_AT_ONCE):
                writer.write(batch.filter([key not in fresh for key in keys_of(batch, self._key)]))
            for rows in map(_read_table, parts):
                is_latest = [fresh[key] == next(places) for key in keys_of(rows, self._key)]
                writer.write(rows.filter(is_latest))
        for part in parts:
            remove(part)
        self._next_merge = start + (time.monotonic() - start) / _MERGING_SHARE


class RunWriter:
    """The caller holds the folder's lock."""

    def __init__(self, folder: Path, manifest: Mapping[str, Any]) -> None:
        self.folder, self.manifest = folder, manifest
        for partial in folder.rglob(".*.partial"):
            partial.unlink()
        write_whole(folder / schema.MANIFEST, json.dumps(manifest, indent=1).encode())
        self.notes: list[str] = []
        """About the damaged files that were found."""
        self.errors: list[Mapping[str, Any]] = []
        """The searches that have failed. Those of earlier attempts are all tried again."""
        self._saved_errors = 0
        remove(folder / schema.ERRORS)
        self.evaluations = Shards(folder, self.notes)
        parts = folder / schema.PENDING
        tables = [folder / schema.RESULTS, folder / schema.BENCHMARKS, *parts.glob("*")]
        for table in filter(Path.exists, tables):
            try:
                _verify(table)
            except DamagedRunError as error:
                self.notes.append(set_aside(folder, table, error))
        self.results = Ledger(
            folder / schema.RESULTS, schema.RESULT_SCHEMA, schema.SEARCH_KEY, parts
        )
        self.benchmarks = Ledger(
            folder / schema.BENCHMARKS, schema.BENCHMARK_SCHEMA, ["benchmark"], parts
        )

    def flush(self) -> None:
        # In this order, so that nothing is stored before what it rests on.
        self.benchmarks.flush()
        self.evaluations.flush()
        self.results.flush()
        if len(self.errors) > self._saved_errors:
            table = pa.Table.from_pylist(self.errors, schema.ERROR_SCHEMA)
            write_table(self.folder / schema.ERRORS, table)
            self._saved_errors = len(table)

    def close(self) -> None:
        self.flush()
        self.benchmarks.merge()
        self.results.merge()
