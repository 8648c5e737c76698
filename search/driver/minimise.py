"""Dropping the parts of a winner that do nothing for it."""

import asyncio
import contextlib
import dataclasses
from collections.abc import Callable

from cgray.cluster.pool import Lane
from cgray.evaluation.outcomes import Build, Evaluation
from cgray.evaluation.recipe import Recipe, count_parts, without
from search.driver.loop import seconds_until
from search.driver.timed_lanes import ObjectLane

_BUILDS = 4


async def minimise(winner: Build, lane: Lane | ObjectLane, *, same_code: bool = False) -> Build:
    """A shorter recipe with the same cost or code, checked again, found by the lane's deadline."""
    same = _same_state if same_code else _same
    # Asking for each function's cost is no part of how the code is made.
    plain = dataclasses.replace(winner.evaluation.recipe, itemised=False)
    told = dataclasses.replace(winner.evaluation, recipe=plain)
    winner = dataclasses.replace(winner, evaluation=told)
    steps: list[Recipe] = []
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds_until(lane.deadline)):
            await _shrink(winner.evaluation.recipe, lane, steps, same)
    lane.waiting.clear()
    # The shortest nearly always holds. If its real cost differs, bisect back towards the winner.
    low, high, place = 0, len(steps), len(steps) - 1
    for _ in range(_BUILDS):
        if low >= high:
            break
        build = await lane.build(steps[place])
        if build.code == winner.code if same_code else _same(build.evaluation, winner.evaluation):
            winner, low = build, place + 1
        else:
            high = place
        place = (low + high) // 2
    return winner


async def _shrink(
    recipe: Recipe,
    lane: Lane | ObjectLane,
    steps: list[Recipe],
    same: Callable[[Evaluation, Evaluation], bool],
) -> None:
    """Add ever shorter recipes to `steps`, until no single part can go."""
    target = await lane.screen(recipe)
    while target.status == "ok":
        # Try each part alone, all at once. Only the harmless ones are then tried together.
        parts = range(count_parts(recipe))
        trials = await asyncio.gather(*(lane.screen(without(recipe, {part})) for part in parts))
        harmless = [part for part in parts if same(trials[part], target)]
        if not harmless:
            return
        dropped: set[int] = set()
        groups = [harmless]
        while groups:
            group = groups.pop()
            shorter = without(recipe, dropped.union(group))
            if same(await lane.screen(shorter), target):
                dropped.update(group)
                steps.append(shorter)
            elif len(group) > 1:
                groups += [group[: len(group) // 2], group[len(group) // 2 :]]
        if not dropped:
            return
        recipe = steps[-1]


def _same(trial: Evaluation, target: Evaluation) -> bool:
    return trial.cost == target.cost


def _same_state(trial: Evaluation, target: Evaluation) -> bool:
    return trial.state == target.state
