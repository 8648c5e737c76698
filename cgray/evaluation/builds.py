"""Candidates that were replayed from clean input, with their objects."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from cgray.checks.check import Verdict
from cgray.compilers.artifact import Artifact
from cgray.compilers.compiler import Space
from cgray.compilers.parameters import Parameter
from cgray.compilers.recipe import Recipe
from cgray.evaluation.outcomes import Evaluation, Status
from cgray.programs.benchmark import Benchmark
from cgray.toolchain.link_map import Relink


@dataclass(frozen=True)
class Build:
    """A recipe replayed from clean input, verified, compiled and checked."""

    evaluation: Evaluation
    validation: Literal["passed", "compared", "unchecked"] = "unchecked"
    note: str = ""
    """Why it is unchecked, or why the check is weak."""
    bitcode: bytes = field(default=b"", repr=False)
    code: bytes = field(default=b"", repr=False)
    """The object."""
    coverage: float | None = None
    hot_state: str = ""
    """With a profile: builds that share it are taken to run equally fast."""
    relink: Relink | None = field(default=None, repr=False)

    @property
    def verdict(self) -> Verdict:
        return Verdict(self.validation, self.note, self.coverage)

    @property
    def is_ok(self) -> bool:
        return self.evaluation.status == "ok"

    @property
    def instructions(self) -> int | None:
        """Of LLVM IR, so None for GCC."""
        count = (self.evaluation.metrics or {}).get("instructions")
        return None if count is None else int(count)

    @property
    def size(self) -> int:
        return int((self.evaluation.metrics or {}).get("size", 0))

    def artifact(self, benchmark: Benchmark) -> Artifact:
        recipe, metrics = self.evaluation.recipe, self.evaluation.metrics or {}
        return Artifact(benchmark, recipe, self.bitcode, self.code, metrics, _relink=self.relink)

    def judged(self, verdict: Verdict) -> "Build":
        if verdict.outcome in ("miscompile", "invalid"):
            return self.failed(verdict.outcome, verdict.note)
        return dataclasses.replace(
            self, validation=verdict.outcome, note=verdict.note, coverage=verdict.coverage
        )

    def failed(self, status: Status, error: str) -> "Build":
        return Build(Evaluation(self.evaluation.recipe, status, error=error))


class Alternative(NamedTuple):
    """One of the compilers that may build a benchmark."""

    baseline: Recipe
    space: Space
    parameters: Mapping[str, Parameter]


@dataclass(frozen=True)
class Survey:
    """A benchmark before any search."""

    initial: Build
    baseline: Build
    offset: float = 0.0
    """What to add to a screening cost so that the baseline's equals its real one."""
    space: Space = field(default_factory=Space)
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    """Those that the key `parameters` chose."""
    alternatives: tuple[Alternative, ...] = ()
    starts: tuple[Recipe, ...] = ()
