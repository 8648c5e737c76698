"""Wrappers that choose the benchmark at each reset."""

import copy
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, Self

import gymnasium
import numpy as np

from cgray.env.environment import BenchmarkLike
from cgray.errors import UsageError
from cgray.wrappers._base import Wrapper


class _Queue:
    """An iterator that `copy.deepcopy` can copy, even if it is a generator."""

    def __init__(self, items: Iterable[BenchmarkLike], shared: bool) -> None:
        self.items: Iterator[BenchmarkLike] = iter(items)
        self._shared = shared

    def __deepcopy__(self, _: Any) -> Self:
        if self._shared:
            return self
        other = copy.copy(self)
        self.items, other.items = itertools.tee(self.items)
        return other


class _Choosing(Wrapper):
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None, **named: Any
    ) -> tuple[Any, dict[str, Any]]:
        options = {**(options or {}), **named}
        if options.get("benchmark") is not None:
            raise TypeError(f"{type(self).__name__} chooses the benchmark, so reset takes none.")
        return super().reset(seed=seed, options=options, benchmark=self._choose(seed))

    def _choose(self, seed: int | None) -> BenchmarkLike:
        raise NotImplementedError


class IterateOverBenchmarks(_Choosing):
    """Each benchmark once, lazily. After the last, `reset` raises `StopIteration`."""

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        benchmarks: Iterable[BenchmarkLike],
        fork_shares_iterator: bool = False,
    ) -> None:
        super().__init__(env)
        self._queue = _Queue(_checked(benchmarks), fork_shares_iterator)

    def _choose(self, seed: int | None) -> BenchmarkLike:
        return next(self._queue.items)


class CycleOverBenchmarks(IterateOverBenchmarks):
    """Each benchmark in turn, for ever."""

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        benchmarks: Iterable[BenchmarkLike],
        fork_shares_iterator: bool = False,
    ) -> None:
        super().__init__(env, itertools.cycle(_checked(benchmarks)), fork_shares_iterator)

    def _choose(self, seed: int | None) -> BenchmarkLike:
        if (benchmark := next(self._queue.items, None)) is None:
            raise UsageError("There are no benchmarks to cycle over.")
        return benchmark


class RandomOrderBenchmarks(_Choosing):
    """Each benchmark once in a shuffled order, then again in another. `reset(seed=)` restarts."""

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        benchmarks: Iterable[BenchmarkLike],
        rng: np.random.Generator | int | None = None,
    ) -> None:
        super().__init__(env)
        # A dataset gives names, so that nothing is compiled until it is drawn.
        listed = getattr(benchmarks, "benchmark_uris", lambda: _checked(benchmarks))
        self._benchmarks = tuple(listed())
        if not self._benchmarks:
            raise UsageError("There are no benchmarks to choose from.")
        self._rng = np.random.default_rng(rng)
        self._left: list[int] = []

    def _choose(self, seed: int | None) -> BenchmarkLike:
        if seed is not None:
            self._rng, self._left = np.random.default_rng(seed), []
        self._left = self._left or self._rng.permutation(len(self._benchmarks)).tolist()
        return self._benchmarks[self._left.pop()]


def _checked(benchmarks: Iterable[BenchmarkLike]) -> Iterable[BenchmarkLike]:
    if isinstance(benchmarks, str):
        raise TypeError(f"Expected a list or a dataset, such as env.datasets[{benchmarks!r}].")
    return benchmarks
