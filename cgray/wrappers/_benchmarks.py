"""Wrappers that choose the benchmark at each reset."""

import copy
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import gymnasium
import numpy as np

from cgray.base.errors import UsageError
from cgray.datasets import Dataset
from cgray.env.base import BenchmarkLike
from cgray.env.wrapper import Wrapper

# A shuffled order of more benchmarks takes too much memory, so each is then drawn independently.
_MAX_SHUFFLED = 10_000_000


class _Pool:
    """Benchmarks by position, shared by forks. A dataset's are compiled when they are drawn."""

    def __init__(self, benchmarks: Iterable[BenchmarkLike]) -> None:
        self.get: Callable[[int], BenchmarkLike]
        if isinstance(benchmarks, Dataset):
            members = benchmarks._members()
            self.size = len(members)
            self.get = functools.lru_cache(maxsize=128)(
                lambda index: benchmarks._compile(benchmarks._source(str(members[index])))
            )
        else:
            listed = list(_checked(benchmarks))
            self.size, self.get = len(listed), listed.__getitem__

    def __deepcopy__(self, _: Any) -> Self:
        return self


class _CopyableIterator:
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

    _order: Callable[[Any], Iterator[Any]] = staticmethod(iter)

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        benchmarks: Iterable[BenchmarkLike],
        fork_shares_iterator: bool = False,
    ) -> None:
        super().__init__(env)
        self._remaining = _CopyableIterator(
            _in_order(benchmarks, self._order), fork_shares_iterator
        )

    def _choose(self, seed: int | None) -> BenchmarkLike:
        return next(self._remaining.items)


class CycleOverBenchmarks(IterateOverBenchmarks):
    """Each benchmark in turn, for ever."""

    _order = itertools.cycle

    def _choose(self, seed: int | None) -> BenchmarkLike:
        if (benchmark := next(self._remaining.items, None)) is None:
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
        self._pool = _Pool(benchmarks)
        if not self._pool.size:
            raise UsageError("There are no benchmarks to choose from.")
        self._rng = np.random.default_rng(rng)
        self._left = np.zeros(0, int)

    def _choose(self, seed: int | None) -> BenchmarkLike:
        if seed is not None:
            self._rng, self._left = np.random.default_rng(seed), self._left[:0]
        if not len(self._left):
            size, rng = self._pool.size, self._rng
            self._left = rng.permutation(size) if size <= _MAX_SHUFFLED else rng.choice(size, 1)
        index, self._left = self._left[0], self._left[1:]
        return self._pool.get(int(index))


def _in_order(
    benchmarks: Iterable[BenchmarkLike], order: Callable[[Any], Iterator[Any]]
) -> Iterator[BenchmarkLike]:
    if not isinstance(benchmarks, Dataset):
        return order(_checked(benchmarks))
    pool = _Pool(benchmarks)
    # Unlike a generator, `map` goes on after a member that does not compile.
    return map(pool.get, order(range(pool.size)))


def _checked(benchmarks: Iterable[BenchmarkLike]) -> Iterable[BenchmarkLike]:
    if isinstance(benchmarks, str):
        raise TypeError(f"Expected a list or a dataset, such as env.datasets[{benchmarks!r}].")
    return benchmarks
