"""Writing a run folder so that it opens whole, whenever the writer is killed."""

import contextlib
import json
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import pyarrow as pa
import pyarrow.parquet as pq

from cgray.errors import CgrayError, UsageError
from cgray.files import replacing, write_whole
from search.results import schema

_OPTIONS = {"compression": "zstd", "write_page_checksum": True}
_ROWS_AT_ONCE = 512
# A table is rewritten for at most this share of the time, however long it grows.
_MERGING_SHARE = 0.02


@contextlib.contextmanager
def lock(folder: Path) -> Iterator[None]:
    """Claim a folder for this process. The claim ends when the process does."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        claim = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise UsageError(f"Another process is writing to {folder}.") from None
    with claim:
        yield


def read_manifest(folder: Path) -> dict[str, Any] | None:
    path = folder / schema.MANIFEST
    if not path.exists():
        return None
    try:
        manifest = json.loads(path.read_bytes())
        newer = manifest["format"] > schema.FORMAT_VERSION
    except (ValueError, KeyError, TypeError):
        raise UsageError(f"{path} is damaged, or is not cgray's.") from None
    if newer:
        raise UsageError(
            f"{folder} has format {manifest['format']}, and this cgray knows up to "
            f"{schema.FORMAT_VERSION}. Upgrade cgray."
        )
    return manifest


def _write_table(path: Path, table: pa.Table) -> None:
    with replacing(path) as file:
        pq.write_table(table, file, **_OPTIONS)


def _read_table(path: Path, columns: Sequence[str] | None = None) -> pa.Table:
    try:
        return pq.ParquetFile(path, page_checksum_verification=True).read(columns)
    except (pa.ArrowException, OSError) as error:
        raise CgrayError(f"{path} is damaged: {error}") from None


class Ledger:
    """A table in one file. New rows are saved at once in small files, and merged in now and then.

    A row replaces an earlier one with the same key.
    """

    def __init__(self, path: Path, columns: pa.Schema, key: Sequence[str], parts: Path) -> None:
        self._path, self._schema, self._key, self._parts = path, columns, list(key), parts
        self._rows: list[Mapping[str, Any]] = []
        self._next_merge = 0.0
        if not path.exists():
            _write_table(path, columns.empty_table())
        self.merge()

    def read(self, *columns: str) -> list[dict[str, Any]]:
        return _read_table(self._path, [*self._key, *columns]).to_pylist()

    def add(self, row: Mapping[str, Any]) -> None:
        self._rows.append(row)

    def flush(self) -> None:
        if self._rows:
            table = pa.Table.from_pylist(self._rows, self._schema)
            _write_table(self._parts / f"{self._path.stem}-{time.time_ns()}", table)
            self._rows = []
        if time.monotonic() > self._next_merge:
            self.merge()

    def merge(self) -> None:
        start = time.monotonic()
        if not (parts := sorted(self._parts.glob(f"{self._path.stem}-*"))):
            return
        fresh = {key for part in parts for key in self._keys(_read_table(part, self._key))}
        with (
            replacing(self._path) as file,
            pq.ParquetWriter(file, self._schema, **_OPTIONS) as writer,
        ):
            for batch in pq.ParquetFile(self._path).iter_batches(_ROWS_AT_ONCE):
                writer.write(batch.filter([key not in fresh for key in self._keys(batch)]))
            for part in parts:
                writer.write(_read_table(part))
        for part in parts:
            part.unlink()
        self._next_merge = start + (time.monotonic() - start) / _MERGING_SHARE

    def _keys(self, rows: pa.Table | pa.RecordBatch) -> Iterator[tuple[Any, ...]]:
        return zip(*(rows[name].to_pylist() for name in self._key), strict=True)


class Shards:
    """`evaluations/`: files that are only ever added."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._batches: list[pa.RecordBatch] = []
        self._holding: dict[tuple[Any, ...], list[int]] = defaultdict(list)
        self._next = 0
        for path in sorted(folder.glob("[0-9]*.parquet")):
            self._next = int(path.stem)
            self._index(_read_table(path, schema.SEARCH_KEY))
        if not self._next:
            self._write(schema.EVALUATION_SCHEMA.empty_table())

    def add(self, batch: pa.RecordBatch) -> None:
        self._batches.append(batch)

    def flush(self) -> None:
        if self._batches:
            self._write(pa.Table.from_batches(self._batches))
            self._batches = []

    def log(self, key: tuple[Any, ...]) -> pa.Table | None:
        """All that is flushed of one search, in order."""
        if key not in self._holding:
            return None
        wanted = [(name, "=", value) for name, value in zip(schema.SEARCH_KEY, key, strict=True)]
        rows = pa.concat_tables(
            pq.read_table(self._path(number), filters=wanted, partitioning=None)
            for number in self._holding[key]
        )
        if rows["index"].to_pylist() != list(range(len(rows))):
            raise CgrayError(f"{self._folder} lacks a shard of {key}, so it can't be resumed.")
        return rows

    def forget(self, key: tuple[Any, ...]) -> None:
        self._holding.pop(key, None)

    def _write(self, table: pa.Table) -> None:
        _write_table(self._path(self._next), table)
        self._index(table)

    def _index(self, table: pa.Table) -> None:
        key = list(schema.SEARCH_KEY)
        for row in table.select(key).group_by(key, use_threads=False).aggregate([]).to_pylist():
            self._holding[tuple(row[name] for name in key)].append(self._next)
        self._next += 1

    def _path(self, number: int) -> Path:
        return self._folder / f"{number:08}.parquet"


class RunWriter:
    """The caller holds the folder's lock."""

    def __init__(self, folder: Path, manifest: Mapping[str, Any]) -> None:
        self.folder = folder
        for partial in folder.rglob(".*.partial"):
            partial.unlink()
        write_whole(folder / schema.MANIFEST, json.dumps(manifest, indent=1).encode())
        parts = folder / ".pending"
        self.evaluations = Shards(folder / schema.EVALUATIONS)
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

    def close(self) -> None:
        self.flush()
        self.benchmarks.merge()
        self.results.merge()
