"""Searching for speed, where each candidate takes seconds and most changes are lost in the noise.

Each candidate makes several changes at once. A Bayesian linear model, which starts from what each
change did for other programs, shares out the result among them, so every timing informs on all.
"""

import functools
import json
import math
import random
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cgray.compilers.parameters import PROFILE
from search import Evaluation, Problem, Recipe
from search.techniques import Strategy, speed_moves
from search.techniques.speed_moves import Move

SHIPPED = Path(__file__).with_name("speed_priors.json")
NOISE = 0.025
"""Of one candidate's gain: from its timing, and from changes whose effects do not add up."""
WORST = 0.15
"""A candidate that is further behind the others counts as only this far, as does a failure."""

_NEW_MOVES = 6
# One candidate in this many makes only the changes that are expected to help.
_CAREFUL_EVERY = 5
_KEPT = 0.5
"""A change is in every candidate once its expected gain is this many standard deviations."""
_DRAWS = 20


class Effect(NamedTuple):
    """Over programs, of the logarithm of the gain."""

    mean: float = -0.002
    deviation: float = 0.012


UNMINED = {Move("parameter", PROFILE, True).label: Effect(0.05, 0.1)}


@functools.cache
def shipped(compiler: str) -> dict[str, Effect]:
    mined = json.loads(SHIPPED.read_bytes()).get(compiler, {})
    return {label: Effect(*figures) for label, figures in mined.items()}


class Model:
    """A normal distribution over what each change gains."""

    def __init__(self, effects: Sequence[Effect]) -> None:
        self.mean = np.array([x.mean for x in effects])
        self.covariance = np.diag([x.deviation**2 for x in effects])

    @property
    def deviations(self) -> np.ndarray:
        return np.sqrt(np.diag(self.covariance))

    def learn(self, made: Sequence[int], gain: float) -> None:
        shared = self.covariance[:, made].sum(axis=1)
        doubt = shared[list(made)].sum() + NOISE**2
        self.mean += shared * (gain - self.mean[list(made)].sum()) / doubt
        self.covariance -= np.outer(shared, shared) / doubt


class SpeedSearch(Strategy):
    def __init__(
        self,
        problem: Problem,
        moves: Sequence[Move],
        rng: random.Random,
        prior: Mapping[str, Effect],
        width: int,
    ) -> None:
        """`width` is how many candidates may await their scores."""
        self._baseline, self._moves, self._rng, self._width = problem.baseline, moves, rng, width
        effects = {**UNMINED, **prior}
        self._model = Model([effects.get(x.label, Effect()) for x in moves])
        self._asked: deque[tuple[int, ...]] = deque()
        self._tried: set[tuple[int, ...]] = {()}
        self._gains = [0.0]

    def ask(self) -> Recipe | None:
        if len(self._asked) >= self._width:
            return None
        is_careful = len(self._tried) % _CAREFUL_EVERY == 1
        draws = (self._draw(_NEW_MOVES * (not is_careful or x > 0)) for x in range(_DRAWS))
        if (made := next((x for x in draws if x not in self._tried), None)) is None:
            return None
        self._tried.add(made)
        self._asked.append(made)
        return speed_moves.applied(self._baseline.recipe, (self._moves[x] for x in made))

    def tell(self, evaluation: Evaluation) -> None:
        floor, cost = float(np.median(self._gains)) - WORST, evaluation.cost
        gain = (
            max(floor, math.log(self._baseline.cost / cost))
            if cost and self._baseline.cost
            else floor
        )
        self._gains.append(gain)
        self._model.learn(self._asked.popleft(), gain)

    def _draw(self, most: int) -> tuple[int, ...]:
        """The changes that have shown their worth, and up to `most` that may yet."""
        # Rounding keeps the last bits of a sum, which vary between machines, from deciding a tie.
        means, deviations = self._model.mean.round(9), self._model.deviations.round(9)
        hoped = means + deviations * [self._rng.gauss() * bool(most) for _ in self._moves]
        chosen: dict[tuple[str, ...], int] = {}
        left = self._rng.randint(most // 2, most)
        for number in map(int, np.argsort(-hoped, kind="stable")):
            is_new, slot = means[number] < _KEPT * deviations[number], self._moves[number].slot
            if hoped[number] > 0 and slot not in chosen and (left or not is_new):
                chosen[slot], left = number, left - bool(is_new)
        return tuple(sorted(chosen.values()))
