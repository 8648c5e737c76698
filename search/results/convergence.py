"""How searches progressed: their leads, mean curves, and when they reached a target."""

import numbers
from collections.abc import Sequence

import numpy as np
import pandas as pd

from cgray.base.errors import UsageError, unknown
from search.results.bootstrap import Bootstrap
from search.results.formulas import find_formula
from search.results.grouping import comparable_groups, estimate
from search.results.notes import annotated
from search.results.run import Run
from search.results.running_best import KEY
from search.results.scoring import GROUP, history_notes, scored, so_far

_AXES = ("evaluations", "seconds")
_PROGRAMS = "programs"
_REFERENCES = ("initial_cost", "baseline_cost")
_EVEN_POINTS, _EARLY_POINTS = 100, 25
# A target such as 1.1 must be met by 110 / 100, whichever way each was rounded.
_TOLERANCE = 1e-12


def improvements(run: Run) -> pd.DataFrame:
    """Each evaluation that lowered its search's cost, in unfinished searches too."""
    leads, notes = run._history
    caption = "Each search's best cost so far, wherever it fell."
    return annotated(leads[[*KEY, "index", "elapsed", "cost"]], caption, notes)


def curves(
    run: Run,
    metric: str = "ratio",
    *,
    x: str = "evaluations",
    at: Sequence[float] | None = None,
    confidence: float = 0.95,
    over: str = "benchmarks",
) -> pd.DataFrame:
    """The leaderboard as `x` grows: evaluations, seconds or programs. `at` gives the points.

    A search that has ended keeps its final cost. `running` counts those that have not.
    """
    formula, method = find_formula(metric), Bootstrap(confidence, over)
    if x not in (*_AXES, _PROGRAMS):
        raise unknown("value of x", x, _AXES, "Give evaluations, seconds or programs.")
    (frame, notes), leads = scored(run), _leads(run)
    if x == _PROGRAMS:
        frame[x] = run._programs.by(frame.index, frame["evaluations"])
        leads[x] = run._programs.by(leads["search"], leads["index"])
    found, more = comparable_groups(frame, formula, at_end=False)
    notes += history_notes(run)
    parts = []
    for group in found:
        if group.searches.empty:
            continue
        points = _points(x, group.searches[x].max(), at)
        for algorithm in group.algorithms:
            searches = group.of(algorithm)
            initial, baseline = (searches[[name]].to_numpy() for name in _REFERENCES)
            values = formula.additive(formula(initial, baseline, _best(searches, leads, x, points)))
            part = {
                **group.heading,
                "algorithm": algorithm,
                x: points,
                **estimate(values, searches, formula, method),
                **group.sizes,
                "running": len(searches) - np.searchsorted(np.sort(searches[x]), points),
            }
            parts.append(pd.DataFrame(part))
    columns = [*GROUP, "metric", "algorithm", x, "value", "low", "high"]
    columns += ["benchmarks", "left_out", "running"]
    table = pd.concat(parts) if parts else pd.DataFrame(columns=columns)
    return annotated(table, f"The {formula.average} so far, with a {method}.", notes + more)


def time_to_target(run: Run, target: float | str, metric: str = "ratio") -> pd.DataFrame:
    """One row a finished search: what it had spent when its metric first reached `target`.

    `"best"` stands for the lowest cost that any search found on the same benchmark.
    """
    formula = find_formula(metric)
    frame, notes = scored(run)
    leads = _leads(run)
    notes += history_notes(run)
    searches = frame.loc[leads["search"], [*GROUP, "benchmark", *_REFERENCES]]
    costs = leads["cost"].to_numpy()
    if isinstance(target, numbers.Real):
        initial, baseline = (searches[name].to_numpy() for name in _REFERENCES)
        met = formula(initial, baseline, costs) >= float(target) - _TOLERANCE
        goal = f"{formula.text} reached {target:g}"
    elif target == "best":
        lowest = searches.assign(cost=costs).groupby([*GROUP, "benchmark"])["cost"].transform("min")
        met, goal = costs == lowest.to_numpy(), "it reached the lowest cost that any search found"
    else:
        raise UsageError(f"target must be a number or 'best', not {target!r}.")
    first = leads[met].groupby("search")[list(_AXES)].first().reindex(frame.index)
    table = frame[[*GROUP, "benchmark", "algorithm", "seed"]].assign(
        reached=first["evaluations"].notna(),
        evaluations=first["evaluations"].astype("Int64"),
        seconds=first["seconds"],
        spent_evaluations=frame["evaluations"],
        spent_seconds=frame["seconds"],
    )
    return annotated(table, f"What each search had spent when {goal}.", notes)


def _leads(run: Run) -> pd.DataFrame:
    """The evaluations that took the lead in finished searches, with a column for each axis."""
    leads = run._history.leads.query("search >= 0")[["search", "index", "elapsed", "cost"]]
    return leads.assign(evaluations=leads["index"] + 1, seconds=leads["elapsed"])


def _points(x: str, end: float, at: Sequence[float] | None) -> np.ndarray:
    if at is not None:
        points = np.unique(at)
        if not (len(points) and points.dtype.kind in "iuf" and (points >= 0).all()):
            raise UsageError(f"at must list numbers of {x}, from 0 up, not {at!r}.")
        return points
    if x == "seconds":
        early = np.geomspace(1e-3, 1, _EARLY_POINTS)
        return np.unique(end * np.concatenate([np.linspace(0, 1, _EVEN_POINTS), early]))
    # Most gains come early, so the start gets more points.
    spaced = [np.linspace(1, end, _EVEN_POINTS), np.geomspace(1, end, _EARLY_POINTS)]
    return np.unique(np.concatenate(spaced).round().astype(np.int64))


def _best(searches: pd.DataFrame, leads: pd.DataFrame, x: str, points: np.ndarray) -> np.ndarray:
    """Each search's best cost (rows) at each point (columns)."""
    rows = searches.index.get_indexer(leads["search"])
    columns = np.searchsorted(points, leads[x])
    shown = (rows >= 0) & (columns < len(points))
    best = np.full((len(searches), len(points)), np.nan)
    np.fmin.at(best, (rows[shown], columns[shown]), leads["cost"].to_numpy()[shown])
    return so_far(np.fmin.accumulate(best, axis=1), searches)
