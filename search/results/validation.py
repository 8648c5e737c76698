"""Replaying and checking winners again, from their run folder alone."""

import math
import os
import queue
import struct
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace

import numpy as np
import pandas as pd

from cgray.base import choice
from cgray.base.errors import CgrayError, UsageError
from cgray.compilers.recipe import Recipe
from cgray.evaluation.builds import Build
from cgray.evaluation.objective import SCREENED_METRICS
from cgray.evaluation.supervisor import Supervisor
from cgray.evaluation.task import Task
from cgray.llvm.passes import without_fixpoint_check
from cgray.llvm.versions import versions
from cgray.programs.image import ImageBenchmark
from cgray.toolchain import elf, installations
from cgray.toolchain.link_map import Linked
from search.results.formulas import FORMULAS
from search.results.notes import annotated, some
from search.results.run import Run
from search.results.running_best import KEY
from search.results.user_check import UserCheck
from search.results.winners import Row, rows, stored_recipe, stored_task
from search.store.folder import RunFolder

_Outcome = tuple[str, str, float | None]
_CAPTION = "Each winner, replayed and checked again."


def validate(run: Run, *, workers: int | None = None, check: str | bool = False) -> pd.DataFrame:
    """One row a finished search, with its `outcome`, a `note` and the `coverage`.

    The outcome is passed, compared, unchecked or failed. Only `compared` has a coverage.
    This runs the programs stored in the folder, so trust it as you would a script. `check` is a
    value of `check=`, or True for the stored one. A time, a `measure` command and a user's
    objective are not measured again.
    """
    return validated(run, workers, lambda count: None, check)


def validated(
    run: Run, workers: int | None, advance: Callable[[int], None], command: str | bool = False
) -> pd.DataFrame:
    if workers is not None and workers < 1:
        raise UsageError(f"workers must be at least 1, not {workers}.")
    results = run._searches("whole_results")
    if run._is_all_skipped:
        note = "Every benchmark was left alone or skipped, so there is no winner to check."
        empty = results[[*KEY, "objective"]].assign(outcome="", note="", coverage=math.nan)
        return annotated(empty, _CAPTION, [note])
    if results.empty:
        raise UsageError("No search of this run has finished yet, so there is nothing to check.")
    groups = [part for _, part in results.groupby(["run", "input_file", "objective"], dropna=False)]
    user_check = UserCheck(command)
    supervisors = [Supervisor() for _ in range(min(len(groups), workers or os.cpu_count() or 1))]
    idle: queue.SimpleQueue[Supervisor] = queue.SimpleQueue()
    for supervisor in supervisors:
        idle.put(supervisor)

    def check(group: pd.DataFrame) -> dict[int, _Outcome]:
        validator = _Validator(idle.get(), run._folders[group["run"].iloc[0]], user_check)
        try:
            return dict(zip(group.index, map(validator.outcome, rows(group)), strict=True))
        finally:
            idle.put(validator.supervisor)

    outcomes: dict[int, _Outcome] = {}
    pool = ThreadPoolExecutor(len(supervisors))
    try:
        for done in as_completed([pool.submit(check, group) for group in groups]):
            outcomes |= done.result()
            advance(len(done.result()))
    finally:
        user_check.close()
        pool.shutdown(cancel_futures=True)
        for supervisor in supervisors:
            supervisor.close()
    found = pd.DataFrame.from_dict(
        outcomes, orient="index", columns=["outcome", "note", "coverage"]
    )
    table = results[[*KEY, "objective"]].join(found.astype({"coverage": float}))
    notes = [*_changed_versions(run), *_not_measured(run), *user_check.notes(run.manifests)]
    return annotated(table, _CAPTION, notes)


def _not_measured(run: Run) -> Iterator[str]:
    for name, results in run._results.groupby("run"):
        if unmeasured := set(results["objective"]) - SCREENED_METRICS.keys():
            yield f"{name}: {some(unmeasured)} was not measured again, so its costs are as stored."
        if command := run.manifests[name]["config"].get("measure"):
            yield f"{name} was measured with {command!r}, which was not run again."


