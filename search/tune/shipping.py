"""Choosing what `cgray-cc` makes of each unit, and recording the choice."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cgray.base.files import digest, replacing
from cgray.base.terminal import encodable
from cgray.cc.recipes import Unit
from cgray.programs.benchmark import Benchmark
from search.store import schema
from search.tune.checking import Findings
from search.tune.measuring import SMALL
from search.tune.members import Member

Row = dict[str, Any]

UNITS = "units.parquet"
LEADER_COLUMNS = ("objective", "ratio", "recipe", "baseline_bytes", "best_bytes", "object_file")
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


def leaders(rows: Iterable[Row]) -> dict[str, Row]:
    ranked = sorted(rows, key=lambda row: (row["ratio"], -len(row["recipe"]), row["recipe"]))
    return {row["benchmark"]: row for row in ranked}


def choices(member: Member, unit: Unit, best: Row | None, folder: Path) -> list[Unit]:
    """The ways to build a unit that beat its plain build, from the best."""
    if best is None:
        return []
    found = unit._replace(recipe=json.loads(best["recipe"]), size=best["best_bytes"])
    # A run from before a change to the flags that clang gets has objects that were made otherwise.
    settings = (folder / best["object_file"]).with_name(schema.BENCHMARK_SETTINGS).read_text()
    if Benchmark.from_json(settings, b"").flags == member.flags:
        code = (folder / best["object_file"]).read_bytes()
        stored = {"file": best["object_file"], "object": digest(code), "text": member.stored_key}
        found = found._replace(stored=stored)
    if not (best["objective"] == "size" and member.own_bytes and member.own_small_bytes):
        return [found]
    # Beating clang may not beat GCC, and then GCC keeps the unit.
    ways = [unit._replace(compiler_flags=[SMALL], size=member.own_small_bytes), found]
    smaller = [way for way in ways if (way.size or 0) < member.own_bytes]
    return sorted(smaller, key=lambda way: way.size or 0)


def write_units(
    folder: Path,
    members: Sequence[Member],
    units: Mapping[str, Unit],
    best: Mapping[str, Row],
    findings: Findings | None,
    notes: Mapping[str, str],
) -> None:
    """`notes` says why units that were searched are not shipped."""
    rows = []
    for member in members:
        unit, found = units.get(name := member.name), best.get(member.name, {})
        row = {
            "benchmark": name,
            "compiler": member.own and Path(member.own.compiler).name,
            "compiler_bytes": member.own_bytes,
            "compiler_os_bytes": member.own_small_bytes,
            "baseline_bytes": found.get("baseline_bytes"),
            "best_bytes": found.get("best_bytes"),
            "shipped": "compiler",
            "shipped_bytes": member.own_bytes,
            "checked": None,
            "note": encodable(member.left_alone or notes.get(name, "")) or None,
        }
        if unit and unit.is_tuned:
            row["shipped"] = "recipe" if unit.recipe else f"compiler {SMALL}"
            row["shipped_bytes"] = unit.size
            row["checked"] = findings and name in findings.passed
        rows.append(row)
    with replacing(folder / UNITS) as file:
        pq.write_table(pa.Table.from_pylist(rows, _UNIT_SCHEMA), file, compression="zstd")
