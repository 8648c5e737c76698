"""Joins a task's compiler and checks. It may run LLVM, so it belongs in a child process."""

import dataclasses
import functools
from collections.abc import Sequence

from cgray.base.errors import CompileError, UsageError
from cgray.checks.built_in import BuiltInChecks
from cgray.compilers.artifact import Artifact
from cgray.compilers.compiler import Screened
from cgray.compilers.profiles import Profile
from cgray.compilers.recipe import Recipe
from cgray.compilers.registry import compiler_for
from cgray.compilers.selection import select
from cgray.evaluation.builds import Alternative, Build, Survey
from cgray.evaluation.outcomes import Evaluation, Status
from cgray.evaluation.task import Task
from cgray.toolchain import front_end
from cgray.toolchain.gcc import OutOfMemory

_NO_COST = Screened(None, "")


class Evaluator:
    """Its costs are the goal's screened metric. If there is none, they only tell builds apart."""

    def __init__(self, task: Task) -> None:
        self._compiler, self._screened_by = compiler_for(task.benchmark), task.goal.screened_by
        self._compiler.offset, self._compares = task.offset, task.goal.compares
        self._metric = self._screened_by or self._compiler.quickest_metric
        # The supervisor keeps the time.
        self._limits = front_end.FrontEndLimits(memory=task.limits.memory_mb << 20)

    def survey(self, parameters: tuple[str, ...]) -> Survey:
        """`parameters` is the key of that name."""
        compiler = self._compiler
        initial, baseline = self.build(Recipe(), check=False), self.build(compiler.baseline)
        if not (initial.is_ok and baseline.is_ok):
            return Survey(initial, baseline)
        real, screened = baseline.evaluation.cost, self.screen(compiler.baseline)
        if self._metric == "size" and real is not None and screened.cost is not None:
            compiler.offset += real - screened.cost
        told = dataclasses.replace(baseline.evaluation, state=screened.state)
        baseline = dataclasses.replace(baseline, evaluation=told)
        is_run = baseline.validation == "passed"
        (_, space, chosen), *others = (
            Alternative(x.baseline, x.space(is_run=is_run), select(x, parameters))
            for x in (compiler, *compiler.alternatives)
        )
        starts = tuple(compiler.starts)
        return Survey(initial, baseline, compiler.offset, space, chosen, tuple(others), starts)

    def profile(self) -> Profile | str:
        """Or the reason why it has none."""
        try:
            with front_end.using_limits(self._limits):
                return self._compiler.profile()
        except (UsageError, CompileError) as error:
            return getattr(error, "reason", str(error)).rstrip(".")

    def prepare_checks(self) -> None:
        """Build and run the unoptimised program, which is no candidate's time to lose."""
        self._checks  # noqa: B018

    def screen(self, recipe: Recipe, observations: Sequence[str] = ()) -> Evaluation:
        """A cost that is not checked, and is not always exact."""
        compiler, metric, is_costed = self._compiler, self._metric, recipe._purpose != "observe"
        try:
            with front_end.using_limits(self._limits):
                cost, state, parts = compiler.screen(recipe, metric) if is_costed else _NO_COST
                seen = compiler.observe(recipe, metric, observations) if observations else {}
        except (UsageError, CompileError) as error:
            return _failure(recipe, error)
        return Evaluation(recipe, "ok", cost, state=state, function_costs=parts, observations=seen)

    def build(self, recipe: Recipe, check: bool = True) -> Build:
        try:
            with front_end.using_limits(self._limits):
                built = self._compiler.build(recipe)
        except (UsageError, CompileError) as error:
            return Build(_failure(recipe, error))
        scored = Evaluation(recipe, "ok", built.metrics[self._metric], metrics=built.metrics)
        made = built.bitcode, built.code
        build = Build(scored, "unchecked", "no check was run", *made, relink=built._relink)
        return build.judged(self._checks.check(built)) if check else build

    def _may_win(self, candidate: Artifact, baseline: Artifact) -> bool:
        name = self._screened_by
        return not name or candidate.metrics[name] < baseline.metrics[name]

    @functools.cached_property
    def _checks(self) -> BuiltInChecks:
        checks = BuiltInChecks(self._may_win, compares=self._compares)
        checks.start(self._compiler.build(self._compiler.baseline))
        return checks


def _failure(recipe: Recipe, error: UsageError | CompileError) -> Evaluation:
    status: Status = "oom" if isinstance(error, OutOfMemory) else "crash"
    return Evaluation(
        recipe, "invalid" if isinstance(error, UsageError) else status, error=str(error)
    )
