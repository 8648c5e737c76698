"""Private. The techniques of `search.auto`, each a generator of batches of candidates."""

from collections.abc import Generator
from typing import TypeVar

from search import Evaluation, Recipe

T = TypeVar("T")

Batches = Generator[list[Recipe], list[Evaluation], T]
"""Yields recipes, is sent their evaluations, and returns its finding."""


def best_of(evaluations: list[Evaluation], incumbent: Evaluation) -> Evaluation:
    for evaluation in evaluations:
        if evaluation.beats(incumbent):
            incumbent = evaluation
    return incumbent


def saving(before: Evaluation, after: Evaluation) -> float:
    """Minus infinity if either failed."""
    if before.cost is None or after.cost is None:
        return float("-inf")
    return before.cost - after.cost
