"""Choosing code generation options."""

import dataclasses
from collections.abc import Iterable, Sequence

from search import Evaluation
from search.techniques import Batches, best_of, saving


def try_sets(base: Evaluation, sets: Iterable[Iterable[str]]) -> Batches[Evaluation]:
    chosen = dict.fromkeys(tuple(sorted(options)) for options in sets)
    scores = yield [dataclasses.replace(base.recipe, codegen=options) for options in chosen]
    return best_of(scores, base)


def descend(base: Evaluation, options: Sequence[str]) -> Batches[Evaluation]:
    """Switch each option alone, then together the few that saved most."""
    current = set(base.recipe.codegen)
    # The outliner's settings mean nothing without it.
    moves = [
        {x, "outline"} if x.startswith("outline-") and "outline" not in current else {x}
        for x in options
    ]
    alone = yield [
        dataclasses.replace(base.recipe, codegen=tuple(sorted(current ^ move))) for move in moves
    ]
    ranked = sorted(zip(alone, moves, strict=True), key=lambda pair: -saving(base, pair[0]))
    helpful = [move for score, move in ranked if score.beats(base)]
    counts = sorted({min(count, len(helpful)) for count in (2, 3, 4, 6, 9)} - {0, 1})
    together = (current ^ set().union(*helpful[:count]) for count in counts)
    return (yield from try_sets(best_of(alone, base), together))
