"""A bootstrap in two stages: benchmarks, then the seeds of each one drawn.

scipy resamples only one stage, and not groups of unequal size.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from cgray.base.errors import UsageError, unknown

RESAMPLES = 2000
_BATCH_CELLS = 1 << 23
_SOURCES = {"benchmarks": "benchmarks and seeds", "seeds": "seeds"}


def mean(values: np.ndarray, benchmarks: pd.Series) -> np.ndarray:
    """The mean over seeds and then benchmarks, so that every benchmark has the same weight."""
    codes, names = pd.factorize(benchmarks)
    return (1 / (np.bincount(codes)[codes] * len(names))) @ values


@dataclass(frozen=True)
class Bootstrap:
    confidence: float
    over: str
    # The last draw is kept, as drawing is slow and algorithms mostly have the same seeds.
    _last: dict[tuple[bytes, int], np.ndarray] = field(default_factory=dict, init=False)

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
        Calls with different `stream`s draw seeds independently.
        """
        codes, names = pd.factorize(benchmarks, sort=True)
        counts, width = np.bincount(codes), len(names)
        if counts.max() == 1 and (width == 1 or self.over == "seeds"):
            # Nothing varies, and an interval of no width would claim certainty.
            return np.full((RESAMPLES, *values.shape[1:]), np.nan)
        if (layout := (counts.tobytes(), stream)) not in self._last:
            self._last.clear()
            self._last[layout] = self._draw(counts, stream)
        # Weight each search, so that one matrix product gives the means of every column.
        shares = (values.T / (counts[codes] * width)).T[np.argsort(codes, kind="stable")]
        batches = np.array_split(self._last[layout], 1 + RESAMPLES * len(values) // _BATCH_CELLS)
        return np.concatenate([drawn.astype(float) @ shares for drawn in batches])

    def _draw(self, counts: np.ndarray, stream: int) -> np.ndarray:
        """How often each resample holds each search, given each benchmark's number of seeds."""
        starts, total, width = np.cumsum(counts) - counts, counts.sum(), len(counts)
        for_benchmarks, for_seeds = np.random.default_rng(0), np.random.default_rng([1, stream])
        drawn, picks = np.empty((RESAMPLES, total), np.uint8), np.arange(width)
        for resample in drawn:
            if self.over == "benchmarks":
                picks = for_benchmarks.integers(width, size=width)
            seeds = counts[picks]
            offsets = for_seeds.random(seeds.sum()) * np.repeat(seeds, seeds)
            cells = np.repeat(starts[picks], seeds) + offsets.astype(np.intp)
            resample[:] = np.bincount(cells, minlength=total)
        return drawn

    def interval(self, means: np.ndarray) -> np.ndarray:
        tail = (1 - self.confidence) / 2
        return np.quantile(means, [tail, 1 - tail], axis=0)
