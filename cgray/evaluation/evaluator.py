"""Screening and building recipes for one task. It runs LLVM, so it belongs in a child process."""

import dataclasses
import functools

from cgray.base.errors import CompileError, UsageError
from cgray.base.files import digest
from cgray.checks.built_in import BuiltInChecks
from cgray.compilers import artifact, replay
from cgray.compilers.artifact import Artifact
from cgray.compilers.recipe import Recipe
from cgray.evaluation.builds import Build, Survey
from cgray.evaluation.outcomes import Evaluation
from cgray.evaluation.screening import Screener
from cgray.evaluation.task import Task
from cgray.llvm.functions import instruction_counts, open_calls
from cgray.llvm.module import Module

_REMEMBERED_BUILDS = 3


class Evaluator:
    """Its costs are the goal's screened metric. If there is none, they count instructions."""

    def __init__(self, task: Task) -> None:
        self._benchmark, self._screened_by = task.benchmark, task.goal.screened_by
        self._metric = self._screened_by or "instructions"
        self._by_size = self._metric == "size"
        self._offset = task.offset
        self._baseline = Recipe((task.benchmark.level,))
        # A candidate that was screened by a clean build is often checked next.
        self._optimise = functools.lru_cache(_REMEMBERED_BUILDS)(self._optimise_afresh)
        self._generate = functools.lru_cache(_REMEMBERED_BUILDS)(self._generate_afresh)

    def survey(self) -> Survey:
        initial, baseline = self.build(Recipe(), check=False), self.build(self._baseline)
        real, screened = baseline.evaluation.cost, self.screen(self._baseline)
        if self._by_size and real is not None and screened.cost is not None:
            self._screener.offset += real - screened.cost
        told = dataclasses.replace(baseline.evaluation, state=screened.state)
        with Module(self._benchmark.bitcode) as module:
            calls, counts = tuple(open_calls(module)), instruction_counts(module)
        baseline = dataclasses.replace(baseline, evaluation=told)
        return Survey(initial, baseline, self._screener.offset, counts, calls)

    def prepare_checks(self) -> None:
        """Build and run the unoptimised program, which is no candidate's time to lose."""
        self._checks  # noqa: B018

    def screen(self, recipe: Recipe) -> Evaluation:
        """A cost that is not checked, and is not always exact."""
        try:
            if len(recipe.functions) <= 1:
                return self._screener.screen(recipe)
            bitcode, count = self._optimise(replay.ir_part(recipe))
            cost = self._generate(recipe).metrics["size"] if self._by_size else count
            return Evaluation(recipe, "ok", cost, state=digest(bitcode, recipe.codegen)[:16])
        except (UsageError, CompileError) as error:
            return _failure(recipe, error)

    def build(self, recipe: Recipe, check: bool = True) -> Build:
        try:
            built = self._generate(recipe)
        except (UsageError, CompileError) as error:
            return Build(_failure(recipe, error))
        scored = Evaluation(recipe, "ok", built.metrics[self._metric], metrics=built.metrics)
        build = Build(scored, "unchecked", "no check was run", built.bitcode, built.code)
        return build.judged(self._checks.check(built)) if check else build

    def _optimise_afresh(self, recipe: Recipe) -> tuple[bytes, int]:
        with replay.optimise(self._benchmark, recipe) as module:
            return module.bitcode(), module.instruction_count()

    def _generate_afresh(self, recipe: Recipe) -> Artifact:
        return artifact.generate(self._benchmark, recipe, *self._optimise(replay.ir_part(recipe)))

    def _may_win(self, candidate: Artifact, baseline: Artifact) -> bool:
        name = self._screened_by
        return not name or candidate.metrics[name] < baseline.metrics[name]

    @functools.cached_property
    def _screener(self) -> Screener:
        return Screener(self._benchmark, by_size=self._by_size, offset=self._offset)

    @functools.cached_property
    def _checks(self) -> BuiltInChecks:
        checks = BuiltInChecks(self._may_win)
        checks.start(self._generate(self._baseline))
        return checks


def _failure(recipe: Recipe, error: UsageError | CompileError) -> Evaluation:
    is_invalid = isinstance(error, UsageError)
    return Evaluation(recipe, "invalid" if is_invalid else "crash", error=str(error))
