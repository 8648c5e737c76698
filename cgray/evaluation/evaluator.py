"""Scoring recipes for one task. It runs LLVM, so it belongs in a child process."""

import dataclasses
import functools

from cachetools import LRUCache

from cgray.benchmarks.reference import Reference
from cgray.errors import CompileError, UsageError
from cgray.evaluation import replay
from cgray.evaluation.outcomes import Build, Evaluation, Survey
from cgray.evaluation.recipe import Recipe
from cgray.evaluation.states import States
from cgray.evaluation.task import Task
from cgray.toolchain.objects import sizes

_REMEMBERED_SIZES = 50_000


class Evaluator:
    def __init__(self, task: Task) -> None:
        self._benchmark = task.benchmark
        self._objective = task.objective
        self._offset = task.offset
        self._sizes: LRUCache[str, int] = LRUCache(_REMEMBERED_SIZES)
        self._baseline = Recipe((task.benchmark.level,))

    def survey(self) -> Survey:
        initial, baseline = self.build(Recipe(), check=False), self.build(self._baseline)
        real, screened = baseline.evaluation.cost, self.screen(self._baseline)
        if self._objective == "size" and real is not None and screened.cost is not None:
            self._offset += real - screened.cost
        told = dataclasses.replace(baseline.evaluation, state=screened.state)
        return Survey(initial, dataclasses.replace(baseline, evaluation=told), self._offset)

    def prepare_checks(self) -> None:
        """Build and run the unoptimised program, which is no candidate's time to lose."""
        self._reference  # noqa: B018

    def screen(self, recipe: Recipe) -> Evaluation:
        """A quick cost. It is nearly always exact, but only `build` is to be trusted."""
        try:
            state = self._states.follow(recipe.actions)
            if self._objective != "size":
                return Evaluation(recipe, "ok", state.instructions, state=state.key)
            if (size := self._sizes.get(state.key)) is None:
                with self._states.open(recipe.actions) as module:
                    size = sizes(self._benchmark.screening_object(module)).total
                self._sizes[state.key] = size
            return Evaluation(recipe, "ok", size + self._offset, state=state.key)
        except UsageError as error:
            return Evaluation(recipe, "invalid", error=str(error))
        except CompileError as error:
            return Evaluation(recipe, "crash", error=str(error))

    def build(self, recipe: Recipe, check: bool = True) -> Build:
        try:
            bitcode, instructions, exported = self._replay(recipe)
            code = replay.to_object(self._benchmark, recipe, bitcode)
        except UsageError as error:
            return Build(Evaluation(recipe, "invalid", error=str(error)))
        except CompileError as error:
            return Build(Evaluation(recipe, "crash", error=str(error)))
        size = sizes(code).total
        scored = Evaluation(recipe, "ok", size if self._objective == "size" else instructions)
        if not check:
            return Build(scored, "unchecked", "no check was run", instructions, size, bitcode, code)
        if lost := self._reference.exported - exported:
            return Build(Evaluation(recipe, "miscompile", error=f"it no longer has {min(lost)}"))
        verdict = self._reference.check(code)
        if verdict.outcome == "miscompile":
            return Build(Evaluation(recipe, "miscompile", error=verdict.note))
        return Build(scored, verdict.outcome, verdict.note, instructions, size, bitcode, code)

    def _replay(self, recipe: Recipe) -> tuple[bytes, int, frozenset[str]]:
        with replay.optimise(self._benchmark, recipe) as module:
            return module.bitcode(), module.instruction_count(), module.exported_symbols()

    @functools.cached_property
    def _states(self) -> States:
        return States(self._benchmark)

    @functools.cached_property
    def _reference(self) -> Reference:
        reference = Reference(self._benchmark)
        reference.trust_baseline(self._benchmark.to_object(self._replay(self._baseline)[0]))
        return reference
