"""Scoring recipes for one task. It runs LLVM, so it belongs in a child process."""

import dataclasses
import functools
from typing import NamedTuple

from cgray.base.errors import CompileError, UsageError
from cgray.base.files import digest
from cgray.checks.contract import modules, objects
from cgray.checks.contract.imports import Link
from cgray.checks.run import Reference
from cgray.compilers import replay
from cgray.compilers.recipe import Recipe
from cgray.evaluation.outcomes import Build, Evaluation, Survey
from cgray.evaluation.screening import Screener
from cgray.evaluation.task import Task
from cgray.llvm.functions import instruction_counts, left_to_inline, open_calls
from cgray.llvm.module import Module
from cgray.toolchain.objects import sizes

_REMEMBERED_BUILDS = 3
_MOST_BREACHES = 3


class _Replayed(NamedTuple):
    bitcode: bytes
    instructions: int
    duties: modules.Duties
    left_to_inline: frozenset[str]


class Evaluator:
    def __init__(self, task: Task) -> None:
        self._benchmark = task.benchmark
        self._objective = task.objective
        self._offset = task.offset
        self._baseline = Recipe((task.benchmark.level,))
        # A candidate that was screened by a clean build is often checked next.
        self._replay = functools.lru_cache(_REMEMBERED_BUILDS)(self._replay_afresh)
        self._object = functools.lru_cache(_REMEMBERED_BUILDS)(self._object_afresh)

    def survey(self) -> Survey:
        initial, baseline = self.build(Recipe(), check=False), self.build(self._baseline)
        real, screened = baseline.evaluation.cost, self.screen(self._baseline)
        if self._objective == "size" and real is not None and screened.cost is not None:
            self._screener.offset += real - screened.cost
        told = dataclasses.replace(baseline.evaluation, state=screened.state)
        with Module(self._benchmark.bitcode) as module:
            calls, counts = tuple(open_calls(module)), instruction_counts(module)
        baseline = dataclasses.replace(baseline, evaluation=told)
        return Survey(initial, baseline, self._screener.offset, counts, calls)

    def prepare_checks(self) -> None:
        """Build and run the unoptimised program, which is no candidate's time to lose."""
        self._reference, self._contract, self._baseline_replayed, self._baseline_score  # noqa: B018

    def screen(self, recipe: Recipe) -> Evaluation:
        """A cost that is not checked, and is not always exact."""
        try:
            if len(recipe.functions) <= 1:
                return self._screener.screen(recipe)
            bitcode, cost, *_ = self._replay(replay.ir_part(recipe))
            if self._objective == "size":
                cost = sizes(self._object(recipe)).total
            return Evaluation(recipe, "ok", cost, state=digest(bitcode, recipe.codegen)[:16])
        except UsageError as error:
            return Evaluation(recipe, "invalid", error=str(error))
        except CompileError as error:
            return Evaluation(recipe, "crash", error=str(error))

    def build(self, recipe: Recipe, check: bool = True) -> Build:
        try:
            bitcode, instructions, duties, left = self._replay(replay.ir_part(recipe))
            code = self._object(recipe)
        except UsageError as error:
            return Build(Evaluation(recipe, "invalid", error=str(error)))
        except CompileError as error:
            return Build(Evaluation(recipe, "crash", error=str(error)))
        size = sizes(code).total
        scored = Evaluation(recipe, "ok", size if self._objective == "size" else instructions)
        if not check:
            return Build(scored, "unchecked", "no check was run", instructions, size, bitcode, code)
        if breaches := self._breaches(code, duties, left, scored):
            return Build(Evaluation(recipe, "invalid", error="; ".join(breaches[:_MOST_BREACHES])))
        verdict = self._reference.check(code)
        if verdict.outcome == "miscompile":
            return Build(Evaluation(recipe, "miscompile", error=verdict.note))
        return Build(scored, verdict.outcome, verdict.note, instructions, size, bitcode, code)

    def _breaches(
        self, code: bytes, duties: modules.Duties, left: frozenset[str], scored: Evaluation
    ) -> list[str]:
        benchmark, baseline = self._benchmark, self._baseline_replayed
        link = Link.of(benchmark.flags, benchmark.own_build.provided if benchmark.own_build else ())
        found = list(modules.breaches(self._source_duties, duties, lambda: baseline.duties))
        in_object = self._contract.breaches(code, link)
        if self._objective == "runtime" or scored.beats(self._baseline_score):
            # Code may need `always_inline` in ways that no run here shows.
            ignored = sorted(left - baseline.left_to_inline)
            found += [f"it does not inline {name}, which is always_inline" for name in ignored]
        elif in_object:
            # A loser is never shipped, so it may keep the calls that the baseline optimises away.
            link = dataclasses.replace(link, provided=(*link.provided, *self._source_imports))
            in_object = self._contract.breaches(code, link)
        return list(dict.fromkeys([*found, *in_object]))

    @functools.cached_property
    def _contract(self) -> objects.ObjectContract:
        own = self._benchmark.own_build
        return objects.ObjectContract(own.code if own else self._object(self._baseline))

    @functools.cached_property
    def _source_duties(self) -> modules.Duties:
        with Module(self._benchmark.bitcode) as module:
            return modules.duties(module)

    @functools.cached_property
    def _source_imports(self) -> list[str]:
        return objects.imports(self._object(Recipe()))

    @functools.cached_property
    def _baseline_replayed(self) -> _Replayed:
        return self._replay(self._baseline)

    @functools.cached_property
    def _baseline_score(self) -> Evaluation:
        return self.build(self._baseline, check=False).evaluation

    def _replay_afresh(self, recipe: Recipe) -> _Replayed:
        with replay.optimise(self._benchmark, recipe) as module:
            count, duties = module.instruction_count(), modules.duties(module)
            return _Replayed(module.bitcode(), count, duties, left_to_inline(module))

    def _object_afresh(self, recipe: Recipe) -> bytes:
        bitcode = self._replay(replay.ir_part(recipe)).bitcode
        return replay.to_object(self._benchmark, recipe, bitcode)

    @functools.cached_property
    def _screener(self) -> Screener:
        return Screener(self._benchmark, by_size=self._objective == "size", offset=self._offset)

    @functools.cached_property
    def _reference(self) -> Reference:
        reference = Reference(self._benchmark)
        reference.trust_baseline(self._object(self._baseline))
        return reference
