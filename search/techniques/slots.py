"""Recipes as vectors of fixed length, which is how general-purpose tuners see a search."""

import importlib.util
import random
from collections.abc import Sequence
from dataclasses import dataclass

from cgray.base.errors import UsageError
from cgray.compilers.parameters import Parameter, Value
from search import Algorithm, Evaluation, Integer, Problem, Recipe
from search.techniques import moves

# The loss of a candidate that failed, as a multiple of the baseline's cost.
_PENALTY = 100.0
_MOST_VALUES = 4096


def require(library: str) -> None:
    if importlib.util.find_spec(library) is None:
        raise UsageError(f"This algorithm needs {library}. Install it: pip install 'cgray[peers]'")


@dataclass(kw_only=True)
class Slots(Algorithm):
    """Clang's pipeline between slots, each of which holds an action or nothing, then parameters.

    A vector holds an index for each, below its entry in `counts`. The tuner starts at `origin`,
    which is the baseline. An integer's indices are in order, and `is_ordered` marks those.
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
        self._slots = (self.before + self.after) * bool(problem.passes)
        self._parameters = space = moves.wanted(problem)
        self._values = {name: _values(parameter) for name, parameter in space.items()}
        self.counts = [len(self.choices)] * self._slots + list(map(len, self._values.values()))
        self.is_ordered = [False] * self._slots + [isinstance(x, Integer) for x in space.values()]
        self.origin = [0] * self._slots + [self._values[x].index(space[x].default) for x in space]

    def recipe(self, vector: list[int]) -> Recipe:
        parts: list[tuple[str, ...]] = [self.choices[index] for index in vector[: self._slots]]
        parts.insert(self.before, self.problem.baseline.recipe.actions)
        chosen = zip(self._values.items(), vector[self._slots :], strict=True)
        settings = ((name, values[index]) for (name, values), index in chosen)
        actions = tuple(action for part in parts for action in part)
        return Recipe(actions, parameters=moves.moved({}, self._parameters, settings))

    def loss(self, evaluation: Evaluation) -> float:
        if evaluation.cost is None:
            return _PENALTY
        return evaluation.cost / (self.problem.baseline.cost or 1)


def _values(parameter: Parameter) -> Sequence[Value | None]:
    """With the default among them. A wide range is thinned evenly."""
    values = parameter.values[:: 1 + len(parameter.values) // _MOST_VALUES]
    if parameter.default is None:
        return [None, *values]
    return sorted({*values, parameter.default})
