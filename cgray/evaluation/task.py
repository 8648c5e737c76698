"""A benchmark, and the terms on which its candidates are judged."""

import dataclasses
import functools
from dataclasses import dataclass, field

from cgray.base.files import digest
from cgray.compilers.artifact import Artifact
from cgray.compilers.parameters import PROFILE
from cgray.compilers.profiles import Profile
from cgray.compilers.recipe import Recipe
from cgray.evaluation.goal import Goal
from cgray.evaluation.objective import MetricObjective
from cgray.evaluation.sampling import Calibration
from cgray.programs.benchmark import Benchmark


@dataclass(frozen=True)
class Limits:
    """For one evaluation."""

    seconds: float = 30.0
    memory_mb: int = 4096


@dataclass(frozen=True)
class Task:
    benchmark: Benchmark
    goal: Goal
    limits: Limits = field(default_factory=Limits)
    offset: float = 0.0
    """From the benchmark's `Survey`."""
    baseline: Artifact | None = None
    """The goal is started on it, which adds to its metrics."""
    calibration: Calibration | None = None
    """For a noisy objective."""
    preparation: str = ""
    """Names the one start of its goal, which the workers' copies must all be from."""
    observations: tuple[str, ...] = ()
    """The names of those that come with each screened candidate."""
    profile: Profile | None = None
    """For `runtime`, if the program could be instrumented."""
    second: "Task | None" = None
    """The same on the input that a gain is confirmed on, if the user gave one."""

    def completed(self, recipe: Recipe) -> Recipe:
        """With the profile itself, in the place of the parameter that asks for it."""
        if not (self.profile and PROFILE in recipe.parameters):
            return recipe
        values = dict(recipe.parameters)
        data = self.profile.data if values.pop(PROFILE) is True else ""
        return dataclasses.replace(recipe, parameters=values, profile=data)

    @functools.cached_property
    def evaluator_key(self) -> str:
        """The same before and after it is prepared, so that LLVM's caches stay warm."""
        goal = self.goal
        return digest(
            self.benchmark.key,
            self.benchmark._types_key,
            goal.screened_by,
            goal.compares,
            self.limits,
        )

    @functools.cached_property
    def key(self) -> str:
        return f"{self.evaluator_key}{self.preparation}{' '.join(self.observations)}"

    def for_evaluator(self) -> "Task":
        """Without the user's code, which has no place in LLVM's process."""
        metric = MetricObjective(self.goal.screened_by)
        goal = Goal(metric.name, metric, self.goal.level, compares=self.goal.compares)
        return Task(self.benchmark, goal, self.limits, self.offset)
