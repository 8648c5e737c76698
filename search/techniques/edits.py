"""Combining and narrowing the changes that children made to a sequence."""

from collections.abc import Iterable
from typing import NamedTuple

Actions = tuple[str, ...]


class _Edit(NamedTuple):
    start: int
    end: int
    added: Actions


def merge(parent: Actions, children: Iterable[Actions]) -> Actions:
    """The parent with every child's change, except one that overlaps an earlier child's."""
    kept: list[_Edit] = []
    for edit in (_difference(parent, child) for child in children):
        if all(edit != x and (edit.end <= x.start or x.end <= edit.start) for x in kept):
            kept.append(edit)
    merged = list(parent)
    for start, end, added in sorted(kept, reverse=True):
        merged[start:end] = added
    return tuple(merged)


def trims(parent: Actions, child: Actions) -> list[Actions]:
    """The child without each of its new actions in turn, if it has several."""
    start, _, added = _difference(parent, child)
    places = range(start, start + len(added)) if len(added) > 1 else ()
    return [child[:place] + child[place + 1 :] for place in places]


def _difference(parent: Actions, child: Actions) -> _Edit:
    start = _common_prefix(parent, child)
    tail = _common_prefix(parent[start:][::-1], child[start:][::-1])
    return _Edit(start, len(parent) - tail, child[start : len(child) - tail])


def _common_prefix(one: Actions, other: Actions) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(one), len(other)))
