"""Changes to one function's choices, drawn by what each has saved on the others."""

import heapq
import itertools
import random
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from cgray.compilers.parameters import Integer, Parameter, is_setting, setting
from search.techniques.mutation import Mutator

Choices = tuple[str, ...]
Move = tuple[str, ...]
"""Choices to add. A seed is left as 0, and drawn anew each time."""

_MUTATE: Move = ("(mutate)",)
_DROP: Move = ("(drop)",)
_MOST_CHOICES, _MOST_MOVES = 40, 400
# What a move is expected to save of a function, at the top of the library and outside it.
_FIRST_GAIN, _UNKNOWN_GAIN, _RANDOM_GAIN = 0.02, 0.0003, 0.002
# A move's record outweighs that expectation once it has been tried on this share of the module.
_EVIDENCE = 0.5
# What is left of a move's odds on a function for each time that it was tried there.
_AGAIN, _AGAIN_RANDOM = 0.02, 0.97
_DRAWS, _BEST = 4, 24


class Moves:
    def __init__(
        self,
        rng: random.Random,
        mutator: Mutator,
        library: Sequence[Move],
        others: Iterable[Move],
        settings: Mapping[str, Parameter],
        *,
        learning: bool,
    ) -> None:
        self._rng, self._mutator, self._learning = rng, mutator, learning
        self._seeds = {setting(name, 0) for name, x in settings.items() if isinstance(x, Integer)}
        self._settings = settings
        self._gains = dict.fromkeys(others, _UNKNOWN_GAIN)
        self._gains |= dict.fromkeys([_MUTATE, _DROP, *((x,) for x in self._seeds)], _RANDOM_GAIN)
        self._gains |= {
            x: _FIRST_GAIN / (rank + 2) for rank, x in enumerate(dict.fromkeys(library))
        }
        self._gains = dict(sorted(self._gains.items()))
        self._odds: list[float] = []

    def draw(self, tried: Counter[Move]) -> Move:
        """`tried` is the function's own record, and is kept up to date."""
        if not self._odds:
            self._every = list(self._gains)
            self._odds = list(itertools.accumulate(self._gains.values()))
            self._best = heapq.nlargest(_BEST, self._every, key=self._gains.__getitem__)
        drawn = self._rng.choices(self._every, cum_weights=self._odds, k=_DRAWS)
        drawn += itertools.islice((x for x in self._best if not tried[x]), 1)
        move = max(drawn, key=lambda x: self._gains[x] * self._again(x) ** tried[x])
        if tried[move] and self._again(move) == _AGAIN:
            move = self._rng.choice([_MUTATE, *((x,) for x in sorted(self._seeds))])
        tried[move] += 1
        return move

    def made(self, move: Move, own: Choices) -> tuple[Choices, Move]:
        """The function's new choices, and what was added to them, which may help elsewhere too."""
        rng = self._rng
        if move == _DROP or len(own) >= _MOST_CHOICES:
            place = rng.randrange(len(own) or 1)
            return own[:place] + own[place + 1 :], ()
        if move == _MUTATE:
            passes = tuple(x for x in own if not is_setting(x))
            mutated = self._mutator.mutate(passes, at_end=0.5)
            added = mutated[len(passes) :] if mutated[: len(passes)] == passes else ()
            return (*mutated, *filter(is_setting, own)), added
        seeded = (f"{x[:-1]}{rng.randrange(1, 10**4)}" if x in self._seeds else x for x in move)
        return self.joined(own, added := tuple(seeded)), added

    def joined(self, own: Choices, added: Move) -> Choices:
        """A setting replaces one of its name, but seeds add up."""
        names = {x.partition("=")[0] for x in added if is_setting(x) and not self.is_seed(x)}
        return (*(x for x in own if x.partition("=")[0] not in names), *added)

    def is_seed(self, choice: str) -> bool:
        return isinstance(self._settings.get(choice.partition("=")[0]), Integer)

    def learn(self, move: Move, added: Move, gain: float, share: float) -> None:
        """`gain` is a share of the function, and `share` is the function's of the module."""
        if not self._learning:
            return
        if move in self._gains:
            step = share / (share + _EVIDENCE)
            self._gains[move] += step * (max(gain, 0) + _UNKNOWN_GAIN / 10 - self._gains[move])
        if move == _MUTATE and added and gain > 0 and len(self._gains) < _MOST_MOVES:
            self._gains.setdefault(added, _RANDOM_GAIN)
        self._odds = []

    def _again(self, move: Move) -> float:
        return _AGAIN_RANDOM if move in (_MUTATE, _DROP) or move[-1] in self._seeds else _AGAIN
