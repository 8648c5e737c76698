"""What the LLVM and GCC environments share: steps, spaces, forks and states."""

import contextlib
import copy
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Self

import gymnasium

from cgray.base.errors import CgrayError, unknown
from cgray.env.actions import ActionSpace, to_index
from cgray.env.backend import EpisodeError
from cgray.env.episode import Episode
from cgray.env.rewards import Reward, RewardView
from cgray.env.state import EnvState, ValidationResult, compare_replay
from cgray.env.views import ObservationView
from cgray.observations.spec import Instance, ObservationSpec
from cgray.programs.benchmark import Benchmark

PathLike = str | os.PathLike[str]
BenchmarkLike = PathLike | Benchmark
Step = tuple[Any, Any, bool, bool, dict[str, Any]]

_RESET_OPTIONS = ("benchmark", "observation_space", "reward_space")
_NOTHING = Instance(type(None))


class CompilerEnv(gymnasium.Env[Any, Any], ABC):
    """A subclass sets `action_space` and `_episode`, then the two spaces and the benchmark."""

    metadata = {"render_modes": ["human", "ansi"], "render_fps": 1}  # noqa: RUF012
    action_space: ActionSpace
    _episode: Episode
    _settings: tuple[str, ...] = ("benchmark", "reward_space")
    """The attributes that, when set on a wrapper, are set on the environment."""
    _rendered: str
    """The observation that `render` shows."""
    _tried: tuple[str, str | None] | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None, **named: Any
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode. `benchmark`, `observation_space` and `reward_space`, given in `options`
        or as keywords, also hold for later episodes."""
        super().reset(seed=seed)
        for name, value in {**(options or {}), **named}.items():
            if name not in _RESET_OPTIONS:
                raise unknown("option", name, _RESET_OPTIONS)
            if value is not None or name != "benchmark":
                setattr(self, name, value)
        self._prepare()
        specs = self._chosen_observations(None)
        if (pair := (self._benchmark.key, self._reward)) != self._tried:
            # Try the reward now: one that fails on this benchmark would truncate every episode.
            specs += [x for x in self._episode.needs(self._chosen_rewards(None)) if x.deterministic]
        values = self._episode.start(self._benchmark, specs)
        self._tried = pair
        return values[0] if self._observation else None, {}

    def step(
        self,
        action: Any,
        observation_spaces: Iterable[str | ObservationSpec] | None = None,
        reward_spaces: Iterable[str | Reward] | None = None,
    ) -> Step:
        """Take one action. Given a list of spaces, it returns a list of their values."""
        return self.multistep([action], observation_spaces, reward_spaces)

    def multistep(
        self,
        actions: Iterable[Any],
        observation_spaces: Iterable[str | ObservationSpec] | None = None,
        reward_spaces: Iterable[str | Reward] | None = None,
    ) -> Step:
        """Several actions, then one observation and one reward."""
        if any(isinstance(x, str) for x in (actions, observation_spaces, reward_spaces)):
            raise TypeError("actions, observation_spaces and reward_spaces are lists, not strings.")
        indices = [to_index(self.action_space, action) for action in actions]
        specs = self._chosen_observations(observation_spaces)
        rewards = self._chosen_rewards(reward_spaces)
        values, earned, info = self._step(indices, specs, rewards)
        observation = next(iter(values), None) if observation_spaces is None else values
        reward = next(iter(earned), 0.0) if reward_spaces is None else earned
        return observation, reward, False, "error_type" in info, info

    def fork(self) -> Self:
        """An exact copy, which lives, fails and closes by itself."""
        other = copy.copy(self)
        other._episode = self._episode.fork()
        other.action_space = copy.deepcopy(self.action_space)
        other._np_random = copy.deepcopy(self._np_random)
        return other

    def __deepcopy__(self, _: Any) -> Self:
        """Fork, so that `copy.deepcopy` can fork any stack of wrappers."""
        return self.fork()

    def close(self) -> None:
        self._episode.close()

    @property
    def observation(self) -> ObservationView:
        return self._episode.observation_view

    @property
    def reward(self) -> RewardView:
        return self._episode.reward_view

    @property
    def observation_space(self) -> gymnasium.Space[Any]:
        """The space of `step`'s observation. Set it to a name, or to None for no observation."""
        return spec.space if (spec := self.observation_space_spec) else _NOTHING

    @observation_space.setter  # type: ignore[override]
    def observation_space(self, value: str | ObservationSpec | None) -> None:
        self._observation = None if value is None else self._chosen_observations([value])[0].id

    @property
    def observation_space_spec(self) -> ObservationSpec | None:
        return next(iter(self._chosen_observations(None)), None)

    @property
    def reward_space(self) -> Reward | None:
        """The reward that `step` gives. Set it to a name, a `Reward`, or None for a reward of 0."""
        return next(iter(self._chosen_rewards(None)), None)

    @reward_space.setter
    def reward_space(self, value: str | Reward | None) -> None:
        if isinstance(value, Reward) and value.name not in self._episode.rewards:
            # A copy, as one object may be given to many environments.
            self.reward.add_space(copy.deepcopy(value))
        self._reward = None if value is None else self._chosen_rewards([value])[0].name

    @property
    def benchmark(self) -> Benchmark:
        """The running episode's benchmark. Setting it takes effect at the next `reset`."""
        return self._episode.benchmark if self.in_episode else self._benchmark

    @benchmark.setter
    def benchmark(self, value: BenchmarkLike) -> None:
        self._benchmark = self._load(value)

    @property
    def in_episode(self) -> bool:
        return self._episode.running

    @property
    def actions(self) -> list[int]:
        return self._episode.actions.copy()

    @property
    def episode_reward(self) -> float | None:
        return self._episode.returns.get(self._reward, 0.0) if self._reward else None

    @property
    def episode_walltime(self) -> float:
        return time.monotonic() - self._episode.started

    def render(self, mode: str | None = None) -> str | None:
        """Print the program, or in "ansi" mode return it."""
        mode = mode or self.render_mode or "human"
        if mode not in self.metadata["render_modes"]:
            raise unknown("render mode", mode, self.metadata["render_modes"])
        if mode == "ansi":
            return self.observation[self._rendered]
        print(self.observation[self._rendered])
        return None

    @abstractmethod
    def commandline(self) -> str:
        """A command that does to the benchmark what this episode has done."""

    @property
    def state(self) -> EnvState:
        return EnvState(
            self._played.name, self.commandline(), self.episode_walltime, self.episode_reward
        )

    def apply(self, state: EnvState) -> None:
        """Start a new episode on the state's benchmark, and replay its actions."""
        same = state.benchmark == self._played.name
        self.reset(benchmark=self._played if same else state.benchmark)
        for actions in self._replay(state.commandline):
            *_, truncated, info = self.multistep(actions, observation_spaces=())
            if truncated:
                raise EpisodeError(info["error_details"], info["error_type"])

    def validate(self, state: EnvState | None = None) -> ValidationResult:
        """Replay a state, by default this one, and check its reward and the program's behaviour."""
        with contextlib.closing(self.fork()) as replay:
            if state is None and replay.in_episode and self._reward:
                replay.reward[self._reward]  # Catch up on steps that asked for other rewards.
            state, start = state or replay.state, time.monotonic()
            replay._episode.forget()
            try:
                replay.apply(state)
                verdict = replay._episode.verdict()
            except (CgrayError, FileNotFoundError) as error:
                seconds = time.monotonic() - start
                return ValidationResult(
                    state, seconds, actions_replay_failed=True, errors=(str(error),)
                )
            repeatable = replay.reward_space and replay.reward_space.deterministic
            reward = replay.episode_reward if repeatable else None
            return compare_replay(state, verdict, reward, time.monotonic() - start)

    @property
    def _played(self) -> Benchmark:
        """The benchmark that `actions` were applied to."""
        return getattr(self._episode, "benchmark", self._benchmark)

    @abstractmethod
    def _load(self, value: BenchmarkLike) -> Benchmark:
        """Raises `UsageError` for a benchmark that this environment's compiler can't take."""

    @abstractmethod
    def _replay(self, commandline: str) -> list[list[int]]:
        """Prepare a new episode to repeat a command line, and give the steps that remain."""

    def _prepare(self) -> None:
        """Take what an episode needs from outside, before it starts."""

    def _step(
        self, actions: list[int], specs: list[ObservationSpec], rewards: list[Reward]
    ) -> tuple[list[Any], list[float], dict[str, Any]]:
        return self._episode.step(actions, specs, rewards)

    def _chosen_observations(self, given: Iterable[Any] | None) -> list[ObservationSpec]:
        names = filter(None, [self._observation]) if given is None else given
        return [self._episode.observations[getattr(name, "id", name)] for name in names]

    def _chosen_rewards(self, given: Iterable[Any] | None) -> list[Reward]:
        names = filter(None, [self._reward]) if given is None else given
        return [self._episode.rewards[getattr(name, "name", name)] for name in names]


def is_fixed(name: str) -> bool:
    """Whether a name is that of a dataset's benchmark, and not a file that the user may edit."""
    return not (name.startswith(("file://", "~")) or os.path.exists(name.split("/")[0] or "/"))  # noqa: PTH110
