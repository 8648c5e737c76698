"""What each pass of a winner contributes, found by replaying the winner without it."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator

import pandas as pd

from cgray.base.errors import CgrayError, UsageError, unknown
from cgray.compilers.recipe import Recipe
from cgray.evaluation.builds import Build
from cgray.evaluation.goal import BUILT_IN
from cgray.evaluation.outcomes import Evaluation
from cgray.evaluation.sampling import Rounds
from cgray.evaluation.supervisor import Supervisor
from cgray.evaluation.task import Task
from cgray.evaluation.tester import Tester
from search.results import names
from search.results.image_report import is_image
from search.results.notes import annotated, some
from search.results.run import Run
from search.results.scoring import labelled
from search.results.winners import Row, leaders, rows, stored_recipe, stored_task
from search.store.folder import RunFolder

_TIMED_ROUNDS = 15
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
            chosen = names.matching(str(wanted), known) if column == "algorithm" else [str(wanted)]
            if (frame := frame[frame[column].astype(str).isin(chosen)]).empty:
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
    supervisor: Supervisor, folder: RunFolder, row: Row, notes: list[str]
) -> Iterator[tuple[object, ...]]:
    if is_image(folder):
        raise UsageError(
            f"{row['benchmark']} is an image, which has no contributions by pass. "
            "`cgray report` shows what changed by library, file and symbol."
        )
    task, recipe = stored_task(folder, row), stored_recipe(folder, row)
    if task.goal.name not in BUILT_IN:
        raise UsageError(
            f"Contributions would have to measure {task.goal.name} again, and no analysis runs a "
            "stored command or class. Score shorter recipes with `cgray evaluate` instead."
        )
    whole = supervisor.build(task, recipe, check=False)
    if (cost := whole.evaluation.cost) is None:
        problem = whole.evaluation.error
        raise CgrayError(f"The winner of {row['benchmark']} no longer replays: {problem}")
    parts = list(_parts(recipe))
    builds = [supervisor.build(task, shorter, check=False) for _, shorter in parts]
    found = [build.evaluation for build in builds]
    if task.goal.objective.noisy:
        cost, found = _timed(task, whole, builds)
    elif cost != row["best_cost"]:
        notes.append(
            f"The winner of {row['benchmark']} costs {cost:g} here, not {row['best_cost']:g}."
        )
    search = [row[name] for name in _SEARCH]
    for position, ((name, _), without) in enumerate(zip(parts, found, strict=True)):
        other = math.nan if without.cost is None else float(without.cost)
        yield *search, position, name, without.status, float(cost), other, other - cost


def _parts(recipe: Recipe) -> Iterator[tuple[str, Recipe]]:
    """Each part's name and the recipe without it, in the order that they apply."""
    # There can be hundreds of decisions about single calls and functions, so each kind is one part.
    if recipe.inlining:
        yield "(inlining decisions)", dataclasses.replace(recipe, inlining=())
    for place, action in enumerate(recipe.actions):
        rest = recipe.actions[:place] + recipe.actions[place + 1 :]
        yield action, dataclasses.replace(recipe, actions=rest)
    if recipe.functions:
        yield "(passes for single functions)", dataclasses.replace(recipe, functions=())
    for option in recipe.codegen:
        rest = tuple(other for other in recipe.codegen if other != option)
        yield f"(codegen {option})", dataclasses.replace(recipe, codegen=rest)


def _timed(task: Task, whole: Build, builds: list[Build]) -> tuple[float, list[Evaluation]]:
    """The winner's seconds, and each build's evaluation from timing it beside the winner."""
    built = [build for build in builds if build.evaluation.status == "ok"]
    with contextlib.closing(Tester()) as tester:
        task = dataclasses.replace(task, baseline=whole.artifact(task.benchmark))
        task, seconds = tester.start_objective(task, None)
        raced = iter(tester.sample(task, built, Rounds(_TIMED_ROUNDS)))
    found = []
    for build in builds:
        if (evaluation := build.evaluation).status == "ok":
            samples = next(raced)
            cost = seconds / samples.ratio if samples.status == "ok" else None
            evaluation = Evaluation(evaluation.recipe, samples.status, cost, samples.error)
        found.append(evaluation)
    return seconds, found
