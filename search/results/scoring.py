"""Each finished search's score, at its end or at an equal budget."""

import math
import numbers
from typing import NamedTuple

import numpy as np
import pandas as pd

from cgray.base.errors import UsageError
from cgray.base.files import digest
from cgray.programs.image import AS_BUILT
from search.results.formulas import FORMULAS
from search.results.names import with_variant
from search.results.notes import annotated, counted, some
from search.results.run import Run, require_run
from search.store.keys import GIVEN

GROUP = ["objective", "llvm"]
"""Searches that differ in these columns are never averaged together."""
COSTS = ["initial_cost", "baseline_cost", "best_cost"]
_COMPILING = ("copt", "target", "cpu")


class Stop(NamedTuple):
    """Where an analysis stops each search: at whichever of these comes first, or at its end."""

    evaluations: int | None = None
    seconds: float | None = None
    programs: int | None = None

    @property
    def is_end(self) -> bool:
        return all(x is None for x in self)

    def __str__(self) -> str:
        counts = {"evaluation": self.evaluations, "distinct program": self.programs}
        limits = [counted(x, noun) for noun, x in counts.items() if x is not None]
        limits += [] if self.seconds is None else [f"{self.seconds:g} s"]
        return f"after {' or '.join(limits)}" if limits else "at the end of each search"


END = Stop()


def scores(
    run: Run,
    *,
    evaluations: int | None = None,
    seconds: float | None = None,
    programs: int | None = None,
) -> pd.DataFrame:
    """One row a finished search, with every metric. A budget stops each search there."""
    frame, notes = scored(run, stop := Stop(evaluations, seconds, programs))
    columns = [*GROUP, "benchmark", "algorithm", "seed", *COSTS, *FORMULAS]
    columns += ["evaluations", "seconds"]
    formulas = "; ".join(f"{name} = {formula.text}" for name, formula in FORMULAS.items())
    return annotated(frame[columns], f"Scores {stop}: {formulas}.", notes)


def scored(run: Run, stop: Stop = END) -> tuple[pd.DataFrame, list[str]]:
    """The results under their `labelled` names, with a column for each metric, and notes."""
    frame, notes = labelled(run)
    if not stop.is_end:
        notes += _stop(run, frame, stop)
    costs = [frame[name].to_numpy(float) for name in COSTS]
    for name, formula in FORMULAS.items():
        # A stored ratio may have been confirmed on fresh samples.
        if not (stop.is_end and name == "ratio"):
            frame[name] = formula(*costs)
    return frame, notes


def labelled(run: Run) -> tuple[pd.DataFrame, list[str]]:
    """The results, with names that tell apart what must not be pooled. Rows keep their places."""
    require_run(run)
    frame = run._results.copy()
    notes: list[str] = []
    if frame.empty:
        return frame, notes
    # A class that its package exports again has two paths, but one name and one source.
    same = [frame["algorithm"].str.rpartition(":")[2], frame["source_hash"]]
    frame["algorithm"] = (
        frame.groupby(same)["algorithm"].transform("first").fillna(frame["algorithm"])
    )
    frame["algorithm"] = label(frame)
    versions = frame.groupby(["run", "algorithm"])["source_hash"].transform("nunique")
    if (versions > 1).any():
        names = some(frame.loc[versions > 1, "algorithm"])
        notes.append(
            f"The source or weights of {names} changed during a run, and "
            "its versions are pooled. The results' source_hash tells them apart."
        )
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
        notes.append(
            f"Runs repeat searches, or differ in settings or source, so are listed apart: {names}."
        )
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
    """By run, algorithm and variant, a hash of its code and settings, the space and `at_most`."""
    return {
        (name, entry["name"], entry["variant"]): digest(
            entry["parameters"],
            config.get("passes"),
            config.get("at_most") or {},
            config.get("parameters") or [],
            config.get("start", "baseline"),
            manifest.get("sources", {}).get(entry["name"], {}).get(entry["variant"]),
            # One label may cover several files of pairs, each for other benchmarks or seeds.
            config.get("start") == GIVEN
            or manifest.get("inputs", {}).get(f"{entry['name']} {entry['variant']}".strip()),
        )
        for name, manifest in run.manifests.items()
        for config in [manifest["config"]]
        for entry in config.get("algorithms", ())
    }


def baselines(frame: pd.DataFrame) -> str:
    """What the searches had to beat, such as "clang -Oz"."""
    names = frame["compiler"] + " -" + frame["baseline"]
    return " or ".join(names.mask(frame["baseline"] == AS_BUILT, "the project's build").unique())


def label(frame: pd.DataFrame) -> pd.Series:
    named = map(with_variant, frame["algorithm"], frame["variant"].fillna(""))
    return pd.Series(list(named), frame.index, frame["algorithm"].dtype)


def so_far(lowest: np.ndarray, frame: pd.DataFrame) -> np.ndarray:
    """Searches' results, from their lowest logged costs, which are NaN before the first.

    Each search has a row. Only one that starts from the baseline can fall back on it.
    """
    initial, baseline = (frame[[f"{x}_cost"]].to_numpy(float) for x in ("initial", "baseline"))
    own = np.where(np.isnan(lowest), initial, lowest)
    return np.where(frame[["start"]].to_numpy() == "baseline", np.fmin(lowest, baseline), own)


def _stop(run: Run, frame: pd.DataFrame, stop: Stop) -> list[str]:
    """Set each `best_cost` in `frame` to what it was at that budget. Returns notes."""
    evaluations, seconds, programs = stop
    for name, count in {"evaluations": evaluations, "programs": programs}.items():
        if count is not None and not (isinstance(count, numbers.Integral) and count >= 1):
            raise UsageError(f"{name} must be a whole number from 1 up, not {count!r}.")
    if seconds is not None and not (isinstance(seconds, numbers.Real) and seconds > 0):
        raise UsageError(f"seconds must be a number above 0, not {seconds!r}.")
    most, latest = evaluations or math.inf, seconds or math.inf
    leads, notes = run._history.leads, history_notes(run)
    within = leads[(leads["index"] < most) & (leads["elapsed"] <= latest)]
    is_short = (frame["evaluations"] < most) & (frame["seconds"] < latest)
    if programs:
        within = within[run._programs.by(within["search"], within["index"]) <= programs]
        is_short &= run._programs.by(frame.index, frame["evaluations"]) < programs
    best = within.groupby("search")[["cost"]].min().reindex(frame.index)
    frame["best_cost"] = so_far(best.to_numpy(float), frame)[:, 0]
    if short := int(is_short.sum()):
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
