"""The base class of `cgray.wrappers`, and `TimeLimit`, which the vector environment also needs."""

import copy
from collections.abc import Iterable
from typing import Any, Self

import gymnasium

from cgray.base.errors import UsageError
from cgray.env.base import CompilerEnv, Step


class Wrapper(gymnasium.Wrapper[Any, Any, Any, Any]):
    """A base for wrappers. Override `step(action, **spaces)`, and `multistep` follows it."""

    env: Any

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "env":
            raise AttributeError(name)
        return self.env.get_wrapper_attr(name)

    def __setattr__(self, name: str, value: Any) -> None:
        settings = getattr(self.unwrapped, "_settings", ()) if "env" in vars(self) else ()
        if name in settings or (name == "observation_space" and isinstance(value, str)):
            setattr(self.unwrapped, name, value)
        else:
            super().__setattr__(name, value)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None, **named: Any
    ) -> tuple[Any, dict[str, Any]]:
        return self.env.reset(seed=seed, options={**(options or {}), **named} or None)

    def step(self, action: Any, **spaces: Any) -> Step:
        return self.env.step(action, **spaces)

    def multistep(self, actions: Iterable[Any], **spaces: Any) -> Step:
        """One step at a time, so that every wrapper sees each. It stops if the episode ends."""
        total = None
        for action in actions:
            observation, reward, terminated, truncated, info = self.step(action, **spaces)
            total = reward if total is None else _add_rewards(total, reward)
            if terminated or truncated:
                break
        if total is None:
            return self._stand_still(**spaces)
        return observation, total, terminated, truncated, info

    def fork(self) -> Self:
        """A fork of the environment, inside a copy of every wrapper."""
        return copy.deepcopy(self)

    @property
    def _compiler_env(self) -> CompilerEnv:
        assert isinstance(self.unwrapped, CompilerEnv)
        return self.unwrapped

    def _convert(self, observation: Any) -> Any:
        """What this wrapper makes of the observation that `step` gives it."""
        return observation

    def _stand_still(self, **spaces: Any) -> Step:
        """A step with no action, which Gymnasium's own wrappers have no way to pass on."""
        observation, *rest = self._compiler_env.multistep([], **spaces)
        layers: list[Any] = []
        env: Any = self
        while isinstance(env, gymnasium.Wrapper):
            layers.append(env)
            env = env.env
        for layer in reversed(layers):
            if isinstance(layer, gymnasium.ObservationWrapper) and not spaces:
                observation = layer.observation(observation)
            elif isinstance(layer, Wrapper) and spaces.get("observation_spaces") is None:
                observation = layer._convert(observation)
        return observation, *rest  # type: ignore[return-value]


class TimeLimit(Wrapper):
    """Truncates an episode after some steps. Gymnasium's own would hide the environment's API."""

    def __init__(self, env: gymnasium.Env[Any, Any], max_episode_steps: int) -> None:
        if max_episode_steps < 1:
            raise UsageError(f"max_episode_steps must be at least 1, not {max_episode_steps}.")
        super().__init__(env)
        self._limit, self._steps = max_episode_steps, 0

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self._steps = 0
        return super().reset(**options)

    def step(self, action: Any, **spaces: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action, **spaces)
        self._steps += 1
        return observation, reward, terminated, truncated or self._steps >= self._limit, info


def _add_rewards(first: Any, second: Any) -> Any:
    if isinstance(first, list):
        return [a + b for a, b in zip(first, second, strict=True)]
    return first + second
