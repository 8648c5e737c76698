"""Nevergrad's optimisers, as a peer to measure against. It needs the `peers` extra."""

import random
from collections import deque
from dataclasses import dataclass
from typing import Any

from cgray.base.errors import unknown
from search import Evaluation, Problem, Recipe
from search.techniques.slots import Slots, require

__all__ = ["Nevergrad"]

_OPTIMIZERS = ("DiscreteLenglerOnePlusOne", "NGOpt")


@dataclass(kw_only=True)
class Nevergrad(Slots):
    optimizer: str = "DiscreteLenglerOnePlusOne"
    horizon: int = 2000
    """How many evaluations NGOpt plans for. It does not end the search."""

    def __post_init__(self) -> None:
        require("nevergrad")
        if self.optimizer not in _OPTIMIZERS:
            advice = f"Give {' or '.join(_OPTIMIZERS)}."
            raise unknown("optimizer", self.optimizer, _OPTIMIZERS, advice)

    def start(self, problem: Problem, rng: random.Random) -> None:
        import nevergrad
        import numpy

        super().start(problem, rng)
        # This is how TransitionChoice encodes a choice. That class copies every choice, which
        # takes 20 ms for each candidate.
        if not self.counts:
            return
        counts = numpy.array(self.counts)
        middle = nevergrad.p.Array(init=counts / 2)
        bounded = middle.set_bounds(0 * counts, counts, method="gaussian")
        space = (bounded - 0.5).set_integer_casting()
        space.random_state.seed(rng.getrandbits(32))
        make = nevergrad.optimizers.registry[self.optimizer]
        self._tuner = make(space, budget=self.horizon, num_workers=self.lookahead)
        # Tell the baseline. As the initial value it would pull mutations to the first choices.
        baseline = space.spawn_child(new_value=numpy.array(self.origin))
        self._tuner.tell(baseline, self.loss(problem.baseline))
        self._pending: deque[Any] = deque()

    def ask(self) -> Recipe | None:
        if not self.counts:
            return None
        self._pending.append(self._tuner.ask())
        # At the edge of its bounds, a value can round to one index past the last.
        indices = zip(self._pending[-1].value.tolist(), self.counts, strict=True)
        return self.recipe([min(index, count - 1) for index, count in indices])

    def tell(self, evaluation: Evaluation) -> None:
        self._tuner.tell(self._pending.popleft(), self.loss(evaluation))


if __name__ == "__main__":
    from search.cli.main import run

    run("search", "nevergrad")
