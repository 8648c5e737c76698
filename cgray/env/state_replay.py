"""Replaying a state from clean input, and checking its reward and its behaviour."""

import time
from typing import TYPE_CHECKING, Any

from cgray.base.errors import CgrayError
from cgray.env.state import EnvState, ValidationResult

if TYPE_CHECKING:
    from cgray.env.environment import LlvmEnv


def validate(replay: "LlvmEnv", state: EnvState) -> ValidationResult:
    """`replay` is an environment to spare."""
    start = time.monotonic()
    try:
        replay.apply(state)
        verdict = replay._episode.verdict()
    except (CgrayError, FileNotFoundError) as error:
        return ValidationResult(
            state, time.monotonic() - start, actions_replay_failed=True, errors=(str(error),)
        )
    found: dict[str, Any] = {"benchmark_semantics_validated": verdict.outcome != "unchecked"}
    errors = []
    if verdict.failed:
        found["benchmark_semantics_validation_failed"] = True
        errors.append(f"The program is miscompiled: {verdict.note}.")
    else:
        found["note"] = verdict.note
    if state.reward is not None and replay.reward_space and replay.reward_space.deterministic:
        found["reward_validated"] = True
        if EnvState(state.benchmark, state.commandline, 0, replay.episode_reward) != state:
            found["reward_validation_failed"] = True
            errors.append(f"The reward is {replay.episode_reward:g}, not {state.reward:g}.")
    return ValidationResult(state, time.monotonic() - start, errors=tuple(errors), **found)
