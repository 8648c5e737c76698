"""Whole recipes to start from: a library's, and short pipelines for a search that has none."""

import dataclasses
from collections.abc import Iterable

from search import Evaluation, Problem, Recipe
from search.techniques import Batches, best_of, moves
from search.techniques.edits import Actions

# These take about half the time of clang's pipeline. They are split into actions, so a change
# reruns only the actions after it. Cheap passes share an action, as copying the module between
# actions costs as much as a pass.
_OPENING = (
    "module(inferattrs,function(lower-expect,simplifycfg,sroa,early-cse),ipsccp,globalopt)",
    "cgscc(inline,function-attrs,"
    "function(sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg))",
    "module(elim-avail-extern,argpromotion,deadargelim,globaldce)",
)
STARTS: dict[str, Actions] = {
    "instructions": (
        *_OPENING,
        "module(function(jump-threading,gvn-hoist,sccp),mergefunc)",
        "function(dse,slp-vectorizer,memcpyopt,speculative-execution)",
        "function(gvn<no-pre>,adce)",
        "iroutliner",
        "function(typepromotion,instcombine<no-verify-fixpoint>)",
        "simplifycfg-late",
    ),
    "size": (
        *_OPENING,
        "simplifycfg-late",
        "function(memcpyopt,dse,loop(loop-deletion))",
        "iroutliner",
        "function(aggressive-instcombine,jump-threading,typepromotion)",
        "mergefunc",
        "simplifycfg-speculate",
    ),
}


class StartSearch:
    def __init__(self, starts: Iterable[Recipe], width: int) -> None:
        self._untried, self._width = list(starts), width

    def improve(self, base: Evaluation) -> Batches[Evaluation]:
        chosen, self._untried = self._untried[: self._width], self._untried[self._width :]
        inlining = base.recipe.inlining
        return best_of((yield [dataclasses.replace(x, inlining=inlining) for x in chosen]), base)


def fitted(recipe: Recipe, problem: Problem, kept: Recipe) -> Recipe:
    """With only the choices that the problem has, beside the parameters of `kept`."""
    space = problem.parameters
    usable = [
        (name, x) for name, x in recipe.parameters.items() if name in space and x in space[name]
    ]
    codegen = tuple(name for name in recipe.codegen if name in problem.codegen)
    values = moves.moved(kept.parameters, space, usable)
    return dataclasses.replace(recipe, codegen=codegen, parameters=values)
