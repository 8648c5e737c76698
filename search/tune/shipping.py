"""Choosing what `cgray-cc` makes of each unit, and recording the choice."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa

from cgray.base.files import digest
from cgray.base.terminal import encodable
from cgray.cc.recipes import Unit
from cgray.evaluation.goal import Goal
from cgray.programs.benchmark import Benchmark
from search.results.winners import Row, leaders
from search.store import schema
from search.store.files import write_table
from search.tune.checking import Findings
from search.tune.measuring import SMALL
from search.tune.units import ProjectUnit

COLUMNS = ("ratio", "recipe", "baseline_bytes", "best_bytes", "object_file")
_TEXT, _COUNT = pa.string(), pa.int64()
_UNIT_SCHEMA = pa.schema(
    {
        "benchmark": _TEXT,
        "compiler": _TEXT,
        "compiler_bytes": _COUNT,
        "compiler_os_bytes": _COUNT,
        "baseline_bytes": _COUNT,
        "best_bytes": _COUNT,
        "shipped": _TEXT,
        "shipped_bytes": _COUNT,
        "checked": pa.bool_(),
        "note": _TEXT,
    },
    metadata={"cgray.format": str(schema.FORMAT_VERSION)},
)


def best_rows(results: Sequence[Row]) -> dict[str, Row]:
    """The leading result of each benchmark. Each row must have `COLUMNS`."""
    frame = pd.DataFrame(results, columns=["benchmark", "ratio", "recipe"])
    return {results[x]["benchmark"]: results[x] for x in leaders(frame).index} if results else {}


def choices(
    unit: ProjectUnit, record: Unit, best: Row | None, folder: Path, goal: Goal
) -> list[Unit]:
    """The ways to build a unit that beat its plain build, best first."""
    if best is None:
        return []
    found = record._replace(recipe=json.loads(best["recipe"]), size=best["best_bytes"])
    # The stored object is reused only if clang got the same flags, which an older run may not have.
    settings = (folder / best["object_file"]).with_name(schema.BENCHMARK_SETTINGS).read_text()
    if Benchmark.from_json(settings, b"").flags == unit.flags:
        code = (folder / best["object_file"]).read_bytes()
        stored = {"file": best["object_file"], "object": digest(code), "text": unit.stored_key}
        found = found._replace(stored=stored)
    if not (goal.screened_by == "size" and unit.own_bytes and unit.own_small_bytes):
        return [found]
    # A winner that beats clang may still lose to the project's compiler, which then keeps the unit.
    ways = [found]
    if goal.at_most.keys() <= {"size"}:  # No other metric of the project's -Os build is measured.
        ways.insert(0, record._replace(compiler_flags=[SMALL], size=unit.own_small_bytes))
    smaller = [way for way in ways if (way.size or 0) < unit.own_bytes]
    return sorted(smaller, key=lambda way: way.size or 0)


def write_units(
    folder: Path,
    units: Sequence[ProjectUnit],
    records: Mapping[str, Unit],
    best: Mapping[str, Row],
    findings: Findings | None,
    notes: Mapping[str, str],
) -> None:
    """Write `units.parquet`. `notes` says why units that were searched are not shipped."""
    rows = []
    for unit in units:
        record, found = records.get(name := unit.name), best.get(unit.name, {})
        row = {
            "benchmark": name,
            "compiler": unit.own and Path(unit.own.compiler).name,
            "compiler_bytes": unit.own_bytes,
            "compiler_os_bytes": unit.own_small_bytes,
            "baseline_bytes": found.get("baseline_bytes"),
            "best_bytes": found.get("best_bytes"),
            "shipped": "compiler",
            "shipped_bytes": unit.own_bytes,
            "checked": None,
            "note": encodable(unit.left_alone or notes.get(name, "")) or None,
        }
        if record and record.is_tuned:
            row["shipped"] = "recipe" if record.recipe else f"compiler {SMALL}"
            row["shipped_bytes"] = record.size
            row["checked"] = findings and name in findings.passed
        rows.append(row)
    write_table(folder / schema.UNITS, pa.Table.from_pylist(rows, _UNIT_SCHEMA))
