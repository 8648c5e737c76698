"""Evaluators in a child process, so that an abort, hang or leak costs one logged failure."""

import functools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from cachetools import LRUCache

from cgray.base.choice import using
from cgray.base.errors import BenchmarkInitError, CgrayError
from cgray.base.isolation import Child, ChildDied
from cgray.compilers.profiles import Profile
from cgray.compilers.recipe import Recipe
from cgray.evaluation.builds import Build, Survey
from cgray.evaluation.evaluator import Evaluator
from cgray.evaluation.outcomes import Evaluation
from cgray.evaluation.task import Limits, Task

R = TypeVar("R")

HELD_TASKS = 4
# Set-up is no candidate's fault, and on a new machine it may have to build libc++.
_SET_UP_SECONDS = 1800.0
# A build also generates code, links, and runs the program and its reference.
_BUILD_EXTRA_SECONDS = 180.0
_GRACE_SECONDS = 0.5


class _Evaluators:
    """The child's side."""

    def __init__(self) -> None:
        self._evaluators: LRUCache[str, Evaluator] = LRUCache(HELD_TASKS)

    def holds(self, key: str) -> bool:
        return self._evaluators.get(key) is not None

    def load(self, task: Task) -> None:
        self._evaluators[task.evaluator_key] = Evaluator(task)

    def set_up(self, key: str, step: Callable[[Evaluator], R]) -> R:
        return step(self._evaluators[key])

    def build(self, key: str, recipe: Recipe, check: bool) -> Build:
        return self._evaluators[key].build(recipe, check)

    def screen(
        self, key: str, recipes: Sequence[Recipe], seconds: float, observations: Sequence[str]
    ) -> Iterator[Evaluation]:
        deadline = time.monotonic() + seconds
        for recipe in recipes:
            yield self._evaluators[key].screen(recipe, observations)
            if time.monotonic() > deadline:
                return


class Supervisor:
    """Not thread-safe."""

    def __init__(self) -> None:
        self._child: Child[_Evaluators] | None = None
        self._closed = False
        self._memory = 0
        self._key = self._engine = ""
        self._options: tuple[str, ...] = ()

    def __enter__(self) -> "Supervisor":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """For good, so that a call on another thread ends too, and is not retried."""
        self._closed = True
        if self._child:
            self._child.close()

    def survey(self, task: Task, parameters: tuple[str, ...] = ()) -> Survey:
        survey = self._set_up(task, functools.partial(Evaluator.survey, parameters=parameters))
        for name, build in (("input", survey.initial), ("baseline", survey.baseline)):
            if build.evaluation.status != "ok":
                problem = build.evaluation.error
                raise BenchmarkInitError(f"The {name} of {task.benchmark} failed: {problem}")
        return survey

    def profile(self, task: Task) -> Profile | str:
        """Or the reason why it has none."""
        try:
            return self._set_up(task, Evaluator.profile)
        except BenchmarkInitError as error:
            return str(error)

    def screen(
        self,
        task: Task,
        recipes: Sequence[Recipe],
        seconds: float = float("inf"),
        cutoff: float = float("inf"),
    ) -> list[Evaluation]:
        """Score recipes in order, stopping early after `seconds`.

        One that is still running after `cutoff` seconds is abandoned, and not blamed.
        """
        done: list[Evaluation] = []
        start, suspect = time.monotonic(), -1
        while len(done) < len(recipes):
            spent = time.monotonic() - start
            if spent >= cutoff or (done and spent >= seconds):
                break
            timeout = min(task.limits.seconds, cutoff - spent + _GRACE_SECONDS)
            args = task.evaluator_key, recipes[len(done) :], min(seconds, cutoff) - spent
            try:
                for evaluation in self._holding(task).stream(
                    _Evaluators.screen, *args, task.observations, timeout=timeout
                ):
                    done.append(evaluation)  # One by one, so that a death keeps the rest.
            except ChildDied as death:
                if death.cause == "timeout" and timeout < task.limits.seconds:
                    break
                if _is_conclusive(death) or suspect == len(done):
                    done.append(_failure(recipes[len(done)], death))
                else:
                    suspect = len(done)
        return done

    def build(self, task: Task, recipe: Recipe, check: bool = True) -> Build:
        timeout = task.limits.seconds + (_BUILD_EXTRA_SECONDS if check else 0)
        for last_try in (False, True):
            if check:
                self._set_up(task, Evaluator.prepare_checks)
            try:
                child = self._holding(task)
                return child.call(
                    _Evaluators.build, task.evaluator_key, recipe, check, timeout=timeout
                )
            except ChildDied as death:
                if _is_conclusive(death) or last_try:
                    return Build(_failure(recipe, death))
        raise AssertionError

    def _set_up(self, task: Task, step: Callable[[Evaluator], R], tries: int = 2) -> R:
        try:
            return self._holding(task).call(
                _Evaluators.set_up, task.evaluator_key, step, timeout=_SET_UP_SECONDS
            )
        except ChildDied as death:
            if _is_conclusive(death) or tries == 1:
                raise BenchmarkInitError(f"Could not set up {task.benchmark}: {death}") from None
        return self._set_up(task, step, tries - 1)

    def start(
        self, engine: str, limits: Limits, options: tuple[str, ...] = ()
    ) -> Child[_Evaluators]:
        """Have a process ready, which otherwise costs the first candidate a moment."""
        memory = limits.memory_mb << 20
        # LLVM reads a few options, such as -regalloc, once in a process, so no reset undoes them.
        child = self._child if (self._engine, self._options) == (engine, options) else None
        # Replacing a process that is half full keeps leaks from being blamed on a candidate.
        if not (
            child and child.alive and memory == self._memory and child.resident_bytes() < memory / 2
        ):
            if self._closed:
                raise CgrayError("The worker was retired.")
            if self._child:
                self._child.close()
            with using(engine):
                self._child = child = Child(_Evaluators, memory=memory)
            self._memory, self._key, self._engine = memory, "", engine
            self._options = options
        return child

    def _holding(self, task: Task) -> Child[_Evaluators]:
        child = self.start(task.benchmark.engine, task.limits, task.benchmark.target.options)
        if self._key != task.evaluator_key:
            if not child.call(_Evaluators.holds, task.evaluator_key, timeout=_SET_UP_SECONDS):
                child.call(_Evaluators.load, task.for_evaluator(), timeout=_SET_UP_SECONDS)
            self._key = task.evaluator_key
        return child


def _is_conclusive(death: ChildDied) -> bool:
    """A kill from outside, or a want of memory, must recur in a new process to be blamed."""
    return death.cause in ("crash", "timeout")


def _failure(recipe: Recipe, death: ChildDied) -> Evaluation:
    # Only the kernel's out-of-memory killer picks on the same candidate twice.
    return Evaluation(recipe, "oom" if death.cause == "killed" else death.cause, error=str(death))
