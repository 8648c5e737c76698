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
    ) -> None:
        super().__init__(observations, llvm_rewards())
        self._passes = passes
        self._transport, self._timeout, self._memory = transport, timeout, memory
        self._backend: Backend | None = None
        self._linkable: Benchmark | None = None

    @property
    def running(self) -> bool:
        return super().running and self._backend is not None and self._backend.alive

    def verdict(self) -> Verdict:
        self._require_running()
        return self.call(Session.verdict, extra_seconds=CHECK_SECONDS)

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
        other = super().fork()
        try:
            other._backend = self._backend.fork() if self._backend and self.running else None
        except ChildDied as death:
            raise EpisodeError(death.message, death.cause) from None
        return other

    def close(self) -> None:
        if self._backend:
            self._backend.close()
        self._backend = None

    def _begin(self, benchmark: Benchmark, specs: Sequence[ObservationSpec]) -> list[Any]:
        reused = self._backend is not None and self._backend.alive
        known = self.running and self._loaded is benchmark
        try:
            if not reused:
                self._backend = open_backend(self._transport, self._memory)
            return self._request(Session.reset, None if known else benchmark, specs)
        except (ChildDied, *FAILURES) as error:
            self._loaded = None
            if reused and getattr(error, "cause", "") == "killed":  # An idle backend died.
                return self._begin(benchmark, specs)
            raise BenchmarkInitError(f"Could not start {benchmark}: {error}") from None

    def _advance(self, actions: Sequence[int], specs: Sequence[ObservationSpec]) -> list[Any]:
        passes = [self._passes[action] for action in actions]
        if passes and any(x.extra_seconds for x in specs):  # Passes must not get the extra time.
            self._request(Session.step, passes, ())
            passes = []
        return self._request(Session.step, passes, specs)

    def _request(
        self, method: Callable[..., list[Any]], argument: Any, specs: Sequence[ObservationSpec]
    ) -> list[Any]:
        probes = list({spec.probe: None for spec in specs})
        extra_seconds = sum(spec.extra_seconds for spec in specs)
        values = self.call(method, argument, probes, extra_seconds=extra_seconds)
        found = dict(zip(probes, values, strict=True))
        return [spec.translate(found[spec.probe]) for spec in specs]
