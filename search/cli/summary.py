"""The closing summary of a run, which fits a screen however large the run is."""

import shlex
import statistics
import textwrap
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from cgray.base.terminal import printable
from cgray.compilers.recipe import Recipe
from cgray.evaluation.goal import Goal
from search.cli.shortfalls import shortfalls
from search.store import schema
from search.store.log import SearchKey

_MOST_ROWS = 12
_WIDTH = 96


def print_summary(folder: Path, goal: Goal | None = None) -> None:
    results = pq.ParquetFile(folder / schema.RESULTS)
    alone = results.metadata.num_rows == 1
    heavy = ("pipeline",) if alone else ("pipeline", "recipe", "actions")
    rows = results.read([x for x in schema.RESULT_SCHEMA.names if x not in heavy]).to_pylist()
    if rows:
        print("\n".join(_one(folder, rows[0]) if alone else _many(folder, rows)))
    listed = pq.ParquetFile(folder / schema.BENCHMARKS).read().to_pylist()
    if is_project := (folder / schema.UNITS).exists():
        # The project's summary lists the units that are left alone.
        listed = [row for row in listed if " is left alone: " not in (row["error"] or "")]
    if skipped := [row for row in listed if row["error"]]:
        first = " ".join(skipped[0]["error"].split())
        print(_labelled("skipped", f"{len(skipped)}, listed in {schema.BENCHMARKS}. {first}"))
    if (folder / schema.ERRORS).exists():
        failed = pq.ParquetFile(folder / schema.ERRORS).read().to_pylist()
        key = SearchKey(*(failed[0][name] for name in schema.SEARCH_KEY))
        count = f"{len(failed):,} search{'es' * (len(failed) > 1)}, listed in {schema.ERRORS}"
        print(_labelled("failed", f"{count}. {key}: {failed[0]['error']}"))
    print(f"{'run':<9}{folder}  (cgray report {shlex.quote(str(folder))})")
    if is_project:
        from search.tune.summary import print_project

        print_project(folder)


def _one(folder: Path, row: dict[str, Any]) -> list[str]:
    baseline = f"-{row['baseline']}"
    table = [["", "before", baseline, "best", f"{baseline} ÷ best"]]
    for measure in ("instructions", "bytes"):
        before, theirs, best = (row[f"{x}_{measure}"] for x in ("initial", "baseline", "best"))
        gain = f"{theirs / best:.3f}" if best else "-"
        table.append([measure, f"{before:,}", f"{theirs:,}", f"{best:,}", gain])
    if timed := row["timing_note"]:
        costs = (row[f"{x}_cost"] for x in ("initial", "baseline", "best"))
        table.append(
            ["seconds", *(f"{x:#.4g}" if x else "-" for x in costs), f"{row['ratio']:.3f}"]
        )
    recipe = Recipe.from_json(row["recipe"])
    note = f": {row['validation_note']}" if row["validation_note"] else ""
    causes = [f"none. {cause}. {remedy}" for cause, remedy in shortfalls(folder, [row])]
    files = {"bitcode": "best_file", "object": "object_file", "command": "command_file"}
    return [
        f"{row['benchmark']}: {row['algorithm']} search for {row['objective']}, "
        f"seed {row['seed']}, {row['evaluations']:,} evaluations in {row['seconds']:.1f} s",
        "",
        *_table(table),
        "",
        _labelled("ratio", causes[0] if causes else f"{row['ratio']:.3f}"),
        *([_labelled("timing", timed)] if timed else []),
        _labelled("winner", " ".join(recipe.actions) or "no passes"),
        *([] if recipe.is_pipeline else [_labelled("and", _extras(recipe))]),
        _labelled("check", row["validation"] + note),
        *(f"{label:<9}{folder / row[column]}" for label, column in files.items() if row[column]),
    ]


def _extras(recipe: Recipe) -> str:
    parts = {
        f"inlining decisions: {len(recipe.inlining)}": recipe.inlining,
        f"functions with passes of their own: {len(recipe.functions)}": recipe.functions,
        f"code generation: {' '.join(recipe.codegen)}": recipe.codegen,
    }
    return "; ".join(text for text, chosen in parts.items() if chosen)


def _many(folder: Path, rows: list[dict[str, Any]]) -> list[str]:
    benchmarks = {row["benchmark"] for row in rows}
    by_algorithm, by_benchmark = defaultdict(list), defaultdict(list)
    for row in rows:
        by_algorithm[f"{row['algorithm']} {row['variant']}".strip()].append(row)
        by_benchmark[row["benchmark"]].append(row)
    title, groups = "algorithm", by_algorithm
    if len(by_algorithm) == 1 and len(benchmarks) > 1:
        title, groups = "benchmark", by_benchmark
    ranked = sorted(groups.items(), key=lambda group: -_geomean(group[1]))
    baseline = f"-{rows[0]['baseline']}"
    table = [[title, "searches", f"{baseline} bytes", "best bytes", f"{baseline} ÷ best"]]
    for name, group in ranked[:_MOST_ROWS] + [("all", rows)] * (title == "benchmark"):
        sizes = (statistics.fmean(row[f"{x}_bytes"] for row in group) for x in ("baseline", "best"))
        name = printable(name)  # Here, so that the columns line up.
        shown = name if len(name) <= 44 else f"…{name[-43:]}"
        table.append(
            [shown, str(len(group)), *(f"{x:,.0f}" for x in sizes), f"{_geomean(group):.3f}"]
        )
    outcomes = Counter(row["validation"] for row in rows)
    gains = sum(row["ratio_low"] is not None for row in rows)
    timed = f"{gains:,} confirmed on fresh runs, {len(rows) - gains:,} with no significant gain"
    warnings = [
        _labelled("warning", f"{cause}: {count:,} of {len(rows):,} searches. {remedy}")
        for (cause, remedy), count in shortfalls(folder, rows).most_common()
    ]
    hidden = len(ranked) - _MOST_ROWS
    return [
        f"{len(rows):,} searches for {rows[0]['objective']} on {len(benchmarks):,} "
        f"benchmark{'s' * (len(benchmarks) > 1)}, "
        f"{sum(row['evaluations'] for row in rows):,} evaluations",
        "",
        *_table(table),
        f"Ratios are geometric means of {rows[0]['objective']}, and bytes are means."
        + f" {hidden:,} more rows are not shown." * (hidden > 0),
        "",
        *warnings,
        *([_labelled("timing", timed)] if rows[0]["timing_note"] else []),
        _labelled("check", ", ".join(f"{count:,} {x}" for x, count in sorted(outcomes.items()))),
    ]


def _geomean(rows: list[dict[str, Any]]) -> float:
    return statistics.geometric_mean(row["ratio"] for row in rows)


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]


def _labelled(label: str, text: str) -> str:
    margin = {"initial_indent": label.ljust(9), "subsequent_indent": " " * 9}
    wrapper = textwrap.TextWrapper(_WIDTH, max_lines=5, break_on_hyphens=False, **margin)  # type: ignore[arg-type]
    return wrapper.fill(printable(text))
