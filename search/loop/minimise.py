"""Dropping the parts of a winner that do nothing for it."""

import asyncio
import contextlib
import dataclasses
import functools
import sys
from collections.abc import Callable

from cgray.compilers.recipe import Recipe, count_parts, without
from cgray.evaluation.builds import Build
from cgray.evaluation.outcomes import Evaluation
from search.loop.ask_tell import Scoring, seconds_until
from search.loop.scorer import inheriting

_BUILDS = 4
_LEAST_TRIALS = 16


class TrialBudget:
    """How many recipes may be tried: as many as the search could, and a few after a short one.

    It counts trials and not seconds, so that a seed still decides the outcome.
    """

    def __init__(self, evaluations: int | None, show: Callable[[str], None]) -> None:
        self.left = max(evaluations, _LEAST_TRIALS) if evaluations else sys.maxsize
        self._limit = f" of at most {self.left:,}" if evaluations else ""
        self._tried, self._show = 0, show
        show("")

    async def screen(self, scorer: Scoring, recipe: Recipe) -> Evaluation:
        self.left -= 1
        evaluation = await scorer.screen(recipe)
        self._tried += 1
        self._show(f"trial {self._tried:,}{self._limit}")
        return evaluation


async def minimise(
    winner: Build, scorer: Scoring, budget: TrialBudget, *, same_code: bool = False
) -> Build:
    """A shorter recipe with the same cost or code, checked again, found by the deadline."""
    same = _same_state if same_code else _same
    # Asking for each function's cost is no part of how the code is made.
    plain = dataclasses.replace(winner.evaluation.recipe, itemised=False)
    told = dataclasses.replace(winner.evaluation, recipe=plain)
    winner = dataclasses.replace(winner, evaluation=told)
    steps: list[Recipe] = []
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds_until(scorer.deadline)):
            await _shrink(winner.evaluation.recipe, scorer, budget, steps, same)
    # The shortest nearly always holds. If its real cost differs, bisect back towards the winner.
    low, high, place = 0, len(steps), len(steps) - 1
    for _ in range(_BUILDS):
        if low >= high:
            break
        build = await scorer.build(steps[place])
        if build.is_ok and same(build.evaluation, winner.evaluation):
            told = inheriting(build.evaluation, winner.evaluation)
            winner = dataclasses.replace(build, evaluation=told) if same_code else build
            low = place + 1
        else:
            high = place
        place = (low + high) // 2
    return winner


async def _shrink(
    recipe: Recipe,
    scorer: Scoring,
    budget: TrialBudget,
    steps: list[Recipe],
    same: Callable[[Evaluation, Evaluation], bool],
) -> None:
    """Add ever shorter recipes to `steps`, until no single part can go or the trials are spent."""
    screen = functools.partial(budget.screen, scorer)
    target = await screen(recipe)
    while target.status == "ok":
        # Try each piece alone, all at once. Only the harmless ones are then tried together.
        # A piece is one part, unless that would leave too few trials for the second step.
        pieces = _pieces(count_parts(recipe), budget.left * 3 // 4)
        trials = await asyncio.gather(*(screen(without(recipe, piece)) for piece in pieces))
        harmless = [x for x, trial in zip(pieces, trials, strict=True) if same(trial, target)]
        if not harmless:
            return
        dropped: set[int] = set()
        groups = [harmless]
        while groups and budget.left:
            group = groups.pop()
            shorter = without(recipe, dropped.union(*group))
            if same(await screen(shorter), target):
                dropped.update(*group)
                steps.append(shorter)
            elif len(group) > 1:
                groups += [group[: len(group) // 2], group[len(group) // 2 :]]
        if not dropped:
            steps.append(without(recipe, harmless[0]))  # The trials ran out, but this one is known.
            return
        recipe = steps[-1]


def _pieces(parts: int, most: int) -> list[range]:
    count = min(parts, most)
    return [range(parts * n // count, parts * (n + 1) // count) for n in range(count)]


def _same(trial: Evaluation, target: Evaluation) -> bool:
    return trial.cost == target.cost


def _same_state(trial: Evaluation, target: Evaluation) -> bool:
    return trial.state == target.state
