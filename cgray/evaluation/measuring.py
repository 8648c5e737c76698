"""A goal's measurements and its own check, in the child process of a `Tester`."""

import contextlib
import dataclasses
import functools
import json
import math
import numbers
import os
import signal
import socket
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NoReturn

from cachetools import LRUCache

from cgray.base import plugins
from cgray.base.choice import using
from cgray.base.errors import BenchmarkInitError
from cgray.base.shell import CommandResult
from cgray.checks.check import CheckError, Verdict
from cgray.checks.command import CommandCheck
from cgray.compilers.artifact import Artifact
from cgray.evaluation import sampling
from cgray.evaluation.goal import Goal, is_users
from cgray.evaluation.objective import EXECUTED, SCREENED_METRICS, MeasurementError, metric
from cgray.evaluation.outcomes import Measurement
from cgray.evaluation.sampling import Rounds, Sampler, Samples
from cgray.evaluation.task import Task
from cgray.toolchain import machine_lock

MAX_METRICS = 1000
SAMPLES_IN_A_BUDGET = 60
"""How many samples of the baseline `budget.seconds` must have room for."""

_HELD_TASKS = 8
# A noisy metric that is only bounded is the median of this many measurements.
_REPEATS = 5


class Measurer:
    """It keeps each task's objective and check, so that they can remember things."""

    def __init__(self) -> None:
        self._tasks: LRUCache[str, Task] = LRUCache(_HELD_TASKS)
        self._samplers: LRUCache[str, Sampler] = LRUCache(_HELD_TASKS)

    def start_check(self, task: Task) -> tuple[Goal, Verdict]:
        check, baseline = task.goal.check, task.baseline
        assert check and baseline
        with using(task.benchmark.engine), _of_baseline("check", task):
            with _users_code(check, task.goal):
                check.start(baseline)
            verdict = _checked(task.goal, baseline)
            if verdict.failed:
                raise MeasurementError(verdict.note)
        return task.goal, verdict

    def start_objective(self, task: Task, budget: float | None) -> tuple[Task, float]:
        """The task with its baseline measured, and that cost. `budget` is in seconds."""
        goal, baseline = task.goal, task.baseline
        assert baseline
        with (
            using(task.benchmark.engine),
            _of_baseline("measure" if goal.measure else "objective", task),
        ):
            if goal.measure:
                _metrics_in(goal.measure.start(baseline))
            baseline = _with_users_metrics(goal, baseline)
            baseline = _with_image_metrics(goal, baseline)
            for name in sorted({*goal.at_most, *(goal.noisy - {goal.name})}):
                metric(baseline, name)
            with _users_code(goal.objective, goal):
                goal.objective.start(baseline)
                goal.objective.prepare(baseline)
            task = dataclasses.replace(task, baseline=baseline)
            if not goal.objective.noisy:
                return task, _cost(goal, baseline)
            with machine_lock.timing():
                calibration = sampling.calibrate(functools.partial(_sample, goal), baseline)
        _require_room(task, calibration, budget)
        return dataclasses.replace(task, calibration=calibration), calibration.cost

    def check(self, task: Task, candidate: Artifact) -> Verdict:
        goal = self._hold(task).goal
        with using(task.benchmark.engine), machine_lock.compiling(goal.objective.noisy):
            return _checked(goal, candidate)

    def measure(self, task: Task, candidate: Artifact) -> Measurement:
        """A noisy objective's cost is left at 0, for `sample` to find."""
        goal = self._hold(task).goal
        with using(task.benchmark.engine), machine_lock.compiling(goal.objective.noisy):
            candidate = _with_executed(goal, _with_users_metrics(goal, candidate))
            if goal.objective.noisy:
                return Measurement(0.0, candidate.metrics)
            with _users_code(goal.objective, goal):
                goal.objective.prepare(candidate)
            return Measurement(_cost(goal, candidate), candidate.metrics)

    def sample(self, task: Task, candidates: Sequence[Artifact], plan: Rounds) -> list[Samples]:
        task, end = self._hold(task), time.monotonic() + plan.seconds
        assert task.baseline and task.calibration
        if task.key not in self._samplers:
            measure = functools.partial(_sample_or_refuse, task)
            self._samplers[task.key] = Sampler(measure, task.baseline, task.calibration)
        entrants = [(candidate, Samples()) for candidate in candidates]
        with using(task.benchmark.engine):
            with machine_lock.compiling():
                for candidate, samples in [(task.baseline, Samples()), *entrants]:
                    try:
                        with _users_code(task.goal.objective, task.goal):
                            task.goal.objective.prepare(candidate)
                    except MeasurementError as error:
                        samples.status, samples.error = error.status, error.message
            with machine_lock.timing():
                self._samplers[task.key].sample(entrants, plan, end)
        return [samples for _, samples in entrants]

    def _hold(self, task: Task) -> Task:
        return self._tasks.setdefault(task.key, task)


def _checked(goal: Goal, candidate: Artifact) -> Verdict:
    assert goal.check
    with _users_code(goal.check, goal):
        verdict = goal.check.check(candidate)
    if not isinstance(verdict, Verdict):
        raise MeasurementError(f"check() must give a Verdict, not {verdict!r:.100}", "invalid")
    return verdict


def _cost(goal: Goal, candidate: Artifact) -> float:
    with _users_code(goal.objective, goal):
        cost = goal.objective.cost(candidate)
    if not _is_number(cost) or cost < 0 or (goal.objective.noisy and not cost):
        wanted = "above 0" if goal.objective.noisy else "of 0 or more"
        problem = f"its {goal.name} is {cost!r:.100}, and must be a finite number {wanted}"
        raise MeasurementError(problem, "invalid")
    return float(cost)


