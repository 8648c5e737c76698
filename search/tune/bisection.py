"""Bisection, to find the few items that make a set fail a test."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def bisect(
    items: Sequence[T], passes: Callable[[list[T]], bool], tries: int
) -> tuple[list[T], list[T]]:
    """Items that pass together, and those at fault. Any others were not reached within `tries`.

    Each trial includes all that have passed so far, so a pair that fails only together is found.
    """
    good: list[T] = []
    faulty: list[T] = []
    failed: set[tuple[T, ...]] = set()
    groups = [list(items)] if items else []
    while groups:
        group = groups.pop()
        if (trial := (*good, *group)) not in failed:
            if not tries:
                break
            tries -= 1
            if passes(list(trial)):
                good += group
                continue
            failed.add(trial)
        if len(group) == 1:
            faulty += group
        else:
            groups += [group[len(group) // 2 :], group[: len(group) // 2]]
    return good, faulty
