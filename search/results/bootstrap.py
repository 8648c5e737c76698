"""A bootstrap in two stages: benchmarks, then the seeds of each one drawn.

scipy resamples only one stage, and not groups of unequal size.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cgray.errors import UsageError, unknown

RESAMPLES = 2000
_BATCH_CELLS = 1 << 19
_SOURCES = {"benchmarks": "benchmarks and seeds", "seeds": "seeds"}


def mean(values: np.ndarray, benchmarks: pd.Series) -> np.ndarray:
    """Over seeds and then benchmarks, so that a benchmark with more seeds weighs no more."""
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

    def means(self, values: np.ndarray, benchmarks: pd.Series, stream: int = 0) -> np.ndarray:
        """`mean` of each resample. `values` has a row a search, and any number of columns.

        Calls on the same set of benchmarks draw the same ones, so their results are paired.
        Those with different `stream`s draw seeds independently.
        """
        codes, names = pd.factorize(benchmarks, sort=True)
        counts, width = np.bincount(codes), len(names)
        if counts.max() == 1 and (width == 1 or self.over == "seeds"):
            # Nothing varies, and an interval of no width would claim certainty.
            return np.full((RESAMPLES, *values.shape[1:]), np.nan)
        values = values[np.argsort(codes, kind="stable")]
        starts, total = np.cumsum(counts) - counts, len(values)
        for_benchmarks, for_seeds = np.random.default_rng(0), np.random.default_rng([1, stream])
        batch, means = max(1, _BATCH_CELLS // total), []
        for done in range(0, RESAMPLES, batch):
            size = min(batch, RESAMPLES - done)
            if self.over == "seeds":
                picks = np.tile(np.arange(width), (size, 1))
            else:
                picks = (for_benchmarks.random((size, width)) * width).astype(np.intp)
            # Each resample becomes a weight for each search, so one product serves all columns.
            seeds = counts[picks].ravel()
            first = (starts[picks] + total * np.arange(size)[:, None]).ravel()
            among = np.repeat(seeds.astype(float), seeds)
            cells = np.repeat(first, seeds) + (for_seeds.random(len(among)) * among).astype(np.intp)
            weights = np.bincount(cells, 1 / among, size * total).reshape(size, total)
            means.append(weights @ values / width)
        return np.concatenate(means)

    def interval(self, means: np.ndarray) -> np.ndarray:
        tail = (1 - self.confidence) / 2
        return np.quantile(means, [tail, 1 - tail], axis=0)
