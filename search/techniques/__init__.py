"""Private. The techniques of `search.auto`, each a generator of batches of candidates."""

import contextlib
import random
from abc import abstractmethod
from collections import deque
from collections.abc import Generator, Iterable
from typing import TypeVar

from search import Algorithm, Evaluation, Problem, Recipe

T = TypeVar("T")

Batches = Generator[list[Recipe], list[Evaluation], T]
"""Yields recipes, is sent their evaluations, and returns its finding."""


class BatchAlgorithm(Algorithm):
    """An algorithm written as one generator."""

    @abstractmethod
    def _batches(self) -> Batches[None]: ...

    def start(self, problem: Problem, rng: random.Random) -> None:
        super().start(problem, rng)
        self._plan = self._batches()
        self._scores: list[Evaluation] = []
        self._unasked = deque(next(self._plan))
        self._owed = len(self._unasked)

    def ask(self) -> Recipe | None:
        with contextlib.suppress(StopIteration):
            while not self._owed:
                scores, self._scores = self._scores, []
                self._unasked = deque(self._plan.send(scores))
                self._owed = len(self._unasked)
        return self._unasked.popleft() if self._unasked else None

    def tell(self, evaluation: Evaluation) -> None:
        self._scores.append(evaluation)
        self._owed -= 1


def best_of(evaluations: Iterable[Evaluation], incumbent: Evaluation) -> Evaluation:
    for evaluation in evaluations:
        if evaluation.beats(incumbent):
            incumbent = evaluation
    return incumbent


def saving(before: Evaluation, after: Evaluation) -> float:
    """Minus infinity if either failed."""
    if before.cost is None or after.cost is None:
        return float("-inf")
    return before.cost - after.cost
