"""The files of one run folder, read with errors that name the file."""

import contextlib
import functools
import itertools
import json
import operator
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cgray.base.errors import CgrayError, UsageError
from cgray.base.places import Place, lies_in
from search.store import schema
from search.store.manifest import require_readable

# The columns that each file must have. Others may be newer than the file, and then read as null.
_ESSENTIAL = {
    schema.RESULTS: {*schema.SEARCH_KEY, "objective", "baseline_cost", "best_cost", "ratio"},
    schema.BENCHMARKS: {"benchmark"},
    schema.ERRORS: {*schema.SEARCH_KEY, "error"},
    schema.EVALUATIONS: {*schema.SEARCH_KEY, "index", "status", "cost", "elapsed"},
}
LABELS = ("benchmark", "algorithm", "variant", "status")
"""Columns of a shard with few values, which are read as dictionaries."""
# A pipeline runs to kilobytes, and no statistic needs it.
_WITHOUT_PIPELINE = pa.schema(field for field in schema.RESULT_SCHEMA if field.name != "pipeline")
_MOST_RUNS = 10_000
_LABEL = pa.dictionary(pa.int32(), pa.string())

_Cuts = Sequence[Mapping[str, Any]]
"""A shard's entry in `superseded.json`."""


class DamagedRunError(CgrayError, OSError):
    """A file of a run is missing or can't be read. The message names it."""


class RunFolder:
    def __init__(self, path: Place) -> None:
        self.name, self.path = str(path), path.resolve()
        self.manifest = open_manifest(path)
        # Read the results before listing shards, so that every finished search's log is whole.
        self._results = _contents(self.path / schema.RESULTS)
        self.results = self._table(schema.RESULTS, self._results, _WITHOUT_PIPELINE)
        self.benchmarks = self._optional(schema.BENCHMARKS, schema.BENCHMARK_SCHEMA)
        self.errors = self._optional(schema.ERRORS, schema.ERROR_SCHEMA)
        self.shards = list_shards(self.path)
        self._superseded = read_superseded(self.path)

    @property
    def whole_results(self) -> pa.Table:
        return self._table(schema.RESULTS, self._results, schema.RESULT_SCHEMA)

    @property
    def llvm(self) -> str:
        return str(self.manifest["versions"]["llvm"])

    def shard(self, path: Place, wanted: pa.Schema) -> pa.Table:
        return read_shard(path, wanted, self._superseded.get(path.name, ()))

    def artifact(self, relative: str) -> bytes:
        path = (self.path / relative).resolve()
        # Runs are passed around, and a report must not quote whatever file a row points at.
        if not lies_in(path, self.path):
            raise DamagedRunError(f"{self.name} refers to {relative}, which lies outside it.")
        return _contents(path)

    def _optional(self, name: str, wanted: pa.Schema) -> pa.Table:
        if not (self.path / name).exists():
            return wanted.empty_table()
        return self._table(name, _contents(self.path / name), wanted)

    def _table(self, name: str, data: bytes, wanted: pa.Schema) -> pa.Table:
        with _parquet(self.path / name, name, source=pa.BufferReader(data)) as file:
            return _read(file, wanted)


def open_manifest(run: Place) -> dict[str, Any]:
    """It says what is wrong with a place that holds no run."""
    if (path := run / schema.MANIFEST).is_file():
        return load_manifest(path, str(run))
    if not run.exists():
        raise UsageError(f"There is no run at {run}: the folder does not exist.")
    advice = "".join(f" Did you mean {x}?" for x in runs_in(run)[-1:])
    raise UsageError(f"{run} is not a run folder: it has no {path.name}.{advice}")


def runs_in(folder: Place) -> list[Place]:
    """The runs in a folder's own folders, in the order of their names or numbers."""
    inner: Iterable[Place] = folder.iterdir() if folder.is_dir() else ()
    found = (x for x in itertools.islice(inner, _MOST_RUNS) if (x / schema.MANIFEST).is_file())
    return sorted(found, key=lambda x: (int(x.name) if x.name.isdecimal() else -1, x.name))


def list_shards(run: Place) -> list[Place]:
    found: Iterable[Place] = (run / schema.EVALUATIONS).glob("[!.]*.parquet")
    return sorted(found, key=str)


def read_table(path: Place, wanted: pa.Schema | None = None) -> pa.Table:
    """Any table of a run but a shard. A wanted column that the file lacks is null."""
    with _parquet(path, path.name) as file:
        return file.read(use_threads=False) if wanted is None else _read(file, wanted)


def rows_of(table: pa.Table) -> Iterator[dict[str, Any]]:
    """With only a few in memory at once."""
    return (row for batch in table.to_batches(1024) for row in batch.to_pylist())


def keys_of(
    rows: pa.Table | pa.RecordBatch, key: Sequence[str] = schema.SEARCH_KEY
) -> Iterator[tuple[Any, ...]]:
    return zip(*(rows[name].to_pylist() for name in key), strict=True)


def ledger_files(run: Place, name: str) -> list[Place]:
    """A table's file, then those with its rows that a killed writer had not yet merged."""
    parts: Iterable[Place] = (run / schema.PENDING).glob(f"{name.partition('.')[0]}-*")
    return [run / name, *sorted(parts, key=str)]


def load_manifest(path: Place, run: str) -> dict[str, Any]:
    with reading(path):
        manifest = json.loads(path.read_bytes())
        if not (isinstance(manifest, dict) and isinstance(manifest.get("format"), int)):
            raise ValueError("it has no format version")
        _refuse_newer(run, manifest["format"])
        require_readable(manifest)
    return manifest


