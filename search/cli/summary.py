"""The closing summary of a run, which fits a screen however large the run is."""

import json
import shlex
import statistics
import textwrap
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow.compute as pc
import pyarrow.parquet as pq

from cgray.base.terminal import printable
from cgray.compilers.parameters import setting
from cgray.compilers.recipe import Recipe
from cgray.evaluation.goal import BUILT_IN, Goal
from cgray.evaluation.objective import SCREENED_METRICS
from cgray.evaluation.runtime import Runtime
from search.cli.shortfalls import shortfalls
from search.store import schema
from search.store.folder import RunFolder, shard_schema
from search.store.log import SearchKey

Row = dict[str, Any]

_MOST_ROWS = 12
_WIDTH = 96


def print_summary(folder: Path) -> None:
    if (folder / schema.IMAGE).exists():
        from search.tune.image.summary import print_image

        return print_image(folder)
    results = pq.ParquetFile(folder / schema.RESULTS)
    alone = results.metadata.num_rows == 1
    heavy = ("pipeline",) if alone else ("pipeline", "recipe", "actions")
    rows = results.read([x for x in schema.RESULT_SCHEMA.names if x not in heavy]).to_pylist()
    if rows:
        at_most = json.loads((folder / schema.MANIFEST).read_bytes())["config"].get("at_most", {})
        describe = _one_search if alone else _many_searches
        print(*describe(folder, rows, at_most), sep="\n")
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
    return None


def _one_search(folder: Path, rows: list[Row], at_most: Mapping[str, float]) -> list[str]:
    (row,) = rows
    baseline = f"-{row['baseline']}"
    table = [["", "before", baseline, "best", f"{baseline} ÷ best"]]
    for measure in (x for x in ("instructions", "bytes") if row[f"best_{x}"] is not None):
        before, theirs, best = (row[f"{x}_{measure}"] for x in ("initial", "baseline", "best"))
        table.append([measure, f"{before:,}", f"{theirs:,}", f"{best:,}", _gain(theirs, best)])
    if label := _cost_label(row):
        costs = (row[f"{x}_cost"] for x in ("initial", "baseline", "best"))
        table.append(
            [
                label,
                *(_number(x, is_noisy=bool(row["timing_note"])) for x in costs),
                f"{row['ratio']:.3f}",
            ]
        )
    shown = {*SCREENED_METRICS, row["objective"]}
    if bounded := [name for name in at_most if name not in shown]:
        of_baseline, of_best = _baseline_metrics(folder), dict(row["metrics"] or ())
        for name in bounded:
            theirs = of_baseline.get(name)
            best = of_best.get(name, theirs if row["ratio"] == 1 else None)
            table.append([name, "-", _number(theirs), _number(best), _gain(theirs, best)])
    recipe = Recipe.from_json(row["recipe"])
    causes = [f"none. {cause}. {remedy}" for cause, remedy in shortfalls(folder, rows)]
    files = {"bitcode": "best_file", "object": "object_file", "command": "command_file"}
    return [
        f"{row['benchmark']}: {row['algorithm']} search for {row['objective']}, "
        f"seed {row['seed']}, {row['evaluations']:,} evaluations in {row['seconds']:.1f} s",
        "",
        *_table(table),
        "",
        _labelled("ratio", causes[0] if causes else f"{row['ratio']:.3f}"),
        *([_labelled(_noise_label(row), row["timing_note"])] if row["timing_note"] else []),
        *_bounds(at_most),
        _labelled("winner", " ".join(recipe.actions) or "no passes"),
        *([] if recipe.is_pipeline else [_labelled("and", _extras(recipe))]),
        _labelled("check", schema.validation_text(row)),
        *(f"{label:<9}{folder / row[column]}" for label, column in files.items() if row[column]),
    ]


def _goal(row: Row) -> Goal:
    return Goal.stored(row["objective"], row["baseline"])


def _is_runtime(row: Row) -> bool:
    return isinstance(_goal(row).objective, Runtime)


