"""Deciding inlining, for a callee or for one call of it.

Decisions that touch different functions are tried in one compilation, and told apart by each
function's cost.
"""

import dataclasses
import random
from collections import defaultdict
from collections.abc import Iterable, Mapping

from search import Evaluation, Inlining, Problem, Recipe
from search.techniques import Batches, best_of

# A callee with fewer unoptimised instructions than this is no larger than a call of it.
_TRIVIAL = 20
_FLIPS_CONSIDERED = 200
# Each first guess keeps the shared callees of at least this many instructions out of line.
_SHARED_FROM = (10, 20, 40)


class InliningSearch:
    def __init__(self, rng: random.Random, problem: Problem, width: int) -> None:
        self._rng, self._sizes, self._width = rng, problem.functions, width
        self._sites: dict[str, list[tuple[str, int]]] = defaultdict(list)
        for caller, callee, number in problem.calls:
            self._sites[callee].append((caller, number))
        self._untried: list[Inlining] | None = None

    def begin(self, base: Evaluation) -> Batches[Evaluation]:
        """Mark every decision as untried, and try keeping many shared callees out of line.

        The inliner looks at one call at a time, so it copies a callee that is best shared.
        """
        self._untried = None
        if base.recipe.inlining or not self._sites:
            return base
        (itemised,) = yield [dataclasses.replace(base.recipe, itemised=True)]
        kept = itemised.function_costs or {}
        shared = [x for x, sites in self._sites.items() if len(sites) > 1 or x in kept]
        guesses = dict.fromkeys(
            tuple(Inlining(x, False) for x in shared if self._sizes.get(x, 0) >= least)
            for least in _SHARED_FROM
        )
        scores = yield [_with(base.recipe, flips) for flips in guesses if flips]
        return best_of(scores, base)

    def improve(self, base: Evaluation, batches: int) -> Batches[Evaluation]:
        if not self._sites or self._untried == []:
            return base
        (itemised,) = yield [dataclasses.replace(base.recipe, itemised=True)]
        found = yield from self._improve(itemised, batches)
        if not found.beats(itemised):
            return base
        (plain,) = yield [dataclasses.replace(found.recipe, itemised=False)]
        return plain if plain.beats(base) else base

    def _improve(self, base: Evaluation, batches: int) -> Batches[Evaluation]:
        """`base` is itemised, and so is the result."""
        for _ in range(batches):
            if not (costs := base.function_costs) or self._untried == []:
                break
            if self._untried is None:
                self._untried = self._flips(base.recipe, costs)
            groups = [group for _ in range(self._width) if (group := self._take_group(costs))]
            scores = yield [_with(base.recipe, group) for group in groups]
            gains = []
            for group, score in zip(groups, scores, strict=True):
                if (after := score.function_costs) is not None:
                    for flip, touched in group.items():
                        saved = sum(costs.get(x, 0) - after.get(x, 0) for x in touched)
                        if saved > 0:
                            gains.append((saved, flip))
            ranked = [flip for _, flip in sorted(gains, reverse=True)]
            counts = sorted({len(ranked), (len(ranked) + 1) // 2} - {0})
            scores += yield [_with(base.recipe, ranked[:count]) for count in counts]
            base = best_of(scores, base)
        return base

    def _flips(self, recipe: Recipe, costs: Mapping[str, int]) -> list[Inlining]:
        """Decisions that reverse the inliner's. Whole callees come first, then single calls."""
        whole, single = [], []
        for callee, sites in self._sites.items():
            if (survives := callee in costs) or self._sizes.get(callee, 0) >= _TRIVIAL:
                whole.append((self._doubt(callee, costs), Inlining(callee, survives)))
                if survives:  # It may have been copied too, as an exported function often is.
                    whole.append((self._doubt(callee, costs), Inlining(callee, False)))
                if 1 < len(sites) <= 8:
                    single += [Inlining(callee, survives, *site) for site in sites]
        self._rng.shuffle(single)
        flips = [flip for _, flip in sorted(whole, reverse=True)] + single
        return [flip for flip in flips if flip not in recipe.inlining]

    def _doubt(self, callee: str, costs: Mapping[str, int]) -> float:
        """How likely the inliner is to have been wrong."""
        copies = len(self._sites[callee])
        if callee in costs:
            return 1 / (copies * costs[callee] + 1) * 100
        return min(1.0, copies * self._sizes[callee] / 200)

    def _take_group(self, costs: Mapping[str, int]) -> dict[Inlining, set[str]]:
        """Untried decisions that touch no function in common, with the functions of each."""
        group: dict[Inlining, set[str]] = {}
        taken: set[str] = set()
        untried = self._untried or []
        for flip in untried[:_FLIPS_CONSIDERED]:
            if taken.isdisjoint(touched := self._touched(flip, costs)):
                group[flip] = touched
                taken |= touched
        self._untried = [flip for flip in untried if flip not in group]
        return group

    def _touched(self, flip: Inlining, costs: Mapping[str, int]) -> set[str]:
        """The callee, and the surviving functions that its calls ended up in."""
        waiting = [flip.caller] if flip.caller else [x for x, _ in self._sites[flip.callee]]
        seen = {flip.callee}
        while waiting:
            if (name := waiting.pop()) not in seen:
                seen.add(name)
                if name not in costs:
                    waiting += (caller for caller, _ in self._sites.get(name, ()))
        return seen


def _with(recipe: Recipe, flips: Iterable[Inlining]) -> Recipe:
    decisions = {(x.callee, x.caller, x.call): x for x in (*recipe.inlining, *flips)}
    return dataclasses.replace(recipe, inlining=tuple(sorted(decisions.values())))
