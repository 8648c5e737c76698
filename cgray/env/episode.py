"""The caller's side of an episode: its backend, its actions, and what each reward has earned."""

import contextlib
import copy
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self, TypeVar, TypeVarTuple

from gymnasium.error import ResetNeeded

from cgray.base.errors import BenchmarkInitError, CompileError
from cgray.base.isolation import ChildDied
from cgray.checks.check import Verdict
from cgray.env.backend import Backend, EpisodeError, Transport, open_backend
from cgray.env.rewards import Reward, RewardView, builtin_rewards
from cgray.env.session import Session
from cgray.env.views import ObservationView, Spaces
from cgray.llvm.engine import LlvmError
from cgray.observations.spec import ObservationSpec
from cgray.programs.benchmark import Benchmark
from cgray.toolchain import linker
from cgray.toolchain.execution import REFERENCE_SECONDS

R = TypeVar("R")
Args = TypeVarTuple("Args")

_FAILURES = (EpisodeError, LlvmError, CompileError, subprocess.TimeoutExpired)
_CHECK_SECONDS = linker.TIMEOUT_SECONDS + 20 * REFERENCE_SECONDS


class Episode:
    benchmark: Benchmark

    def __init__(
        self,
        observations: Iterable[ObservationSpec],
        transport: Transport,
        timeout: float,
        memory: int | None,
    ) -> None:
        self.observations = Spaces({spec.id: spec for spec in observations})
        self.rewards = Spaces({reward.name: reward for reward in builtin_rewards()})
        self.actions: list[int] = []
        self.returns: dict[str, float] = {}
        self.started = time.monotonic()
        self._transport, self._timeout, self._memory = transport, timeout, memory
        self._backend: Backend | None = None
        self._loaded: Benchmark | None = None
        self._linkable: Benchmark | None = None

    @property
    def running(self) -> bool:
        return self._loaded is not None and self._backend is not None and self._backend.alive

    @property
    def observation_view(self) -> ObservationView:
        return ObservationView(self.observations, lambda spec: self.observe([spec])[0])

    @property
    def reward_view(self) -> RewardView:
        return RewardView(self.rewards, self._reward_now, self._start_reward)

    def start(self, benchmark: Benchmark, specs: Sequence[ObservationSpec]) -> list[Any]:
        reused = self._backend is not None and self._backend.alive
        known = self.running and self._loaded is benchmark
        self.benchmark, self.actions, self.returns = benchmark, [], {}
        self.started = time.monotonic()
        try:
            if not reused:
                self._backend = open_backend(self._transport, self._memory)
            values = self._request(Session.reset, None if known else benchmark, specs)
        except (ChildDied, *_FAILURES) as error:
            self._loaded = None
            if reused and getattr(error, "cause", "") == "killed":  # An idle backend died.
                return self.start(benchmark, specs)
            raise BenchmarkInitError(f"Could not start {benchmark}: {error}") from None
        self._loaded = benchmark
        view = self.observation_view
        for reward in self.rewards.values():
            reward.reset(benchmark, view)
        return values

    def step(
        self,
        actions: list[int],
        passes: list[str],
        specs: Sequence[ObservationSpec],
        rewards: Sequence[Reward],
    ) -> tuple[list[Any], list[float], dict[str, Any]]:
        """Observations, rewards, and the cause of any failure, which ends the episode."""
        self._require_running()
        needed = [*specs, *self.needs(rewards)]
        self.actions += actions
        try:
            if any(spec.extra_seconds for spec in needed):  # Passes must not get the extra time.
                self._request(Session.step, passes, ())
                passes = []
            values = self._request(Session.step, passes, needed)
            return values[: len(specs)], self._earn(rewards, actions, values[len(specs) :]), {}
        except _FAILURES as error:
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
        return self._request(Session.step, (), specs)

    def needs(self, rewards: Iterable[Reward]) -> list[ObservationSpec]:
        return [self.observations[name] for x in rewards for name in x.observation_spaces]

    def verdict(self) -> Verdict:
        self._require_running()
        return self.call(Session.verdict, extra_seconds=_CHECK_SECONDS)

    def call(
        self, method: Callable[[Session, *Args], R], *args: *Args, extra_seconds: float = 0
    ) -> R:
        """Call a method of the session. Only one that links the program has `extra_seconds`."""
        assert self._backend
        if (
            extra_seconds
            and self._transport == "subprocess"
            and self._linkable is not self.benchmark
        ):
            self._linkable = self.benchmark
            with contextlib.suppress(CompileError):  # The method will say what is wrong.
                self.benchmark.prepare_linker()  # Here, so that the user sees why it is slow.
        try:
            return self._backend.call(method, *args, timeout=self._timeout + extra_seconds)
        except ChildDied as death:
            raise EpisodeError(death.message, death.cause) from None

    def fork(self) -> Self:
        other = copy.copy(self)
        other.observations = Spaces(self.observations)
        other.rewards = Spaces({name: copy.deepcopy(x) for name, x in self.rewards.items()})
        other.actions, other.returns = self.actions.copy(), self.returns.copy()
        try:
            other._backend = self._backend.fork() if self._backend and self.running else None
        except ChildDied as death:
            raise EpisodeError(death.message, death.cause) from None
        return other

    def close(self) -> None:
        if self._backend:
            self._backend.close()
        self._backend = None

    def _require_running(self) -> None:
        if not self.running:
            raise ResetNeeded("No episode is running. Call `env.reset()` first.")

    def _request(
        self, method: Callable[..., list[Any]], argument: Any, specs: Sequence[ObservationSpec]
    ) -> list[Any]:
        probes = list({spec.probe: None for spec in specs})
        extra_seconds = sum(spec.extra_seconds for spec in specs)
        values = self.call(method, argument, probes, extra_seconds=extra_seconds)
        found = dict(zip(probes, values, strict=True))
        return [spec.translate(found[spec.probe]) for spec in specs]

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
