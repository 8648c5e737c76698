"""The leaderboard's means, kept up as searches finish, without pandas and in a few bytes each."""

import math
from array import array
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np


class Rank(NamedTuple):
    algorithm: str
    variant: str
    ratio: float | None
    """The geometric mean over seeds, and then over the benchmarks that every algorithm finished."""
    benchmarks: int
    searches: int
    """All that it has finished, on any benchmark."""


class Ranking:
    def __init__(self) -> None:
        self._benchmarks: dict[str, int] = {}
        self._algorithms: dict[tuple[str, str], int] = {}
        self._rows, self._columns, self._logs = array("i"), array("i"), array("d")

    @classmethod
    def of(cls, results: Iterable[Mapping[str, Any]]) -> Self:
        ranking = cls()
        for row in results:
            ranking.add(row["benchmark"], row["algorithm"], row["variant"], row["ratio"])
        return ranking

    def __len__(self) -> int:
        return len(self._logs)

    def add(self, benchmark: str, algorithm: str, variant: str, ratio: float | None) -> None:
        self._rows.append(self._benchmarks.setdefault(benchmark, len(self._benchmarks)))
        name = algorithm, variant or ""
        self._columns.append(self._algorithms.setdefault(name, len(self._algorithms)))
        self._logs.append(math.log(ratio) if ratio and 0 < ratio < math.inf else math.nan)

    def ranks(self) -> list[Rank]:
        """The best first. A benchmark with a ratio of 0 or infinity is left out."""
        if not self._logs:
            return []
        shape = len(self._benchmarks), len(self._algorithms)
        cells = np.ravel_multi_index((np.array(self._rows), np.array(self._columns)), shape)
        counts = np.bincount(cells, minlength=math.prod(shape)).reshape(shape)
        sums = np.bincount(cells, np.array(self._logs), math.prod(shape)).reshape(shape)
        kept = ((counts > 0) & np.isfinite(sums)).all(axis=1)
        common = int(kept.sum())
        means = np.exp((sums[kept] / counts[kept]).sum(axis=0) / max(1, common)).round(12)
        found = [
            Rank(*name, float(mean) if common else None, common, int(searches))
            for name, mean, searches in zip(self._algorithms, means, counts.sum(0), strict=True)
        ]
        return sorted(found, key=lambda x: (-(x.ratio or 0), x.algorithm, x.variant))
