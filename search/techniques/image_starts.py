"""The winners of other images, which a search of an image tries first."""

import dataclasses
import functools
import json
from pathlib import Path

from search import Evaluation, Problem, Recipe
from search.techniques import Batches, best_of, moves, priors

SHIPPED = Path(__file__).with_suffix(".json")

_MOST_STARTS = 6


def try_starts(problem: Problem, base: Evaluation) -> Batches[Evaluation]:
    """Those from the same target come first."""
    mined = _shipped()["clang" if problem.passes else "gcc"]
    target = priors.group_of(problem.target)
    ranked = sorted(mined, key=lambda x: x[0] != target)[:_MOST_STARTS]
    recipes = dict.fromkeys(_fitted(recipe, problem, base.recipe) for _, recipe in ranked)
    return best_of((yield list(recipes)), base)


def _fitted(recipe: Recipe, problem: Problem, base: Recipe) -> Recipe:
    """With only the choices that this image has."""
    space = problem.parameters
    usable = [
        (name, x) for name, x in recipe.parameters.items() if name in space and x in space[name]
    ]
    codegen = tuple(name for name in recipe.codegen if name in problem.codegen)
    kept = {name: x for name, x in base.parameters.items() if name not in space}
    return dataclasses.replace(recipe, codegen=codegen, parameters=moves.moved(kept, space, usable))


@functools.cache
def _shipped() -> dict[str, list[tuple[str, Recipe]]]:
    return {
        compiler: [(x["target"], Recipe.from_json(json.dumps(x["recipe"]))) for x in starts]
        for compiler, starts in json.loads(SHIPPED.read_bytes()).items()
    }
