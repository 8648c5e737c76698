"""The file that `cgray evaluate` writes and resumes: Parquet, or text if its suffix says so."""

import contextlib
import csv
import io
import json
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cgray.base.errors import UsageError
from cgray.base.files import digest, replacing
from cgray.base.terminal import as_cell, encodable
from search.cli.pair_files import allow_long_cells
from search.driver.settings import Settings
from search.store.claim import lock
from search.store.files import write_table

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_TEXT = (*_DELIMITERS, ".jsonl")
_NUMBERS = ("cost", "initial_cost", "baseline_cost", "ratio")
_COVERAGE = "coverage"
"""A column that a file may lack."""
_TERMS = b"cgray.terms"
_KEYS = {
    "limits": "other limits.* keys",
    "compiling": "another copt, program.*, target, cpu, sysroot or engine",
    "check": "another check, measure, at_most or baseline",
}
# The file is rewritten for at most this share of the time, however long it grows.
_MERGING_SHARE = 0.02
_PARQUET_START = b"PAR1"


def columns_for(ids: pa.DataType, settings: Settings) -> pa.Schema:
    """Its metadata holds the settings that a resumed file must have been scored with."""
    text = pa.string()
    terms = {
        "objective": repr(settings.goal.name),
        "limits": repr(settings.limits),
        "compiling": repr(settings.compiling),
        "check": _describe_checks(settings),
    }
    return pa.schema(
        {"id": ids, "benchmark": text, "passes": text, "status": text}
        | dict.fromkeys(_NUMBERS, pa.float64())
        | {"validation": text, "error": text, "fingerprint": text, _COVERAGE: pa.float64()},
        metadata={_TERMS: json.dumps(terms)},
    )


def _describe_checks(settings: Settings) -> str:
    """The keys that can reject a pair. Stored files hold this text, so its form must not change."""
    check = (
        f"Check(command={settings.check!r}, local={settings.check_local}, "
        f"seconds={settings.check_seconds}, directory={str(Path.cwd())!r}, linked=False)"
    )
    others = {"measure": settings.measure, "baseline": settings.baseline}
    others |= {f"at_most.{name}": str(x) for name, x in sorted(settings.at_most.items())}
    given = (f"{key}={value}" for key, value in others.items() if value)
    return " ".join([check if settings.check else "None", *given])


