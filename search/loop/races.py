"""Choosing among a timed search's contenders, and testing the choice on fresh runs."""

import asyncio
import math
import statistics
import time
from collections.abc import Sequence
from typing import NamedTuple

from cgray.cluster.dispatch import Lane
from cgray.evaluation.timing import Heat, Laps, Pace

CONFIDENCE = 0.99
LEAST_ROUNDS = 8
"""With fewer, even winning them all would happen by chance too often."""
MOST_ROUNDS = 200
NO_GAIN = "no significant gain"

_RACING_ROUNDS = 8
_WARMUPS = 2


class Interval(NamedTuple):
    """For the median, over rounds, of the baseline's time over the candidate's."""

    ratio: float
    low: float
    high: float
    rounds: int


class Verdict(NamedTuple):
    gain: Interval | None
    """None unless all of the interval is above 1."""
    note: str


async def load_statistics() -> None:
    """It takes a second of CPU, which should disturb neither a budget nor a timing."""
    await asyncio.to_thread(interval, [0.0] * LEAST_ROUNDS)


def interval(gains: Sequence[float]) -> Interval:
    """By the sign test, which assumes no shape for the noise, and so bears any outliers."""
    from scipy import stats

    low, high = stats.quantile_test(gains).confidence_interval(CONFIDENCE)
    return Interval(math.exp(statistics.median(gains)), math.exp(low), math.exp(high), len(gains))


async def race(lane: Lane, pace: Pace, codes: Sequence[bytes], deadline: float) -> list[bytes]:
    """Fastest first. Each heat drops the slower half, and gives the rest twice the rounds."""
    gains: dict[bytes, list[float]] = {code: [] for code in codes}
    racing, rounds = list(gains), _RACING_ROUNDS
    dropped: list[bytes] = []
    while len(racing) > 1:
        seconds = (deadline - time.monotonic()) / math.ceil(math.log2(len(racing)))
        # One or two rounds would know less than the search, whose order is kept instead.
        if seconds < 3 * (len(racing) + 1) * pace.elapsed:
            break
        results: list[Laps] = await lane.request("time", Heat(pace, tuple(racing), rounds, seconds))
        for code, laps in zip(racing, results, strict=True):
            gains[code] += laps.gains
        racing = [code for code, laps in zip(racing, results, strict=True) if laps.status == "ok"]
        racing.sort(key=lambda code: -statistics.median(gains[code]))
        kept = math.ceil(len(racing) / 2)
        racing, dropped, rounds = racing[:kept], racing[kept:] + dropped, 2 * rounds
    return racing + dropped


async def confirm(lane: Lane, pace: Pace, code: bytes, seconds: float) -> Verdict:
    """One test of one object, on runs that had no say in choosing it.

    The fastest of many noisy timings flatters itself, and testing again until one passes would too.
    """
    warmups = _WARMUPS if pace.elapsed * 100 < seconds else 1
    heat = Heat(pace, (code,), MOST_ROUNDS, seconds, LEAST_ROUNDS, warmups)
    laps: Laps = (await lane.request("time", heat))[0]
    if laps.status != "ok":
        return Verdict(None, f"{NO_GAIN}: the best contender failed a fresh run, as {laps.error}")
    found = interval(laps.gains)
    evidence = (
        f"{found.low:.3f} to {found.high:.3f}, with {CONFIDENCE:.0%} confidence, from "
        f"{found.rounds} fresh pairs of runs in {'CPU' if pace.by_cpu else 'elapsed'} time"
    )
    if found.low > 1:
        return Verdict(found, f"the ratio is {evidence}")
    return Verdict(None, f"{NO_GAIN}: the best contender's ratio was {evidence}")
