"""A bootstrap of benchmarks and of seeds, which scipy can't do together.

A seed may give an algorithm the same candidates on every benchmark, so a resample draws one set of
seeds for all its benchmarks.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cgray.base.errors import UsageError, unknown

RESAMPLES = 2000
_BATCH_CELLS = 1 << 21
_SOURCES = {"benchmarks": "benchmarks and seeds", "seeds": "seeds"}


def mean(values: np.ndarray, benchmarks: pd.Series) -> np.ndarray:
    """The mean over seeds and then benchmarks, so that every benchmark has the same weight."""
    codes, names = pd.factorize(benchmarks)
    return (1 / (np.bincount(codes)[codes] * len(names))) @ values


@dataclass(frozen=True)
class Bootstrap:
    confidence: float
    over: str

    def __post_init__(self) -> None:
        if not 0 < self.confidence < 1:
            raise UsageError(f"confidence must lie between 0 and 1, not {self.confidence}.")
        if self.over not in _SOURCES:
            raise unknown("value of over", self.over, _SOURCES, "Give benchmarks or seeds.")

    def __str__(self) -> str:
        return f"{100 * self.confidence:g}% bootstrap interval over {_SOURCES[self.over]}"

    def means(self, values: np.ndarray, searches: pd.DataFrame, stream: int = 0) -> np.ndarray:
        """`mean` of each resample. `values` has a row a search, and any number of columns.

        Calls on the same set of benchmarks draw the same ones, so their results are paired.
        Calls with different `stream`s draw seeds independently.
        """
        benchmark, seed = (pd.factorize(searches[x], sort=True)[0] for x in ("benchmark", "seed"))
        counts = np.bincount(benchmark)
        if counts.max() == 1 and (len(counts) == 1 or self.over == "seeds"):
            # Nothing varies, and an interval of no width would claim certainty.
            return np.full((RESAMPLES, *values.shape[1:]), np.nan)
        order = np.argsort(benchmark, kind="stable")
        benchmark, seed, values = benchmark[order], seed[order], values[order]
        for_benchmarks, for_seeds = np.random.default_rng(0), np.random.default_rng([1, stream])
        batches, found = 1 + RESAMPLES * len(values) // _BATCH_CELLS, []
        for size in map(len, np.array_split(range(RESAMPLES), batches)):
            weights = _draw(for_seeds, seed.max() + 1, size)[:, seed]
            totals = np.add.reduceat(weights, np.cumsum(counts) - counts, axis=1)
            if not totals.all():  # A benchmark that has none of the drawn seeds keeps its own.
                weights[(totals == 0)[:, benchmark]] = 1
                totals = np.where(totals, totals, counts)
            drawn = _draw(for_benchmarks, len(counts), size) if self.over == "benchmarks" else 1
            # Weight each search, so that one matrix product gives the means of every column.
            weights *= (drawn / (totals * len(counts)))[:, benchmark]
            found.append(weights @ values)
        return np.concatenate(found)

    def interval(self, means: np.ndarray) -> np.ndarray:
        tail = (1 - self.confidence) / 2
        return np.quantile(means, [tail, 1 - tail], axis=0)


def _draw(rng: np.random.Generator, count: int, resamples: int) -> np.ndarray:
    """How often each resample holds each of `count` things."""
    picks = (rng.random((resamples, count)) * count).astype(np.intp)
    cells = picks + count * np.arange(resamples)[:, None]
    return np.bincount(cells.ravel(), minlength=cells.size).reshape(cells.shape).astype(float)