def _changed_versions(run: Run) -> Iterator[str]:
    for name, manifest in run.manifests.items():
        made = manifest["versions"]
        engine = choice.BUNDLED
        if manifest["config"].get("engine", engine) != engine:
            engine = f"system-{made['llvm'].partition('.')[0]}"
        with choice.using(installations.pin(engine)):
            here = versions()
        for tool in ("llvm", "clang"):
            then, now = made.get(tool), here[tool]
            if then != now:
                yield f"{name} was made with {tool} {then}, and this is {now}, so code may differ."


class _Validator:
    """Validates one benchmark's searches, which share a baseline and often a winner."""

    def __init__(self, supervisor: Supervisor, folder: RunFolder, user_check: UserCheck) -> None:
        self.supervisor = supervisor
        self._folder, self._user_check = folder, user_check
        self._builds: dict[tuple[str, bool], Build] = {}

    def outcome(self, row: Row) -> _Outcome:
        try:
            task, recipe = stored_task(self._folder, row), stored_recipe(self._folder, row)
            if self._user_check.applies(self._folder.manifest):
                task = replace(task, goal=replace(task.goal, compares=False))
            best = self._build(task, recipe, check=True)
            if not best.is_ok:
                return "failed", f"{best.evaluation.status}: {best.evaluation.error}", None
            baseline = self._build(task, Recipe((task.benchmark.baseline,)), check=False)
            if problems := list(self._problems(row, task, best, baseline)):
                return "failed", "; ".join(problems), None
            best = self._user_check.judge(self._folder.manifest, task, best, baseline)
            if not best.is_ok:
                return "failed", best.evaluation.error, None
        except CgrayError as error:
            return "failed", str(error), None
        return best.validation, best.note, best.coverage

    def _build(self, task: Task, recipe: Recipe, *, check: bool) -> Build:
        if (key := (recipe.to_json(), check)) not in self._builds:
            self._builds[key] = self.supervisor.build(task, recipe, check=check)
        return self._builds[key]

    def _problems(self, row: Row, task: Task, best: Build, baseline: Build) -> Iterator[str]:
        """Each way in which the recorded row differs from its replay."""
        initial = self._build(task, Recipe(), check=False)
        for name, build in {"initial": initial, "baseline": baseline, "best": best}.items():
            if not build.is_ok:
                yield f"the {name} program no longer builds: {build.evaluation.error}"
                continue
            measured: dict[str, float | None] = {
                "instructions": build.instructions,
                "bytes": build.size,
            }
            # A time differs between machines, and a user's own measurement is not run again.
            if task.goal.screened_by and build.evaluation.cost is not None:
                measured["cost"] = build.evaluation.cost
            for kind, now in measured.items():
                if (then := row[f"{name}_{kind}"]) is not None and now is not None and then != now:
                    yield f"{name}_{kind} is {now:.10g}, not the recorded {then:.10g}"
        costs = np.array([row[f"{name}_cost"] for name in ("initial", "baseline", "best")], float)
        if not math.isclose(FORMULAS["ratio"](*costs), row["ratio"] or 0):
            yield f"the recorded ratio, {row['ratio']}, does not follow from the recorded costs"
        recorded = row["pipeline"] and without_fixpoint_check(row["pipeline"])
        if recorded is not None and recorded != task.benchmark.pipeline(
            best.evaluation.recipe.actions
        ):
            yield "the recorded pipeline is not the recipe's"
        files = {"best_file": best.bitcode, "object_file": best.code}
        for column, made in (files | {"baseline_object_file": baseline.code}).items():
            if row[column] is not None and not self._holds(row[column], made, task):
                yield f"{row[column]} is not what the replay gives"

    def _holds(self, file: str, made: bytes, task: Task) -> bool:
        stored = self._folder.artifact(file)
        if stored == made or not (isinstance(task.benchmark, ImageBenchmark) and elf.is_elf(made)):
            return stored == made
        # An image's debug information may depend on the folder that it is linked in.
        try:
            return Linked(stored).content == Linked(made).content
        except (CgrayError, ValueError, LookupError, struct.error):
            return False
