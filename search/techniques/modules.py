"""One sequence for the whole module: the library's, then a climb from the best."""

import dataclasses
import random
from collections.abc import Iterable

from search import Evaluation
from search.techniques import Batches, best_of
from search.techniques.mutation import Mutator


class ModuleSearch:
    def __init__(
        self, rng: random.Random, mutator: Mutator, library: Iterable[tuple[str, ...]], width: int
    ) -> None:
        self._rng, self._mutator, self._width = rng, mutator, width
        self._library = list(library)
        self._untried = list(self._library)

    def try_library(self, base: Evaluation, count: int) -> Batches[Evaluation]:
        chosen, self._untried = self._untried[:count], self._untried[count:]
        scores = yield [dataclasses.replace(base.recipe, actions=x) for x in chosen]
        return best_of(scores, base)

    def climb(self, base: Evaluation, count: int) -> Batches[Evaluation]:
        for _ in range(max(1, count // self._width)):
            parent = base.recipe.actions
            children = (self._child(parent) for _ in range(self._width))
            scores = yield [dataclasses.replace(base.recipe, actions=x) for x in children]
            for score in scores:
                self._mutator.learn(parent, score.recipe.actions, helped=score.beats(base))
            self._mutator.update()
            # Drift across a plateau, but only towards shorter sequences.
            level = [x for x in [base, *scores] if x.cost == base.cost]
            base = best_of(scores, min(level, key=lambda x: len(x.recipe.actions)))
        return base

    def _child(self, parent: tuple[str, ...]) -> tuple[str, ...]:
        rng = self._rng
        if self._library and rng.random() < 0.3:
            other = rng.choice(self._library)
            child = parent[: rng.randint(1, len(parent) + 1)] + other[rng.randrange(len(other)) :]
            if self._mutator.is_affordable(child):
                return child
        return self._mutator.mutate(parent, at_end=0.3)
