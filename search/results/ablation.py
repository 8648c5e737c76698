"""What each pass of a winner contributes, found by replaying the winner without it."""

import dataclasses
import math
from collections.abc import Iterator

import pandas as pd

from cgray.errors import CgrayError, UsageError, unknown
from cgray.evaluation.supervisor import Supervisor
from search.results.folder import Folder
from search.results.notes import annotated, some
from search.results.run import Run
from search.results.scoring import labelled
from search.results.winners import Row, leaders, rows, stored_recipe, stored_task

_SEARCH = ["objective", "benchmark", "algorithm", "seed"]
_COLUMNS = [*_SEARCH, "position", "pass", "status", "cost", "cost_without", "contribution"]


def contributions(
    run: Run,
    benchmark: str | None = None,
    *,
    algorithm: str | None = None,
    seed: int | None = None,
) -> pd.DataFrame:
    """One row a pass of each benchmark's best winner, among the searches that are chosen.

    `contribution` is how much the cost rises without that one pass. Passes enable each other,
    so contributions do not add up to the gain.
    """
    frame, notes = labelled(run)
    for column, wanted in {"benchmark": benchmark, "algorithm": algorithm, "seed": seed}.items():
        if wanted is not None:
            known = set(frame[column].astype(str))
            if (frame := frame[frame[column].astype(str) == str(wanted)]).empty:
                raise unknown(column, str(wanted), known, f"Finished: {some(known) or 'none'}.")
    if frame.empty:
        raise UsageError("No search of this run has finished yet.")
    return ablated(run, leaders(frame), notes)


def ablated(run: Run, winners: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    found: list[tuple[object, ...]] = []
    with Supervisor() as supervisor:
        for row in rows(winners):
            found += _replays(supervisor, run._folders[row["run"]], row, notes)
    caption = "The rise in cost without each pass. The shorter recipes were not checked."
    return annotated(pd.DataFrame(found, columns=_COLUMNS), caption, notes)


def _replays(
    supervisor: Supervisor, folder: Folder, row: Row, notes: list[str]
) -> Iterator[tuple[object, ...]]:
    if row["objective"] == "runtime":
        notes.append("The passes of a winner for runtime are not timed one by one.")
        return
    task, recipe = stored_task(folder, row), stored_recipe(folder, row)
    whole = supervisor.build(task, recipe, check=False).evaluation
    if whole.cost is None:
        raise CgrayError(f"The winner of {row['benchmark']} no longer replays: {whole.error}")
    if whole.cost != row["best_cost"]:
        notes.append(
            f"The winner of {row['benchmark']} costs {whole.cost:g} here, not {row['best_cost']:g}."
        )
    search = [row[name] for name in _SEARCH]
    for position, action in enumerate(recipe.actions):
        rest = recipe.actions[:position] + recipe.actions[position + 1 :]
        shorter = dataclasses.replace(recipe, actions=rest)
        without = supervisor.build(task, shorter, check=False).evaluation
        cost = math.nan if without.cost is None else float(without.cost)
        yield *search, position, action, without.status, float(whole.cost), cost, cost - whole.cost
