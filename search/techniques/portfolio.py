"""Searching with several compilers, and giving most candidates to the one that promises most."""

import dataclasses
import math
from collections.abc import Callable, Sequence

from search import Evaluation, Problem, Recipe
from search.techniques import Batches, best_of

Search = Callable[[Problem, Evaluation], Batches[None]]
"""Makes one compiler's search, from the evaluation to start at."""

# The most that a search is expected to take off a stock build, with passes and without. What is
# left of it falls with the square root of the candidates tried.
_ROOM_WITH_PASSES, _ROOM_WITH_FLAGS = 0.25, 0.10
# A search has stalled if it has not gained this share in the last half of its candidates.
_GAIN, _LEAST_STALL = 0.002, 48


class _Contender:
    def __init__(self, problem: Problem, start: Evaluation, search: Search) -> None:
        self.best, self.tried = start, 0
        self._room = _ROOM_WITH_PASSES if problem.passes else _ROOM_WITH_FLAGS
        self._gained = 0, start.cost or math.inf
        """When it last made a gain that counts, and its cost then."""
        self._search = search(problem, start)
        self.batch = next(self._search, None)

    @property
    def hope(self) -> float:
        """The cost that it may yet reach."""
        left = self._room / math.sqrt(1 + self.tried)
        return (self.best.cost or math.inf) * (1 - left)

    @property
    def has_stalled(self) -> bool:
        return self.tried - self._gained[0] > max(_LEAST_STALL, self._gained[0])

    def may_reach(self, cost: float) -> bool:
        return (self.best.cost or math.inf) * (1 - self._room) <= cost

    def tell(self, scores: list[Evaluation]) -> None:
        # A trial of one function is only an estimate, and takes next to no time.
        whole = [x for x in scores if len(x.recipe.functions) != 1]
        self.best, self.tried = best_of(whole, self.best), self.tried + len(whole)
        if self.best.cost and self.best.cost < (1 - _GAIN) * self._gained[1]:
            self._gained = self.tried, self.best.cost
        try:
            self.batch = self._search.send(scores)
        except StopIteration:
            self.batch = None


def search_each(problem: Problem, best: Evaluation, search: Search) -> Batches[None]:
    """`best` is the baseline, or what an earlier search reached."""
    scores = [best, *(yield list(problem._starts))]
    contenders = [_Contender(x, _start(x, scores), search) for x in problem._alternatives]
    while active := [x for x in contenders if x.batch is not None]:
        chosen = _choose(active)
        chosen.tell((yield chosen.batch or []))


def _choose(contenders: Sequence[_Contender]) -> _Contender:
    """A leader that has stalled gives way. If all have stalled, they take turns."""
    lead = min(x.best.cost or math.inf for x in contenders)
    near = [x for x in contenders if x.may_reach(lead)]
    if moving := [x for x in near if not x.has_stalled]:
        return min(moving, key=lambda x: x.hope)
    return min(near, key=lambda x: x.tried)


def _start(problem: Problem, scores: Sequence[Evaluation]) -> Evaluation:
    """The compiler's best so far. If all of its builds failed, any that works will beat it."""
    own = [x for x in scores if x.cost is not None and _is_for(problem, x.recipe)]
    if not own:
        return dataclasses.replace(problem.baseline, state="")
    # Passes can do far more for a joined module than for each unit, so its start may be behind.
    whole = [x for x in own if problem.passes and x.recipe.parameters.get("lto") is not False]
    return min(whole or own, key=lambda x: x.cost or 0)


def _is_for(problem: Problem, recipe: Recipe) -> bool:
    first = recipe.actions[:1]
    if problem.passes:
        return first not in (("gcc",), ("project",))
    return first == problem.baseline.recipe.actions
