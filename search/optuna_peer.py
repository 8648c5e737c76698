"""Optuna's tree-structured Parzen estimator, as a peer to measure against.

It needs the `peers` extra.
"""

import random
from collections import deque
from dataclasses import dataclass
from typing import Any

from search import Evaluation, Problem, Recipe
from search.techniques.slots import Slots, require

__all__ = ["Optuna"]


@dataclass(kw_only=True)
class Optuna(Slots):
    def __post_init__(self) -> None:
        require("optuna")

    def start(self, problem: Problem, rng: random.Random) -> None:
        import optuna

        super().start(problem, rng)
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        kinds = optuna.distributions
        self._space: dict[str, Any] = {
            str(place): kinds.IntDistribution(0, count - 1)
            if self.is_ordered[place]
            else kinds.CategoricalDistribution(range(count))
            for place, count in enumerate(self.counts)
        }
        # `multivariate` keeps good combinations together, and `constant_liar` pending trials apart.
        sampler = optuna.samplers.TPESampler(
            seed=rng.getrandbits(32), multivariate=True, constant_liar=True
        )
        self._study = optuna.create_study(sampler=sampler)
        baseline = optuna.trial.create_trial(
            params=dict(zip(self._space, self.origin, strict=True)),
            distributions=self._space,
            value=self.loss(problem.baseline),
        )
        self._study.add_trial(baseline)
        self._pending: deque[int] = deque()

    def ask(self) -> Recipe | None:
        if not self._space:
            return None
        trial = self._study.ask(self._space)
        self._pending.append(trial.number)
        chosen = trial.params
        return self.recipe([chosen[place] for place in self._space])

    def tell(self, evaluation: Evaluation) -> None:
        self._study.tell(self._pending.popleft(), self.loss(evaluation))


if __name__ == "__main__":
    from search.cli.main import run

    run("search", "optuna")
