"""Which searches may be averaged together."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from search.results import bootstrap
from search.results.formulas import Formula
from search.results.notes import counted, some
from search.results.scoring import GROUP


@dataclass(frozen=True)
class SearchGroup:
    """Searches with one objective and LLVM, on benchmarks that every algorithm has a score for."""

    heading: dict[str, object]
    """The `objective`, `llvm` and `metric` that start each of the group's rows in a table."""
    algorithms: list[str]
    searches: pd.DataFrame
    """Rows of the results. `score` is the formula's value, on its additive scale."""
    sizes: dict[str, int]
    """The counts `benchmarks` and `left_out`."""

    def of(self, algorithm: str) -> pd.DataFrame:
        return self.searches[self.searches["algorithm"] == algorithm]


def comparable_groups(
    frame: pd.DataFrame, formula: Formula, *, at_end: bool = True
) -> tuple[list[SearchGroup], list[str]]:
    frame = frame.assign(score=formula.additive(frame[formula.name].to_numpy(float)))
    groups = frame.groupby(GROUP)
    found, notes = [], []
    if groups.ngroups > 1:
        notes.append("Each objective and version of LLVM is averaged separately.")
    for (objective, llvm), searches in groups:
        algorithms = sorted(searches["algorithm"].unique())
        finishers = searches.groupby("benchmark")["algorithm"].nunique()
        partial = set(finishers.index[finishers < len(algorithms)])
        undefined = set(searches.loc[~np.isfinite(searches["score"]), "benchmark"]) - partial
        kept = searches[~searches["benchmark"].isin(partial | undefined)]
        remarks = [
            f"Left out {counted(len(names), 'benchmark')} {reason}: {some(names)}."
            for names, reason in (
                (partial, "that not every algorithm has finished"),
                (undefined, f"with no finite {formula.name}, as {formula.undefined}"),
            )
            if names
        ]
        if kept.groupby(["benchmark", "algorithm"]).size().nunique() > 1:
            remarks.append("The number of seeds varies. Each benchmark still has the same weight.")
        budgets = kept[["benchmark", "budget_evaluations", "budget_seconds"]].drop_duplicates()
        if at_end and budgets["benchmark"].duplicated().any():
            remarks.append(
                "Budgets differ. Give evaluations= or seconds= to compare at an equal one."
            )
        where = f"For {objective} on LLVM {llvm}: " if groups.ngroups > 1 else ""
        notes += [where + note for note in remarks]
        left_out = len(partial | undefined)
        sizes = {"benchmarks": len(finishers) - left_out, "left_out": left_out}
        heading = {"objective": objective, "llvm": llvm, "metric": formula.name}
        found.append(SearchGroup(heading, algorithms, kept, sizes))
    return found, notes


def estimate(
    values: np.ndarray, searches: pd.DataFrame, formula: Formula, method: bootstrap.Bootstrap
) -> dict[str, np.ndarray]:
    """The mean of additive `values` and its interval, back on the metric's own scale."""
    found = np.full((3, *values.shape[1:]), np.nan)
    if len(values):
        found[0] = bootstrap.mean(values, searches["benchmark"])
        found[1:] = method.interval(method.means(values, searches))
    return dict(zip(("value", "low", "high"), formula.restored(found), strict=True))
