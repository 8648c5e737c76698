"""Several environments that step at the same time."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array

from cgray.base.errors import UsageError
from cgray.env.base import CompilerEnv, Step
from cgray.env.environment import LlvmEnv
from cgray.env.gcc.environment import GccEnv
from cgray.env.remote import RayConnection
from cgray.env.wrapper import TimeLimit
from cgray.observations.spec import Rows


class CompilerVectorEnv(VectorEnv):
    """Environments that each have a thread. One whose episode ends resets on its next step."""

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012
    _single: Callable[..., CompilerEnv]

    def __init__(
        self,
        num_envs: int = 1,
        *,
        max_episode_steps: int | None = None,
        wrappers: Sequence[Callable[[Any], gymnasium.Env[Any, Any]]] = (),
        **options: Any,
    ) -> None:
        if num_envs < 1:
            raise UsageError(f"num_envs must be at least 1, not {num_envs}.")
        self.num_envs = num_envs
        self.envs: list[Any] = [self._single(**options) for _ in range(num_envs)]
        if max_episode_steps is not None:
            self.envs = [TimeLimit(env, max_episode_steps) for env in self.envs]
        for wrapper in wrappers:
            self.envs = [wrapper(env) for env in self.envs]
        self.single_action_space = self.envs[0].action_space
        self.single_observation_space = self.envs[0].observation_space
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self._ended, self._has_begun = [False] * num_envs, False
        self._latest: tuple[Any, ...] = (None,) * num_envs
        # Connect here, as Ray should start and stop in the caller's thread.
        on_ray = options.get("transport") == "ray"
        self._connection = RayConnection(options.get("address")) if on_ray else None
        # The threads only wait for replies. In-process LLVM would not be safe in several.
        self._threads = ThreadPoolExecutor(
            1 if options.get("transport") == "inprocess" else num_envs
        )

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Any, dict[str, Any]]:
        """Environment `i` gets `seed + i`. A list as the `benchmark` option gives one to each.

        The option `reset_mask` says which to reset. The rest give their last observations again.
        """
        options = dict(options or {})
        mask = self._mask(options.pop("reset_mask", None))
        if not isinstance(seed, Sequence):
            super().reset(seed=seed)
            seed = [None if seed is None else seed + i for i in range(self.num_envs)]
        each = [options] * self.num_envs
        if options and isinstance(benchmarks := options.get("benchmark"), list | tuple):
            each = [options | {"benchmark": benchmark} for benchmark in benchmarks]
        results = self._map(_reset, mask, self._latest, seed, each)
        self._latest, infos = zip(*results, strict=True)
        self._ended, self._has_begun = list(np.logical_and(self._ended, ~mask)), True
        return self._batch(self._latest), self._merge(infos)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        results = self._map(_advance, actions, self._ended)
        self._latest, rewards, terminated, truncated, infos = zip(*results, strict=True)
        self._ended = list(np.logical_or(terminated, truncated))
        arrays = np.array(rewards, np.float64), np.array(terminated), np.array(truncated)
        return self._batch(self._latest), *arrays, self._merge(infos)

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method of each environment, or read an attribute."""

        def get(env: Any) -> Any:
            found = env.get_wrapper_attr(name)
            return found(*args, **kwargs) if callable(found) else found

        return tuple(self._map(get))

    def close_extras(self, **_: Any) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for env in self.envs:
            env.close()
        if self._connection:
            self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _mask(self, given: Any) -> np.ndarray:
        mask = np.ones(self.num_envs, bool) if given is None else np.asarray(given)
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise UsageError(
                f"reset_mask must hold {self.num_envs} booleans, unlike {given!r:.200}."
            )
        if not (self._has_begun or mask.all()):
            raise ResetNeeded("Reset every environment once, before resetting only some.")
        return mask

    def _map(self, function: Callable[..., Any], *columns: Any) -> list[Any]:
        if any(len(column) != self.num_envs for column in columns):
            raise UsageError(f"Expected one value for each of the {self.num_envs} environments.")
        rows = zip(self.envs, *columns, strict=True)
        futures = [self._threads.submit(function, *row) for row in rows]
        for future in futures:
            future.exception()  # Wait for all before raising, so that none is left in mid-call.
        return [future.result() for future in futures]

    def _batch(self, observations: tuple[Any, ...]) -> Any:
        space = self.single_observation_space
        if isinstance(space, Rows):  # These observations differ in length, so can't be stacked.
            return observations
        out: Any = create_empty_array(space, self.num_envs)
        return concatenate(space, observations, out)

    def _merge(self, infos: Sequence[dict[str, Any]]) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for index, info in enumerate(infos):
            merged = self._add_info(merged, info, index)
        return merged


class LlvmVectorEnv(CompilerVectorEnv):
    """By default, each environment has a Ray actor."""

    _single = LlvmEnv

    def __init__(self, num_envs: int = 1, **options: Any) -> None:
        super().__init__(num_envs, **{"transport": "ray", **options})


class GccVectorEnv(CompilerVectorEnv):
    """Each environment runs GCC on this machine."""

    _single = GccEnv


def _reset(env: Any, is_chosen: bool, latest: Any, seed: int | None, options: Any) -> Any:
    return env.reset(seed=seed, options=options or None) if is_chosen else (latest, {})


def _advance(env: Any, action: Any, ended: bool) -> Step:
    if not ended:
        return env.step(action)
    observation, info = env.reset()
    return observation, 0.0, False, False, info
