"""The closing summary of a run, which fits a screen however large the run is."""

import math
import shlex
import textwrap
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from cgray.base.places import Place
from cgray.base.terminal import aligned, printable, shortened
from cgray.compilers.parameters import setting
from cgray.compilers.recipe import Recipe
from cgray.evaluation.goal import BUILT_IN, Goal
from cgray.evaluation.objective import SCREENED_METRICS
from cgray.evaluation.runtime import Runtime
from search.cli.shortfalls import shortfalls
from search.store import schema
from search.store.folder import RunFolder, open_manifest, read_table, rows_of, shard_schema
from search.store.log import SearchKey

Row = dict[str, Any]

_MOST_ROWS = 12
_WIDTH = 96
_COLUMNS = """objective baseline baseline_cost best_cost baseline_bytes best_bytes ratio ratio_low
timing_note validation evaluations seconds budget_evaluations budget_seconds"""
_SUMMED = pa.schema(map(schema.RESULT_SCHEMA.field, [*schema.SEARCH_KEY, *_COLUMNS.split()]))


def print_summary(folder: Place) -> None:
    if (folder / schema.IMAGE).exists():
        from search.tune.image.summary import print_image

        return print_image(folder)
    if results := read_table(folder / schema.RESULTS, _SUMMED):
        at_most = open_manifest(folder)["config"].get("at_most", {})
        lines = _many_searches(folder, results, at_most) if len(results) > 1 else None
        print(*(lines or _one_search(folder, at_most)), sep="\n")
    listed = [row for row in rows_of(read_table(folder / schema.BENCHMARKS)) if row["error"]]
    if is_project := (folder / schema.UNITS).exists():
        # The project's summary lists the units that are left alone.
        listed = [row for row in listed if " is left alone: " not in row["error"]]
    if listed:
        first = " ".join(listed[0]["error"].split())
        print(_labelled("skipped", f"{len(listed)}, listed in {schema.BENCHMARKS}. {first}"))
    if (folder / schema.ERRORS).exists():
        failed = read_table(folder / schema.ERRORS).to_pylist()
        key = SearchKey(*(failed[0][name] for name in schema.SEARCH_KEY))
        count = f"{len(failed):,} search{'es' * (len(failed) > 1)}, listed in {schema.ERRORS}"
        print(_labelled("failed", f"{count}. {key}: {failed[0]['error']}"))
    print(f"{'run':<9}{folder}  (cgray report {shlex.quote(str(folder))})")
    if is_project:
        from search.tune.summary import print_project

        print_project(folder)
    return None


def _one_search(folder: Place, at_most: Mapping[str, float]) -> list[str]:
    (row,) = rows = read_table(folder / schema.RESULTS, schema.RESULT_SCHEMA).to_pylist()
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
        *aligned(table),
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


def _baseline_metrics(path: Place) -> dict[str, float]:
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
        "a profile": recipe.profile,
    }
    return "; ".join(text for text, chosen in parts.items() if chosen)


@dataclass
class _Sums:
    searches: int = 0
    baseline: float = 0.0
    best: float = 0.0
    log_ratio: float = 0.0

    @property
    def geomean(self) -> float:
        return math.exp(self.log_ratio / self.searches)


def _many_searches(folder: Place, results: pa.Table, at_most: Mapping[str, float]) -> list[str]:
    """The results stay in Arrow, as there may be millions."""
    (first,), count = results.slice(0, 1).to_pylist(), len(results)
    # Sizes are shown beside a built-in objective, and a user's own is shown itself.
    is_own = first["objective"] not in BUILT_IN
    column, unit = ("cost", first["objective"]) if is_own else ("bytes", "bytes")
    benchmarks = len(results["benchmark"].unique())
    is_one = all(len(results[x].unique()) == 1 for x in ("algorithm", "variant"))
    title = "benchmark" if is_one and benchmarks > 1 else "algorithm"
    groups, whole = defaultdict[str, _Sums](_Sums), _Sums()
    for row in rows_of(results):
        name = row[title] if title == "benchmark" else f"{row[title]} {row['variant']}".strip()
        for sums in (groups[name], whole):
            sums.searches += 1
            sums.baseline += row[f"baseline_{column}"]
            sums.best += row[f"best_{column}"]
            sums.log_ratio += math.log(row["ratio"]) if row["ratio"] else -math.inf
    ranked = sorted(groups.items(), key=lambda group: -group[1].geomean)
    baseline = f"-{first['baseline']}" if len(results["baseline"].unique()) == 1 else "baseline"
    table = [[title, "searches", f"{baseline} {unit}", f"best {unit}", f"{baseline} ÷ best"]]
    for name, sums in ranked[:_MOST_ROWS] + [("all", whole)] * (title == "benchmark"):
        means = sums.baseline / sums.searches, sums.best / sums.searches
        cells = (_number(x if is_own else round(x)) for x in means)
        table.append([shortened(name), str(sums.searches), *cells, f"{sums.geomean:.3f}"])
    outcomes = sorted(
        (x["values"], x["counts"]) for x in results["validation"].value_counts().tolist()
    )
    gains = count - results["ratio_low"].null_count
    timed = f"{gains:,} confirmed on fresh runs, {count - gains:,} with no significant gain"
    warnings = [
        _labelled("warning", f"{cause}: {number:,} of {count:,} searches. {remedy}")
        for (cause, remedy), number in shortfalls(folder, rows_of(results)).most_common()
    ]
    hidden = len(ranked) - _MOST_ROWS
    return [
        f"{count:,} searches for {first['objective']} on {benchmarks:,} "
        f"benchmark{'s' * (benchmarks > 1)}, "
        f"{pc.sum(results['evaluations']).as_py():,} evaluations",
        "",
        *aligned(table),
        f"Ratios are geometric means of {first['objective']}, "
        f"and {'costs' if is_own else 'bytes'} are means."
        + f" {hidden:,} more rows are not shown."
        * (hidden > 0),
        "",
        *warnings,
        *([_labelled(_noise_label(first), timed)] if first["timing_note"] else []),
        *_bounds(at_most),
        _labelled("check", ", ".join(f"{number:,} {x}" for x, number in outcomes)),
    ]


def _labelled(label: str, text: str) -> str:
    margin = {"initial_indent": label.ljust(9), "subsequent_indent": " " * 9}
    wrapper = textwrap.TextWrapper(_WIDTH, max_lines=5, break_on_hyphens=False, **margin)  # type: ignore[arg-type]
    return wrapper.fill(printable(text))
