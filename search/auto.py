"""The strongest search: several techniques at once, with the most work for those that save most.

It never sees the budget, so it can be stopped at any time.
"""

import dataclasses
import hashlib
import itertools
import math
import os
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cgray.base.places import place, without_credentials
from search import Evaluation, Problem, Recipe
from search.techniques import (
    Batched,
    Batches,
    Strategy,
    StrategyAlgorithm,
    as_ordinary,
    best_of,
    image_starts,
    library,
    priors,
    speed_moves,
)
from search.techniques.function_parameters import FunctionParameterSearch
from search.techniques.parameters import ParameterSearch
from search.techniques.portfolio import Portfolio
from search.techniques.with_passes import Wanted, has_default_passes, with_passes

__all__ = ["Auto"]


@dataclass(kw_only=True)
class Auto(StrategyAlgorithm):
    lookahead: int = 64
    library: bool = True
    """Start from recipes, and priors for parameters, that were mined on other programs."""
    library_file: str = ""
    """A library that `cgray mine` wrote, before the shipped one."""
    variants: bool = True
    """Use other parameters and nestings of passes, as the library and the short start do."""
    functions: bool = True
    """Give each function passes, parameters and code generation of its own."""
    inlining: bool = True
    """Decide inlining for each callee and call."""
    codegen: bool = True
    """Choose code generation options, for size or a user's objective whose baseline is -Oz."""
    learning: bool = True
    """Try more often on one function what has helped the others."""

    _can_restart = True

    def __post_init__(self) -> None:
        # The library is read here, on the submitting machine, as the search may run on another.
        own = [place(self.library_file)] if self.library_file else []
        self._libraries = list(map(library.read, [*own, library.SHIPPED])) if self.library else []

    def start(self, problem: Problem, rng: random.Random) -> None:
        self._best = problem.baseline
        super().start(problem, rng)

    def tell(self, evaluation: Evaluation) -> None:
        super().tell(evaluation)
        self._best = best_of([evaluation], self._best)

    @property
    def _cgray_most_workers(self) -> int:
        return max(1, self.lookahead // 8)

    @property
    def _cgray_inputs(self) -> dict[str, str]:
        named = zip(("library", "shipped_library"), self._libraries, strict=False)
        return {name: hashlib.sha256(content).hexdigest() for name, content in named}

    def _cgray_stored(self, fields: dict[str, Any]) -> dict[str, Any]:
        return fields | {"library_file": without_credentials(os.fspath(self.library_file))}

    def _cgray_conclusion(self) -> Recipe | None:
        return self._chosen.conclusion(self._best.cost or math.inf)

    def _restart(self, best: Evaluation, rng: random.Random) -> None:
        self._best = as_ordinary(best)
        super().start(self.problem, rng)

    def _strategy(self) -> Strategy:
        if self.problem._alternatives or self.problem._starts:
            return Portfolio(self.problem, self._best, self._for_image)
        problem = self.problem
        is_timed = not problem.is_screened and problem.baseline.recipe.actions == ("O3",)
        if is_timed and (has_default_passes(problem) or not problem.passes):
            return self._for_speed(problem, self.rng)
        return self._with_one_compiler(problem, self._best, self.rng)

    def _for_speed(self, problem: Problem, rng: random.Random) -> Strategy:
        from search.techniques import speed  # Only this search pays for importing numpy.

        wanted = {name: getattr(self, name) for name in ("functions", "inlining", "codegen")}
        prior = speed.shipped("clang" if problem.passes else "gcc") if self.library else {}
        moves, width = speed_moves.every(problem, **wanted), max(2, self.lookahead // 16)
        return speed.SpeedSearch(problem, moves, rng, prior, width)

    def _for_image(self, problem: Problem, start: Evaluation) -> Strategy:
        is_usual = has_default_passes(problem) or not problem.passes
        rng = random.Random(self.rng.getrandbits(64))
        if is_usual and not problem.is_screened:
            return self._for_speed(dataclasses.replace(problem, baseline=start), rng)
        first = image_starts.for_image(problem, start.recipe) if is_usual and self.library else []
        return self._with_one_compiler(problem, start, rng, first)

    def _with_one_compiler(
        self, problem: Problem, start: Evaluation, rng: random.Random, first: Sequence[Recipe] = ()
    ) -> Strategy:
        is_for_size = (
            problem.baseline.recipe.actions != ("O3",) and problem.objective != "instructions"
        )
        compiler = "clang" if problem.passes else "gcc"
        is_known = self.library and is_for_size
        prior = priors.for_target(compiler, problem.target) if is_known else priors.Prior()
        if not problem.passes:
            return Batched(self._with_parameters(problem, start, rng, prior, first))
        wanted = Wanted(*(getattr(self, name) for name in Wanted._fields))
        parsed = list(map(library.parse, self._libraries)) or [{}]
        libraries = library.over(parsed[0], parsed[-1])
        return with_passes(problem, start, rng, wanted, libraries, prior, first)

    def _with_parameters(
        self,
        problem: Problem,
        base: Evaluation,
        rng: random.Random,
        prior: priors.Prior,
        first: Sequence[Recipe],
    ) -> Batches[None]:
        """For a compiler that has only options, as GCC does."""
        base, width = best_of((yield list(first)), base), max(2, self.lookahead // 8)
        if not problem.parameters:
            return
        is_itemised = self.functions and problem.is_screened and bool(problem.function_parameters)
        by_function = FunctionParameterSearch(rng, problem, prior, width)
        by_function.adopt(base.recipe)
        whole = ParameterSearch(rng, problem.parameters, prior, width, by_function.observe)
        if is_itemised or base.recipe.functions:
            (base,) = yield [dataclasses.replace(base.recipe, functions=(), itemised=is_itemised)]
        good = base = yield from whole.try_starts(base)
        for number in itertools.count():
            effort = min(number + 1, 3)
            base = yield from whole.improve(base, 2 * effort)
            if not is_itemised or (yield from by_function.improve(base, effort)):
                good = base
            else:  # Only leaders are checked, so the fault may lie in a base that never led.
                whole.refuse(good, base)
                base = good


if __name__ == "__main__":
    from search.cli.main import run

    run("search", "auto")
