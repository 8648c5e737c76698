"""Searching the parameters of a whole unit: a sweep over every change, and then mutations.

In the sweep, changes that seldom do anything share a compilation, and are dropped together if the
object stays the same. Those that helped are tried together in the next batch. A mutation makes
several changes at once, and prefers those that are expected to lose least.
"""

import random
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from cgray.compilers.parameters import Parameter
from search import Evaluation, Recipe
from search.techniques import Batches, best_of, moves, saving
from search.techniques.moves import Move
from search.techniques.priors import Prior

Observer = Callable[[Move, Evaluation, Evaluation], None]

# A group holds changes until their chances of doing anything add up to this.
_GROUP_CHANCE = 0.6
_LEAST_CHANCE = 0.04
# A change that loses this share of the cost is in a quarter as many mutations as a harmless one.
_SMALL_LOSS = 0.003
_MOST_ACTIVE, _MOST_IDLE = 4, 8
_LEARNING_RATE = 0.7
_RETRIES = 2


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
        self._sweep: deque[_Trial] | None = None
        self._retries: list[tuple[Move, ...]] = []
        """Mutations that helped, but less than another of their batch."""
        self._saved: dict[Move, float] = {}
        """What each change that alters the object is expected to save."""
        self._idle: set[Move] = set()
        self._refused: set[Move] = set()

    def try_starts(self, base: Evaluation) -> Batches[Evaluation]:
        usable = ([x for x in start if self._is_in_space(x)] for start in self._prior.starts)
        recipes = dict.fromkeys(self._applied(base, x) for x in usable if x)
        return best_of((yield list(recipes)), base)

    def improve(self, base: Evaluation, batches: int) -> Batches[Evaluation]:
        if self._sweep is None:
            self._sweep = self._plan(base)
        for _ in range(batches):
            better = yield from (
                self._continue_sweep(base, self._sweep) if self._sweep else self._mutate(base)
            )
            self._learn_undoing(base, better)
            base = better
        return base

    def refuse(self, good: Evaluation, bad: Evaluation) -> None:
        """Never try again the changes from a recipe that passed its checks to one that did not."""
        self._refused |= bad.recipe.parameters.items() - good.recipe.parameters.items()

    def _plan(self, base: Evaluation) -> deque[_Trial]:
        every = self._neighbours(base)
        self._rng.shuffle(every)
        groups: list[list[Move]] = []
        for move in sorted(every, key=self._promise, reverse=True):
            room = _GROUP_CHANCE - self._chance(move)
            fits = (
                x for x in groups if sum(map(self._chance, x)) <= room and move[0] not in dict(x)
            )
            if (group := next(fits, None)) is None:
                groups.append(group := [])
            group.append(move)
        return deque(_Trial(tuple(group)) for group in groups)

    def _continue_sweep(self, base: Evaluation, queue: deque[_Trial]) -> Batches[Evaluation]:
        trials = [queue.popleft() for _ in range(min(self._width, len(queue)))]
        scores = yield [self._applied(base, x.moves) for x in trials]
        best, helpful = best_of(scores, base), []
        ranked = sorted(zip(trials, scores, strict=True), key=lambda x: -saving(base, x[1]))
        for (made, is_whole), score in ranked:
            if is_whole:
                continue
            if score.state == base.state:
                self._idle.update(made)
            elif len(made) == 1:
                self._learn_one(made[0], base, score)
                if score.beats(base) and score is not best:
                    helpful.append(made[0])
            else:
                if score.status == "ok":
                    self._saved = dict.fromkeys(made, saving(base, score) / len(made)) | self._saved
                if score.status != "ok" or score.beats(base) or _helps_a_function(base, score):
                    halves = [_Trial(made[: len(made) // 2]), _Trial(made[len(made) // 2 :])]
                    (queue.extendleft if score.beats(base) else queue.extend)(halves)
        queue.extendleft(_Trial((move,)) for move in reversed(helpful))
        if len(helpful) > 1:
            queue.appendleft(_Trial(tuple(reversed(helpful)), is_whole=True))
        return best

    def _learn_one(self, move: Move, base: Evaluation, score: Evaluation) -> None:
        if score.status != "ok":
            self._refused.add(move)
            return
        self._saved[move] = saving(base, score)
        if self._observe:
            self._observe(move, base, score)

    def _mutate(self, base: Evaluation) -> Batches[Evaluation]:
        """A mutation that costs the same as `base` is kept too, which crosses plateaus."""
        scale = _SMALL_LOSS * abs(base.cost or 1)
        trials = self._retries + self._mutations(base, scale, self._width - len(self._retries))
        scores = yield [self._applied(base, x) for x in trials]
        kept = []
        for made, score in zip(trials, scores, strict=True):
            if score.state == base.state:
                self._idle.update(made)
            elif score.status == "ok":
                self._share_out(saving(base, score), made, scale)
                if score.beats(base) or score.cost == base.cost:
                    kept.append((made, score))
        kept.sort(key=lambda x: -saving(base, x[1]))
        self._retries = [made for made, score in kept[1 : 1 + _RETRIES] if score.beats(base)]
        return kept[0][1] if kept else base

    def _mutations(self, base: Evaluation, scale: float, count: int) -> list[tuple[Move, ...]]:
        """Changes that did nothing alone ride along, as they may matter beside the others."""
        rng, every = self._rng, self._neighbours(base)
        idle = [x for x in every if x in self._idle]
        active = [x for x in every if x not in self._idle]
        odds = [(1 + max(0, -self._saved.get(x, -scale)) / scale) ** -2 for x in active]
        mutations = []
        for _ in range(count):
            made = rng.sample(idle, min(len(idle), rng.randint(0, _MOST_IDLE)))
            made += moves.random_moves(rng, base.recipe.parameters, self._space, rng.randint(0, 1))
            made += rng.choices(active, odds, k=rng.randint(1, _MOST_ACTIVE)) if active else []
            mutations.append(tuple(x for x in dict(made).items() if x not in self._refused))
        return mutations

    def _share_out(self, saved: float, made: tuple[Move, ...], scale: float) -> None:
        """Move the estimates of the changes towards what they saved together."""
        blamed = [x for x in made if x not in self._idle] or list(made)
        expected = {x: self._saved.get(x, 0.0) for x in blamed}
        surprise = _LEARNING_RATE * (saved - sum(expected.values()))
        total = sum(abs(x) + scale for x in expected.values())
        for move, estimate in expected.items():
            self._saved[move] = estimate + surprise * (abs(estimate) + scale) / total
        self._idle.difference_update(blamed)

    def _learn_undoing(self, before: Evaluation, after: Evaluation) -> None:
        """Undoing a change is expected to lose what the change saved."""
        old, new = before.recipe.parameters, after.recipe.parameters
        for name in {*old, *new}:
            move, undo = (name, new.get(name)), (name, old.get(name))
            if move == undo:
                continue
            if move in self._idle:
                self._idle.add(undo)
            else:
                self._idle.discard(undo)
                self._saved[undo] = -max(0.0, self._saved.get(move, 0.0))

    def _applied(self, base: Evaluation, made: Iterable[Move]) -> Recipe:
        return moves.applied(base.recipe, self._space, made)

    def _neighbours(self, base: Evaluation) -> list[Move]:
        every = moves.neighbours(base.recipe.parameters, self._space)
        return [x for x in every if x not in self._refused]

    def _promise(self, move: Move) -> float:
        effect = self._prior.effect(move)
        return effect.upside + effect.function_upside / 2

    def _chance(self, move: Move) -> float:
        return max(_LEAST_CHANCE, self._prior.effect(move).changes)

    def _is_in_space(self, move: Move) -> bool:
        return move[0] in self._space and move[1] in self._space[move[0]]


def _helps_a_function(base: Evaluation, score: Evaluation) -> bool:
    before, after = base.function_costs or {}, score.function_costs or {}
    return any(after[name] < cost for name, cost in before.items() if name in after)
