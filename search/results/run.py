"""One or more run folders as DataFrames."""

import functools
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cgray.base.errors import UsageError, unknown
from cgray.base.places import Place, StorePath, place
from search.results import names
from search.results.distinct import DistinctPrograms
from search.results.notes import ResultsWarning, counted, some
from search.results.running_best import KEY, History, summarise
from search.store import schema
from search.store.folder import LABELS, DamagedRunError, RunFolder, count_rows, shard_schema

Location = str | os.PathLike[str]
Names = str | Iterable[str] | None

_CHUNK_ROWS = 500_000


def load(
    *runs: Location | Place | Iterable[Location | Place],
    benchmark: Names = None,
    algorithm: Names = None,
    columns: Names = None,
    skip_damaged: bool = False,
) -> "Run":
    """Read run folders, finished or not, as they stand now. One may be a URI such as `s3://b/run`.

    `benchmark` and `algorithm` choose rows. `columns` chooses what `results` and `evaluations`
    hold, besides the columns that say which search and evaluation a row belongs to.
    """
    paths = [
        place(path)
        for run in runs
        for path in ([run] if isinstance(run, str | os.PathLike | StorePath) else run)
    ]
    if not paths:
        raise UsageError("No run folder was given.")
    folders = {folder.path: folder for folder in map(RunFolder, paths)}
    given = {"benchmark": _listed(benchmark), "algorithm": _listed(algorithm)}
    chosen = {column: names for column, names in given.items() if names is not None}
    return Run(list(folders.values()), chosen, _listed(columns), skip_damaged)


