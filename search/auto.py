"""The strongest search: rounds of each technique in turn, the cheapest gains first.

It never sees the budget. Each round is longer than the last, so it can be stopped at any time.
"""

import copy
import dataclasses
import itertools
import random
from dataclasses import dataclass
from pathlib import Path

from cgray.llvm.passes import default_passes, is_function_action
from search import Evaluation, Problem
from search.techniques import (
    BatchAlgorithm,
    Batches,
    image_starts,
    library,
    options,
    portfolio,
    priors,
)
from search.techniques.function_parameters import FunctionParameterSearch
from search.techniques.functions import FunctionSearch
from search.techniques.inlining import InliningSearch
from search.techniques.modules import ModuleSearch
from search.techniques.mutation import FUNCTION_VARIANTS, MODULE_VARIANTS, Mutator
from search.techniques.parameters import ParameterSearch
from search.techniques.starts import STARTS

__all__ = ["Auto"]

_LONGEST_ROUND = 16


@dataclass(kw_only=True)
class Auto(BatchAlgorithm):
    lookahead: int = 64
    library: bool = True
    """Start from sequences, and priors for parameters, that were mined on other programs."""
    library_file: str = ""
    """A library that `cgray mine` wrote, in place of the shipped one."""
    variants: bool = True
    """Use other parameters and nestings of passes, as the library and the short start do."""
    functions: bool = True
    """Give each function further passes of its own, or with GCC its own flags."""
    inlining: bool = True
    """Decide inlining for each callee and call."""
    codegen: bool = True
    """Choose code generation options, for size or a user's objective whose baseline is -Oz."""
    learning: bool = True
    """Mutate more with the passes that have helped."""

    _can_restart = True

    def __post_init__(self) -> None:
        # The library is read here, on the submitting machine, as the search may run on another.
        path = Path(self.library_file).expanduser() if self.library_file else library.SHIPPED
        self._libraries = library.read(path) if self.library else {}

    def start(self, problem: Problem, rng: random.Random) -> None:
        self._begin(problem, rng, problem.baseline)

    def _restart(self, best: Evaluation, rng: random.Random) -> None:
        self._begin(self.problem, rng, best)

    def _begin(self, problem: Problem, rng: random.Random, best: Evaluation) -> None:
        self._configure(problem, rng, best)
        super().start(problem, rng)

    def _configure(self, problem: Problem, rng: random.Random, best: Evaluation) -> None:
        self.problem, self.rng = problem, rng
        self._best, self._width = best, max(2, self.lookahead // 8)
        is_for_size = (
            problem.baseline.recipe.actions != ("O3",) and problem.objective != "instructions"
        )
        compiler = "clang" if problem.passes else "gcc"
        is_known = self.library and is_for_size
        self._prior = priors.for_target(compiler, problem.target) if is_known else priors.Prior()

    def _batches(self) -> Batches[None]:
        if self.problem._alternatives or self.problem._starts:
            return portfolio.search_each(self.problem, self._best, self._with_one_compiler)
        return self._with_passes() if self.problem.passes else self._with_parameters()

    def _with_one_compiler(self, problem: Problem, start: Evaluation) -> Batches[None]:
        inner, rng = copy.copy(self), random.Random(self.rng.getrandbits(64))
        has_own_passes = problem.passes and not set(problem.passes) >= set(default_passes())
        if self.library and not has_own_passes:
            start = yield from image_starts.try_starts(problem, start)
        inner._configure(problem, rng, start)
        yield from inner._batches()

    def _with_parameters(self) -> Batches[None]:
        """For a compiler that has only options, as GCC does."""
        problem, rng, base = self.problem, self.rng, self._best
        if not problem.parameters:
            return
        is_itemised = self.functions and problem.is_screened and bool(problem.function_parameters)
        by_function = FunctionParameterSearch(rng, problem, self._prior, self._width)
        by_function.adopt(base.recipe)
        whole = ParameterSearch(
            rng, problem.parameters, self._prior, self._width, by_function.observe
        )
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

    def _prepare_passes(self) -> None:
        problem, rng = self.problem, self.rng
        # A user's own choice of passes is kept to, so the library and variants are left out.
        use_variants = self.variants and set(problem.passes) >= set(default_passes())
        # Nothing is known of a user's objective. If its baseline is -Oz, it is treated as size.
        is_like_size = not problem.is_screened and problem.baseline.recipe.actions == ("Oz",)
        objective = "size" if is_like_size else problem.objective
        mined, starts = library.Library(), []
        local, whole = [x for x in problem.passes if is_function_action(x)], [*problem.passes]
        if use_variants:
            mined = self._libraries.get(problem.objective) or self._libraries.get(objective, mined)
            starts = [STARTS[objective]] if objective in STARTS else []
            local += FUNCTION_VARIANTS
            whole += FUNCTION_VARIANTS + MODULE_VARIANTS
        standard = problem.baseline.recipe.actions[0] if use_variants else ""
        for_modules = Mutator(rng, whole, learning=self.learning, standard=standard)
        for_functions = Mutator(rng, local, learning=self.learning)
        sequences = [*mined.modules[:2], *starts, *mined.modules[2:]]
        for_modules.favour(sequences)
        for_functions.favour(mined.functions)

        width = self._width
        self._modules = ModuleSearch(rng, for_modules, sequences, width)
        self._inlining = InliningSearch(rng, problem, width // 2)
        self._functions = FunctionSearch(rng, for_functions, mined.functions, self.lookahead)
        self._decides_inlining = problem.is_screened and self.inlining
        self._tunes_functions = problem.is_screened and self.functions and bool(local)
        self._options = problem.codegen if self.codegen and objective == "size" else ()
        self._option_sets = mined.codegen[:4] if self._options else ()
        self._parameters = ParameterSearch(rng, problem.parameters, self._prior, width)

    def _with_passes(self) -> Batches[None]:
        self._prepare_passes()
        if (base := self._best).recipe.functions or base.recipe.itemised:
            self._functions.adopt(base.recipe)
            (base,) = yield [dataclasses.replace(base.recipe, functions=(), itemised=False)]
        sets = ([x for x in chosen if x in self._options] for chosen in self._option_sets)
        base = yield from options.try_sets(base, sets)
        base = yield from self._modules.try_library(base, 2)
        for number in itertools.count():
            effort = min(2**number, _LONGEST_ROUND)
            if self._decides_inlining and number % 4 == 0:
                base = yield from self._inlining.begin(base)
            base = yield from self._modules.try_library(base, 6 * effort)
            if self._options and number % 2 == 0:
                base = yield from options.descend(base, self._options)
            if self.problem.parameters:
                base = yield from self._parameters.improve(base, min(effort, 4))
            if self._decides_inlining:
                base = yield from self._inlining.improve(base, 2 * effort)
            base = yield from self._modules.climb(base, 32 * effort)
            if self._tunes_functions:
                base = yield from self._functions.improve(base, effort)


if __name__ == "__main__":
    from search.cli.main import run

    run("search", "auto")
