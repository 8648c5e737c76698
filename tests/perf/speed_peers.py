"""Nevergrad and Optuna over the very changes that `auto` tries for speed, the profile included."""

from collections import defaultdict
from dataclasses import dataclass

from search import nevergrad_peer, optuna_peer
from search.techniques import speed_moves
from search.techniques.slots import Slots


@dataclass(kw_only=True)
class MoveSlots(Slots):
    """Each slot holds one of the changes that exclude each other, or none."""

    def start(self, problem, rng):
        super().start(problem, rng)
        slots = defaultdict(lambda: [None])
        for move in speed_moves.every(problem, functions=True, inlining=True, codegen=True):
            slots[move.slot].append(move)
        self._moves = list(slots.values())
        self.counts = list(map(len, self._moves))
        self.is_ordered, self.origin = [False] * len(slots), [0] * len(slots)

    def recipe(self, vector):
        chosen = (moves[index] for moves, index in zip(self._moves, vector, strict=True))
        return speed_moves.applied(self.problem.baseline.recipe, filter(None, chosen))


@dataclass(kw_only=True)
class Nevergrad(nevergrad_peer.Nevergrad, MoveSlots):
    lookahead: int = 4


@dataclass(kw_only=True)
class Optuna(optuna_peer.Optuna, MoveSlots):
    lookahead: int = 4
