"""Dropping the parts of a winner that do nothing for it."""

import asyncio
import contextlib
import dataclasses
import functools
import math
import sys
from collections.abc import Callable

from cgray.compilers.recipe import Recipe, count_parts, plain, without
from cgray.evaluation.builds import Build
from cgray.evaluation.outcomes import Evaluation
from search.loop.ask_tell import Scoring, seconds_until
from search.loop.scorer import inheriting

_BUILDS = 4
_LEAST_TRIALS = 16
_MOST_FUNCTION_CHOICES = 24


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
    winner: Build,
    scorer: Scoring,
    budget: TrialBudget,
    latest: float = math.inf,
    *,
    same_code: bool = False,
) -> Build:
    """A shorter recipe with the same cost or code, found by the deadline and built by `latest`."""
    same = _same_state if same_code else _same
    told = dataclasses.replace(winner.evaluation, recipe=plain(winner.evaluation.recipe))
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
        try:
            async with asyncio.timeout(seconds_until(latest)):
                build = await scorer.build(steps[place])
        except TimeoutError:
            break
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
        pieces = _pieces(_droppable(recipe), budget.left * 3 // 4)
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


def _droppable(recipe: Recipe) -> range:
    """Functions' choices are numbered first. If they are many, each was kept for what it saved."""
    own = sum(len(choices) for _, choices in recipe.functions)
    return range(own if own > _MOST_FUNCTION_CHOICES else 0, count_parts(recipe))


def _pieces(parts: range, most: int) -> list[range]:
    size, count = len(parts), min(len(parts), most)
    return [parts[size * n // count : size * (n + 1) // count] for n in range(count)]


def _same(trial: Evaluation, target: Evaluation) -> bool:
    return trial.cost == target.cost


def _same_state(trial: Evaluation, target: Evaluation) -> bool:
    return trial.state == target.state
