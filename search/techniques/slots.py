"""Recipes as vectors of fixed length, which is how general-purpose tuners see a search."""

import importlib.util
import random
from dataclasses import dataclass

from cgray.base.errors import UsageError
from search import Algorithm, Evaluation, Problem, Recipe

# The loss of a candidate that failed, as a multiple of the baseline's cost.
_PENALTY = 100.0


def require(library: str) -> None:
    if importlib.util.find_spec(library) is None:
        raise UsageError(f"This algorithm needs {library}. Install it: pip install 'cgray[peers]'")


@dataclass(kw_only=True)
class Slots(Algorithm):
    """Clang's pipeline between slots, each of which holds an action or nothing.

    A vector holds indices into `choices`. All zeros is the baseline, where the tuner starts.
    """

    before: int = 6
    """How many slots precede clang's pipeline."""
    after: int = 18
    lookahead: int = 8

    def start(self, problem: Problem, rng: random.Random) -> None:
        super().start(problem, rng)
        actions = [*((name,) for name in problem.passes), problem.baseline.recipe.actions]
        # A quarter of the choices are empty, or a filled slot would hardly ever be cleared.
        self.choices = [()] * (1 + len(actions) // 3) + actions
        self.origin = [0] * (self.before + self.after)

    def recipe(self, vector: list[int]) -> Recipe:
        parts: list[tuple[str, ...]] = [self.choices[index] for index in vector]
        parts.insert(self.before, self.problem.baseline.recipe.actions)
        return Recipe(tuple(action for part in parts for action in part))

    def loss(self, evaluation: Evaluation) -> float:
        if evaluation.cost is None:
            return _PENALTY
        return evaluation.cost / (self.problem.baseline.cost or 1)
