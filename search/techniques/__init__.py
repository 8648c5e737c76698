"""The parts that algorithms are built from. Each technique generates batches of candidates."""

import contextlib
import random
from abc import abstractmethod
from collections import deque
from collections.abc import Generator, Iterable
from typing import TypeVar

from search import Algorithm, Evaluation, Problem, Recipe

T = TypeVar("T")

Batches = Generator[list[Recipe], list[Evaluation], T]
"""A generator that yields recipes, is sent their evaluations, and returns its result."""


class BatchAlgorithm(Algorithm):
    """An algorithm written as one generator of batches."""

    @abstractmethod
    def _batches(self) -> Batches[None]: ...

    def start(self, problem: Problem, rng: random.Random) -> None:
        super().start(problem, rng)
        self._plan = self._batches()
        self._scores: list[Evaluation] = []
        self._unasked = deque(next(self._plan, ()))
        self._pending = len(self._unasked)

    def ask(self) -> Recipe | None:
        with contextlib.suppress(StopIteration):
            while not self._pending:
                scores, self._scores = self._scores, []
                self._unasked = deque(self._plan.send(scores))
                self._pending = len(self._unasked)
        return self._unasked.popleft() if self._unasked else None

    def tell(self, evaluation: Evaluation) -> None:
        self._scores.append(evaluation)
        self._pending -= 1


def best_of(evaluations: Iterable[Evaluation], incumbent: Evaluation) -> Evaluation:
    for evaluation in evaluations:
        if evaluation.beats(incumbent):
            incumbent = evaluation
    return incumbent


def saving(before: Evaluation, after: Evaluation) -> float:
    """How much less `after` costs, or minus infinity if either failed."""
    if before.cost is None or after.cost is None:
        return float("-inf")
    return before.cost - after.cost
