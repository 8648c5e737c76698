"""Sampling a noisy cost in shuffled rounds, each candidate beside the baseline."""

import math
import random
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cgray.compilers.artifact import Artifact
from cgray.evaluation.objective import MeasurementError
from cgray.evaluation.outcomes import Measurement, Status

_CALIBRATING_RUNS, _CALIBRATING_SECONDS = 15, 0.5
# A first sample is slower by what it takes to warm up, which matters little in one this long.
_LONG_SECONDS, _FAR_BEHIND = 0.03, math.log(1.15)

Measure = Callable[[Artifact], Measurement]


class Calibration(NamedTuple):
    """How the baseline measures."""

    cost: float
    seconds_each: float
    """What one sample takes from a budget."""
    quickest: float
    """The least that one took."""


@dataclass(frozen=True)
class Rounds:
    """How to sample. Each round measures every candidate and the baseline, in a random order."""

    most: int
    seconds: float = math.inf
    """Past this, counting the wait for the machine, only `least` rounds are owed."""
    least: int = 1
    warmups: int = 0
    """Rounds to discard. In any case, so is a candidate's first sample in a process."""
    bar: float | None = None
    """A gain to beat. A candidate gets no more rounds once that looks unlikely."""


@dataclass
class Samples:
    """What came of one candidate."""

    gains: list[float] = field(default_factory=list)
    """For each round, the logarithm of the baseline's cost over this one's."""
    status: Status = "ok"
    error: str = ""
    metrics: Mapping[str, float] = field(default_factory=dict)
    """From its latest sample."""

    @property
    def ratio(self) -> float:
        return math.exp(statistics.median(self.gains))


def calibrate(measure: Measure, baseline: Artifact) -> Calibration:
    costs: list[float] = []
    seconds, end = [], time.monotonic() + _CALIBRATING_SECONDS
    while len(costs) < 2 or (len(costs) < _CALIBRATING_RUNS and time.monotonic() < end):
        start = time.monotonic()
        costs.append(measure(baseline).cost)
        seconds.append(time.monotonic() - start)
    return Calibration(statistics.median(costs), statistics.median(seconds), min(seconds))


class Sampler:
    """For one benchmark. `measure` raises `MeasurementError` only for a candidate."""

    def __init__(self, measure: Measure, baseline: Artifact, calibration: Calibration) -> None:
        self._measure, self._baseline, self._calibration = measure, baseline, calibration
        self._warm: set[int] = set()

    def sample(
        self, entrants: Sequence[tuple[Artifact, Samples]], plan: Rounds, end: float
    ) -> None:
        """Fill in each one's samples. `end` is on the monotonic clock."""
        self._warm_up(self._baseline, Samples(), None)
        entrants = [x for x in entrants if self._warm_up(*x, plan.bar)]
        for done in range(-plan.warmups, plan.most):
            entrants = [x for x in entrants if _contends(x[1], plan.bar)]
            if not entrants or (done >= plan.least and time.monotonic() >= end):
                return
            # With a random order, no drift or rhythm of the machine can favour either side.
            order = random.sample([None, *entrants], len(entrants) + 1)
            costs = [self._cost(*x) if x else self._measure(self._baseline).cost for x in order]
            for entrant, cost in zip(order, costs, strict=True):
                if entrant and done >= 0:
                    entrant[1].gains.append(math.log(costs[order.index(None)] / cost))

    def _warm_up(self, candidate: Artifact, samples: Samples, bar: float | None) -> bool:
        """Whether it goes on. With a `bar`, one sample that is far behind it rules it out."""
        if samples.status != "ok" or hash(candidate.code) in self._warm:
            return True
        start = time.monotonic()
        cost = self._cost(candidate, samples)
        self._warm.add(hash(candidate.code))
        if bar is None or time.monotonic() - start < _LONG_SECONDS or samples.status != "ok":
            return True
        if math.log(self._calibration.cost / cost) > bar - _FAR_BEHIND:
            return True
        # The machine may have slowed since it was calibrated.
        if (gain := math.log(self._measure(self._baseline).cost / cost)) < bar - _FAR_BEHIND:
            samples.gains.append(gain)
        return not samples.gains

    def _cost(self, candidate: Artifact, samples: Samples) -> float:
        try:
            cost, samples.metrics = self._measure(candidate)
        except MeasurementError as error:
            samples.status, samples.error = error.status, error.message
            return self._calibration.cost
        return cost


def _contends(samples: Samples, bar: float | None) -> bool:
    if samples.status != "ok" or bar is None or len(samples.gains) < 2:
        return samples.status == "ok"
    error = statistics.stdev(samples.gains) / math.sqrt(len(samples.gains))
    return statistics.median(samples.gains) + error > bar
