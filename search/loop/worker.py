"""The class that each Ray actor of a search runs. It works without Ray too."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, TypeVar

from cgray.base.choice import using
from cgray.cluster.dispatch import BaseWorker
from cgray.compilers.profiles import Profile, hot_state
from cgray.compilers.recipe import Recipe
from cgray.evaluation.builds import Build, Survey
from cgray.evaluation.outcomes import Evaluation
from cgray.evaluation.supervisor import Supervisor
from cgray.evaluation.task import Limits, Task
from cgray.evaluation.tester import Tester
from cgray.llvm.versions import identity
from cgray.programs.benchmark import Benchmark
from cgray.programs.program import Program
from cgray.toolchain import machine_lock

R = TypeVar("R")

# A batch is cut short after this long, so that its other candidates can go to idle workers.
_BATCH_SECONDS = 0.5


class Worker(BaseWorker):
    """LLVM runs in its child process, so a crash replaces that, and the actor lives on."""

    def __init__(self) -> None:
        super().__init__()
        self._supervisor, self._tester = Supervisor(), Tester()

    def identity(self, engine: str, compilers: Sequence[str]) -> dict[str, str]:
        with using(engine):
            found = identity(compilers)
        self._supervisor.start(engine, Limits())
        return found

    def compile(self, _: None, program: Program, is_timed: bool) -> Benchmark:
        with machine_lock.compiling(is_timed):
            return program.compile()

    def survey(self, task: Task, parameters: tuple[str, ...]) -> Survey:
        with _compiling(task):
            return self._supervisor.survey(task, parameters)

    def screen(self, task: Task, recipes: Sequence[Recipe], seconds: float) -> list[Evaluation]:
        """The first few recipes' scores."""
        deadline = time.monotonic() + seconds
        with _compiling(task):
            left = deadline - time.monotonic()
            whole = list(map(task.completed, recipes))
            scores = self._supervisor.screen(task, whole, _BATCH_SECONDS, left)
        return list(map(_as_asked, scores, recipes)) if task.profile else scores

    def build(self, task: Task, recipe: Recipe, check: bool) -> Build:
        with _compiling(task):
            build = self._supervisor.build(task, task.completed(recipe), check)
        if not task.profile:
            return build
        state = hot_state(build.artifact(task.benchmark), task.profile.cold)
        return replace(build, evaluation=_as_asked(build.evaluation, recipe), hot_state=state)

    def profile(self, task: Task) -> Profile | str:
        with _compiling(task):
            return self._supervisor.profile(task)

    def test(self, task: Task, method: Callable[..., R], args: tuple[Any, ...]) -> R:
        """Call a method of `Tester`."""
        return method(self._tester, task, *args)

    def close(self) -> None:
        self._tester.close()
        self._supervisor.close()


def _as_asked(told: Evaluation, recipe: Recipe) -> Evaluation:
    return replace(told, recipe=recipe)


def _compiling(task: Task) -> AbstractContextManager[None]:
    return machine_lock.compiling(task.goal.objective.noisy)
