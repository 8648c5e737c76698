"""Whether one algorithm beats another."""

import numpy as np
import pandas as pd
from scipy import stats

from cgray.base.errors import UsageError, unknown
from search.results import bootstrap
from search.results.contests import Contest, contests
from search.results.metrics import Metric, find_metric
from search.results.notes import annotated, some
from search.results.run import Run
from search.results.scoring import moment, scored

# Means of the same costs in another order differ in their last bits, and must still tie.
_DECIMALS = 11


def compare(
    run: Run,
    a: str,
    b: str,
    metric: str = "ratio",
    *,
    evaluations: int | None = None,
    seconds: float | None = None,
    confidence: float = 0.95,
    over: str = "benchmarks",
) -> pd.DataFrame:
    """Algorithm `a` against `b`, paired by benchmark. One row for each objective and LLVM.

    `value` is a's mean divided by b's, or less b's for `percent_saved`. Wins are a's.
    """
    chosen, method = find_metric(metric), bootstrap.Bootstrap(confidence, over)
    frame, notes = scored(run, evaluations, seconds)
    known = set(frame["algorithm"])
    for name in (a, b):
        if name not in known:
            raise unknown("algorithm", name, known, f"Finished searches: {some(known) or 'none'}.")
    if a == b:
        raise UsageError(f"Give two different algorithms to compare, not {a!r} twice.")
    pair = frame[frame["algorithm"].isin([a, b])]
    found, more = contests(pair, chosen, at_end=evaluations is None and seconds is None)
    rows = [
        _duel(contest, a, b, chosen, method)
        for contest in found
        if len(contest.algorithms) == 2 and len(contest.searches)
    ]
    if not rows:
        raise UsageError(" ".join([f"{a} and {b} have no benchmark to be compared on.", *more]))
    caption = (
        f"The {chosen.average} {moment(evaluations, seconds)}: that of a "
        f"{'divided by' if chosen.geometric else 'less'} that of b, with a {method}. "
        "Wins, ties and losses count benchmarks. The test is two-sided."
    )
    return annotated(pd.DataFrame(rows), caption, notes + more)


def _duel(
    contest: Contest, a: str, b: str, metric: Metric, method: bootstrap.Bootstrap
) -> dict[str, object]:
    first, second = contest.entry(a), contest.entry(b)
    means = [entry.groupby("benchmark")["score"].mean() for entry in (first, second)]
    gaps = (means[0] - means[1]).to_numpy().round(_DECIMALS)
    resampled = [
        method.means(entry["score"].to_numpy(), entry["benchmark"], stream)
        for stream, entry in enumerate((first, second))
    ]
    interval = method.interval(resampled[0] - resampled[1])
    value, low, high = metric.restored(np.array([gaps.mean(), *interval]))
    if len(gaps) == 1:
        # Seeds of different algorithms have nothing in common, so they are not pairs.
        test, p_value = "mann-whitney", stats.mannwhitneyu(first["score"], second["score"]).pvalue
    else:
        test, p_value = "wilcoxon", stats.wilcoxon(gaps[gaps != 0]).pvalue if gaps.any() else 1.0
    return {
        **contest.heading,
        "a": a,
        "b": b,
        "value": value,
        "low": low,
        "high": high,
        "wins": int((gaps > 0).sum()),
        "ties": int((gaps == 0).sum()),
        "losses": int((gaps < 0).sum()),
        "p_value": 1.0 if pd.concat([first, second])["score"].nunique() == 1 else float(p_value),
        "test": test,
        **contest.sizes,
    }
