"""The class that each Ray actor runs. It is a plain class, and works without Ray too."""

import dataclasses
import time
from collections.abc import Sequence
from typing import Any

from cachetools import LRUCache

from cgray.base.choice import BUNDLED, using
from cgray.checks.command import Checker
from cgray.cluster.launch import restore_home
from cgray.compilers.recipe import Recipe
from cgray.env.remote import EnvironmentHost
from cgray.evaluation.outcomes import Build, Evaluation, Survey
from cgray.evaluation.supervisor import HELD_TASKS, Supervisor
from cgray.evaluation.task import Limits, Task
from cgray.evaluation.timing import Heat, Laps, Pace, Stopwatch
from cgray.llvm.versions import identity
from cgray.programs.benchmark import Benchmark
from cgray.programs.program import Program
from cgray.toolchain import machine_lock

# A batch is cut short after this long, so that its other candidates can go to idle workers.
_BATCH_SECONDS = 0.5


class NotHeld(Exception):
    """The worker was given only a task's key, and needs the task."""


class Worker(EnvironmentHost):
    """LLVM runs in its child process, so a crash replaces that, and the actor lives on."""

    def __init__(self) -> None:
        restore_home()
        super().__init__()
        self._supervisor = Supervisor()
        self._checker = Checker()
        self._stopwatch = Stopwatch()
        self._tasks: LRUCache[str, Task] = LRUCache(HELD_TASKS)
        self._deadlines: LRUCache[str, float] = LRUCache(64)

    def identity(self, engine: str = BUNDLED) -> dict[str, str]:
        with using(engine):
            found = identity()
        self._supervisor.start(engine, Limits())
        return found

    def compile(self, program: Program) -> Benchmark:
        with machine_lock.compiling(program.level):
            return program.compile()

    def survey(self, task: Task | str) -> Survey:
        task = self._hold(task)
        with machine_lock.compiling(task.benchmark.level):
            survey = self._supervisor.survey(task)
        self._tasks[task.key] = dataclasses.replace(task, offset=survey.offset)
        return survey

    def screen(
        self, task: Task | str, recipes: Sequence[Recipe], lane: str, seconds_left: float
    ) -> tuple[list[Evaluation], float]:
        """The first few recipes' scores, and the seconds that they took."""
        start = time.monotonic()
        # This batch may have queued behind a slow one, which knew the deadline better.
        deadline = min(start + seconds_left, self._deadlines.get(lane, float("inf")))
        self._deadlines[lane] = deadline
        task = self._hold(task)
        with machine_lock.compiling(task.benchmark.level):
            start = time.monotonic()
            done = self._supervisor.screen(task, recipes, _BATCH_SECONDS, deadline - start)
        return done, time.monotonic() - start

    def build(self, task: Task | str, recipe: Recipe, *options: Any) -> Build:
        task = self._hold(task)
        with machine_lock.compiling(task.benchmark.level):
            return self._supervisor.build(task, recipe, *options)

    def calibrate(self, task: Task | str, code: bytes, budget: float | None) -> Pace:
        return self._stopwatch.calibrate(self._hold(task).benchmark, code, budget)

    def time(self, task: Task | str, heat: Heat) -> list[Laps]:
        return self._stopwatch.time(self._hold(task).benchmark, heat)

    def check(self, task: Task | str, method: str, *args: Any) -> Any:
        benchmark = self._hold(task).benchmark
        with machine_lock.compiling(benchmark.level):
            return getattr(self._checker, method)(benchmark, *args)

    def retire(self) -> None:
        self._checker.close()
        self._supervisor.close()
        self._stopwatch.close()

    def _hold(self, task: Task | str) -> Task:
        if isinstance(task, Task):
            self._tasks[task.key] = task
            return task
        if task not in self._tasks:
            raise NotHeld
        return self._tasks[task]
