"""Wrappers that build and run the program, so that a miscompile earns nothing."""

from typing import Any

import gymnasium

from cgray.env.backend import EpisodeError
from cgray.env.base import Step
from cgray.env.wrapper import Wrapper


class ValidateBenchmarkAfterEveryStep(Wrapper):
    """A miscompile terminates the episode, and its reward cancels all that was earned.

    `reward_penalty`, if given, is that step's reward instead.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], reward_penalty: float | None = None) -> None:
        super().__init__(env)
        self._penalty = reward_penalty
        self._earned: dict[str | None, float] = {}

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self._earned = {}
        return super().reset(**options)

    def step(self, action: Any, **spaces: Any) -> Step:
        if (listed := spaces.get("reward_spaces")) is not None:
            listed = spaces["reward_spaces"] = list(listed)
        observation, reward, terminated, truncated, info = self.env.step(action, **spaces)
        inner = self._compiler_env
        names = [inner._reward] if listed is None else [getattr(x, "name", x) for x in listed]
        rewards = [reward] if listed is None else reward
        if inner.in_episode and self._is_due(ended=terminated or truncated):
            info = info | self._check()
            if "error_type" in info:
                terminated = True
                rewards = [self._forfeit(name) for name in names]
        for name, value in zip(names, rewards, strict=True):
            self._earned[name] = self._earned.get(name, 0.0) + value
        if info.get("error_type") == "miscompile":
            inner._episode.returns = {name: x for name, x in self._earned.items() if name}
        return observation, rewards[0] if listed is None else rewards, terminated, truncated, info

    def _is_due(self, *, ended: bool) -> bool:
        return True

    def _check(self) -> dict[str, Any]:
        try:
            verdict = self._compiler_env._episode.verdict()
        except EpisodeError as error:
            return {"error_type": error.cause, "error_details": str(error)}
        if not verdict.failed:
            return {"validation": verdict.outcome}
        details = f"The program is miscompiled: {verdict.note}."
        return {"validation": "miscompile", "error_type": "miscompile", "error_details": details}

    def _forfeit(self, name: str | None) -> float:
        return 0.0 - self._earned.get(name, 0.0) if self._penalty is None else self._penalty


class ValidateBenchmarkAfterEpisode(ValidateBenchmarkAfterEveryStep):
    """Validates only an episode's last step. Put it outside the wrapper that ends the episode."""

    def _is_due(self, *, ended: bool) -> bool:
        return ended
