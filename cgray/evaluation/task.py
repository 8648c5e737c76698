"""A benchmark, and the terms on which its candidates are judged."""

import functools
from dataclasses import dataclass, field

from cgray.base.files import digest
from cgray.checks.command import Check
from cgray.evaluation.timing import Pace
from cgray.programs.benchmark import Benchmark
from cgray.toolchain.clang import Level

LEVELS: dict[str, Level] = {"instructions": "Oz", "size": "Oz", "runtime": "O3"}
"""Each objective's baseline."""


@dataclass(frozen=True)
class Limits:
    """For one evaluation."""

    seconds: float = 30.0
    memory_mb: int = 4096


@dataclass(frozen=True)
class Task:
    benchmark: Benchmark
    objective: str
    limits: Limits = field(default_factory=Limits)
    offset: float = 0.0
    """From the benchmark's `Survey`."""
    pace: Pace | None = None
    """For `runtime`. A `Stopwatch` gives those costs, and the evaluator counts instructions."""
    check: Check | None = None
    """The user's own, which a `Lane` runs on each build."""

    @functools.cached_property
    def key(self) -> str:
        return digest(self.benchmark.key, self.objective, self.limits)
