"""What a search minimises, and what else its winner must satisfy."""

import copy
import dataclasses
import math
import os
import pickle
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from cgray.base import plugins
from cgray.base.errors import UsageError, unknown
from cgray.base.files import digest
from cgray.base.shell import DEFAULT_SECONDS, ShellCommand
from cgray.checks.check import Check
from cgray.checks.command import PLACEHOLDER, CandidateCommand, CommandCheck
from cgray.checks.emulation.check import EmulationCheck
from cgray.evaluation.builds import Build
from cgray.evaluation.objective import (
    EXECUTED,
    SCREENED_METRICS,
    Executed,
    MetricObjective,
    Objective,
)
from cgray.evaluation.runtime import Runtime
from cgray.toolchain.clang import Level

T = TypeVar("T")

BUILT_IN: dict[str, Objective] = {
    **{name: MetricObjective(name) for name in SCREENED_METRICS},
    "runtime": Runtime(),
}
_LEVELS: dict[str, Level] = {"Oz": "Oz", "O3": "O3", "Os": "Oz"}
"""GCC's -Os stands where clang's -Oz does."""
IMAGE_METRICS = ("ram", "stack", EXECUTED)
"""The metrics that a linked image has beside `size`."""


class Input(NamedTuple):
    """As the fields of `Execution`."""

    args: tuple[str, ...]
    stdin: bytes
    inputs: Mapping[str, bytes]


@dataclass(frozen=True)
class Goal:
    name: str
    """The objective's, as it is logged."""
    objective: Objective
    level: Level
    check: Check | None = None
    """The user's own. It follows the built-in checks."""
    measure: CandidateCommand | None = None
    at_most: Mapping[str, float] = field(default_factory=dict)
    """The most that each metric may be, as a multiple of the baseline's."""
    noisy: frozenset[str] = frozenset()
    """Metrics that vary from one measurement to the next."""
    is_local: bool = False
    """Whether the user's check and measurements run only on the submitting machine."""
    seconds: float = DEFAULT_SECONDS
    """The limit for one call of the user's code."""
    directory: str = field(default_factory=os.getcwd)
    """Where the user's code runs, on the machines that have this folder."""
    is_for_image: bool = False
    """Whether the candidates are linked images, which have `IMAGE_METRICS`."""
    compares: bool = True
    """Whether the emulator checks a program that can't be run."""
    second_input: Input | None = None
    """What a gain in `runtime` is confirmed on."""

    @classmethod
    def of(
        cls,
        objective: str | Objective = "instructions",
        *,
        check: str | Check = "",
        measure: str = "",
        at_most: Mapping[str, float] | None = None,
        noisy: Collection[str] = (),
        baseline: str = "",
        check_local: bool = False,
        compare: bool = True,
        check_seconds: float = DEFAULT_SECONDS,
        image: str = "",
    ) -> "Goal":
        """From the keys of these names. A `check` without `{}` is a project's, and is left out."""
        if measure and PLACEHOLDER not in measure:
            raise UsageError('measure needs {} where the built file goes, as in "./energy.sh {}".')
        name = objective if isinstance(objective, str) else plugins.name_of(objective)
        chosen = _objective(objective, is_measured=bool(measure), is_noisy=name in noisy)
        if (level := _LEVELS.get(baseline.lstrip("-") or chosen.baseline)) is None:
            raise unknown("baseline", baseline or chosen.baseline, _LEVELS, "Choose Oz or O3.")
        _require_metrics(
            at_most or {}, set(noisy) - {name}, is_measured=bool(measure), is_for_image=bool(image)
        )
        if check_local and not (check or measure or name not in BUILT_IN):
            raise UsageError("check_local=true needs check=, measure= or an objective of your own.")
        seconds = float(check_seconds)
        own_check = _check(check, seconds)
        goal = cls(
            name,
            chosen,
            level,
            own_check,
            CandidateCommand(ShellCommand("measure", measure, seconds)) if measure else None,
            dict(at_most or {}),
            frozenset(noisy),
            check_local,
            seconds,
            is_for_image=bool(image),
            compares=compare and not isinstance(own_check, CommandCheck | EmulationCheck),
        )
        if EXECUTED in (name, *goal.at_most) and not (goal.counts_executed or measure):
            key = "objective=" if name == EXECUTED else "at_most."
            raise UsageError(
                f"{key}executed counts the instructions that the check runs under QEMU, so it "
                'needs a check with {} where the built file goes, as in check="qemu-arm {}".'
            )
        return goal

    @classmethod
    def stored(cls, name: str, level: Level) -> "Goal":
        """For replaying a stored run, which never imports or runs a user's own objective."""
        return cls(name, BUILT_IN.get(name) or MetricObjective(name), level)

    @property
    def screened_by(self) -> str:
        """The metric that stands for the cost, or nothing if each object must be measured."""
        return self.objective._screened_by

    @property
    def checks_itself(self) -> bool:
        """Whether taking a cost runs the program and compares what it does."""
        return isinstance(self.objective, Runtime)

    @property
    def counts_executed(self) -> bool:
        """Whether the goal needs the instructions that the check runs under QEMU."""
        is_wanted = isinstance(self.objective, Executed) or (
            self.is_for_image and EXECUTED in self.at_most
        )
        return is_wanted and isinstance(self.check, CommandCheck)

    @property
    def runs_commands(self) -> bool:
        """Whether some of a candidate's metrics come from running a command of the user's."""
        return bool(self.measure) or self.counts_executed

    @property
    def is_measured(self) -> bool:
        """Whether a `Tester` must take the baseline's cost or metrics, or see that it has them."""
        needs_stack = self.is_for_image and "stack" in self.at_most
        return self.runs_commands or needs_stack or not self.screened_by

    @property
    def measures_locally(self) -> bool:
        """The built-in objectives stay on the workers, unless they come with a user's command."""
        return self.is_local and (self.runs_commands or is_users(self.objective))

    def state(self, build: Build) -> str:
        """Builds that share this are measured once. Two modules may give the same object."""
        if is_users(self.objective) or "instructions" in self.at_most:
            return digest(build.code, build.instructions)[:16]
        return digest(build.code)[:16]

    def excess(self, metrics: Mapping[str, float], baseline: Mapping[str, float]) -> str:
        """How a candidate's metrics break `at_most`, or nothing."""
        for name, multiple in self.at_most.items():
            if (value := metrics.get(name)) is None:
                return f"it has no metric {name}"
            if value > baseline[name] + (multiple - 1) * abs(baseline[name]):
                limit = f"at_most.{name}={multiple:g} times the baseline's {baseline[name]:.10g}"
                return f"its {name} is {value:.10g}, which is over {limit}"
        return ""

    def __reduce__(self) -> tuple[Any, ...]:
        """Users' classes go by value, as a worker's child may be unable to import them."""
        values = tuple(getattr(self, x.name) for x in dataclasses.fields(self))
        if not (is_users(self.objective) or is_users(self.check)):
            return Goal, values
        import cloudpickle

        try:
            return _from_bytes, (cloudpickle.dumps(values),)
        except (pickle.PicklingError, TypeError) as error:
            names = (type(x).__name__ for x in (self.objective, self.check) if is_users(x))
            raise UsageError(
                f"{' or '.join(names)} can't be pickled for the workers: {error}."
            ) from None


