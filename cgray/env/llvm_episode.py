"""An episode whose module is in a `Session`, which a backend reaches."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self, TypeVar, TypeVarTuple

from cgray.base.errors import BenchmarkInitError, CompileError
from cgray.base.isolation import ChildDied
from cgray.checks.check import Verdict
from cgray.env.backend import Backend, EpisodeError, Transport, open_backend
from cgray.env.episode import CHECK_SECONDS, FAILURES, Episode
from cgray.env.rewards import llvm_rewards
from cgray.env.session import Session
from cgray.env.transitions import Trail, Transitions, are_remembered
from cgray.observations.probes import ObservedModule, Probe
from cgray.observations.spec import ObservationSpec
from cgray.programs.benchmark import Benchmark

R = TypeVar("R")
Args = TypeVarTuple("Args")


class LlvmEpisode(Episode):
    def __init__(
        self,
        observations: Iterable[ObservationSpec],
        passes: Sequence[str],
        transport: Transport,
        timeout: float,
        memory: int | None,
        cache_bytes: int,
    ) -> None:
        super().__init__(observations, llvm_rewards())
        self._passes = passes
        self._transport, self._timeout, self._memory = transport, timeout, memory
        self._backend: Backend | None = None
        self._linkable: Benchmark | None = None
        self._held: Benchmark | None = None
        """The benchmark that the session has."""
        self.transitions = Transitions(cache_bytes)

    @property
    def running(self) -> bool:
        return super().running and self._backend is not None and self._backend.alive

    def verdict(self) -> Verdict:
        self._require_running()
        self._probe([(ObservedModule.bitcode,)], 0, 0)  # LLVM has then run every pass.
        return self.call(Session.verdict, extra_seconds=CHECK_SECONDS)

    def call(
        self, method: Callable[[Session, *Args], R], *args: *Args, extra_seconds: float = 0
    ) -> R:
        """Call a method of the session. Only one that links the program has `extra_seconds`."""
        if (
            extra_seconds
            and self._transport == "subprocess"
            and self._linkable is not self.benchmark
        ):
            self._linkable = self.benchmark
            with contextlib.suppress(CompileError):  # The method will say what is wrong.
                self.benchmark.prepare_linker()  # Here, so that the user sees why it is slow.
        return self._call(method, *args, timeout=self._timeout + extra_seconds)

    def fork(self) -> Self:
        other = super().fork()
        if self.running:
            other._trail = self._trail.fork()
        try:
            other._backend = self._backend.fork() if self._backend and self.running else None
        except ChildDied as death:
            raise EpisodeError(death.message, death.cause) from None
        return other

    def forget(self) -> None:
        self.transitions = Transitions(0)

    def close(self) -> None:
        if self._backend:
            self._backend.close()
        self._backend = None

    def _begin(self, benchmark: Benchmark, specs: Sequence[ObservationSpec]) -> list[Any]:
        if not (self._backend and self._backend.alive):
            self._backend, self._held = None, None
        self._trail = Trail(self.transitions, benchmark.key)
        try:
            return self._values(specs, steps=0)
        except (ChildDied, *FAILURES) as error:
            self._loaded = None
            raise BenchmarkInitError(f"Could not start {benchmark}: {error}") from None

    def _advance(self, actions: Sequence[int], specs: Sequence[ObservationSpec]) -> list[Any]:
        for action in actions:
            self._trail.take(self._passes[action])
        return self._values(specs, steps=len(actions))

    def _values(self, specs: Sequence[ObservationSpec], *, steps: int) -> list[Any]:
        probes = list({spec.probe: None for spec in specs})
        if self._backend and (values := self._trail.recall(probes)) is not None:
            self.transitions.hits += steps
        else:
            self.transitions.misses += steps
            values = self._probe(probes, steps, sum(spec.extra_seconds for spec in specs))
        found = dict(zip(probes, values, strict=True))
        return [spec.translate(found[spec.probe]) for spec in specs]

    def _probe(self, probes: Sequence[Probe], steps: int, extra_seconds: float) -> list[Any]:
        """Have LLVM catch up with the episode, whose last `steps` passes are new, and probe it."""
        trail, is_same = self._trail, False
        must_load, passes = trail.owed(is_exact=not are_remembered(probes))
        if must_load and not (passes or extra_seconds):
            values = self._load(probes)
        else:
            if must_load:
                self._load(())
            # Earlier passes each get the time limit again, and none gets an observation's time.
            new = 0 if extra_seconds else min(steps, len(passes))
            if earlier := passes[: len(passes) - new]:
                self._call(Session.step, earlier, (), timeout=self._timeout * len(earlier))
            if new == 1 and trail.is_worth_comparing:
                values, is_same = self.call(Session.compared_step, passes[-1], probes)
            else:
                last = passes[len(earlier) :]
                values = self.call(Session.step, last, probes, extra_seconds=extra_seconds)
        trail.remember(probes, values, is_same=is_same)
        return values

    def _load(self, probes: Sequence[Probe]) -> list[Any]:
        is_reused, held, self._held = self._backend is not None, self._held, None
        self._backend = self._backend or open_backend(self._transport, self._memory)
        try:
            sent = None if held is self.benchmark else self.benchmark
            values = self.call(Session.reset, sent, probes)
        except EpisodeError as error:
            if not (is_reused and error.cause == "killed"):
                raise
            self._backend = None  # It died while it was idle.
            return self._load(probes)
        self._held = self.benchmark
        return values

    def _call(self, method: Callable[[Session, *Args], R], *args: *Args, timeout: float) -> R:
        assert self._backend
        try:
            return self._backend.call(method, *args, timeout=timeout)
        except ChildDied as death:
            raise EpisodeError(death.message, death.cause) from None
