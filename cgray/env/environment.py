"""LLVM's optimiser as a Gymnasium environment."""

import contextlib
import copy
import dataclasses
import functools
import operator
import os
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import gymnasium

from cgray.base import choice
from cgray.base.errors import CgrayError, UsageError, unknown
from cgray.base.isolation import isolated
from cgray.datasets import Datasets
from cgray.datasets.user_files import as_benchmark, make_benchmark
from cgray.env.actions import ActionSpace, choose_passes, from_commandline, to_commandline, to_index
from cgray.env.backend import EpisodeError, Transport, check_transport
from cgray.env.episode import Episode
from cgray.env.remote import RayConnection
from cgray.env.rewards import Reward, RewardView
from cgray.env.session import Session
from cgray.env.state import EnvState, ValidationResult, compare_replay
from cgray.env.views import ObservationView
from cgray.llvm.passes import default_passes
from cgray.observations import costs, counts, cpu, inst2vec, ir, programl, timing
from cgray.observations.spec import Instance, ObservationSpec
from cgray.programs.benchmark import Benchmark
from cgray.toolchain import installations

PathLike = str | os.PathLike[str]
BenchmarkLike = PathLike | Benchmark
Step = tuple[Any, Any, bool, bool, dict[str, Any]]

_RESET_OPTIONS = ("benchmark", "observation_space", "reward_space")
_NOTHING = Instance(type(None))


