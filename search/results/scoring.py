"""Each finished search's score, at its end or at an equal budget."""

import math
import numbers

import numpy as np
import pandas as pd

from cgray.errors import UsageError
from search.results.metrics import METRICS
from search.results.notes import annotated, counted, some
from search.results.run import Run

ARENA = ["objective", "llvm"]
"""Searches that differ in these are never averaged together."""
COSTS = ["initial_cost", "baseline_cost", "best_cost"]
NOISY = "Before a search's end, objective=runtime has only unconfirmed timings, which flatter it."


def scores(
    run: Run, *, evaluations: int | None = None, seconds: float | None = None
) -> pd.DataFrame:
    """One row a finished search, with every metric. A budget stops each search there."""
    frame, notes = scored(run, evaluations, seconds)
    columns = [*ARENA, "benchmark", "algorithm", "seed", *COSTS, *METRICS, "evaluations", "seconds"]
    formulas = "; ".join(f"{name} = {metric.formula}" for name, metric in METRICS.items())
    return annotated(frame[columns], f"Scores {moment(evaluations, seconds)}: {formulas}.", notes)


def moment(evaluations: int | None, seconds: float | None) -> str:
    limits = [] if evaluations is None else [counted(evaluations, "evaluation")]
    limits += [] if seconds is None else [f"{seconds:g} s"]
    return f"after {' or '.join(limits)}" if limits else "at the end of each search"


def scored(
    run: Run, evaluations: int | None = None, seconds: float | None = None
) -> tuple[pd.DataFrame, list[str]]:
    """The results under their `labelled` names, with a column for each metric, and notes."""
    frame, notes = labelled(run)
    at_end = evaluations is None and seconds is None
    if not at_end:
        notes += _stop(run, frame, evaluations, seconds)
    costs = [frame[name].to_numpy(float) for name in COSTS]
    for name, metric in METRICS.items():
        # A stored ratio may have been confirmed on fresh timings.
        if not (at_end and name == "ratio"):
            frame[name] = metric(*costs)
    return frame, notes


def labelled(run: Run) -> tuple[pd.DataFrame, list[str]]:
    """The results, with names that tell apart what must not be pooled. Rows keep their places."""
    if not isinstance(run, Run):
        raise UsageError(f"Expected what search.results.load returns, not {type(run).__name__}.")
    frame = run._results.copy()
    notes: list[str] = []
    if frame.empty:
        return frame, notes
    frame["algorithm"] = label(frame)
    if len(run._folders) == 1:
        return frame, notes

    prints = run._joined("benchmarks")[["run", "benchmark", "fingerprint"]]
    frame = frame.merge(prints.drop_duplicates(["run", "benchmark"]), how="left")
    differs = frame.groupby([*ARENA, "benchmark"])["fingerprint"].transform("nunique") > 1
    if differs.any():
        names = some(frame.loc[differs, "benchmark"])
        notes.append(f"The source or flags differ between runs, so these are kept apart: {names}.")
        frame.loc[differs, "benchmark"] += " #" + frame["fingerprint"].fillna("").str[:6]

    # One seed in two runs is a repeat, or another setting. Either way it is not a further sample.
    frame["repeated"] = frame.duplicated([*ARENA, "benchmark", "algorithm", "seed"])
    repeated = frame.groupby([*ARENA, "algorithm"])["repeated"].transform("any")
    if repeated.any():
        names = some(frame.loc[repeated, "algorithm"])
        notes.append(f"Several runs hold the same searches, so each is listed apart: {names}.")
        frame.loc[repeated, "algorithm"] += " @" + frame["run"]
    return frame, notes


def label(frame: pd.DataFrame) -> pd.Series:
    swept = frame["variant"].fillna("") != ""
    return frame["algorithm"].mask(swept, frame["algorithm"] + "[" + frame["variant"] + "]")


def _stop(
    run: Run, frame: pd.DataFrame, evaluations: int | None, seconds: float | None
) -> list[str]:
    """Wind each search of `frame` back to a budget."""
    if evaluations is not None and not (
        isinstance(evaluations, numbers.Integral) and evaluations >= 1
    ):
        raise UsageError(f"evaluations must be a whole number from 1 up, not {evaluations!r}.")
    if seconds is not None and not (isinstance(seconds, numbers.Real) and seconds > 0):
        raise UsageError(f"seconds must be a number above 0, not {seconds!r}.")
    most, latest = evaluations or math.inf, seconds or math.inf
    leads, notes = run._progress.leads, list(run._progress.notes)
    within = leads[(leads["index"] < most) & (leads["elapsed"] <= latest)]
    best = within.groupby("search")["cost"].min().reindex(frame.index)
    frame["best_cost"] = np.fmin(best, frame["baseline_cost"])
    if short := int(((frame["evaluations"] < most) & (frame["seconds"] < latest)).sum()):
        notes.append(
            f"{counted(short, 'search')} ended before that budget, and kept the final cost."
        )
    if (frame["objective"] == "runtime").any():
        notes.append(NOISY)
    return notes
