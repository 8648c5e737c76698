"""Trying every entry of a library on one program, so that mining can rank the entries."""

import dataclasses
from dataclasses import dataclass, field

from search import Recipe
from search.techniques import BatchAlgorithm, Batches, as_ordinary, best_of, with_purpose
from search.techniques.library import Libraries, Library, for_target
from search.techniques.starts import fitted
from search.techniques.with_passes import function_settings, is_possible

# Each of these tries another entry on every function.
_FUNCTION_TRIALS = 6


@dataclass(kw_only=True)
class Trials(BatchAlgorithm):
    """It asks for each start in order, then measures the best's functions, and tries entries."""

    lookahead: int = 256
    candidates: Libraries = field(default_factory=dict)

    def _batches(self) -> Batches[None]:
        problem = self.problem
        library: Library = for_target(self.candidates[problem.objective], problem.target)
        starts = (fitted(x, problem, Recipe()) for x in library.starts)
        scores = yield [with_purpose(x, "estimate") for x in starts]
        best = with_purpose(best_of(map(as_ordinary, scores), problem.baseline).recipe, "trial")
        entries = [x for x in library.functions if is_possible(x, function_settings(problem))]
        if not entries:
            return
        (plain,) = yield [best]
        # The program's name is not known here, and each program is to try other entries.
        self.rng.seed(repr(plain.function_costs))
        names = sorted(plain.function_costs or ())
        yield [
            dataclasses.replace(best, functions=tuple((x, self.rng.choice(entries)) for x in names))
            for _ in range(_FUNCTION_TRIALS if names else 0)
        ]
