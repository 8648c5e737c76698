"""The winners of other images, which a search of an image tries first."""

import dataclasses
import functools
import json
from pathlib import Path

from search import Problem, Recipe
from search.techniques import priors
from search.techniques.starts import fitted

SHIPPED = Path(__file__).with_suffix(".json")

_MOST_STARTS = 6


def for_image(problem: Problem, base: Recipe) -> list[Recipe]:
    """Those from the same target come first."""
    mined = _shipped()["clang" if problem.passes else "gcc"]
    target = priors.group_of(problem.target)
    ranked = sorted(mined, key=lambda x: x[0] != target)[:_MOST_STARTS]
    fixed = {name: x for name, x in base.parameters.items() if name not in problem.parameters}
    kept = dataclasses.replace(base, parameters=fixed)
    return list(dict.fromkeys(fitted(recipe, problem, kept) for _, recipe in ranked))


@functools.cache
def _shipped() -> dict[str, list[tuple[str, Recipe]]]:
    return {
        compiler: [(x["target"], Recipe.from_json(json.dumps(x["recipe"]))) for x in starts]
        for compiler, starts in json.loads(SHIPPED.read_bytes()).items()
    }
