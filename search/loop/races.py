"""Choosing among a noisy search's contenders, and testing the choice on fresh samples."""

import asyncio
import math
import statistics
import time
from collections.abc import Sequence
from typing import NamedTuple

from cgray.evaluation.builds import Build
from cgray.evaluation.outcomes import Evaluation
from cgray.evaluation.sampling import Rounds
from search.loop.ask_tell import Loop
from search.loop.scorer import Scorer
from search.loop.worker import Worker

CONFIDENCE = 0.99
LEAST_ROUNDS = 8
"""With fewer, even winning them all would happen by chance too often."""
MOST_ROUNDS = 200
NO_GAIN = "no significant gain"

_FINALISTS = 8
_RACING_ROUNDS = 8
_WARMUPS = 2


class Interval(NamedTuple):
    """For the median, over rounds, of the baseline's cost over the candidate's."""

    ratio: float
    low: float
    high: float
    rounds: int


class Confirmation(NamedTuple):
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


async def choose(scorer: Scorer, loop: Loop, baseline: Evaluation, deadline: float) -> Build | None:
    """The best of the search's contenders that passes the full check."""
    assert scorer.task.baseline
    better = [told for told in loop.objects.values() if told.beats(baseline)]
    # Objects with the same hot code were timed once, and so have the very same cost.
    distinct = {told.cost: told for told in reversed(better)}
    finalists = sorted(distinct.values(), key=lambda told: told.cost or 0)[:_FINALISTS]
    builds = {loop.best_build.code: loop.best_build} if loop.best_build else {}
    recipes = [x.recipe for x in finalists if not (builds and x.state == loop.best.state)]
    if asked := [scorer.queue.call(Worker.build, recipe, False) for recipe in recipes]:
        await asyncio.wait(asked, timeout=max(0, deadline - time.monotonic()) / 2)
        if not builds:
            await asked[0]
    for build in [answer.result() for answer in asked if not answer.cancel()]:
        if build.is_ok and build.code != scorer.task.baseline.code:
            builds.setdefault(build.code, build)
    for build in await race(scorer, list(builds.values()), deadline):
        checked = build if build is loop.best_build else await scorer.build(build.evaluation.recipe)
        if checked.is_ok:
            return checked
    return None


async def race(scorer: Scorer, builds: Sequence[Build], deadline: float) -> list[Build]:
    """Best first. Each stage drops the worse half, and gives the rest twice the rounds."""
    assert scorer.task.calibration
    gains: dict[bytes, list[float]] = {build.code: [] for build in builds}
    racing, rounds = list(builds), _RACING_ROUNDS
    dropped: list[Build] = []
    while len(racing) > 1:
        seconds = (deadline - time.monotonic()) / math.ceil(math.log2(len(racing)))
        # One or two rounds would know less than the search, whose order is kept instead.
        if seconds < 3 * (len(racing) + 1) * scorer.task.calibration.seconds_each:
            break
        results = list(
            zip(racing, await scorer.sample(racing, Rounds(rounds, seconds)), strict=True)
        )
        for build, samples in results:
            gains[build.code] += samples.gains
        racing = [build for build, samples in results if samples.status == "ok"]
        racing.sort(key=lambda build: -statistics.median(gains[build.code]))
        kept = math.ceil(len(racing) / 2)
        racing, dropped, rounds = racing[:kept], racing[kept:] + dropped, 2 * rounds
    return racing + dropped


async def confirm(scorer: Scorer, build: Build, seconds: float) -> Confirmation:
    """One test of one object, on samples that had no say in choosing it.

    The best of many noisy costs flatters itself, and testing again until one passes would too.
    """
    assert scorer.task.calibration
    warmups = _WARMUPS if scorer.task.calibration.seconds_each * 100 < seconds else 1
    (samples,) = await scorer.sample([build], Rounds(MOST_ROUNDS, seconds, LEAST_ROUNDS, warmups))
    if samples.status != "ok":
        problem = f"the best contender failed a fresh run, as {samples.error}"
        return Confirmation(None, f"{NO_GAIN}: {problem}")
    found, unit = interval(samples.gains), scorer.task.goal.objective.unit
    placed = ", each in a new layout" * scorer.task.goal.checks_itself
    evidence = (
        f"{found.low:.3f} to {found.high:.3f}, with {CONFIDENCE:.0%} confidence, from "
        f"{found.rounds} fresh pairs of runs{placed}{f', in {unit}' * bool(unit)}"
    )
    if found.low > 1:
        return Confirmation(found, f"the ratio is {evidence}")
    return Confirmation(None, f"{NO_GAIN}: the best contender's ratio was {evidence}")
