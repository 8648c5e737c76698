"""Deciding inlining, for a callee or for one call of it.

Decisions that touch different functions are tried in one compilation, and told apart by each
function's cost.
"""

import dataclasses
import math
import random
from collections import defaultdict
from collections.abc import Iterable, Mapping

from search import Evaluation, Inlining, Problem, Recipe
from search.techniques import Batches, best_of, with_purpose

# A callee with fewer unoptimised instructions than this is no larger than a call of it.
_TRIVIAL = 20
_FLIPS_CONSIDERED = 200
_WIDE = 16
# Each first guess keeps the shared callees of at least this many instructions out of line.
_SHARED_FROM = (10, 20, 40)


class InliningSearch:
    def __init__(self, rng: random.Random, problem: Problem, width: int) -> None:
        self._rng, self._sizes, self._width = rng, problem.functions, width
        self._sites: dict[str, list[tuple[str, int]]] = defaultdict(list)
        for caller, callee, number in problem.calls:
            self._sites[callee].append((caller, number))
        self._untried: list[Inlining] = []
        self._listed_for: tuple[str, ...] | None = None
        """The actions for which every decision was last listed as untried."""
        self._measured: tuple[str | None, Mapping[str, int]] = None, {}
        """A state, and the costs of its functions."""

    def improve(self, base: Evaluation) -> Batches[Evaluation]:
        if not self._sites or (not self._untried and self._listed_for == base.recipe.actions):
            return base
        if self._measured[0] != base.state:
            (trial,) = yield [with_purpose(base.recipe, "trial")]
            self._measured = base.state, trial.function_costs or {}
        costs, is_first = self._measured[1], self._listed_for is None
        if not self._untried:
            self._untried, self._listed_for = self._flips(base.recipe, costs), base.recipe.actions
        guesses = self._guesses(costs) if is_first and not base.recipe.inlining else []
        groups = [x for _ in range(self._width - len(guesses)) if (x := self._take_group(costs))]
        trials = [with_purpose(_with(base.recipe, group), "trial") for group in groups]
        scores = yield [*trials, *(_with(base.recipe, flips) for flips in guesses)]
        gains = []
        for group, score in zip(groups, scores, strict=False):
            if after := score.function_costs:
                for flip, touched in group.items():
                    if (saved := sum(costs.get(x, 0) - after.get(x, 0) for x in touched)) > 0:
                        gains.append((saved, flip))
        ranked = [flip for _, flip in sorted(gains, reverse=True)]
        shares = (1, 2) if self._width < _WIDE else (1, 1.5, 2, 3, 5, 10)
        counts = sorted({math.ceil(len(ranked) / x) for x in shares} - {0})
        scores += yield [_with(base.recipe, ranked[:count]) for count in counts]
        return best_of(scores, base)

    def _guesses(self, kept: Mapping[str, int]) -> list[tuple[Inlining, ...]]:
        """The inliner looks at one call at a time, so it copies a callee that is best shared."""
        shared = [x for x, sites in self._sites.items() if len(sites) > 1 or x in kept]
        guesses = dict.fromkeys(
            tuple(Inlining(x, False) for x in shared if self._sizes.get(x, 0) >= least)
            for least in _SHARED_FROM
        )
        return [flips for flips in guesses if flips]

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
        untried = self._untried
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
