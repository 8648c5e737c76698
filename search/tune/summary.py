"""The closing lines for a project: its sizes by each compiler, and how to ship the result."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from cgray.cc import recipes
from search.store.schema import UNITS

# Phrases in the reasons that harmless= can lift.
_MAY_BE_HARMLESS = ("not known to match -", "would describe", "may lack")
_HARMLESS_ADVICE = (
    "If you know a flag to be harmless, or a symbol to be linked, list it in harmless=."
)
_MOST_LISTED = 10
_MOST_REASONS, _MOST_NAMES = 20, 3


def print_project(folder: Path) -> None:
    rows = pq.ParquetFile(folder / UNITS).read().to_pylist()
    searched = [row for row in rows if row["best_bytes"] is not None]
    if left := [(x["benchmark"], x["note"]) for x in rows if x["best_bytes"] is None and x["note"]]:
        print(f"\nLeft alone, {len(left):,} of {len(rows):,}:", *listing(left), sep="\n")
        if any(phrase in note for _, note in left for phrase in _MAY_BE_HARMLESS):
            print(_HARMLESS_ADVICE)
    if not searched:
        print("\nNothing was tuned, so a build through cgray-cc is the plain build.")
        return
    own = " and ".join(sorted({row["compiler"] for row in searched if row["compiler"]}))
    baseline = f"-{recipes.read(folder / recipes.FILE_NAME).baseline}"
    labels = {
        "compiler_bytes": f"{own}, as built",
        "compiler_os_bytes": f"{own} -Os",
        "baseline_bytes": f"clang {baseline}",
        "best_bytes": "clang, tuned",
        "shipped_bytes": "shipped",
    }
    totals = {
        label: sum(row[column] for row in searched)
        for column, label in labels.items()
        if all(row[column] is not None for row in searched)
    }
    print(f"\nBytes in the objects of the searched units, {len(searched):,} of {len(rows):,}:")
    for label, total in totals.items():
        print(f"  {label:<{max(map(len, totals))}}  {total:>10,}")
    print(*_outcomes(searched), sep="\n")
    run = shlex.quote(str(folder.absolute()))
    print(f"{'apply':<9}CGRAY_RUN={run}, and build from clean with CC=cgray-cc CXX=cgray-c++")


def listing(reasons: Sequence[tuple[str, str]]) -> list[str]:
    """Lines that list units by reason, from pairs of a unit's name and its reason."""
    names = defaultdict(list)
    for name, reason in reasons:
        names[reason].append(name)
    lines = []
    for reason, alike in list(names.items())[:_MOST_REASONS]:
        others = f" and {len(alike) - _MOST_NAMES:,} more" * (len(alike) > _MOST_NAMES)
        lines.append(f"  {', '.join(alike[:_MOST_NAMES])}{others}: {reason}")
    return lines + [f"  and more, listed in {UNITS}"] * (len(names) > _MOST_REASONS)


def _outcomes(rows: list[dict[str, Any]]) -> list[str]:
    kinds = Counter(row["shipped"] for row in rows)
    words = {"recipe": "by recipe", "compiler": "as the project builds them"}
    counts = (f"{count:,} {words.get(kind, f'by its {kind}')}" for kind, count in kinds.items())
    lines = [f"{'shipped':<9}{', '.join(counts)}"]
    checks = Counter(row["checked"] for row in rows)
    if checks[True] or checks[False]:
        missed = f", and did not compile {checks[False]:,} more" * bool(checks[False])
        lines.append(f"{'tests':<9}the check passed with {checks[True]:,} tuned{missed}")
    fallen = [f"{'fallback':<9}{row['benchmark']}: {row['note']}" for row in rows if row["note"]]
    more = [f"{'':<9}and more, listed in {UNITS}"] * (len(fallen) > _MOST_LISTED)
    return lines + fallen[:_MOST_LISTED] + more
