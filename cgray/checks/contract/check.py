"""The contract, as a check."""

import dataclasses
from collections.abc import Callable

from cgray.checks.check import Check, Verdict
from cgray.checks.contract import modules, objects
from cgray.checks.contract.imports import Link
from cgray.compilers.artifact import Artifact
from cgray.compilers.recipe import Recipe
from cgray.compilers.registry import compiler_for
from cgray.llvm.functions import left_to_inline
from cgray.llvm.module import Module

_MOST_BREACHES = 3


class ContractCheck(Check):
    def __init__(self, may_win: Callable[[Artifact, Artifact], bool] | None = None) -> None:
        """`may_win` says whether a candidate can beat the baseline. By default, any can."""
        self._may_win = may_win

    def start(self, baseline: Artifact) -> None:
        self._baseline, benchmark, own = baseline, baseline.benchmark, baseline.benchmark.own_build
        flags = (f"--target={benchmark.target.triple}", *benchmark.flags)
        self._link = Link.of(flags, own.provided) if own else Link.with_helpers(flags)
        if benchmark.bitcode:
            self._source, _ = read_module(benchmark.bitcode)
            self._expected, self._not_inlined = read_module(baseline.bitcode)
        self._reference = own.code if own else baseline.code
        self._source_imports: list[str] | None = None

    def check(self, candidate: Artifact) -> Verdict:
        may_win = not self._may_win or self._may_win(candidate, self._baseline)
        found = self._in_module(candidate.bitcode, may_win) if candidate.bitcode else []
        in_object = objects.breaches(self._reference, candidate.code, self._link)
        if in_object and not may_win:
            in_object = objects.breaches(self._reference, candidate.code, self._link_for_losers())
        breaches = list(dict.fromkeys([*found, *in_object]))[:_MOST_BREACHES]
        return Verdict("invalid", "; ".join(breaches)) if breaches else Verdict("unchecked")

    def _in_module(self, bitcode: bytes, may_win: bool) -> list[str]:
        duties, not_inlined = read_module(bitcode)
        # Code may need `always_inline` in ways that no run here shows.
        ignored = sorted(not_inlined - self._not_inlined) if may_win else []
        return [
            *modules.breaches(self._source, duties, lambda: self._expected),
            *(f"it does not inline {name}, which is always_inline" for name in ignored),
        ]

    def _link_for_losers(self) -> Link:
        """A loser is never shipped, so it may keep the calls that the baseline optimises away."""
        if self._source_imports is None:
            unoptimised = compiler_for(self._baseline.benchmark).build(Recipe())
            self._source_imports = objects.imports(unoptimised.code)
        provided = (*self._link.provided, *self._source_imports)
        return dataclasses.replace(self._link, provided=provided)


def read_module(bitcode: bytes) -> tuple[modules.Duties, frozenset[str]]:
    with Module(bitcode) as module:
        return modules.duties(module), left_to_inline(module)
