"""`units.parquet`: each unit's sizes by each compiler, and what is shipped."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from cgray.base.terminal import encodable
from cgray.cc.recipes import Unit
from search.results.winners import Row
from search.store import schema
from search.store.files import write_table
from search.tune import measuring
from search.tune.checking import Findings
from search.tune.units import ProjectUnit
from search.tune.with_clang import SMALL, ClangSearch
from search.tune.with_gcc import GccSearch

_TEXT, _COUNT = pa.string(), pa.int64()
_SCHEMA = pa.schema(
    {
        "benchmark": _TEXT,
        "compiler": _TEXT,
        "compiler_bytes": _COUNT,
        "compiler_os_bytes": _COUNT,
        "compiler_tuned_bytes": _COUNT,
        "baseline_bytes": _COUNT,
        "best_bytes": _COUNT,
        "shipped": _TEXT,
        "shipped_bytes": _COUNT,
        "checked": pa.bool_(),
        "note": _TEXT,
        "level_flags": pa.list_(_TEXT),
    },
    metadata={"cgray.format": str(schema.FORMAT_VERSION)},
)


def write(
    folder: Path,
    units: Sequence[ProjectUnit],
    shipped: Mapping[str, Unit],
    best: Mapping[str, Row],
    findings: Findings | None,
    notes: Mapping[str, str],
) -> None:
    """`best` is by search. `notes` says why units that were searched fell back."""
    rows = []
    for unit in units:
        found = {isinstance(x, ClangSearch): best.get(x.name, {}) for x in unit.active}
        by_clang, by_gcc, name = found.get(True, {}), found.get(False, {}), unit.name
        refused = measuring.refusals([x for x in unit.searches if isinstance(x, ClangSearch)])
        note = unit.left_alone or "; ".join(filter(None, [refused, notes.get(name)]))
        row = {
            "benchmark": name,
            "compiler": Path(unit.own.compiler).name if unit.own else by_gcc.get("compiler"),
            "compiler_bytes": unit.own_bytes,
            "compiler_os_bytes": unit.own_small_bytes or by_gcc.get("baseline_bytes"),
            "compiler_tuned_bytes": by_gcc.get("best_bytes"),
            "baseline_bytes": by_clang.get("baseline_bytes"),
            "best_bytes": by_clang.get("best_bytes"),
            "shipped": "compiler",
            "shipped_bytes": unit.own_bytes,
            "checked": None,
            "note": encodable(note) or None,
            "level_flags": next(
                (x.level_flags for x in unit.active if isinstance(x, GccSearch)), None
            ),
        }
        if record := shipped.get(name):
            row |= {"shipped": _kind(record), "shipped_bytes": record.size}
            row["checked"] = findings and name in findings.passed
        rows.append(row)
    write_table(folder / schema.UNITS, pa.Table.from_pylist(rows, _SCHEMA))


def _kind(record: Unit) -> str:
    if not record.recipe:
        return f"compiler {SMALL}"
    if not record.gcc:
        return "recipe"
    is_tuned = record.recipe.keys() & {"parameters", "functions"}
    return "compiler, tuned" if is_tuned else f"compiler -{record.recipe['actions'][0]}"
