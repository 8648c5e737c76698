"""The checks that every built candidate gets, in a search or in the environment."""

from collections.abc import Callable

from cgray.checks.check import Check, Verdict, combined
from cgray.checks.contract.check import ContractCheck
from cgray.checks.contract.images import ImageCheck
from cgray.checks.emulation.check import EmulationCheck
from cgray.checks.run import RunCheck
from cgray.compilers.artifact import Artifact
from cgray.programs.image import ImageBenchmark


class BuiltInChecks(Check):
    """They call LLVM, so they belong in a child process."""

    def __init__(
        self, may_win: Callable[[Artifact, Artifact], bool] | None = None, *, compares: bool = False
    ) -> None:
        """`compares` asks for the emulator, where the program can't be run."""
        self._run, self._compares = RunCheck(), compares
        self._checks: tuple[Check, ...] = ContractCheck(may_win), self._run
        self._emulation: Check | None = None

    def start(self, baseline: Artifact) -> None:
        if isinstance(benchmark := baseline.benchmark, ImageBenchmark):
            self._checks = ImageCheck(), *[self._run] * benchmark.image.is_timed
        for check in self._checks:
            check.start(baseline)
        if self._compares and not (self._run in self._checks and self._run.can_run):
            self._emulation = EmulationCheck(quick=True)
            self._emulation.start(baseline)

    def check(self, candidate: Artifact) -> Verdict:
        verdict = combined(check.check(candidate) for check in self._checks)
        if verdict.failed or not self._emulation:
            return verdict
        if (emulated := self._emulation.check(candidate)).outcome != "unchecked":
            return emulated
        return Verdict("unchecked", f"{verdict.note}, and {emulated.note}")
