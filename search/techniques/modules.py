"""One sequence for the whole module: the library's, then a climb from the best few."""

import dataclasses
import random
from collections.abc import Iterable, Sequence

from search import Evaluation
from search.techniques import Batches, best_of, edits, saving
from search.techniques.edits import Actions
from search.techniques.mutation import Mutator, late_place

_RIVALS = 12
# How often a batch grows from a rival, which may overtake the best where that is stuck.
_RIVAL_SHARE = 0.3


class ModuleSearch:
    def __init__(
        self, rng: random.Random, mutator: Mutator, library: Iterable[Actions], width: int
    ) -> None:
        self._rng, self._mutator, self._width = rng, mutator, width
        self._library = list(dict.fromkeys(library))
        self._untried = list(self._library)
        self._behind: dict[Actions, float] = {}
        """One sequence of each line of descent, and how much more than the best it cost."""
        self._follow_ups: list[Actions] = []

    def try_library(self, base: Evaluation, count: int) -> Batches[Evaluation]:
        chosen, self._untried = self._untried[:count], self._untried[count:]
        scores = yield from _score(base, chosen)
        return self._rank(base, scores)

    def climb(self, base: Evaluation, count: int) -> Batches[Evaluation]:
        for _ in range(max(1, count // self._width)):
            if self._behind and not self._follow_ups and self._rng.random() < _RIVAL_SHARE:
                rivals = self._rng.choices(list(self._behind), k=2)
                del self._behind[actions := min(rivals, key=self._behind.__getitem__)]
                rival = yield from self._step(base, actions)
                if self._follow_ups:
                    rival = yield from self._step(base, rival.recipe.actions)
                self._follow_ups = []
                base = self._rank(base, [rival])
            else:
                child = yield from self._step(base, base.recipe.actions)
                base = child if saving(base, child) >= 0 else base
        return base

    def _step(self, base: Evaluation, actions: Actions) -> Batches[Evaluation]:
        """The best of a sequence and its children, with the rest of the recipe as in `base`."""
        children = self._follow_ups[: self._width]
        children += (self._child(actions) for _ in range(self._width - len(children)))
        parent, *scores = yield from _score(base, [actions, *children])
        for score in scores:
            self._mutator.learn(actions, score.recipe.actions, helped=score.beats(parent))
        self._mutator.update()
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
        best = best_of(scores, base)
        behind = {x: gap + saving(base, best) for x, gap in self._behind.items()}
        for score in (base, *scores):
            if best.beats(score) and score.cost is not None:
                behind[score.recipe.actions] = saving(score, best)
        self._behind = dict(sorted(behind.items(), key=lambda pair: pair[1])[:_RIVALS])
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
        return self._mutator.mutate(parent, at_end=0.2)


def _score(base: Evaluation, sequences: Iterable[Actions]) -> Batches[list[Evaluation]]:
    return (yield [dataclasses.replace(base.recipe, actions=x) for x in sequences])


def _order(score: Evaluation) -> tuple[float, int]:
    return score.cost or 0, len(score.recipe.actions)
