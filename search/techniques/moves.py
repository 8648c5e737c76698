"""Changes to a recipe's parameters."""

import dataclasses
from collections.abc import Iterable, Mapping
from random import Random

from cgray.compilers.parameters import Parameter, Value
from search import Problem, Recipe

Move = tuple[str, Value | None]
"""A parameter's name and its new value. None puts it back to its default."""


def wanted(problem: Problem) -> Mapping[str, Parameter]:
    """The parameters that every algorithm is to search."""
    return {} if problem.are_parameters_optional else problem.parameters


def moved(
    values: Mapping[str, Value], space: Mapping[str, Parameter], moves: Iterable[Move]
) -> dict[str, Value]:
    """Without those at their defaults, so that one setting has one spelling."""
    merged = {**values, **dict(moves)}
    return {
        name: value
        for name, value in merged.items()
        if value is not None and (name not in space or value != space[name].default)
    }


def applied(recipe: Recipe, space: Mapping[str, Parameter], moves: Iterable[Move]) -> Recipe:
    return dataclasses.replace(recipe, parameters=moved(recipe.parameters, space, moves))


def neighbours(values: Mapping[str, Value], space: Mapping[str, Parameter]) -> list[Move]:
    """Each single change that is worth a try."""
    return [
        (name, value)
        for name, parameter in space.items()
        for value in (*parameter.alternatives(), None)
        if value != values.get(name)
    ]


def random_moves(
    rng: Random, values: Mapping[str, Value], space: Mapping[str, Parameter], count: int
) -> list[Move]:
    """Changes to up to `count` parameters."""
    moves: list[Move] = []
    for name in rng.sample(list(space), min(count, len(space))):
        parameter = space[name]
        now, value = values.get(name, parameter.default), parameter.sample(rng)
        others = [x for x in (*parameter.alternatives(), parameter.default) if x != now]
        moves.append((name, rng.choice(others) if value == now and others else value))
    return moves
