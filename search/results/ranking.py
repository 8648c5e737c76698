"""How each algorithm did, overall and on each benchmark."""

import pandas as pd

from search.results.bootstrap import Bootstrap
from search.results.contests import contests, estimate
from search.results.metrics import find_metric
from search.results.notes import annotated
from search.results.run import Run
from search.results.scoring import ARENA, moment, scored

_COLUMNS = [*ARENA, "metric", "algorithm", "value", "low", "high"]
_COLUMNS += ["benchmarks", "left_out", "searches", "improved"]


def leaderboard(
    run: Run,
    metric: str = "ratio",
    *,
    evaluations: int | None = None,
    seconds: float | None = None,
    confidence: float = 0.95,
    over: str = "benchmarks",
) -> pd.DataFrame:
    """One row an algorithm, best first, averaged over the benchmarks that all of them finished.

    `over="seeds"` holds the benchmarks fixed, so the interval describes only those programs.
    """
    chosen, method = find_metric(metric), Bootstrap(confidence, over)
    frame, notes = scored(run, evaluations, seconds)
    found, more = contests(frame, chosen, at_end=evaluations is None and seconds is None)
    rows = []
    for contest in found:
        for algorithm in contest.algorithms:
            entry = contest.entry(algorithm)
            rows.append(
                {
                    **contest.heading,
                    "algorithm": algorithm,
                    **estimate(entry["score"].to_numpy(), entry["benchmark"], chosen, method),
                    **contest.sizes,
                    "searches": len(entry),
                    "improved": int((entry["ratio"] > 1).sum()),
                }
            )
    table = pd.DataFrame(rows, columns=_COLUMNS)
    table = table.sort_values([*ARENA, "value", "algorithm"], ascending=[True, True, False, True])
    caption = f"The {chosen.average} {moment(evaluations, seconds)}, with a {method}."
    return annotated(table, caption, notes + more)


def by_benchmark(
    run: Run, metric: str = "ratio", *, evaluations: int | None = None, seconds: float | None = None
) -> pd.DataFrame:
    """One row a benchmark and algorithm: the mean over seeds, and the worst and best seed."""
    chosen = find_metric(metric)
    frame, notes = scored(run, evaluations, seconds)
    frame = frame.assign(metric=metric, score=chosen.additive(frame[metric].to_numpy(float)))
    table = frame.groupby([*ARENA, "metric", "benchmark", "algorithm"], as_index=False).agg(
        value=("score", "mean"), worst=(metric, "min"), best=(metric, "max"), seeds=(metric, "size")
    )
    table["value"] = chosen.restored(table["value"].to_numpy())
    caption = f"The {chosen.average} over seeds, {moment(evaluations, seconds)}."
    return annotated(table, caption, notes)
