"""The checks that every built candidate gets, in a search or in the environment."""

from collections.abc import Callable

from cgray.checks.check import Check, Verdict, combined
from cgray.checks.contract.check import ContractCheck
from cgray.checks.contract.images import ImageCheck
from cgray.checks.run import RunCheck
from cgray.compilers.artifact import Artifact
from cgray.programs.image import ImageBenchmark


class BuiltInChecks(Check):
    """They call LLVM, so they belong in a child process."""

    def __init__(self, may_win: Callable[[Artifact, Artifact], bool] | None = None) -> None:
        self._checks: tuple[Check, ...] = ContractCheck(may_win), RunCheck()

    def start(self, baseline: Artifact) -> None:
        if isinstance(baseline.benchmark, ImageBenchmark):
            self._checks = (ImageCheck(),)
        for check in self._checks:
            check.start(baseline)

    def check(self, candidate: Artifact) -> Verdict:
        return combined(check.check(candidate) for check in self._checks)