class Run:
    """What `load` returns. Analyses read the folders, so editing these frames changes nothing."""

    def __init__(
        self,
        folders: Sequence[RunFolder],
        chosen: dict[str, list[str]],
        columns: list[str] | None,
        skip_damaged: bool,
    ) -> None:
        self._folders = {folder.name: folder for folder in folders}
        self._chosen = chosen
        self._columns = columns
        self._skip_damaged = skip_damaged
        self.damaged: list[Place] = []
        """The shards skipped so far. Damage inside a shard shows only when it is read."""
        # From a store, that would fetch every shard of a log that may never be needed.
        for folder in (x for x in folders if isinstance(x.path, Path)):
            for shard in folder.shards:
                try:
                    count_rows(shard)
                except DamagedRunError as error:
                    self._skip(shard, error)
        self._check_names()

    def __repr__(self) -> str:
        return f"<Run of {counted(len(self._results), 'finished search')} in {some(self._folders)}>"

    @property
    def manifests(self) -> dict[str, dict[str, Any]]:
        """Each folder's run.json, by the value of the `run` column."""
        return {name: folder.manifest for name, folder in self._folders.items()}

    @functools.cached_property
    def results(self) -> pd.DataFrame:
        """One row a finished search."""
        frame = self._searches("whole_results") if self._kept(["pipeline"]) else self._results
        return frame[self._kept(frame.columns)].copy(deep=frame is self._results)

    @functools.cached_property
    def benchmarks(self) -> pd.DataFrame:
        """One row a benchmark, with `error` for those that were skipped."""
        return self._joined("benchmarks")

    @functools.cached_property
    def errors(self) -> pd.DataFrame:
        """One row a search that an error ended, such as an exception in its algorithm."""
        return self._joined("errors")

    @functools.cached_property
    def evaluations(self) -> pd.DataFrame:
        """One row an evaluation, of unfinished searches too. It is read on first use."""
        columns = self._kept(schema.EVALUATION_SCHEMA.names)
        empty = _with_run(shard_schema(columns).empty_table(), "")
        frame = pa.concat_tables([empty, *self._chunks(columns)]).to_pandas(maps_as_pydicts="lossy")
        for name in frame.columns.intersection(["run", *LABELS]):
            frame[name] = frame[name].cat.set_categories(sorted(frame[name].dropna().unique()))
        return frame.sort_values([*KEY, "index"], ignore_index=True)

    @functools.cached_property
    def _results(self) -> pd.DataFrame:
        """The results without `pipeline`, which is large and which no statistic needs."""
        return self._searches("results")

    def _searches(self, part: str) -> pd.DataFrame:
        frame = self._joined(part).astype({"budget_evaluations": "Int64"})
        frame = frame.fillna({"compiler": "clang", "start": "baseline"})
        versions = {name: folder.llvm for name, folder in self._folders.items()}
        frame["llvm"] = frame["run"].map(versions).astype(frame["run"].dtype)
        return frame.sort_values(KEY, ignore_index=True)

    @property
    def _is_all_skipped(self) -> bool:
        """Whether the run has benchmarks, and each was left alone or did not compile."""
        return self._results.empty and 0 < self.benchmarks["error"].count() == len(self.benchmarks)

    @functools.cached_property
    def _history(self) -> History:
        columns = [*schema.SEARCH_KEY, "index", "status", "cost", "elapsed"]
        return summarise(self._chunks(columns), self._results)

    @functools.cached_property
    def _programs(self) -> DistinctPrograms:
        columns = [*schema.SEARCH_KEY, "index", "state"]
        return DistinctPrograms(self._chunks(columns), self._results)

    def _chunks(self, columns: Sequence[str], rows: int = _CHUNK_ROWS) -> Iterator[pa.Table]:
        """The chosen evaluations with a `run` column, in pieces, so that any number of them fit."""
        choosing = [*self._chosen, *["variant"] * ("algorithm" in self._chosen)]
        wanted = shard_schema(list(dict.fromkeys([*columns, *choosing])))
        for folder in self._folders.values():
            for table in self._read(folder, wanted, rows):
                if chunk := self._filtered(table):
                    yield _with_run(chunk.select(columns), folder.name)

    def _read(self, folder: RunFolder, wanted: pa.Schema, rows: int) -> Iterator[pa.Table]:
        held: list[pa.Table] = []
        total = 0
        for shard in folder.shards:
            if shard in self.damaged:
                continue
            try:
                held.append(folder.shard(shard, wanted))
            except DamagedRunError as error:
                self._skip(shard, error)
                continue
            if (total := total + len(held[-1])) >= rows:
                yield pa.concat_tables(held)
                held, total = [], 0
        if held:
            yield pa.concat_tables(held)

    def _skip(self, shard: Place, error: DamagedRunError) -> None:
        if not self._skip_damaged:
            advice = (
                "To read the rest, give skip_damaged=True to load, or --skip-damaged. "
                "To make its evaluations again, continue the run with resume=true."
            )
            raise DamagedRunError(f"{error} {advice}") from None
        self.damaged.append(shard)
        warnings.warn(f"{error} It was skipped.", ResultsWarning, stacklevel=2)

    def _filtered(self, table: pa.Table) -> pa.Table:
        for column, wanted in self._chosen.items():
            if column in table.column_names:
                table = table.filter(pc.is_in(_values(table, column), pa.array(wanted, "string")))
        return table

    def _joined(self, part: str) -> pd.DataFrame:
        tables = []
        for name, folder in self._folders.items():
            table = self._filtered(getattr(folder, part))
            tables.append(table.append_column("run", pa.repeat(name, len(table))))
        return pa.concat_tables(tables).to_pandas(maps_as_pydicts="lossy")

    def _kept(self, columns: Iterable[str]) -> list[str]:
        if self._columns is None:
            return list(columns)
        return [name for name in columns if name in (*KEY, "index", *self._columns)]

    def _check_names(self) -> None:
        columns = {*schema.RESULT_SCHEMA.names, *schema.EVALUATION_SCHEMA.names, "run", "llvm"}
        for name in self._columns or ():
            if name not in columns:
                raise unknown("column", name, columns)
        for column, given in self._chosen.items():
            known: set[str] = set()
            for table in self._mentions(column):
                known.update(_values(table, column).unique().to_pylist())
                if column == "benchmark" and known.issuperset(given):
                    break
                if column == "algorithm" and all(names.matching(x, known) for x in given):
                    break
            if column == "algorithm":
                known.update(self._configured())
                self._chosen[column] = [y for x in given for y in names.matching(x, known) or [x]]
            if missing := [name for name in self._chosen[column] if name not in known]:
                raise unknown(column, missing[0], known, f"The run has {some(known) or 'none'}.")

    def _configured(self) -> Iterator[str]:
        """The name of each variant of each algorithm, even if it has not yet begun."""
        for manifest in self.manifests.values():
            for entry in manifest["config"].get("algorithms", ()):
                yield names.with_variant(entry["name"], entry["variant"])

    def _mentions(self, column: str) -> Iterator[pa.Table]:
        """The tables that have this column. Shards come last, as they are slow to read."""
        for folder in self._folders.values():
            yield folder.results
            yield folder.errors
            if column == "benchmark":
                yield folder.benchmarks
        for folder in self._folders.values():
            yield from self._read(folder, shard_schema([column, "variant"]), _CHUNK_ROWS)


def require_run(run: object) -> None:
    if not isinstance(run, Run):
        raise UsageError(f"Expected what search.results.load returns, not {type(run).__name__}.")


def _values(table: pa.Table, column: str) -> pa.ChunkedArray:
    return names.of_rows(table) if column == "algorithm" else table[column]


def _listed(given: Names) -> list[str] | None:
    return None if given is None else [given] if isinstance(given, str) else list(given)


def _with_run(table: pa.Table, name: str) -> pa.Table:
    codes = np.zeros(len(table), np.int32)
    return table.append_column("run", pa.DictionaryArray.from_arrays(codes, [name]))
