"""An episode with any compiler: its benchmark, its actions, and what each reward has earned."""

import copy
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, Self

from gymnasium.error import ResetNeeded

from cgray.base.errors import CompileError
from cgray.checks.check import Verdict
from cgray.env.backend import EpisodeError
from cgray.env.rewards import Reward, RewardView
from cgray.env.views import ObservationView, Spaces
from cgray.llvm.engine import LlvmError
from cgray.observations.spec import ObservationSpec
from cgray.programs.benchmark import Benchmark
from cgray.toolchain import linker
from cgray.toolchain.execution import REFERENCE_SECONDS

FAILURES = (EpisodeError, LlvmError, CompileError, subprocess.TimeoutExpired)
CHECK_SECONDS = linker.TIMEOUT_SECONDS + 20 * REFERENCE_SECONDS


class Episode(ABC):
    benchmark: Benchmark

    def __init__(self, observations: Iterable[ObservationSpec], rewards: Iterable[Reward]) -> None:
        self.observations = Spaces({spec.id: spec for spec in observations})
        self.rewards = Spaces({reward.name: reward for reward in rewards})
        self.actions: list[int] = []
        self.returns: dict[str, float] = {}
        self.started = time.monotonic()
        self._loaded: Benchmark | None = None

    @property
    def running(self) -> bool:
        return self._loaded is not None

    @property
    def observation_view(self) -> ObservationView:
        return ObservationView(self.observations, lambda spec: self.observe([spec])[0])

    @property
    def reward_view(self) -> RewardView:
        return RewardView(self.rewards, self._reward_now, self._start_reward)

    def start(self, benchmark: Benchmark, specs: Sequence[ObservationSpec]) -> list[Any]:
        self.benchmark, self.actions, self.returns = benchmark, [], {}
        self.started = time.monotonic()
        values = self._begin(benchmark, specs)
        self._loaded = benchmark
        view = self.observation_view
        for reward in self.rewards.values():
            reward.reset(benchmark, view)
        return values

    def step(
        self,
        actions: list[int],
        specs: Sequence[ObservationSpec],
        rewards: Sequence[Reward],
    ) -> tuple[list[Any], list[float], dict[str, Any]]:
        """Observations, rewards, and the cause of any failure, which ends the episode."""
        self._require_running()
        needed = [*specs, *self.needs(rewards)]
        self.actions += actions
        try:
            values = self._advance(actions, needed)
            return values[: len(specs)], self._earn(rewards, actions, values[len(specs) :]), {}
        except FAILURES as error:
            self._loaded = None
            losses = {x.name: x.reward_on_error(self.returns.get(x.name, 0.0)) for x in rewards}
            for name, reward in self.rewards.items():
                earned = self.returns.get(name, 0.0)
                self.returns[name] = earned + reward.reward_on_error(earned)
            late = isinstance(error, subprocess.TimeoutExpired)
            cause = getattr(error, "cause", "timeout" if late else "invalid")
            info = {"error_type": cause, "error_details": str(error)}
            return [spec.default() for spec in specs], [losses[x.name] for x in rewards], info

    def observe(self, specs: Sequence[ObservationSpec]) -> list[Any]:
        self._require_running()
        return self._advance((), specs)

    def needs(self, rewards: Iterable[Reward]) -> list[ObservationSpec]:
        return [self.observations[name] for x in rewards for name in x.observation_spaces]

    @abstractmethod
    def verdict(self) -> Verdict:
        """Whether the program, as it is now, passes the checks that a search's candidate must."""

    def fork(self) -> Self:
        other = copy.copy(self)
        other.observations = Spaces(self.observations)
        other.rewards = Spaces({name: copy.deepcopy(x) for name, x in self.rewards.items()})
        other.actions, other.returns = self.actions.copy(), self.returns.copy()
        return other

    def forget(self) -> None:  # noqa: B027
        """From the next episode on, take nothing from earlier ones."""

    def close(self) -> None:
        self._loaded = None

    @abstractmethod
    def _begin(self, benchmark: Benchmark, specs: Sequence[ObservationSpec]) -> list[Any]:
        """Go back to the start and observe. A failure is a `BenchmarkInitError`."""

    @abstractmethod
    def _advance(self, actions: Sequence[int], specs: Sequence[ObservationSpec]) -> list[Any]:
        """Take the actions, then observe. A failure is one of `FAILURES`."""

    def _require_running(self) -> None:
        if not self.running:
            raise ResetNeeded("No episode is running. Call `env.reset()` first.")

    def _reward_now(self, reward: Reward) -> float:
        return self._earn([reward], [], self.observe(self.needs([reward])))[0]

    def _start_reward(self, reward: Reward) -> None:
        self.needs([reward])  # An unknown observation is an error now, not mid-episode.
        if self.running:
            reward.reset(self.benchmark, self.observation_view)

    def _earn(
        self, rewards: Sequence[Reward], actions: list[int], values: list[Any]
    ) -> list[float]:
        earned, view = [], self.observation_view
        for reward in rewards:
            count = len(reward.observation_spaces)
            earned.append(float(reward.update(actions, values[:count], view)))
            self.returns[reward.name] = self.returns.get(reward.name, 0.0) + earned[-1]
            values = values[count:]
        return earned