def is_users(plugin: object) -> bool:
    return plugin is not None and not type(plugin).__module__.startswith("cgray.")


def _from_bytes(data: bytes) -> Goal:
    return Goal(*pickle.loads(data))


def _objective(given: str | Objective, *, is_measured: bool, is_noisy: bool) -> Objective:
    if isinstance(given, str) and given in BUILT_IN:
        if is_noisy and not BUILT_IN[given].noisy:
            raise UsageError(f"{given} is exact, so it can't be in noisy=.")
        return BUILT_IN[given]
    if given == EXECUTED and not is_measured:  # With `measure`, it may be the user's own metric.
        return Executed()
    if isinstance(given, str) and not plugins.is_class_name(given):
        if not is_measured:
            known = [*BUILT_IN, EXECUTED]
            advice = "For a metric of your own give measure=, or name a class as package:Class."
            raise unknown("objective", given, known, f"Choose from {', '.join(known)}. {advice}")
        return MetricObjective(given, noisy=is_noisy)
    made = _instance(given, Objective, "cgray.Objective")  # type: ignore[type-abstract]
    if is_noisy:
        made = copy.copy(made)
        object.__setattr__(made, "noisy", True)  # It may be a frozen dataclass.
    return made


def _check(given: str | Check, seconds: float) -> Check | None:
    if isinstance(given, str) and not plugins.is_class_name(given):
        command = ShellCommand("check", given, seconds)
        return CommandCheck(command) if PLACEHOLDER in given else None
    return _instance(given, Check, "cgray.Check")  # type: ignore[type-abstract]


def _instance(given: str | T, base: type[T], shown_as: str) -> T:
    if isinstance(given, base):
        return given
    if not isinstance(given, str):
        raise TypeError(f"Expected a name or an instance of {shown_as}, not {given!r}.")
    try:
        return plugins.find_class(given, base, shown_as)()
    except TypeError as error:
        raise UsageError(f"Could not make {given} with no arguments: {error}.") from None


def _require_metrics(
    at_most: Mapping[str, float], noisy: set[str], *, is_measured: bool, is_for_image: bool
) -> None:
    for name, limit in at_most.items():
        if not 1 <= limit < math.inf:
            raise UsageError(
                f"at_most.{name} must be 1 or more, not {limit:g}: it is a multiple of the "
                "baseline's, and the baseline is the result if nothing beats it."
            )
    built_in = [*SCREENED_METRICS, *(IMAGE_METRICS if is_for_image else ())]
    if not is_measured and (others := {*at_most, *noisy}.difference(built_in)):
        if (name := min(others)) in IMAGE_METRICS and name in at_most:
            raise UsageError(
                f"at_most.{name} limits a linked image, so it needs cgray tune with build= and "
                "image=. For a metric of your own with that name, give measure=."
            )
        raise unknown("metric", name, built_in, "Others come from measure=.")
    if exact := noisy.intersection(SCREENED_METRICS if is_measured else built_in):
        raise UsageError(f"{min(exact)} is exact, so it can't be in noisy=.")
