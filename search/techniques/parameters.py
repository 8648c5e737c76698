"""Searching the parameters of a whole unit, in sweeps over the changes that may help.

Changes that seldom do anything share a compilation, and are dropped together if the object stays
the same. Those that helped are tried together in the next batch.
"""

import random
from collections import deque
from collections.abc import Callable, Mapping
from typing import NamedTuple

from cgray.compilers.parameters import Parameter
from search import Evaluation
from search.techniques import Batches, best_of, moves, saving
from search.techniques.moves import Move
from search.techniques.priors import Prior

Observer = Callable[[Move, Evaluation, Evaluation], None]

# A group holds changes until their chances of doing anything add up to this.
_GROUP_CHANCE = 0.6
_LEAST_CHANCE = 0.04
_NEARLY_HELPFUL = 24


class _Trial(NamedTuple):
    moves: tuple[Move, ...]
    is_whole: bool = False
    """Whether it is judged as one, and never split."""


class ParameterSearch:
    def __init__(
        self,
        rng: random.Random,
        space: Mapping[str, Parameter],
        prior: Prior,
        width: int,
        observe: Observer | None = None,
    ) -> None:
        """`observe` is given each single change, with the evaluations before and after it."""
        self._rng, self._space, self._prior = rng, space, prior
        self._width, self._observe = width, observe
        self._queue: deque[_Trial] = deque()
        self._saved: dict[Move, float] = {}
        """What each change saved when it was last tried, if it changed the object."""
        self._idle: set[Move] = set()
        self._refused: set[Move] = set()
        self._swept: float | None = None
        """The cost when the last sweep began."""

    def try_starts(self, base: Evaluation) -> Batches[Evaluation]:
        usable = ([x for x in start if self._is_in_space(x)] for start in self._prior.starts)
        recipes = dict.fromkeys(moves.applied(base.recipe, self._space, x) for x in usable if x)
        return best_of((yield list(recipes)), base)

    def improve(self, base: Evaluation, batches: int) -> Batches[Evaluation]:
        for _ in range(batches):
            if not self._queue:
                self._plan(base)
            trials = [self._queue.popleft() for _ in range(min(self._width, len(self._queue)))]
            scores = yield [moves.applied(base.recipe, self._space, x.moves) for x in trials]
            best = best_of(scores, base)
            helpful = []
            for trial, score in sorted(
                zip(trials, scores, strict=True), key=lambda x: -saving(base, x[1])
            ):
                self._learn(trial, base, score)
                if score.beats(base) and score is not best and len(trial.moves) == 1:
                    helpful.append(trial)
            self._queue.extendleft(reversed(helpful))
            if len(helpful) > 1:
                self._queue.appendleft(_Trial(tuple(x.moves[0] for x in reversed(helpful)), True))
            base = best
        return base

    def refuse(self, good: Evaluation, bad: Evaluation) -> None:
        """Never try again the changes from a recipe that passed its checks to one that did not."""
        self._refused |= bad.recipe.parameters.items() - good.recipe.parameters.items()

    def _learn(self, trial: _Trial, base: Evaluation, score: Evaluation) -> None:
        if trial.is_whole:
            return
        if score.state == base.state:
            self._idle.update(trial.moves)
        elif len(trial.moves) == 1:
            (move,) = trial.moves
            self._idle.discard(move)
            self._saved[move] = saving(base, score)
            if score.status != "ok":
                self._refused.add(move)
            elif self._observe:
                self._observe(move, base, score)
        elif score.status != "ok" or score.beats(base) or _helps_a_function(base, score):
            middle = len(trial.moves) // 2
            halves = [_Trial(trial.moves[:middle]), _Trial(trial.moves[middle:])]
            (self._queue.extendleft if score.beats(base) else self._queue.extend)(halves)

    def _plan(self, base: Evaluation) -> None:
        """Queue every single change, or after a sweep that gained nothing, random sets of them."""
        values, rng = base.recipe.parameters, self._rng
        every = [x for x in moves.neighbours(values, self._space) if x not in self._refused]
        if self._swept == base.cost:
            near = sorted((x for x in every if x not in self._idle), key=self._promise)[
                -_NEARLY_HELPFUL:
            ]
            for _ in range(4 * self._width):
                chosen = rng.sample(near, min(len(near), rng.randint(1, 3)))
                chosen += moves.random_moves(rng, values, self._space, rng.randint(1, 2))
                self._queue.append(_Trial(tuple(chosen), True))
            return
        self._swept = base.cost
        rng.shuffle(every)
        groups: list[list[Move]] = []
        for move in sorted(every, key=self._promise, reverse=True):
            room = _GROUP_CHANCE - self._chance(move)
            fits = (
                x for x in groups if sum(map(self._chance, x)) <= room and move[0] not in dict(x)
            )
            if (group := next(fits, None)) is None:
                groups.append(group := [])
            group.append(move)
        self._queue.extend(_Trial(tuple(group)) for group in groups)

    def _promise(self, move: Move) -> tuple[int, float]:
        """Untried changes come first, then those that lost least, then those that did nothing."""
        if move in self._idle:
            return 0, 0.0
        if move in self._saved:
            return 1, self._saved[move]
        effect = self._prior.effect(move)
        return 2, effect.upside + effect.function_upside / 2

    def _chance(self, move: Move) -> float:
        if move in self._idle:
            return 2 * _LEAST_CHANCE
        return 1.0 if move in self._saved else max(_LEAST_CHANCE, self._prior.effect(move).changes)

    def _is_in_space(self, move: Move) -> bool:
        return move[0] in self._space and move[1] in self._space[move[0]]


def _helps_a_function(base: Evaluation, score: Evaluation) -> bool:
    before, after = base.function_costs or {}, score.function_costs or {}
    return any(after[name] < cost for name, cost in before.items() if name in after)
