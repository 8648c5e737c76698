"""The best recipe for the module as a whole, which several techniques improve at once."""

import dataclasses
from collections.abc import Callable

from search import Evaluation, Recipe
from search.techniques import Batched, Batches, as_ordinary, best_of, saving, with_purpose
from search.techniques.sharing import Technique

Step = Callable[[Evaluation], Batches[Evaluation]]
"""A few batches of one technique. It gives the best that it found, or what it was given."""

# If the best that a step found fails its checks, this many of its best are tried in all.
_MOST_CHECKED = 4


class Base:
    """It has no choices for single functions."""

    def __init__(self, start: Evaluation, *, estimates: bool) -> None:
        self.best = self.checked = start
        self.lowest = start
        """The same, or a better one from a batch that is not yet complete."""
        self.estimates = estimates
        """Whether candidates are only screened, and built when they are combined."""
        self.is_careful = False
        """Once one has failed its checks, each is checked before it becomes the best."""
        self.refused: set[str] = set()
        """The states that failed their checks."""

    def refuse(self, bad: Evaluation) -> None:
        self.best, self.lowest, self.is_careful = self.checked, self.checked, True
        self.refused.add(bad.state)


class Improving(Technique):
    """Takes one technique's steps, and joins what it finds to what others found meanwhile."""

    def __init__(self, base: Base, step: Step, *, work: float, promise: float) -> None:
        """`work` is that of one candidate."""
        self._base, self._step, self._each, self.promise = base, step, work, promise
        self._batches: Batched | None = None
        self._seen: list[Evaluation] = []

    def ask(self) -> Recipe | None:
        if not self._batches or self._batches.is_done:
            self._batches = Batched(self._improve())
        if (recipe := self._batches.ask()) is None:
            return None
        self.work += self._each
        is_estimate = self._base.estimates and not recipe._purpose
        return with_purpose(recipe, "estimate") if is_estimate else recipe

    def tell(self, evaluation: Evaluation) -> None:
        assert self._batches
        if evaluation.state in self._base.refused:
            evaluation = Evaluation(evaluation.recipe, "invalid", state=evaluation.state)
        self._seen.append(evaluation := as_ordinary(evaluation))
        self._batches.tell(evaluation)
        base = self._base
        base.lowest = (
            base.best if base.is_careful else best_of([base.lowest, evaluation], base.best)
        )

    def _improve(self) -> Batches[None]:
        base = self._base
        self._seen = []
        found = yield from self._step(start := base.best)
        others = sorted((x for x in self._seen if x.beats(start)), key=lambda x: x.cost or 0)
        while found is not start and not start.beats(found) and found.status == "ok":
            if base.is_careful and found.beats(start):
                (built,) = yield [with_purpose(found.recipe, "build")]
                if built.status != "ok":
                    base.refused.add(found.state)
                    others = [x for x in others[:_MOST_CHECKED] if x.state not in base.refused]
                    if not others:
                        return
                    found = others[0]
                    continue
            if (now := base.best) is start or found.beats(now):
                if found.beats(now) or not base.is_careful:
                    self.saved += max(0.0, saving(now, found)) / abs(now.cost or 1)
                    base.best = found
                    base.checked = found if base.is_careful else base.checked
                # The others' changes are now the ones to add.
                start, now, found = start, found, now
            if found is start or not found.beats(start):
                return
            if (merged := _merged(start.recipe, found.recipe, now.recipe)) == now.recipe:
                return
            start, (found,), others = now, (yield [merged]), []


def _merged(before: Recipe, after: Recipe, other: Recipe) -> Recipe:
    """`other`, with the changes that made `after` from `before`."""
    old, new = before.parameters, after.parameters
    values = {x: y for x, y in other.parameters.items() if x in new or x not in old}
    values |= {x: y for x, y in new.items() if old.get(x) != y}
    dropped, added = {*before.codegen} - {*after.codegen}, {*after.codegen} - {*before.codegen}
    return dataclasses.replace(
        other,
        actions=other.actions if after.actions == before.actions else after.actions,
        inlining=other.inlining if after.inlining == before.inlining else after.inlining,
        codegen=tuple(sorted({*other.codegen} - dropped | added)),
        parameters=values,
    )
