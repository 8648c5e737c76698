"""The files of one run folder, read with errors that name the file."""

import contextlib
import functools
import json
import operator
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cgray.base.errors import CgrayError, UsageError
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
_LABEL = pa.dictionary(pa.int32(), pa.string())


class DamagedRunError(CgrayError, OSError):
    """A file of a run is missing or can't be read. The message names it."""


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self.path = path.expanduser().resolve()
        self.manifest = self._manifest()
        # Read the results before listing shards, so that every finished search's log is whole.
        self._results = _contents(self.path / schema.RESULTS)
        self.results = self._table(schema.RESULTS, self._results, _WITHOUT_PIPELINE)
        self.benchmarks = self._optional(schema.BENCHMARKS, schema.BENCHMARK_SCHEMA)
        self.errors = self._optional(schema.ERRORS, schema.ERROR_SCHEMA)
        self.shards = sorted((self.path / schema.EVALUATIONS).glob("[!.]*.parquet"))
        self._superseded = read_superseded(self.path)

    @property
    def whole_results(self) -> pa.Table:
        return self._table(schema.RESULTS, self._results, schema.RESULT_SCHEMA)

    @property
    def llvm(self) -> str:
        return str(self.manifest["versions"]["llvm"])

    def shard(self, path: Path, wanted: pa.Schema) -> pa.Table:
        return read_shard(path, wanted, self._superseded.get(path.name, ()))

    def artifact(self, relative: str) -> bytes:
        path = (self.path / relative).resolve()
        # Runs are passed around, and a report must not quote whatever file a row points at.
        if not path.is_relative_to(self.path):
            raise DamagedRunError(f"{self.name} refers to {relative}, which lies outside it.")
        return _contents(path)

    def _manifest(self) -> dict[str, Any]:
        path = self.path / schema.MANIFEST
        if not self.path.exists():
            raise UsageError(f"There is no run at {self.name}: the folder does not exist.")
        if not path.is_file():
            inner = sorted(found.parent.name for found in self.path.glob(f"*/{schema.MANIFEST}"))
            advice = f" Did you mean {Path(self.name, inner[-1])}?" if inner else ""
            raise UsageError(f"{self.name} is not a run folder: it has no {path.name}.{advice}")
        return load_manifest(path, self.name)

    def _optional(self, name: str, wanted: pa.Schema) -> pa.Table:
        if not (self.path / name).exists():
            return wanted.empty_table()
        return self._table(name, _contents(self.path / name), wanted)

    def _table(self, name: str, data: bytes, wanted: pa.Schema) -> pa.Table:
        with _parquet(self.path / name, name, source=pa.BufferReader(data)) as file:
            return _read(file, wanted)


def load_manifest(path: Path, run: str) -> dict[str, Any]:
    with reading(path):
        manifest = json.loads(path.read_bytes())
        if not (isinstance(manifest, dict) and isinstance(manifest.get("format"), int)):
            raise ValueError("it has no format version")
        _refuse_newer(run, manifest["format"])
        require_readable(manifest)
    return manifest


def read_superseded(run: Path) -> dict[str, list[dict[str, Any]]]:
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
    path: Path,
    wanted: pa.Schema,
    superseded: Sequence[Mapping[str, Any]] = (),
    search: Sequence[Any] | None = None,
) -> pa.Table:
    """A shard's rows, less the superseded ones. `search` keeps only that search's."""
    kept = [
        ~(_is_of(cut[name] for name in schema.SEARCH_KEY) & (pc.field("index") >= cut["index"]))
        for cut in superseded
    ] + ([_is_of(search)] if search else [])
    labels = [*LABELS, "actions.list.element"] if wanted != schema.EVALUATION_SCHEMA else []
    with _parquet(path, schema.EVALUATIONS, labels) as file:
        table = _read(file, wanted)
        if not kept:
            return table
        places = _read(file, shard_schema([*schema.SEARCH_KEY, "index"]))
    places = places.append_column("row", pa.array(range(len(places)), pa.int64()))
    return table.take(places.filter(functools.reduce(operator.and_, kept))["row"].sort())


def _is_of(search: Iterable[Any]) -> pc.Expression:
    same = (pc.field(name) == x for name, x in zip(schema.SEARCH_KEY, search, strict=True))
    return functools.reduce(operator.and_, same)


def check_shard(path: Path) -> None:
    """Raise if a shard is cut short. Only its footer is read."""
    with _parquet(path, schema.EVALUATIONS):
        pass


def _contents(path: Path) -> bytes:
    with reading(path):
        return path.read_bytes()


def _read(file: pq.ParquetFile, wanted: pa.Schema) -> pa.Table:
    present = set(file.schema_arrow.names)
    table = file.read([name for name in wanted.names if name in present], use_threads=False)
    columns = [
        table[field.name] if field.name in present else pa.nulls(len(table), field.type)
        for field in wanted
    ]
    return pa.table(columns, schema=wanted.remove_metadata())


@contextlib.contextmanager
def _parquet(
    path: Path, kind: str, labels: Collection[str] = (), source: pa.NativeFile | None = None
) -> Iterator[pq.ParquetFile]:
    with (
        reading(path),
        # The path goes as bytes, since Arrow refuses text that is not UTF-8.
        source or pa.OSFile(os.fsencode(path)) as opened,
        pq.ParquetFile(
            opened,
            read_dictionary=labels,
            pre_buffer=False,
            page_checksum_verification=True,
        ) as file,
    ):
        found = file.schema_arrow
        _refuse_newer(str(path), int((found.metadata or {}).get(b"cgray.format", 1)))
        if missing := _ESSENTIAL[kind] - set(found.names):
            raise ValueError(f"it has no column {min(missing)!r}")
        yield file


@contextlib.contextmanager
def reading(path: Path | str) -> Iterator[None]:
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
