"""How each algorithm did, overall and on each benchmark."""

import pandas as pd

from search.results.bootstrap import Bootstrap
from search.results.formulas import find_formula
from search.results.grouping import comparable_groups, estimate
from search.results.notes import annotated
from search.results.run import Run
from search.results.scoring import GROUP, Stop, scored

_COLUMNS = [*GROUP, "metric", "algorithm", "value", "low", "high"]
_COLUMNS += ["benchmarks", "left_out", "searches", "improved"]


def leaderboard(
    run: Run,
    metric: str = "ratio",
    *,
    evaluations: int | None = None,
    seconds: float | None = None,
    programs: int | None = None,
    confidence: float = 0.95,
    over: str = "benchmarks",
) -> pd.DataFrame:
    """One row an algorithm, best first, averaged over the benchmarks that all of them finished.

    `over="seeds"` holds the benchmarks fixed, so the interval describes only those programs.
    """
    formula, method = find_formula(metric), Bootstrap(confidence, over)
    frame, notes = scored(run, stop := Stop(evaluations, seconds, programs))
    found, more = comparable_groups(frame, formula, at_end=stop.is_end)
    rows = []
    for group in found:
        for algorithm in group.algorithms:
            searches = group.of(algorithm)
            mean = estimate(searches["score"].to_numpy(), searches, formula, method)
            counts = {"searches": len(searches), "improved": int((searches["ratio"] > 1).sum())}
            rows.append({**group.heading, "algorithm": algorithm, **mean, **group.sizes, **counts})
    table = pd.DataFrame(rows, columns=_COLUMNS)
    table = table.sort_values([*GROUP, "value", "algorithm"], ascending=[True, True, False, True])
    caption = f"The {formula.average} {stop}, with a {method}."
    return annotated(table, caption, notes + more)


def by_benchmark(
    run: Run,
    metric: str = "ratio",
    *,
    evaluations: int | None = None,
    seconds: float | None = None,
    programs: int | None = None,
) -> pd.DataFrame:
    """One row a benchmark and algorithm: the mean over seeds, and the worst and best seed."""
    formula = find_formula(metric)
    frame, notes = scored(run, stop := Stop(evaluations, seconds, programs))
    frame = frame.assign(metric=metric, score=formula.additive(frame[metric].to_numpy(float)))
    table = frame.groupby([*GROUP, "metric", "benchmark", "algorithm"], as_index=False).agg(
        value=("score", "mean"), worst=(metric, "min"), best=(metric, "max"), seeds=(metric, "size")
    )
    table["value"] = formula.restored(table["value"].to_numpy())
    caption = f"The {formula.average} over seeds, {stop}."
    return annotated(table, caption, notes)
