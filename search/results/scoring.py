"""Each finished search's score, at its end or at an equal budget."""

import math
import numbers

import numpy as np
import pandas as pd

from cgray.base.errors import UsageError
from cgray.base.files import digest
from cgray.programs.image import AS_BUILT
from search.results.formulas import FORMULAS
from search.results.notes import annotated, counted, some
from search.results.run import Run, require_run

GROUP = ["objective", "llvm"]
"""Searches that differ in these columns are never averaged together."""
COSTS = ["initial_cost", "baseline_cost", "best_cost"]
_COMPILING = ("copt", "target", "cpu")


def scores(
    run: Run, *, evaluations: int | None = None, seconds: float | None = None
) -> pd.DataFrame:
    """One row a finished search, with every metric. A budget stops each search there."""
    frame, notes = scored(run, evaluations, seconds)
    columns = [*GROUP, "benchmark", "algorithm", "seed", *COSTS, *FORMULAS]
    columns += ["evaluations", "seconds"]
    formulas = "; ".join(f"{name} = {formula.text}" for name, formula in FORMULAS.items())
    return annotated(frame[columns], f"Scores {moment(evaluations, seconds)}: {formulas}.", notes)


def moment(evaluations: int | None, seconds: float | None) -> str:
    """When the scores were taken, in words for a caption."""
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
    for name, formula in FORMULAS.items():
        # A stored ratio may have been confirmed on fresh samples.
        if not (at_end and name == "ratio"):
            frame[name] = formula(*costs)
    return frame, notes


def labelled(run: Run) -> tuple[pd.DataFrame, list[str]]:
    """The results, with names that tell apart what must not be pooled. Rows keep their places."""
    require_run(run)
    frame = run._results.copy()
    notes: list[str] = []
    if frame.empty:
        return frame, notes
    frame["algorithm"] = label(frame)
    if len(run._folders) == 1:
        return frame, notes

    programs = program_hashes(run)
    program = pd.Series(
        [programs.get(key) for key in zip(frame["run"], frame["benchmark"], strict=True)], dtype=str
    )
    differs = program.groupby([frame[x] for x in (*GROUP, "benchmark")]).transform("nunique") > 1
    if differs.any():
        names = some(frame.loc[differs, "benchmark"])
        notes.append(f"The source or flags differ between runs, so these are kept apart: {names}.")
        frame.loc[differs, "benchmark"] += " #" + program.fillna("").str[:6]

    if (differs := frame.groupby([*GROUP, "benchmark"])["baseline"].transform("nunique") > 1).any():
        names = some(frame.loc[differs, "benchmark"])
        notes.append(f"The baseline differs between runs, so these are kept apart: {names}.")
        frame.loc[differs, "benchmark"] += " -" + frame["baseline"]
    if len({x["config"].get("measure") for x in run.manifests.values()} - {None, ""}) > 1:
        notes.append("The runs have different measure commands, which may not measure alike.")

    methods = _methods(run)
    keys = zip(frame["run"], run._results["algorithm"], frame["variant"], strict=True)
    algorithms = frame.assign(
        method=[methods.get(key, "") for key in keys],
        # One seed in two runs is a repeat, not a further sample.
        repeated=frame.duplicated([*GROUP, "benchmark", "algorithm", "seed"]),
    ).groupby([*GROUP, "algorithm"])
    apart = algorithms["repeated"].transform("any") | (
        algorithms["method"].transform("nunique") > 1
    )
    if apart.any():
        names = some(frame.loc[apart, "algorithm"])
        notes.append(f"Runs repeat searches or differ in settings, so are listed apart: {names}.")
        frame.loc[apart, "algorithm"] += " @" + frame["run"]
    return frame, notes


def program_hashes(run: Run) -> dict[tuple[str, str], str]:
    """By run and benchmark, a hash of what was compiled and how."""
    flags = {
        name: [manifest["config"].get(key) or "" for key in _COMPILING]
        for name, manifest in run.manifests.items()
    }
    return {
        (row.run, row.benchmark): digest(row.fingerprint, flags[row.run])
        for row in run._joined("benchmarks").itertuples()
    }


def _methods(run: Run) -> dict[tuple[str, str, str], str]:
    """By run, algorithm and variant, a hash of its settings, the space and `at_most`."""
    configs = {name: manifest["config"] for name, manifest in run.manifests.items()}
    return {
        (name, entry["name"], entry["variant"]): digest(
            entry["parameters"],
            config.get("passes"),
            config.get("at_most") or {},
            config.get("parameters") or [],
        )
        for name, config in configs.items()
        for entry in config.get("algorithms", ())
    }


def baselines(frame: pd.DataFrame) -> str:
    """What the searches had to beat, such as "clang -Oz"."""
    names = frame["compiler"] + " -" + frame["baseline"]
    return " or ".join(names.mask(frame["baseline"] == AS_BUILT, "the project's build").unique())


def label(frame: pd.DataFrame) -> pd.Series:
    swept = frame["variant"].fillna("") != ""
    return frame["algorithm"].mask(swept, frame["algorithm"] + "[" + frame["variant"] + "]")


def _stop(
    run: Run, frame: pd.DataFrame, evaluations: int | None, seconds: float | None
) -> list[str]:
    """Set each `best_cost` in `frame` to what it was at that budget. Returns notes."""
    if evaluations is not None and not (
        isinstance(evaluations, numbers.Integral) and evaluations >= 1
    ):
        raise UsageError(f"evaluations must be a whole number from 1 up, not {evaluations!r}.")
    if seconds is not None and not (isinstance(seconds, numbers.Real) and seconds > 0):
        raise UsageError(f"seconds must be a number above 0, not {seconds!r}.")
    most, latest = evaluations or math.inf, seconds or math.inf
    leads, notes = run._history.leads, history_notes(run)
    within = leads[(leads["index"] < most) & (leads["elapsed"] <= latest)]
    best = within.groupby("search")["cost"].min().reindex(frame.index)
    frame["best_cost"] = np.fmin(best, frame["baseline_cost"])
    if short := int(((frame["evaluations"] < most) & (frame["seconds"] < latest)).sum()):
        notes.append(
            f"{counted(short, 'search')} ended before that budget, and kept the final cost."
        )
    return notes


def history_notes(run: Run) -> list[str]:
    """The caveats of a table that rests on the log, and not on the final results."""
    noisy = run._results.dropna(subset="timing_note")["objective"].unique()
    return run._history.notes + [
        f"Before a search's end, objective={name} has only unconfirmed samples, which flatter it."
        for name in noisy
    ]
