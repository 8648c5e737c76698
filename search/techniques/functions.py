"""Choices for each function. One trial makes another change to every function of a part.

Trials do not wait for each other. A change that helped, but lost to another made at the same time,
is tried again on top of that one.
"""

import dataclasses
import random
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from search import Evaluation, Recipe
from search.techniques import saving, with_purpose
from search.techniques.base_recipe import Base
from search.techniques.function_moves import Choices, Move, Moves
from search.techniques.sharing import Technique

_MOST_PARTS = 16
_MOST_IDEAS = 12
# A new base voids some of what was found, so it must save this share of that, and of the cost.
_WORTH_OF_SAVED, _WORTH_OF_COST = 0.15, 0.001
_LEAST_WORK_ON_BASE = 4.0
# Less is enough once a base has had this many trials of every function, and this share of all.
_WORTH_WHEN_OLD, _LONG_WORK, _LONG_SHARE = 0.2, 20.0, 0.3
# A function is in fewer trials once this many have failed, and one more for each hundredth of a
# part that it makes up.
_PATIENCE = 20
# With many trials under way, only one of a function's can win. So this share of them mixes ideas,
# each with these odds, and an idea lasts until use has worn its gain down to nothing.
_MIXING_SHARE, _MIXED_ODDS, _WEAR = 0.3, 0.6, 0.9


@dataclass
class _Function:
    plain: int
    """Its cost without choices of its own."""
    cost: int
    choices: Choices = ()
    carried: Choices = ()
    """Its choices on the last base, until they have been measured on this one."""
    carried_saving: int = 0
    is_carried_asked: bool = False
    ideas: dict[Move, float] = field(default_factory=dict)
    tried: Counter[Move] = field(default_factory=Counter)
    failures: int = 0

    @property
    def own(self) -> Choices:
        return self.carried or self.choices

    @property
    def saving(self) -> int:
        return self.carried_saving if self.carried else self.plain - self.cost


class _Change(NamedTuple):
    function: _Function
    choices: Choices
    move: Move = ()
    added: Move = ()
    before: int | None = None
    """The cost of the choices that it was made from, if that was known."""