def _cost_label(row: Row) -> str:
    """The name of the objective's own row. Instructions and size need none, as they always show."""
    return "" if _goal(row).screened_by else "seconds" if _is_runtime(row) else row["objective"]


def _noise_label(row: Row) -> str:
    return "timing" if _is_runtime(row) else "noise"


def _number(value: float | None, *, is_noisy: bool = False) -> str:
    if value is None:
        return "-"
    if is_noisy and abs(value) < 1000:
        return f"{value:#.4g}"
    return f"{value:,.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:,.{5 if is_noisy else 7}g}"


def _gain(baseline: float | None, best: float | None) -> str:
    return f"{baseline / best:.3f}" if best and baseline is not None else "-"


def _bounds(at_most: Mapping[str, float]) -> list[str]:
    limits = ", ".join(f"{name} {multiple:g}" for name, multiple in at_most.items())
    return [_labelled("at most", f"{limits} times the baseline's")] if at_most else []


def _baseline_metrics(path: Path) -> dict[str, float]:
    """The metrics of the baseline, which a run's only search logs first."""
    folder = RunFolder(path)
    for shard in folder.shards:
        table = folder.shard(shard, shard_schema(["index", "metrics"]))
        for metrics in table.filter(pc.equal(table["index"], 0))["metrics"].to_pylist():
            return dict(metrics or ())
    return {}


def _extras(recipe: Recipe) -> str:
    settings = " ".join(setting(*x) for x in recipe.parameters.items())
    parts = {
        f"inlining decisions: {len(recipe.inlining)}": recipe.inlining,
        f"functions with choices of their own: {len(recipe.functions)}": recipe.functions,
        f"parameters: {settings}": recipe.parameters,
        f"code generation: {' '.join(recipe.codegen)}": recipe.codegen,
    }
    return "; ".join(text for text, chosen in parts.items() if chosen)


def _many_searches(folder: Path, rows: list[Row], at_most: Mapping[str, float]) -> list[str]:
    benchmarks = {row["benchmark"] for row in rows}
    by_algorithm, by_benchmark = defaultdict(list), defaultdict(list)
    for row in rows:
        by_algorithm[f"{row['algorithm']} {row['variant']}".strip()].append(row)
        by_benchmark[row["benchmark"]].append(row)
    title, groups = "algorithm", by_algorithm
    if len(by_algorithm) == 1 and len(benchmarks) > 1:
        title, groups = "benchmark", by_benchmark
    ranked = sorted(groups.items(), key=lambda group: -_geomean(group[1]))
    levels = {row["baseline"] for row in rows}
    baseline = f"-{levels.pop()}" if len(levels) == 1 else "baseline"
    # Sizes are shown beside a built-in objective, and a user's own is shown itself.
    is_own = rows[0]["objective"] not in BUILT_IN
    column, unit = ("cost", rows[0]["objective"]) if is_own else ("bytes", "bytes")
    table = [[title, "searches", f"{baseline} {unit}", f"best {unit}", f"{baseline} ÷ best"]]
    for name, group in ranked[:_MOST_ROWS] + [("all", rows)] * (title == "benchmark"):
        means = [statistics.fmean(y[f"{x}_{column}"] for y in group) for x in ("baseline", "best")]
        cells = (_number(x if is_own else round(x)) for x in means)
        name = printable(name)  # Escaped before padding, so that the columns line up.
        shown = name if len(name) <= 44 else f"…{name[-43:]}"
        table.append([shown, str(len(group)), *cells, f"{_geomean(group):.3f}"])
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
        f"Ratios are geometric means of {rows[0]['objective']}, "
        f"and {'costs' if is_own else 'bytes'} are means."
        + f" {hidden:,} more rows are not shown."
        * (hidden > 0),
        "",
        *warnings,
        *([_labelled(_noise_label(rows[0]), timed)] if rows[0]["timing_note"] else []),
        *_bounds(at_most),
        _labelled("check", ", ".join(f"{count:,} {x}" for x, count in sorted(outcomes.items()))),
    ]


def _geomean(rows: list[Row]) -> float:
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
