"""An episode as a record that can be stored, replayed and checked."""

import math
from dataclasses import dataclass, field, replace

from cgray.checks.check import Verdict


@dataclass(frozen=True, eq=False)
class EnvState:
    benchmark: str
    commandline: str
    walltime: float = 0.0
    reward: float | None = None

    def __eq__(self, other: object) -> bool:
        """Time is ignored, and so is a reward that either side lacks."""
        return (
            isinstance(other, EnvState)
            and (self.benchmark, self.commandline) == (other.benchmark, other.commandline)
            and (
                self.reward is None
                or other.reward is None
                or math.isclose(self.reward, other.reward, abs_tol=1e-5)
            )
        )

    def __hash__(self) -> int:
        return hash((self.benchmark, self.commandline))


@dataclass(frozen=True)
class ValidationResult:
    """A `_validated` flag says that a check ran, and its `_failed` flag says what it found."""

    state: EnvState = field(repr=False)
    walltime: float
    actions_replay_failed: bool = False
    reward_validated: bool = False
    reward_validation_failed: bool = False
    benchmark_semantics_validated: bool = False
    benchmark_semantics_validation_failed: bool = False
    errors: tuple[str, ...] = ()
    note: str = ""
    """Why behaviour could not be checked, or why the check is weak."""

    def okay(self) -> bool:
        return not self.errors

    @property
    def error_details(self) -> str:
        return " ".join(self.errors)


def compare_replay(
    state: EnvState, verdict: Verdict, reward: float | None, walltime: float
) -> ValidationResult:
    """Judge a state by its replay's verdict and reward. A noisy reward is given as None."""
    errors = [f"The program is miscompiled: {verdict.note}."] if verdict.failed else []
    if wrong_reward := replace(state, reward=reward) != state:
        errors.append(f"The reward is {reward:g}, not {state.reward:g}.")
    return ValidationResult(
        state,
        walltime,
        reward_validated=reward is not None and state.reward is not None,
        reward_validation_failed=wrong_reward,
        benchmark_semantics_validated=verdict.outcome != "unchecked",
        benchmark_semantics_validation_failed=verdict.failed,
        errors=tuple(errors),
        note="" if verdict.failed else verdict.note,
    )