def _sample(goal: Goal, candidate: Artifact) -> Measurement:
    if goal.measure and not goal.checks_itself:
        measured = _metrics_in(goal.measure.run(candidate))
        candidate = dataclasses.replace(candidate, metrics={**candidate.metrics, **measured})
    return Measurement(_cost(goal, candidate), candidate.metrics)


def _sample_or_refuse(task: Task, candidate: Artifact) -> Measurement:
    if candidate is not task.baseline:
        return _sample(task.goal, candidate)
    try:
        return _sample(task.goal, candidate)
    except MeasurementError as error:
        raise CheckError(
            f"The untuned build of {task.benchmark} can no longer be measured on "
            f"{socket.gethostname()}: {error}\nPut that right, then continue with resume=true."
        ) from None


def _with_image_metrics(goal: Goal, baseline: Artifact) -> Artifact:
    """The baseline with all that `at_most` needs of an image. Raises `CheckError`."""
    if goal.is_for_image and "stack" in goal.at_most and "stack" not in baseline.metrics:
        raise CheckError(
            f"at_most.stack can't be used, as the stack of {baseline.benchmark} can't be measured. "
            "That needs an image that is not stripped, for Arm, AArch64, RISC-V or x86-64, and "
            "the toolchain's GNU objdump."
        )
    try:
        return _with_executed(goal, baseline)
    except MeasurementError as error:
        problem = f"executed can't be counted for the untuned build of {baseline.benchmark}"
        raise CheckError(f"{problem}: {error}") from None


def _with_executed(goal: Goal, candidate: Artifact) -> Artifact:
    """With the instructions that the check runs, unless `measure` gave a metric of that name."""
    if not goal.counts_executed or (goal.measure and EXECUTED in candidate.metrics):
        return candidate
    assert isinstance(goal.check, CommandCheck)
    instructions, finished = goal.check.count(candidate)
    if finished.failure:
        raise MeasurementError(finished.failure, "timeout" if finished.timed_out else "crash")
    if instructions is None:
        raise MeasurementError(
            "the check starts no QEMU that can count instructions. Use a QEMU that supports "
            "plugins, which a static one does not, and name qemu-system-* without its folder.",
            "invalid",
        )
    return dataclasses.replace(candidate, metrics={**candidate.metrics, EXECUTED: instructions})


def _with_users_metrics(goal: Goal, candidate: Artifact) -> Artifact:
    if not goal.measure:
        return candidate
    repeats = _REPEATS if goal.noisy & goal.at_most.keys() else 1
    runs = [_metrics_in(goal.measure.run(candidate)) for _ in range(repeats)]
    medians = {name: statistics.median(x[name] for x in runs if name in x) for name in runs[0]}
    return dataclasses.replace(candidate, metrics={**candidate.metrics, **medians})


def _metrics_in(finished: CommandResult) -> Mapping[str, float]:
    if finished.failure:
        raise MeasurementError(finished.failure, "timeout" if finished.timed_out else "crash")
    line = finished.output.strip().rpartition("\n")[2].removeprefix("\ufeff")
    try:
        found = json.loads(line, parse_int=float)
    except (ValueError, RecursionError):
        found = None
    if not (isinstance(found, dict) and all(map(_is_number, found.values()))):
        problem = f"measure's last line is not a JSON object of finite numbers: {line[:200]!r}"
    elif taken := sorted(found.keys() & SCREENED_METRICS.keys()):
        problem = f"measure gives {taken[0]}, which is the name of a built-in metric"
    elif len(found) > MAX_METRICS or not all(name.isprintable() for name in found):
        problem = f"measure may give at most {MAX_METRICS:,} metrics, with printable names"
    else:
        return found
    raise MeasurementError(problem, "invalid")


def _is_number(value: object) -> bool:
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        return False
    with contextlib.suppress(OverflowError):
        return math.isfinite(value)
    return False


def _require_room(task: Task, calibration: sampling.Calibration, budget: float | None) -> None:
    each = calibration.quickest
    if task.goal.objective.unit.startswith("seconds"):  # Its cost leaves out the wait for a core.
        each = min(each, calibration.cost)
    if budget and budget < SAMPLES_IN_A_BUDGET * each:
        raise BenchmarkInitError(
            f"objective={task.goal.name} can't sample {task.benchmark}: a run takes {each:.2g} s, "
            f"so budget.seconds={budget:g} is too short to confirm a gain. Give at least "
            f"{math.ceil(1.25 * SAMPLES_IN_A_BUDGET * each)}, or less input."
        )


@contextlib.contextmanager
def _of_baseline(what: str, task: Task) -> Iterator[None]:
    try:
        yield
    except MeasurementError as error:
        problem = f"The {what} fails on the untuned build of {task.benchmark}: {error}"
        raise CheckError(problem) from None


@contextlib.contextmanager
def _users_code(plugin: object, goal: Goal) -> Iterator[None]:
    """Its exceptions, and its taking too long, become a `MeasurementError`."""
    if not is_users(plugin):
        yield
        return
    name = type(plugin).__name__

    def give_up(*_: object) -> NoReturn:
        raise MeasurementError(f"{name} ran for more than {goal.seconds:g} s", "timeout")

    with contextlib.suppress(OSError):
        os.chdir(goal.directory)
    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, goal.seconds)
    try:
        yield
    except MeasurementError:
        raise
    except (Exception, SystemExit) as error:
        raise MeasurementError(plugins.failure(name, error)) from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