class FunctionSearch(Technique):
    def __init__(
        self,
        rng: random.Random,
        base: Base,
        moves: Moves,
        *,
        part: int,
        work: float,
        promise: float,
        is_wide: bool = False,
    ) -> None:
        """A trial measures functions of about the cost `part`. `work` is that of measuring all."""
        self._rng, self._base, self._moves, self._part = rng, base, moves, part
        self._work_of_all, self.promise, self._is_wide = work, promise, is_wide
        self.module: Evaluation | None = None
        """The base that its functions were measured on."""
        self._functions: dict[str, _Function] = {}
        self._adopted: dict[str, Choices] = {}
        self._frozen: set[str] = set()
        self._parts: deque[list[str]] = deque()
        self._asked: deque[Evaluation | dict[str, _Change]] = deque()
        self._is_measuring, self._rebased_at, self._total = False, 0.0, 1

    @property
    def chosen(self) -> dict[str, Choices]:
        return self._adopted | {name: x.own for name, x in self._functions.items() if x.own}

    @property
    def saving(self) -> int:
        return sum(x.saving for x in self._functions.values())

    def adopt(self, recipe: Recipe) -> None:
        """Try first the choices that a recipe gives its functions."""
        self._adopted = dict(recipe.functions)

    def freeze(self, name: str) -> None:
        """Give a function no choices from now on, as one of them failed the checks."""
        self._frozen.add(name)
        self._functions.pop(name, None)
        self._adopted.pop(name, None)
        self._divide()

    def ask(self) -> Recipe | None:
        if not self._is_measuring and self._wants(best := self._base.best):
            self._is_measuring = True
            self._asked.append(best)
            self.work += self._work_of_all
            return with_purpose(best.recipe, "trial")
        if not (self.module and self._parts):
            return None
        part, changes = self._parts[0], dict[str, _Change]()
        self._parts.rotate(-1)
        for name in part:
            if change := self._change(self._functions[name]):
                changes[name] = change
        if not changes:
            changes[part[0]] = self._drawn(self._functions[part[0]])
        self._asked.append(changes)
        share = sum(x.function.plain for x in changes.values()) / self._total
        self.work += self._work_of_all * (share + 0.1 / len(self._parts))
        named = {x: changes[x].choices if x in changes else self._functions[x].own for x in part}
        trial = dataclasses.replace(self.module.recipe, functions=tuple(named.items()))
        return with_purpose(trial, "trial")

    def tell(self, evaluation: Evaluation) -> None:
        asked, costs = self._asked.popleft(), evaluation.function_costs or {}
        if isinstance(asked, Evaluation):
            self._rebase(asked, costs)
            return
        for name, change in asked.items():
            self._note(name, change, costs.get(name))

    def _wants(self, best: Evaluation) -> bool:
        """Whether to move to this base."""
        if not self.module or self.module.state in self._base.refused:
            return best is not self.module
        worth = _WORTH_OF_SAVED * self.saving + _WORTH_OF_COST * (best.cost or 0)
        spent = (self.work - self._rebased_at) / self._work_of_all
        if spent >= max(_LONG_WORK, _LONG_SHARE * self.work / self._work_of_all):
            worth *= _WORTH_WHEN_OLD
        has_paid = spent >= _LEAST_WORK_ON_BASE or not self._parts
        is_better = saving(self.module, best) > worth and has_paid
        return is_better or (self.module.beats(best) and best is self._base.checked)

    def _rebase(self, module: Evaluation, costs: Mapping[str, int]) -> None:
        earlier, self._functions = self._functions, {}
        for name, cost in ((x, y) for x, y in costs.items() if x not in self._frozen):
            if (old := earlier.get(name)) is None:
                new = _Function(cost, cost, carried=self._adopted.get(name, ()))
            else:
                tried = old.tried if old.plain == cost else Counter(list(old.tried)[::2])
                failures = old.failures * (old.plain == cost)
                new = _Function(
                    cost, cost, (), old.own, old.saving, False, old.ideas, tried, failures
                )
            self._functions[name] = new
        self.module, self._adopted, self._is_measuring = module, {}, False
        self._rebased_at, self._total = self.work, max(1, sum(costs.values()))
        self._divide()

    def _divide(self) -> None:
        """Into parts of much the same cost."""
        costs = {name: x.plain for name, x in self._functions.items()}
        count = min(_MOST_PARTS, len(costs), -(-self._total // self._part))
        parts: list[list[str]] = [[] for _ in range(count)]
        loads = [0] * count
        for name in sorted(costs, key=lambda x: (-costs[x], x)) if parts else ():
            parts[lightest := loads.index(min(loads))].append(name)
            loads[lightest] += costs[name]
        self._parts = deque(filter(None, parts))

    def _change(self, function: _Function) -> _Change | None:
        if function.carried and not function.is_carried_asked:
            function.is_carried_asked = True
            return _Change(function, function.carried)
        if function.ideas and not function.carried and self._is_wide:
            if self._rng.random() < _MIXING_SHARE:
                return self._mixed(function)
        elif function.ideas and not function.carried:
            ranked = sorted(function.ideas, key=function.ideas.__getitem__, reverse=True)
            count = self._rng.choice((1, 1, 2, 3))
            added = tuple(x for idea in ranked[:count] for x in idea)
            del function.ideas[ranked[0]]
            return _Change(function, self._moves.joined(function.choices, added))
        patience = _PATIENCE + 100 * function.plain / self._part
        return self._drawn(function) if self._rng.random() * function.failures < patience else None

    def _mixed(self, function: _Function) -> _Change:
        ideas, choices = function.ideas, function.choices
        ranked = sorted(ideas, key=ideas.__getitem__, reverse=True)
        for idea in [x for x in ranked if self._rng.random() < _MIXED_ODDS] or ranked[:1]:
            choices = self._moves.joined(choices, idea)
            ideas[idea] *= _WEAR
            if ideas[idea] < _WEAR / 2 or set(idea) <= set(function.choices):
                del ideas[idea]
        return _Change(function, choices)

    def _drawn(self, function: _Function) -> _Change:
        move = self._moves.draw(function.tried)
        choices, added = self._moves.made(move, function.own)
        expected = function.plain - function.saving
        return _Change(function, choices, move, added, None if function.carried else expected)

    def _note(self, name: str, change: _Change, cost: int | None) -> None:
        function, current = change.function, self._functions.get(name)
        gain = change.before - cost if change.before and cost is not None else 0
        if change.before:
            share = function.plain / self._total
            self._moves.learn(change.move, change.added, gain / change.before, share)
        is_better = False
        if function is current:
            shown = function.saving
            if change.choices == function.carried and not change.move:
                kept = tuple(x for x in function.carried if not self._moves.is_seed(x))
                if kept and kept != function.carried:
                    function.ideas[kept] = 1
                function.carried = ()
            if cost is not None:
                is_better = (cost, len(change.choices)) < (function.cost, len(function.choices))
            if cost is not None and is_better:
                self._accept(function, change, cost)
            function.failures += not is_better
            self.saved += max(0, function.saving - shown) / self._total
        if current and gain > 0 and change.added and not is_better:
            current.ideas[change.added] = gain
            if len(current.ideas) > _MOST_IDEAS:
                del current.ideas[min(current.ideas, key=current.ideas.__getitem__)]

    def _accept(self, function: _Function, change: _Change, cost: int) -> None:
        # The choices that it replaces may have had a gain of their own since it was made.
        lost = tuple(x for x in function.choices if x not in change.choices)
        if lost and change.added and change.before != function.cost:
            function.ideas[lost] = function.plain - function.cost
        if cost < function.cost:
            function.failures //= 2
        function.choices, function.cost = change.choices, cost