class ScoreFile:
    """New rows are saved at once in a hidden folder, and merged into the file now and then."""

    def __init__(self, out: Path, columns: pa.Schema, ids: pa.Array) -> None:
        self._out, self._columns, self._ids = out, columns, ids
        self._suffix = out.suffix.lower()
        self._folder = out.with_name(f".{out.name}.pending")
        self._rows: list[dict[str, Any]] = []
        self._next_merge = 0.0
        self.table = columns.empty_table()
        """The rows that are merged, in the order of `ids`."""

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        with lock(self._folder):
            if self._out.exists():
                self.table = self._read()
            else:  # Pending rows belong to a score file that the user has removed.
                for part in self._parts():
                    part.unlink()
            self._merge()
            try:
                yield
            finally:
                self._next_merge = 0.0
                self.flush()
                shutil.rmtree(self._folder)

    def add(self, row: dict[str, Any]) -> None:
        """The row replaces any earlier one with the same id."""
        self._rows.append(
            {key: encodable(x) if isinstance(x, str) else x for key, x in row.items()}
        )

    def flush(self) -> None:
        if self._rows:
            part = self._folder / f"{self._out.stem}-{time.time_ns()}"
            write_table(part, pa.Table.from_pylist(self._rows, self._columns))
            self._rows = []
        if time.monotonic() > self._next_merge:
            self._merge()

    def _parts(self) -> list[Path]:
        return sorted(path for path in self._folder.iterdir() if path.name[-19:].isdecimal())

    def _merge(self) -> None:
        start, parts = time.monotonic(), self._parts()
        table = pa.concat_tables([self.table, *map(self._read_parquet, parts)])
        latest = {x: place for place, x in enumerate(table["id"].to_pylist())}
        table = table.take(pa.array(latest.values(), pa.int64()))
        self.table = table.take(pc.sort_indices(pc.index_in(table["id"], self._ids)))
        self._write(self.table)
        for part in parts:
            part.unlink()
        self._next_merge = start + (time.monotonic() - start) / _MERGING_SHARE

    def _read(self) -> pa.Table:
        with self._out.open("rb") as file:
            is_parquet = file.read(len(_PARQUET_START)) == _PARQUET_START
        if is_parquet or self._suffix not in _TEXT:
            return self._read_parquet(self._out)
        return self._read_text()

    def _read_parquet(self, path: Path) -> pa.Table:
        try:
            found = pq.ParquetFile(path).read()
            earlier = json.loads(found.schema.metadata[_TERMS])
        except (pa.ArrowException, KeyError, TypeError):
            raise _foreign(path) from None
        for key, value in json.loads(self._columns.metadata[_TERMS]).items():
            if earlier[key] != value:
                raise UsageError(f"Can't resume: {key} was {earlier[key]}, not {value}.")
        if _COVERAGE not in found.column_names:
            found = found.append_column(_COVERAGE, pa.nulls(len(found), pa.float64()))
        if found.schema != self._columns:
            raise self._other_ids()
        return found

    def _write(self, table: pa.Table) -> None:
        if self._suffix not in _TEXT:
            write_table(self._out, table)
            return
        terms = " ".join(f"{key}={value}" for key, value in self._short_terms().items())
        if pa.types.is_temporal(table["id"].type):
            table = table.set_column(0, "id", table["id"].cast(pa.string()))
        rows = (
            row | {"terms": terms} for batch in table.to_batches(1024) for row in batch.to_pylist()
        )
        with replacing(self._out) as file:
            text = io.StringIO()
            writer = csv.writer(text, delimiter=_DELIMITERS.get(self._suffix, ","))
            if self._suffix in _DELIMITERS:
                writer.writerow([*table.column_names, "terms"])
                writer.writerows(map(_to_cell, row.values()) for row in rows)
            else:
                text.writelines(f"{json.dumps(row, default=str)}\n" for row in rows)
            file.write(text.getvalue().encode())

    def _read_text(self) -> pa.Table:
        try:
            rows = self._read_rows()
            terms = [
                dict(word.split("=") for word in x.split()) for x in {x["terms"] for x in rows}
            ]
            for row in rows:
                row.setdefault(_COVERAGE, None)
            columns = {name: [row[name] for row in rows] for name in self._columns.names}
            for name in (*_NUMBERS, _COVERAGE):
                columns[name] = [None if x is None else float(x) for x in columns[name]]
        except (ValueError, KeyError, TypeError, AttributeError, csv.Error):
            raise _foreign(self._out) from None
        for earlier in terms:
            for key, value in self._short_terms().items():
                if key == "objective" and earlier.get(key) != value:
                    raise UsageError(f"Can't resume: {key} was {earlier.get(key)}, not {value}.")
                if earlier.get(key) != value:
                    raise UsageError(f"Can't resume: {self._out} was scored with {_KEYS[key]}.")
        try:
            columns["id"] = pa.array(columns["id"]).cast(self._ids.type)
        except pa.ArrowException:
            raise self._other_ids() from None
        return pa.table(columns, schema=self._columns)

    def _read_rows(self) -> list[dict[str, Any]]:
        with self._out.open(encoding="utf-8-sig", newline="") as file:
            if self._suffix not in _DELIMITERS:
                return [json.loads(line) for line in file if line.strip()]
            allow_long_cells()
            reader = csv.DictReader(file, delimiter=_DELIMITERS[self._suffix])
            expected = [x for x in (*self._columns.names, "terms") if x != _COVERAGE]
            if [x for x in reader.fieldnames or () if x != _COVERAGE] != expected:
                raise ValueError
            # An empty cell is a null, except where a pair may have given empty text.
            texts = ("passes", "id") if "" in self._ids.to_pylist() else ("passes",)
            return [
                {key: x.removeprefix("'") if x or key in texts else None for key, x in row.items()}
                for row in reader
            ]

    def _short_terms(self) -> dict[str, str]:
        """Text has no metadata, so each row says briefly on what terms it was scored."""
        terms = json.loads(self._columns.metadata[_TERMS])
        short = {key: digest(value)[:8] for key, value in terms.items()}
        return short | {"objective": terms["objective"].strip("'")}

    def _other_ids(self) -> UsageError:
        return UsageError(f"Can't resume: the ids in {self._out} are of another type.")


def _foreign(path: Path) -> UsageError:
    return UsageError(f"{path} does not hold scores as cgray writes them. Choose another out=.")


def _to_cell(value: object) -> object:
    return as_cell(value) if isinstance(value, str) else value