class LlvmEnv(gymnasium.Env[Any, Any]):
    """An action runs one pass. Episodes end only if LLVM fails, so add a time limit to train."""

    metadata = {"render_modes": ["human", "ansi"], "render_fps": 1}  # noqa: RUF012
    action_space: ActionSpace
    make_benchmark: Callable[..., Benchmark] = staticmethod(make_benchmark)

    def __init__(
        self,
        benchmark: BenchmarkLike | None = None,
        observation_space: str | ObservationSpec | None = None,
        reward_space: str | Reward | None = None,
        *,
        passes: Sequence[str] | None = None,
        extra_passes: Sequence[str] = (),
        engine: str = "llvmlite",
        transport: Transport = "subprocess",
        address: str | None = None,
        timeout: float = 120.0,
        memory_limit: int | None = 8 << 30,
        report_no_effect: bool = False,
        datasets_site_path: PathLike | None = None,
        inst2vec_path: PathLike | None = None,
        render_mode: str | None = None,
    ) -> None:
        self._engine = installations.pin(engine)
        self.make_benchmark = functools.partial(make_benchmark, engine=self._engine)
        check_transport(transport)
        if address and transport != "ray":
            raise UsageError('An address is that of a Ray cluster, and needs transport="ray".')
        if not timeout > 0 or (memory_limit is not None and memory_limit <= 0):
            raise UsageError("timeout and memory_limit must be positive.")
        if isinstance(passes, str) or isinstance(extra_passes, str):
            raise TypeError("passes and extra_passes are lists of names, not strings.")
        self.action_space = choose_passes(
            [*(default_passes() if passes is None else passes), *extra_passes]
        )
        self.render_mode = render_mode
        self.inst2vec = inst2vec.Inst2vec(inst2vec_path)
        self._files = ir.BitcodeFiles()
        observations = (
            *ir.observations(self._files),
            *counts.observations(),
            *programl.observations(),
            *inst2vec.observations(self.inst2vec),
            *cpu.observations(),
            *costs.observations(),
            *timing.observations(),
        )
        self._episode = Episode(observations, transport, timeout, memory_limit)
        self._on_ray, self._address, self._site = transport == "ray", address, datasets_site_path
        self._connection: RayConnection | None = None
        self._report_no_effect = report_no_effect
        self._warmups, self._runs = 0, 1
        self._tried: tuple[str, str | None] | None = None
        self.observation_space = observation_space
        self.reward_space = reward_space
        self.benchmark = "qsort" if benchmark is None else benchmark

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
        self._acquire_shared()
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
        """Run one pass. Given a list of spaces, it returns a list of their values."""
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
        if self._report_no_effect:
            specs.append(self._episode.observations["IrSha1"])
            before = self._episode.observe(specs[-1:])[0]
        passes = [self.action_space.names[index] for index in indices]
        values, earned, info = self._episode.step(indices, passes, specs, rewards)
        truncated = bool(info)
        if self._report_no_effect:
            info["action_had_no_effect"] = values.pop() == before
        observation = next(iter(values), None) if observation_spaces is None else values
        reward = next(iter(earned), 0.0) if reward_spaces is None else earned
        return observation, reward, False, truncated, info

    def fork(self) -> Self:
        """An exact copy, which lives, fails and closes by itself."""
        other = copy.copy(self)
        other._episode, other._connection = self._episode.fork(), None
        other.action_space = copy.deepcopy(self.action_space)
        other._np_random = copy.deepcopy(self._np_random)
        if other.in_episode:
            other._acquire_shared()
        return other

    def __deepcopy__(self, _: Any) -> Self:
        """Fork, so that `copy.deepcopy` can fork any stack of wrappers."""
        return self.fork()

    def close(self) -> None:
        self._episode.close()
        self._files.release(self)
        if self._connection:
            self._connection.close()
        self._connection = None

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
        load = _load_once if isinstance(value, str) and _is_fixed(value) else as_benchmark
        with choice.using(self._engine):
            benchmark = load(value, self._site)
        if benchmark.engine != self._engine:
            raise UsageError(
                f"{benchmark} was compiled by engine {benchmark.engine}, and this environment has "
                f"{self._engine}. Give its name, or make it with `env.make_benchmark`."
            )
        self._benchmark = benchmark

    @functools.cached_property
    def datasets(self) -> Datasets:
        with choice.using(self._engine):
            return Datasets(self._site)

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

    @property
    def compiler_version(self) -> str:
        if self.in_episode:
            return self._episode.call(Session.compiler_version, self._engine)
        with choice.using(self._engine):
            return isolated(Session.compiler_version, Session(), self._engine, timeout=60)

    @property
    def ir(self) -> str:
        return self.observation["Ir"]

    @property
    def ir_sha1(self) -> str:
        return self.observation["IrSha1"]

    def write_ir(self, path: PathLike) -> Path:
        return _write(path, self.ir.encode())

    def write_bitcode(self, path: PathLike) -> Path:
        return _write(path, self.observation["Bitcode"])

    def render(self, mode: str | None = None) -> str | None:
        """Print the IR, or in "ansi" mode return it."""
        mode = mode or self.render_mode or "human"
        if mode not in self.metadata["render_modes"]:
            raise unknown("render mode", mode, self.metadata["render_modes"])
        if mode == "ansi":
            return self.ir
        print(self.ir)
        return None

    def commandline(self, textformat: bool = False) -> str:
        """An `opt` command that does to the benchmark what this episode has done."""
        names = [self.action_space.names[index] for index in self._episode.actions]
        return to_commandline(names, self._played, textformat=bool(textformat))

    def commandline_to_actions(self, commandline: str) -> list[int]:
        return from_commandline(commandline, self.action_space, self._played)

    @property
    def state(self) -> EnvState:
        return EnvState(
            self._played.name, self.commandline(), self.episode_walltime, self.episode_reward
        )

    def apply(self, state: EnvState) -> None:
        """Start a new episode on the state's benchmark, and replay its actions."""
        same = state.benchmark == self._played.name
        self.reset(benchmark=self._played if same else state.benchmark)
        actions = self.commandline_to_actions(state.commandline)
        # Step singly, as a user's reward for several actions need not be the sum of theirs.
        for action in actions:
            *_, truncated, info = self.step(action, observation_spaces=())
            if truncated:
                raise EpisodeError(info["error_details"], info["error_type"])

    def validate(self, state: EnvState | None = None) -> ValidationResult:
        """Replay a state, by default this one, and check its reward and the program's behaviour."""
        with contextlib.closing(self.fork()) as replay:
            if state is None and replay.in_episode and self._reward:
                replay.reward[self._reward]  # Catch up on steps that asked for other rewards.
            state, start = state or replay.state, time.monotonic()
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
    def runtime_observation_count(self) -> int:
        return self._runs

    @runtime_observation_count.setter
    def runtime_observation_count(self, count: int) -> None:
        self._time_with(self._warmups, operator.index(count))

    @property
    def runtime_warmup_runs_count(self) -> int:
        return self._warmups

    @runtime_warmup_runs_count.setter
    def runtime_warmup_runs_count(self, count: int) -> None:
        self._time_with(operator.index(count), self._runs)

    def _time_with(self, warmups: int, runs: int) -> None:
        if runs < 1 or warmups < 0:
            raise UsageError(
                "runtime_observation_count must be at least 1, and runtime_warmup_runs_count at "
                "least 0."
            )
        old, new = timing.runtime(self._warmups, self._runs), timing.runtime(warmups, runs)
        self._warmups, self._runs = warmups, runs
        specs = self._episode.observations
        for name, spec in specs.items():
            if spec.probe == old.probe:  # Runtime, and whatever is derived from it.
                specs[name] = dataclasses.replace(
                    spec, probe=new.probe, extra_seconds=new.extra_seconds
                )

    @property
    def _played(self) -> Benchmark:
        """The benchmark that `actions` were applied to."""
        return getattr(self._episode, "benchmark", self._benchmark)

    def _acquire_shared(self) -> None:
        self._files.users.add(self)
        if self._on_ray and not self._connection:
            self._connection = RayConnection(self._address)

    def _chosen_observations(self, given: Iterable[Any] | None) -> list[ObservationSpec]:
        names = filter(None, [self._observation]) if given is None else given
        return [self._episode.observations[getattr(name, "id", name)] for name in names]

    def _chosen_rewards(self, given: Iterable[Any] | None) -> list[Reward]:
        names = filter(None, [self._reward]) if given is None else given
        return [self._episode.rewards[getattr(name, "name", name)] for name in names]


_load_once = choice.cached_per_engine(as_benchmark)


def _is_fixed(name: str) -> bool:
    """Whether a name is that of a dataset's benchmark, and not a file that the user may edit."""
    return not (name.startswith(("file://", "~")) or os.path.exists(name.split("/")[0] or "/"))  # noqa: PTH110


def _write(path: PathLike, data: bytes) -> Path:
    path = Path(path).expanduser()
    path.write_bytes(data)
    return path
