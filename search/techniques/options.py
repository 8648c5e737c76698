"""Choosing code generation options."""

import dataclasses
from collections import Counter
from collections.abc import Sequence

from search import Evaluation, Recipe
from search.techniques import Batches, best_of, saving


class OptionSearch:
    """Switches each option alone, and then together those that helped."""

    def __init__(self, options: Sequence[str], starts: Sequence[Recipe], width: int) -> None:
        """An option comes early if many of the `starts` differ from the best recipe in it."""
        self._options, self._starts, self._width = options, starts, width
        self._untried: list[str] = []
        self._saved: dict[str, float] = {}
        self._swept: str | None = None
        """The state for which every option was last listed as untried."""

    def improve(self, base: Evaluation) -> Batches[Evaluation]:
        current = set(base.recipe.codegen)
        if not self._untried and self._swept != base.state:
            differing = Counter(x for start in self._starts for x in current ^ set(start.codegen))
            self._swept = base.state
            self._untried = sorted(
                self._options, key=lambda x: (-self._saved.get(x, 0), -differing[x])
            )
        chosen, self._untried = self._untried[: self._width], self._untried[self._width :]
        # The outliner's settings mean nothing without it.
        moves = [
            {x, "outline"} if x.startswith("outline-") and "outline" not in current else {x}
            for x in chosen
        ]
        alone = yield [with_options(base.recipe, current ^ move) for move in moves]
        for name, score in zip(chosen, alone, strict=True):
            self._saved[name] = -abs(saving(base, score))
        ranked = sorted(zip(alone, moves, strict=True), key=lambda pair: -saving(base, pair[0]))
        helpful = [move for score, move in ranked if score.beats(base)]
        counts = sorted({min(count, len(helpful)) for count in (2, 3, 4, 6, 9)} - {0, 1})
        together = yield [
            with_options(base.recipe, current ^ set().union(*helpful[:x])) for x in counts
        ]
        return best_of([*alone, *together], base)


def with_options(recipe: Recipe, options: set[str]) -> Recipe:
    return dataclasses.replace(recipe, codegen=tuple(sorted(options)))
