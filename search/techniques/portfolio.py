"""Searching with several compilers, and giving most candidates to the one that promises most."""

import dataclasses
import math
from collections import deque
from collections.abc import Callable, Sequence

from search import Evaluation, Problem, Recipe
from search.techniques import Batched, Batches, Strategy, as_ordinary, best_of

Search = Callable[[Problem, Evaluation], Strategy]
"""Makes one compiler's search, from the evaluation to start at."""

# The most that a search is expected to take off a stock build, if it searches passes for size and
# otherwise. What is left of it falls with the square root of the candidates tried.
_ROOM_WITH_PASSES, _ROOM_WITH_FLAGS = 0.25, 0.10
# A search has stalled if it has not gained this share in the last half of its candidates.
_GAIN, _LEAST_STALL = 0.002, 48
# A trial of some functions counts as this much of a candidate.
_PART = 0.15


class _Contender:
    def __init__(self, problem: Problem, start: Evaluation, search: Search) -> None:
        self.best, self.tried, self.search = start, 0.0, search(problem, start)
        self._room = (
            _ROOM_WITH_PASSES if problem.passes and problem.is_screened else _ROOM_WITH_FLAGS
        )
        self._gained = 0.0, start.cost or math.inf
        """When it last made a gain that counts, and its cost then."""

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

    def tell(self, score: Evaluation) -> None:
        self.search.tell(score)
        is_of_part = score.recipe._purpose == "trial" and score.recipe.functions
        self.best = best_of([as_ordinary(score)], self.best)
        self.tried += _PART if is_of_part else 1
        if self.best.cost and self.best.cost < (1 - _GAIN) * self._gained[1]:
            self._gained = self.tried, self.best.cost


class Portfolio(Strategy):
    def __init__(self, problem: Problem, best: Evaluation, search: Search) -> None:
        """`best` is the baseline, or what an earlier search reached."""
        self._active: list[_Contender] = []
        self._asked: deque[_Contender] = deque()
        self._stock = Batched(self._begin(problem, best, search))

    def ask(self) -> Recipe | None:
        if not self._stock.is_done:
            return self._stock.ask()
        while self._active:
            if recipe := (chosen := _choose(self._active)).search.ask():
                self._asked.append(chosen)
            if recipe or self._asked:
                return recipe
            self._active.remove(chosen)
        return None

    def tell(self, evaluation: Evaluation) -> None:
        (self._asked.popleft() if self._asked else self._stock).tell(evaluation)

    def conclusion(self, bar: float) -> Recipe | None:
        return next(filter(None, (x.search.conclusion(bar) for x in self._active)), None)

    def _begin(self, problem: Problem, best: Evaluation, search: Search) -> Batches[None]:
        scores = [best, *(yield list(problem._starts))]
        self._active = [_Contender(x, _start(x, scores), search) for x in problem._alternatives]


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
