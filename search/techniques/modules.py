"""Searching for the whole module's sequence, by hill climbing from the best and its runners-up."""

import dataclasses
import math
import random
from collections.abc import Iterable, Sequence

from search import Evaluation
from search.techniques import Batches, best_of, edits, saving
from search.techniques.edits import Actions
from search.techniques.mutation import Mutator, late_place

_RUNNERS_UP = 12
# The share of batches that mutate a runner-up, which may overtake a best sequence that is stuck.
_RUNNER_UP_SHARE = 0.3


class ModuleSearch:
    def __init__(
        self, rng: random.Random, mutator: Mutator, library: Iterable[Actions], width: int
    ) -> None:
        self._rng, self._mutator, self._width = rng, mutator, width
        self._library = list(dict.fromkeys(library))
        self._behind = dict.fromkeys(self._library[1:_RUNNERS_UP], math.inf)
        """The runners-up, and how much more than the best each cost."""
        self._follow_ups: list[Actions] = []

    def improve(self, base: Evaluation) -> Batches[Evaluation]:
        if self._behind and not self._follow_ups and self._rng.random() < _RUNNER_UP_SHARE:
            drawn = self._rng.choices(list(self._behind), k=2)
            del self._behind[actions := min(drawn, key=self._behind.__getitem__)]
            child = yield from self._step(base, actions)
            if self._follow_ups:
                child = yield from self._step(base, child.recipe.actions)
            self._follow_ups = []
            return self._rank(base, [child])
        child = yield from self._step(base, base.recipe.actions)
        return child if saving(base, child) >= 0 and child.recipe != base.recipe else base

    def _step(self, base: Evaluation, actions: Actions) -> Batches[Evaluation]:
        """The best of a sequence and its children, with the rest of the recipe as in `base`."""
        children = self._follow_ups[: self._width]
        children += (self._child(actions) for _ in range(self._width - len(children)))
        is_base = actions == base.recipe.actions
        tried = dict.fromkeys([actions, *children])
        scores = yield [dataclasses.replace(base.recipe, actions=x) for x in tried][is_base:]
        parent = base if is_base else scores.pop(0)
        better = sorted((x for x in scores if x.beats(parent)), key=_order)
        if not better:
            self._follow_ups = []
            # Drift across a plateau, but only towards shorter sequences.
            return min((x for x in (parent, *scores) if x.cost == parent.cost), key=_order)
        changed = [x.recipe.actions for x in better]
        # Gains in different places often add up, and often only one new pass made a gain.
        ideas = [edits.merge(actions, changed), *edits.trims(actions, changed[0])]
        self._follow_ups = [x for x in ideas if x != changed[0] and self._mutator.is_affordable(x)]
        return better[0]

    def _rank(self, base: Evaluation, scores: Sequence[Evaluation]) -> Evaluation:
        """Returns the best, and keeps the closest of the rest as runners-up."""
        best = best_of(scores, base)
        behind = {x: gap + saving(base, best) for x, gap in self._behind.items()}
        for score in (base, *scores):
            if best.beats(score) and score.cost is not None:
                behind[score.recipe.actions] = saving(score, best)
        self._behind = dict(sorted(behind.items(), key=lambda pair: pair[1])[:_RUNNERS_UP])
        return best

    def _child(self, parent: Actions) -> Actions:
        rng = self._rng
        if self._library and rng.random() < 0.25:
            other = rng.choice([*self._library, *self._behind])
            start = rng.randrange(len(other) or 1)
            piece = other[start : start + rng.choice((2, 3, 5, len(other)))]
            place = late_place(rng, len(parent))
            if self._mutator.is_affordable(child := parent[:place] + piece + parent[place:]):
                return child
        return self._mutator.mutate(parent, at_end=0.1)


def _order(score: Evaluation) -> tuple[float, int]:
    return score.cost or 0, len(score.recipe.actions)