def read_superseded(run: Place) -> dict[str, list[dict[str, Any]]]:
    """By a shard's name, the searches whose rows in it are void from some `index` on."""
    if not (path := run / schema.SUPERSEDED).exists():
        return {}
    with reading(path):
        return {
            shard: [{name: cut[name] for name in (*schema.SEARCH_KEY, "index")} for cut in cuts]
            for shard, cuts in dict(json.loads(path.read_bytes())).items()
        }


def shard_schema(columns: Sequence[str]) -> pa.Schema:
    types = {field.name: field.type for field in schema.EVALUATION_SCHEMA}
    types |= dict.fromkeys(LABELS, _LABEL) | {"actions": pa.list_(_LABEL)}
    return pa.schema({name: types[name] for name in columns})


def read_shard(
    path: Place,
    wanted: pa.Schema,
    superseded: _Cuts = (),
    search: Sequence[Any] | None = None,
    groups: Sequence[int] | None = None,
) -> pa.Table:
    """A shard's rows, less the superseded ones. `search` and row `groups` each keep only theirs."""
    with _shard(path, wanted) as file:
        return _kept(file, wanted, superseded, search, groups)


def read_groups(path: Place, wanted: pa.Schema, superseded: _Cuts) -> Iterator[pa.Table]:
    """The same, for each of its row groups in turn."""
    with _shard(path, wanted) as file:
        for group in range(file.num_row_groups):
            yield _kept(file, wanted, superseded, None, [group])


def _shard(path: Place, wanted: pa.Schema) -> AbstractContextManager[pq.ParquetFile]:
    labels = [*LABELS, "actions.list.element"] if wanted != schema.EVALUATION_SCHEMA else []
    return _parquet(path, schema.EVALUATIONS, labels)


def _kept(
    file: pq.ParquetFile,
    wanted: pa.Schema,
    superseded: _Cuts,
    search: Sequence[Any] | None,
    groups: Sequence[int] | None,
) -> pa.Table:
    kept = [
        ~(_is_of(cut[name] for name in schema.SEARCH_KEY) & (pc.field("index") >= cut["index"]))
        for cut in superseded
    ] + ([_is_of(search)] if search else [])
    table = _read(file, wanted, groups)
    if not kept:
        return table
    places = _read(file, shard_schema([*schema.SEARCH_KEY, "index"]), groups)
    places = places.append_column("row", pa.array(range(len(places)), pa.int64()))
    return table.take(places.filter(functools.reduce(operator.and_, kept))["row"].sort())


def _is_of(search: Iterable[Any]) -> pc.Expression:
    same = (pc.field(name) == x for name, x in zip(schema.SEARCH_KEY, search, strict=True))
    return functools.reduce(operator.and_, same)


def count_rows(path: Place) -> int:
    """Of a shard. It raises if that is cut short. On a disk, only its footer is read."""
    with _parquet(path, schema.EVALUATIONS) as file:
        return file.metadata.num_rows


def _contents(path: Place) -> bytes:
    with reading(path):
        return path.read_bytes()


def _read(file: pq.ParquetFile, wanted: pa.Schema, groups: Sequence[int] | None = None) -> pa.Table:
    present = set(file.schema_arrow.names)
    read = file.read if groups is None else functools.partial(file.read_row_groups, groups)
    table = read([name for name in wanted.names if name in present], use_threads=False)
    columns = [
        table[field.name] if field.name in present else pa.nulls(len(table), field.type)
        for field in wanted
    ]
    return pa.table(columns, schema=wanted.remove_metadata())


@contextlib.contextmanager
def _parquet(
    path: Place, kind: str, labels: Collection[str] = (), source: pa.NativeFile | None = None
) -> Iterator[pq.ParquetFile]:
    with (
        reading(path),
        source or _opened(path) as opened,
        pq.ParquetFile(
            opened,
            read_dictionary=labels,
            pre_buffer=False,
            page_checksum_verification=True,
        ) as file,
    ):
        found = file.schema_arrow
        _refuse_newer(str(path), int((found.metadata or {}).get(b"cgray.format", 1)))
        if missing := _ESSENTIAL.get(kind, set()) - set(found.names):
            raise ValueError(f"it has no column {min(missing)!r}")
        yield file


def _opened(path: Place) -> pa.NativeFile:
    # A path goes as bytes, since Arrow refuses text that is not UTF-8. From a store, one request
    # for the whole file is quicker than one for each column, and can't meet two versions of it.
    is_local = isinstance(path, Path)
    return pa.OSFile(os.fsencode(str(path))) if is_local else pa.BufferReader(path.read_bytes())


@contextlib.contextmanager
def reading(path: Place | str) -> Iterator[None]:
    """Turn any failure to read or parse a file into a `DamagedRunError` that names it."""
    try:
        yield
    except (CgrayError, MemoryError):
        raise
    except FileNotFoundError:
        raise DamagedRunError(f"{path} is missing.") from None
    except (OSError, ValueError, KeyError, TypeError, RecursionError, pa.ArrowException) as error:
        reason = " ".join(str(error).split()).rstrip(".")
        raise DamagedRunError(f"{path} is damaged: {reason}.") from None


def _refuse_newer(name: str, version: int) -> None:
    if version > schema.FORMAT_VERSION:
        raise UsageError(
            f"{name} has format version {version}, and this cgray reads up to version "
            f"{schema.FORMAT_VERSION}. Upgrade cgray."
        )
