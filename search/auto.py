"""The strongest search: rounds of each technique in turn, the cheapest gains first.

It never sees the budget. Each round is longer than the last, so it can be stopped at any time.
"""

import dataclasses
import itertools
from dataclasses import dataclass
from pathlib import Path

from cgray.llvm.passes import default_passes, is_function_action
from search import Evaluation
from search.techniques import Batches, Planned, library, options, saving
from search.techniques.functions import FunctionSearch
from search.techniques.inlining import InliningSearch
from search.techniques.modules import ModuleSearch
from search.techniques.mutation import FUNCTION_VARIANTS, MODULE_VARIANTS, Mutator

__all__ = ["Auto"]

# Tuning functions afresh is only worth it for a module that has become this much smaller.
_WORTH_REBASING = 0.002
_LONGEST_ROUND = 16


@dataclass(kw_only=True)
class Auto(Planned):
    lookahead: int = 64
    library: bool = True
    """Start from sequences that were mined on other programs."""
    library_file: str = ""
    """One that `cgray mine` wrote, in place of the shipped one."""
    functions: bool = True
    """Give each function further passes of its own."""
    inlining: bool = True
    """Decide inlining for each callee and call."""
    codegen: bool = True
    """Choose code generation options, with objective=size."""
    learning: bool = True
    """Mutate more with the passes that have helped."""

    def __post_init__(self) -> None:
        # Read here, on the submitting machine, as the search may run on another.
        path = Path(self.library_file).expanduser() if self.library_file else library.SHIPPED
        self._libraries = library.read(path) if self.library else {}

    def plan(self) -> Batches[None]:
        problem, rng, width = self.problem, self.rng, max(2, self.lookahead // 16)
        # A user's own choice of passes is kept to, so the library and variants are left out.
        free = set(problem.passes) >= set(default_passes())
        mined = self._libraries.get(problem.objective) if free else None
        mined = mined or library.Library()
        static = problem.objective != "runtime"
        codegen = problem.codegen if self.codegen and problem.objective == "size" else ()
        local = [x for x in problem.passes if is_function_action(x)] + [*FUNCTION_VARIANTS] * free
        whole = [*problem.passes, *[*FUNCTION_VARIANTS, *MODULE_VARIANTS] * free]
        standard = problem.baseline.recipe.actions[0] * free
        for_modules = Mutator(rng, whole, learning=self.learning, standard=standard)
        for_functions = Mutator(rng, local, learning=self.learning)
        for_modules.favour(mined.modules)
        for_functions.favour(mined.functions)
        modules = ModuleSearch(rng, for_modules, mined.modules, width)
        inlining = InliningSearch(rng, problem, width)
        functions = FunctionSearch(rng, for_functions, mined.functions, self.lookahead)

        sets = ([x for x in chosen if x in codegen] for chosen in mined.codegen[:4] if codegen)
        base = yield from options.try_sets(problem.baseline, sets)
        base = yield from modules.try_library(base, 2)
        for number in itertools.count():
            effort = min(2**number, _LONGEST_ROUND)
            base = yield from modules.try_library(base, 6 * effort)
            if codegen and number % 2 == 0:
                base = yield from options.descend(base, codegen)
            if number % 4 == 0:
                inlining.begin_again()
            if static and self.inlining and inlining.has_more:
                base = yield from self._decide_inlining(inlining, base, 2 * effort)
            base = yield from modules.climb(base, 24 * effort)
            if static and self.functions and local:
                base = yield from self._tune_functions(functions, base, effort)

    def _decide_inlining(
        self, search: InliningSearch, base: Evaluation, batches: int
    ) -> Batches[Evaluation]:
        (itemised,) = yield [dataclasses.replace(base.recipe, itemised=True)]
        found = yield from search.improve(itemised, batches)
        if not found.beats(itemised):
            return base
        (plain,) = yield [dataclasses.replace(found.recipe, itemised=False)]
        return plain if plain.beats(base) else base

    def _tune_functions(
        self, search: FunctionSearch, base: Evaluation, effort: int
    ) -> Batches[Evaluation]:
        earlier = search.base
        if not earlier or saving(earlier, base) > _WORTH_REBASING * (base.cost or 0):
            (itemised,) = yield [dataclasses.replace(base.recipe, itemised=True)]
            (plain,) = yield [base.recipe]
            search.rebase(plain, itemised.function_costs or {})
        # The search may be stopped at any time, so its findings are put together often.
        for _ in range(effort):
            yield from search.climb(trials_each=24)
            (score,) = yield [search.composite()]
            if score.status != "ok":
                search.forget_half()
                # Only leaders are checked, so the fault may lie in a base that never led.
                if earlier and search.base is not earlier:
                    search.base = None
                    return earlier
        return base


if __name__ == "__main__":
    from search.cli.main import run

    run("search", "auto")
