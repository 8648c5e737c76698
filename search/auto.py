"""The strongest search: rounds of each technique in turn, the cheapest gains first.

It never sees the budget. Each round is longer than the last, so it can be stopped at any time.
"""

import itertools
import random
from dataclasses import dataclass
from pathlib import Path

from cgray.llvm.passes import default_passes, is_function_action
from search import Problem
from search.techniques import BatchAlgorithm, Batches, library, options
from search.techniques.functions import FunctionSearch
from search.techniques.inlining import InliningSearch
from search.techniques.modules import ModuleSearch
from search.techniques.mutation import FUNCTION_VARIANTS, MODULE_VARIANTS, Mutator
from search.techniques.starts import STARTS

__all__ = ["Auto"]

_LONGEST_ROUND = 16


@dataclass(kw_only=True)
class Auto(BatchAlgorithm):
    lookahead: int = 64
    library: bool = True
    """Start from sequences that were mined on other programs."""
    library_file: str = ""
    """A library that `cgray mine` wrote, in place of the shipped one."""
    variants: bool = True
    """Use other parameters and nestings of passes, as the library and the short start do."""
    functions: bool = True
    """Give each function further passes of its own."""
    inlining: bool = True
    """Decide inlining for each callee and call."""
    codegen: bool = True
    """Choose code generation options, for size or a user's objective whose baseline is -Oz."""
    learning: bool = True
    """Mutate more with the passes that have helped."""

    def __post_init__(self) -> None:
        # The library is read here, on the submitting machine, as the search may run on another.
        path = Path(self.library_file).expanduser() if self.library_file else library.SHIPPED
        self._libraries = library.read(path) if self.library else {}

    def start(self, problem: Problem, rng: random.Random) -> None:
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

        width = max(2, self.lookahead // 8)
        self._modules = ModuleSearch(rng, for_modules, sequences, width)
        self._inlining = InliningSearch(rng, problem, width // 2)
        self._functions = FunctionSearch(rng, for_functions, mined.functions, self.lookahead)
        self._decides_inlining = problem.is_screened and self.inlining
        self._tunes_functions = problem.is_screened and self.functions and bool(local)
        self._options = problem.codegen if self.codegen and objective == "size" else ()
        self._option_sets = mined.codegen[:4] if self._options else ()
        super().start(problem, rng)

    def _batches(self) -> Batches[None]:
        sets = ([x for x in chosen if x in self._options] for chosen in self._option_sets)
        base = yield from options.try_sets(self.problem.baseline, sets)
        base = yield from self._modules.try_library(base, 2)
        for number in itertools.count():
            effort = min(2**number, _LONGEST_ROUND)
            if self._decides_inlining and number % 4 == 0:
                base = yield from self._inlining.begin(base)
            base = yield from self._modules.try_library(base, 6 * effort)
            if self._options and number % 2 == 0:
                base = yield from options.descend(base, self._options)
            if self._decides_inlining:
                base = yield from self._inlining.improve(base, 2 * effort)
            base = yield from self._modules.climb(base, 32 * effort)
            if self._tunes_functions:
                base = yield from self._functions.improve(base, effort)


if __name__ == "__main__":
    from search.cli.main import run

    run("search", "auto")
