"""Trying every entry of a library on one program, so that mining can rank the entries."""

import dataclasses
from dataclasses import dataclass, field

from search.techniques import BatchAlgorithm, Batches, options
from search.techniques.library import Library

_FUNCTIONS_TRIED = 5


@dataclass(kw_only=True)
class Trials(BatchAlgorithm):
    lookahead: int = 256
    candidates: Library = field(default_factory=Library)

    def _batches(self) -> Batches[None]:
        problem, candidates = self.problem, self.candidates
        usable = (x for x in candidates.codegen if set(x) <= set(problem.codegen))
        base = (yield from options.try_sets(problem.baseline, usable)).recipe
        (itemised,) = yield [dataclasses.replace(base, itemised=True)]
        costs = itemised.function_costs or {}
        largest = sorted(costs, key=lambda name: -costs[name])[:_FUNCTIONS_TRIED]
        yield [dataclasses.replace(base, actions=actions) for actions in candidates.modules]
        yield [
            dataclasses.replace(base, functions=((name, actions),))
            for name in largest
            for actions in ((), *candidates.functions)
        ]
