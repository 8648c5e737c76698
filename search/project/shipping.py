"""Choosing what `cgray-cc` makes of each unit, and recording the choice."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cgray.benchmarks.benchmark import Benchmark
from cgray.evaluation.recipe import Recipe
from cgray.files import digest, replacing
from cgray.project.recipes import Unit
from search.project.checking import Findings
from search.project.measuring import SMALL
from search.project.members import Member
from search.results import schema
from search.results.writer import RunWriter

Row = dict[str, Any]

UNITS = "units.parquet"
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


def leaders(writer: RunWriter, names: Iterable[str]) -> dict[str, Row]:
    wanted = set(names)
    columns = ("objective", "ratio", "recipe", "baseline_bytes", "best_bytes", "object_file")
    rows = writer.results.read(*columns)
    ranked = sorted(rows, key=lambda row: (row["ratio"], -len(row["recipe"]), row["recipe"]))
    return {row["benchmark"]: row for row in ranked if row["benchmark"] in wanted}


def choose(member: Member, unit: Unit, best: Row | None, folder: Path) -> Unit:
    """Beating clang may not beat GCC, and then GCC keeps the unit."""
    if best is None:
        return unit
    if best["objective"] == "size" and member.own_bytes and member.own_small_bytes:
        if member.own_bytes <= min(member.own_small_bytes, best["best_bytes"]):
            return unit
        if member.own_small_bytes <= best["best_bytes"]:
            return unit._replace(compiler_flags=[SMALL], size=member.own_small_bytes)
    code = (folder / best["object_file"]).read_bytes()
    stored = {"file": best["object_file"], "object": digest(code), "text": member.text_hash}
    return unit._replace(recipe=json.loads(best["recipe"]), size=best["best_bytes"], stored=stored)


def record_check(writer: RunWriter, units: Sequence[Unit], findings: Findings) -> None:
    """A winner that passed says so, and one that failed gives way to the baseline."""
    tried = {unit.name: unit.recipe for unit in units if unit.recipe}
    others = [name for name in schema.RESULT_SCHEMA.names if name not in schema.SEARCH_KEY]
    for row in writer.results.read(*others):
        if json.loads(row["recipe"]) != tried.get(name := row["benchmark"]):
            continue
        if name in findings.dropped:
            note = {"validation": "unchecked", "validation_note": findings.dropped[name]}
            writer.results.add(_as_baseline(writer.folder, row) | note)
        elif name in findings.passed:
            writer.results.add(row | {"validation": "passed", "validation_note": None})
    writer.close()


def _as_baseline(folder: Path, row: Row) -> Row:
    recipe, stored = Recipe((row["baseline"],)), PurePosixPath(row["baseline_object_file"])
    settings = (folder / stored.with_name(schema.BENCHMARK_SETTINGS)).read_text()
    costs = {f"best_{x}": row[f"baseline_{x}"] for x in ("cost", "instructions", "bytes")}
    return row | {
        **costs,
        "ratio": 1.0,
        "ratio_low": None,
        "ratio_high": None,
        "actions": recipe.actions,
        "recipe": recipe.to_json(),
        "pipeline": Benchmark.from_json(settings, b"").pipeline(recipe.actions),
        "best_file": str(stored.with_suffix(".bc")),
        "object_file": str(stored),
        "command_file": str(stored.with_suffix(".sh")),
    }


def write_units(
    folder: Path,
    members: Sequence[Member],
    units: Mapping[str, Unit],
    best: Mapping[str, Row],
    findings: Findings | None,
) -> None:
    rows = []
    for member in members:
        unit, found = units.get(name := member.name), best.get(member.name, {})
        row = {
            "benchmark": name,
            "compiler": member.own and Path(member.own).name,
            "compiler_bytes": member.own_bytes,
            "compiler_os_bytes": member.own_small_bytes,
            "baseline_bytes": found.get("baseline_bytes"),
            "best_bytes": found.get("best_bytes"),
            "shipped": "compiler",
            "shipped_bytes": member.own_bytes,
            "checked": None,
            "note": member.left_alone or (findings and findings.dropped.get(name)) or None,
        }
        if unit and unit.is_tuned:
            row["shipped"] = "recipe" if unit.recipe else f"compiler {SMALL}"
            row["shipped_bytes"] = unit.size
            row["checked"] = findings and name in findings.passed
        rows.append(row)
    with replacing(folder / UNITS) as file:
        pq.write_table(pa.Table.from_pylist(rows, _UNIT_SCHEMA), file, compression="zstd")
