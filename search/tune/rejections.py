"""Winners that failed a project's check. They are kept aside, and the baseline stands in."""

import json
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cgray.base.files import remove
from cgray.cc.recipes import Unit
from cgray.compilers.recipe import Recipe
from cgray.compilers.registry import compiler_for, stored_benchmark
from search.results.winners import Row
from search.store import schema
from search.store.files import write_table
from search.store.writer import RunWriter
from search.tune.checking import Findings

# A result that differs in these columns is from an extended search, which has its own winner.
_SAME_SEARCH = (*schema.SEARCH_KEY, "evaluations", "budget_evaluations", "budget_seconds")


def still_rejected(writer: RunWriter) -> list[Row]:
    """The rejected winners whose searches have not gone on since."""
    if not (path := writer.folder / schema.REJECTED).exists():
        return []
    current = set(map(_search, writer.results.read(*_SAME_SEARCH[len(schema.SEARCH_KEY) :])))
    return [row for row in pq.ParquetFile(path).read().to_pylist() if _search(row) in current]


def with_rejected(writer: RunWriter, *columns: str) -> list[Row]:
    """The results as the searches found them, with each rejected winner back in its place."""
    kept = {_key(row): row for row in still_rejected(writer)}
    return [kept.get(_key(row), row) for row in writer.results.read(*columns)]


def record(writer: RunWriter, tried: Mapping[str, Unit], findings: Findings) -> None:
    """Mark the winners that passed the check, and replace those that failed by the baseline.

    `tried` has the records that the check built, by the name of the search that found each.
    """
    rejected = {_key(row): row for row in still_rejected(writer)}
    restored = []
    others = [name for name in schema.RESULT_SCHEMA.names if name not in schema.SEARCH_KEY]
    for row in with_rejected(writer, *others):
        if not (unit := tried.get(row["benchmark"])) or json.loads(row["recipe"]) != unit.recipe:
            continue
        if (name := unit.name) in findings.dropped:
            rejected[_key(row)] = row
            note = {"validation": "unchecked", "validation_note": findings.dropped[name]}
            writer.results.add(_as_baseline(writer.folder, row) | note | {"coverage": None})
        elif name in findings.passed:
            restored.append(_key(row))
            passed = {"validation": "passed", "validation_note": None, "coverage": None}
            writer.results.add(row | passed)
    # Written in this order, a winner is in the results or the rejected file whenever a kill comes.
    _write(writer.folder, rejected)
    writer.close()
    _write(writer.folder, {key: row for key, row in rejected.items() if key not in restored})


def _write(folder: Path, rows: Mapping[tuple[Any, ...], Row]) -> None:
    if rows:
        table = pa.Table.from_pylist(list(rows.values()), schema.RESULT_SCHEMA)
        write_table(folder / schema.REJECTED, table)
    else:
        remove(folder / schema.REJECTED)


def _key(row: Row) -> tuple[Any, ...]:
    return tuple(row[name] for name in schema.SEARCH_KEY)


def _search(row: Row) -> tuple[Any, ...]:
    return tuple(row[name] for name in _SAME_SEARCH)


def _as_baseline(folder: Path, row: Row) -> Row:
    recipe, stored = Recipe((row["baseline"],)), PurePosixPath(row["baseline_object_file"])
    settings = (folder / stored.with_name(schema.BENCHMARK_SETTINGS)).read_text()
    commands = compiler_for(stored_benchmark(settings, b"")).commands(recipe, stored.stem)
    sizes = {"instructions": row["baseline_instructions"], "size": row["baseline_bytes"]}
    costs = {f"best_{x}": row[f"baseline_{x}"] for x in ("cost", "instructions", "bytes")}
    return row | {
        **costs,
        "ratio": 1.0,
        "metrics": [(name, x) for name, x in sizes.items() if x is not None],
        "ratio_low": None,
        "ratio_high": None,
        "actions": recipe.actions,
        "recipe": recipe.to_json(),
        "pipeline": commands.pipeline,
        "best_file": row["best_file"] and str(stored.with_suffix(".bc")),
        "object_file": str(stored),
        "command_file": str(stored.with_suffix(".sh")),
    }
