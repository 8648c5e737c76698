"""Running built candidates: a user's check, measurements and timings."""

import dataclasses
import math
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar, TypeVarTuple

from cgray.base.errors import CgrayError
from cgray.base.isolation import Child, ChildDied
from cgray.checks.check import Verdict, combined
from cgray.evaluation.builds import Build
from cgray.evaluation.goal import Goal
from cgray.evaluation.measuring import Measurer
from cgray.evaluation.objective import MeasurementError
from cgray.evaluation.sampling import Rounds, Samples
from cgray.evaluation.task import Task

R = TypeVar("R")
Args = TypeVarTuple("Args")


class Tester:
    """It runs one thing at a time, in a child process, where no other thread can delay a clock.

    `close` may be called from any thread.
    """

    __test__ = False

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._child: Child[Measurer] | None = None
        self._closed = False

    def start_check(self, task: Task) -> tuple[Goal, Verdict]:
        """The goal with its check started, and the baseline's verdict. Raises `CheckError`."""
        return self._set_up(Measurer.start_check, task)

    def start_objective(self, task: Task, budget: float | None) -> tuple[Task, float]:
        """The task with its baseline measured, and that cost. `budget` is in seconds."""
        return self._set_up(Measurer.start_objective, task, budget)

    def check(self, task: Task, build: Build) -> Build:
        """With the verdict of the user's check."""
        try:
            verdict = self._call(Measurer.check, task, build.artifact(task.benchmark))
        except MeasurementError as error:
            return build.failed(error.status, error.message)
        return build.judged(combined([build.verdict, verdict]))

    def measure(self, task: Task, build: Build) -> Build:
        """With its metrics, and its cost unless that is noisy."""
        try:
            cost, metrics = self._call(Measurer.measure, task, build.artifact(task.benchmark))
        except MeasurementError as error:
            return build.failed(error.status, error.message)
        measured = dataclasses.replace(build.evaluation, cost=cost, metrics=metrics)
        return dataclasses.replace(build, evaluation=measured)

    def sample(self, task: Task, builds: Sequence[Build], plan: Rounds) -> list[Samples]:
        candidates = [build.artifact(task.benchmark) for build in builds]
        try:
            return self._call(Measurer.sample, task, candidates, plan)
        except MeasurementError as error:
            return [Samples(status=error.status, error=error.message) for _ in builds]

    def close(self) -> None:
        self._closed = True
        if child := self._child:
            child.close()

    def _set_up(self, method: Callable[[Measurer, Task, *Args], R], task: Task, *args: *Args) -> R:
        try:
            return self._call(method, task, *args)
        except MeasurementError as error:
            raise CgrayError(f"Could not set up {task.benchmark}: {error}.") from None

    def _call(self, method: Callable[[Measurer, Task, *Args], R], task: Task, *args: *Args) -> R:
        """A process that dies twice on one call is taken to have died of it."""
        with self._turn:
            for _ in range(2):
                try:
                    if not (self._child and self._child.alive):
                        self._child = Child(Measurer)
                    if self._closed:
                        self._child.close()
                    # Each link and run has its own limit, and a wait for the machine has none.
                    return self._child.call(method, task, *args, timeout=math.inf)
                except ChildDied:
                    if self._closed:
                        raise CgrayError("The check or measurement was stopped.") from None
        raise MeasurementError("the process that measured it ended")
