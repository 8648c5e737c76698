"""A wrapper for libraries that take only arrays of floats."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from cgray.base.errors import UsageError
from cgray.env.base import Step
from cgray.env.wrapper import Wrapper


class ArrayObservations(Wrapper):
    """Each number becomes a float32 array of one, and each vector a float32 array.

    A dictionary keeps its keys. `log` gives log(1 + x), as counts span many orders of magnitude.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], log: bool = False) -> None:
        super().__init__(env)
        self._log, self._inner = log, env.observation_space
        self.observation_space = self._space(env.observation_space)

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = super().reset(**options)
        if (space := self.env.observation_space) is not self._inner:
            self.observation_space, self._inner = self._space(space), space
        return self._convert(observation), info

    def step(self, action: Any, **chosen: Any) -> Step:
        step = self.env.step(action, **chosen)
        is_usual = chosen.get("observation_spaces") is None
        return (self._convert(step[0]), *step[1:]) if is_usual else step

    def _convert(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._convert(x) for key, x in value.items()}
        array = np.array(value, np.float32, ndmin=1)
        return np.log1p(np.maximum(array, 0)) if self._log else array

    def _space(self, space: spaces.Space[Any]) -> spaces.Space[Any]:
        if isinstance(space, spaces.Dict):
            return spaces.Dict([(key, self._space(x)) for key, x in space.items()])
        if not isinstance(space, spaces.Box):
            raise UsageError(
                f"{space} is not made of numbers and vectors. Choose an observation_space that is, "
                "such as Autophase."
            )
        return spaces.Box(self._convert(space.low), self._convert(space.high))
