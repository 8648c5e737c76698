"""The parts that algorithms are built from. Each technique generates batches of candidates."""

import dataclasses
import random
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Generator, Iterable
from typing import TypeVar

from cgray.compilers.recipe import Purpose, plain
from cgray.evaluation.outcomes import WHOLE
from search import Algorithm, Evaluation, Problem, Recipe

T = TypeVar("T")

Batches = Generator[list[Recipe], list[Evaluation], T]
"""A generator that yields recipes, is sent their evaluations, and returns its result."""


class Strategy(ABC):
    """A part of an algorithm. It asks and is told as the whole does."""

    @abstractmethod
    def ask(self) -> Recipe | None: ...

    @abstractmethod
    def tell(self, evaluation: Evaluation) -> None: ...

    def conclusion(self, bar: float) -> Recipe | None:
        """A recipe that it has not built, and expects to cost less than `bar`."""
        return None


class Batched(Strategy):
    """A strategy written as a generator. It waits for all of a batch before the next."""

    def __init__(self, batches: Batches[object]) -> None:
        self._batches, self._scores = batches, list[Evaluation]()
        self._unasked: deque[Recipe] = deque()
        self._pending, self.is_done = 0, False
        self._advance(None)

    def ask(self) -> Recipe | None:
        return self._unasked.popleft() if self._unasked else None

    def tell(self, evaluation: Evaluation) -> None:
        self._scores.append(evaluation)
        if len(self._scores) == self._pending:
            scores, self._scores = self._scores, []
            self._advance(scores)

    def _advance(self, scores: list[Evaluation] | None) -> None:
        try:
            batch = next(self._batches) if scores is None else self._batches.send(scores)
            while not batch:
                batch = self._batches.send([])
        except StopIteration:
            batch, self.is_done = [], True
        self._unasked, self._pending = deque(batch), len(batch)


class StrategyAlgorithm(Algorithm):
    """An algorithm that is one strategy."""

    @abstractmethod
    def _strategy(self) -> Strategy: ...

    def start(self, problem: Problem, rng: random.Random) -> None:
        super().start(problem, rng)
        self._chosen = self._strategy()

    def ask(self) -> Recipe | None:
        return self._chosen.ask()

    def tell(self, evaluation: Evaluation) -> None:
        self._chosen.tell(evaluation)


class BatchAlgorithm(StrategyAlgorithm):
    """An algorithm written as one generator of batches."""

    @abstractmethod
    def _batches(self) -> Batches[None]: ...

    def _strategy(self) -> Strategy:
        return Batched(self._batches())


def with_purpose(recipe: Recipe, purpose: Purpose) -> Recipe:
    return dataclasses.replace(recipe, _purpose=purpose)


def as_ordinary(evaluation: Evaluation) -> Evaluation:
    """An estimate or a build, as if it had been asked for like any other candidate."""
    if evaluation.recipe._purpose not in ("estimate", "build"):
        return evaluation
    cost = (evaluation.function_costs or {}).get(WHOLE, evaluation.cost)
    return dataclasses.replace(evaluation, recipe=plain(evaluation.recipe), cost=cost)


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
