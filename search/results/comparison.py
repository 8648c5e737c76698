"""Whether one algorithm beats another."""

import numpy as np
import pandas as pd
from scipy import stats

from cgray.base.errors import UsageError
from search.results import bootstrap, names
from search.results.formulas import Formula, find_formula
from search.results.grouping import SearchGroup, comparable_groups
from search.results.notes import annotated
from search.results.run import Run
from search.results.scoring import Stop, scored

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
    programs: int | None = None,
    confidence: float = 0.95,
    over: str = "benchmarks",
) -> pd.DataFrame:
    """Algorithm `a` against `b`, paired by benchmark. One row for each objective and LLVM.

    `value` is a's mean divided by b's, or less b's for `percent_saved`. Wins are a's.
    """
    formula, method = find_formula(metric), bootstrap.Bootstrap(confidence, over)
    frame, notes = scored(run, stop := Stop(evaluations, seconds, programs))
    a, b = (names.only(x, frame["algorithm"]) for x in (a, b))
    if a == b:
        raise UsageError(f"Give two different algorithms to compare, not {a!r} twice.")
    pair = frame[frame["algorithm"].isin([a, b])]
    found, more = comparable_groups(pair, formula, at_end=stop.is_end)
    rows = [
        _compared(group, a, b, formula, method)
        for group in found
        if len(group.algorithms) == 2 and len(group.searches)
    ]
    if not rows:
        raise UsageError(" ".join([f"{a} and {b} have no benchmark to be compared on.", *more]))
    caption = (
        f"The {formula.average} {stop}: that of a "
        f"{'divided by' if formula.geometric else 'less'} that of b, with a {method}. "
        "Wins, ties and losses count benchmarks. The test is two-sided."
    )
    return annotated(pd.DataFrame(rows), caption, notes + more)


def _compared(
    group: SearchGroup, a: str, b: str, formula: Formula, method: bootstrap.Bootstrap
) -> dict[str, object]:
    first, second = group.of(a), group.of(b)
    means = [searches.groupby("benchmark")["score"].mean() for searches in (first, second)]
    gaps = (means[0] - means[1]).to_numpy().round(_DECIMALS)
    resampled = [
        method.means(searches["score"].to_numpy(), searches, stream)
        for stream, searches in enumerate((first, second))
    ]
    interval = method.interval(resampled[0] - resampled[1])
    value, low, high = formula.restored(np.array([gaps.mean(), *interval]))
    if len(gaps) == 1:
        # Seeds of different algorithms have nothing in common, so they are not pairs.
        test, p_value = "mann-whitney", stats.mannwhitneyu(first["score"], second["score"]).pvalue
    else:
        test, p_value = "wilcoxon", stats.wilcoxon(gaps[gaps != 0]).pvalue if gaps.any() else 1.0
    return {
        **group.heading,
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
        **group.sizes,
    }
