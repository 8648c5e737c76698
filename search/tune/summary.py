"""The closing lines for a project: its sizes by each compiler, and how to ship the result."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from cgray.base.places import Place
from cgray.cc import recipes
from search.store.folder import read_table
from search.store.schema import UNITS
from search.tune.checking import FAILED

# Phrases in the reasons that harmless= can lift.
_MAY_BE_HARMLESS = ("not known to match -", "would describe", "may lack")
_HARMLESS_ADVICE = (
    "If you know a flag to be harmless, or a symbol to be linked, list it in harmless=."
)
_MOST_LISTED = 10
_MOST_REASONS, _MOST_NAMES = 20, 3


def print_project(folder: Place) -> None:
    rows = read_table(folder / UNITS).to_pylist()
    searched = [x for x in rows if x["best_bytes"] or x["compiler_tuned_bytes"]]
    without_clang = [x for x in rows if not x["best_bytes"] and x["note"]]
    groups = {
        "Left alone": [x for x in without_clang if not x["compiler_tuned_bytes"]],
        "Searched only with their own compiler": [
            x for x in without_clang if x["compiler_tuned_bytes"] and x["note"] != FAILED
        ],
    }
    for heading, group in groups.items():
        if reasons := [(x["benchmark"], x["note"]) for x in group]:
            print(f"\n{heading}, {len(group):,} of {len(rows):,}:", *listing(reasons), sep="\n")
    if any(phrase in x["note"] for x in without_clang for phrase in _MAY_BE_HARMLESS):
        print(_HARMLESS_ADVICE)
    if not searched:
        print("\nNothing was tuned, so a build through cgray-cc is the plain build.")
        return
    print(f"\nBytes in the objects of the searched units, {len(searched):,} of {len(rows):,}:")
    print(*_totals(searched, recipes.read(folder / recipes.FILE_NAME).baseline), sep="\n")
    print(*_outcomes(searched), sep="\n")
    first, run = for_cgray_cc(folder)
    print(
        f"{'apply':<9}{first}CGRAY_RUN={run}, and build from clean with CC=cgray-cc CXX=cgray-c++"
    )


def for_cgray_cc(folder: Place) -> tuple[str, str]:
    """For a shell: any command to run first, and the value of CGRAY_RUN."""
    if isinstance(folder, Path):
        return "", shlex.quote(str(folder.absolute()))
    name = "cgray-recipes.json"
    return f"cgray export {shlex.quote(str(folder))} -o {name}; ", f'"$PWD/{name}"'


def _totals(rows: list[dict[str, Any]], baseline: str) -> Iterator[str]:
    own = " and ".join(sorted({row["compiler"] for row in rows if row["compiler"]}))
    labels = {
        "compiler_bytes": f"{own}, as built",
        "compiler_os_bytes": f"{own} -Os",
        "compiler_tuned_bytes": f"{own}, tuned",
        "baseline_bytes": f"clang -{baseline}",
        "best_bytes": "clang, tuned",
        "shipped_bytes": "shipped",
    }
    sizes = {x: [row[x] or row["compiler_bytes"] for row in rows] for x in labels}
    shown = [x for x in labels if all(sizes[x]) and any(row[x] for row in rows)]
    width = max(len(labels[x]) for x in shown)
    for column in shown:
        lacking = sum(not row[column] for row in rows)
        note = f"  (with {lacking:,} as built)" * bool(lacking)
        yield f"  {labels[column]:<{width}}  {sum(sizes[column]):>10,}{note}"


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
    words = {"recipe": "by recipe for clang", "compiler": "as the project builds them"}
    words["compiler, tuned"] = "by recipe for its compiler"
    counts = (f"{count:,} {words.get(kind, f'by its {kind}')}" for kind, count in kinds.items())
    lines = [f"{'shipped':<9}{', '.join(counts)}"]
    checks = Counter(row["checked"] for row in rows)
    if checks[True] or checks[False]:
        missed = f", and did not compile {checks[False]:,} more" * bool(checks[False])
        lines.append(f"{'tests':<9}the check passed with {checks[True]:,} tuned{missed}")
    # The notes of units that clang did not search are listed above.
    noted = [x for x in rows if x["note"] and (x["best_bytes"] or x["note"] == FAILED)]
    fallen = [f"{'fallback':<9}{row['benchmark']}: {row['note']}" for row in noted]
    more = [f"{'':<9}and more, listed in {UNITS}"] * (len(fallen) > _MOST_LISTED)
    return lines + fallen[:_MOST_LISTED] + more
