"""A search of LLVM's choices: techniques share the work, and their best parts are built together.

Only these builds are checked. They are a small share of the work, and the rest goes on meanwhile.
"""

import dataclasses
import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from search import Evaluation, Recipe
from search.techniques import Strategy, saving, with_purpose
from search.techniques.base_recipe import Base, Improving
from search.techniques.function_moves import Choices
from search.techniques.functions import FunctionSearch
from search.techniques.sharing import Shared, Technique

# A build follows when the work has grown by this share, and by at least this much.
_BUILD_GROWTH, _BUILD_WORK = 0.25, 16.0
# What functions save on one base, they save this share of on another.
_CARRIED = 0.7


class _Guess(NamedTuple):
    cost: float
    base: Evaluation
    functions: dict[str, Choices]

    @property
    def recipe(self) -> Recipe:
        chosen = tuple(sorted(self.functions.items()))
        return with_purpose(dataclasses.replace(self.base.recipe, functions=chosen), "build")


class _Fault:
    """Finds what made a build fail: its base, or by bisection one of its functions."""

    def __init__(self, failed: _Guess, cleared: dict[str, Choices], is_base_cleared: bool) -> None:
        """`cleared` are choices that have passed on the same base."""
        self._failed, self._cleared, self.is_base_cleared = failed, cleared, is_base_cleared
        changed = [name for name, x in failed.functions.items() if cleared.get(name) != x]
        self.suspects = changed or list(failed.functions)

    @property
    def next_build(self) -> _Guess:
        half = self.suspects[: len(self.suspects) // 2 * self.is_base_cleared]
        added = {name: self._failed.functions[name] for name in half}
        return self._failed._replace(functions=self._cleared | added)

    def note(self, *, is_ok: bool) -> None:
        middle = len(self.suspects) // 2 * self.is_base_cleared
        if is_ok:
            self._cleared, self.is_base_cleared = self.next_build.functions, True
        self.suspects = self.suspects[middle:] if is_ok else self.suspects[:middle]


class Combining(Strategy):
    def __init__(
        self,
        base: Base,
        opening: Improving,
        techniques: Sequence[Technique],
        functions: FunctionSearch | None,
        most: int,
    ) -> None:
        """Nothing starts until `opening` has nothing to ask. `most` candidates may await scores."""
        self._base, self._functions, self._most = base, functions, most
        self._opening: Improving | None = opening
        self._shared = Shared([*filter(None, [functions]), *techniques])
        self._asked: deque[Strategy | Shared | _Guess] = deque()
        self._built = self._good = _Guess(base.best.cost or math.inf, base.best, {})
        """The last that was asked for, and the last that passed."""
        self._due, self._is_building, self._lead = 0.0, False, self._good.cost
        self._fault: _Fault | None = None

    def ask(self) -> Recipe | None:
        if self._opening:
            if recipe := self._opening.ask():
                self._asked.append(self._opening)
            if recipe or self._asked:
                return recipe
            self._opening = None
        if guess := self._to_build():
            self._asked.append(guess)
            self._built, self._is_building = guess, True
            self._due = self._shared.done + max(_BUILD_WORK, _BUILD_GROWTH * self._shared.done)
            return guess.recipe
        # At first most results change what is worth asking, so fewer candidates are asked ahead.
        room = min(self._most, (self._most + self._shared.done) / 4)
        if self._shared.awaited < max(1, room) and (recipe := self._shared.ask()):
            self._asked.append(self._shared)
            return recipe
        if self._asked or self._due == 0:
            return None
        self._due = 0  # Nothing is left to try, so what was found is built.
        return self.ask()

    def tell(self, evaluation: Evaluation) -> None:
        if isinstance(asker := self._asked.popleft(), _Guess):
            self._is_building = False
            self._lead = min(self._lead, math.inf if evaluation.cost is None else evaluation.cost)
            self._note_build(asker, is_ok=evaluation.status == "ok")
        else:
            asker.tell(evaluation)

    def conclusion(self, bar: float) -> Recipe | None:
        guess = self._fault.next_build if self._fault else self._new_guess()
        # An estimate can be a little off, so only one that is far from the lead is left out.
        return guess.recipe if guess and guess.cost < 1.02 * bar else None

    def _to_build(self) -> _Guess | None:
        if self._is_building:
            return None
        if self._fault:
            return self._fault.next_build
        # Scores are told in order, so the first trials must be under way before a build is asked.
        is_ready = not self._functions or self._functions.module
        return self._new_guess() if is_ready and self._shared.done >= self._due else None

    def _new_guess(self) -> _Guess | None:
        """Guesses on one base are off by much the same, and those on another may not be."""
        if not self._base.estimates:
            return None
        guess, last = self._guess(), self._built
        bar = last.cost if guess.base is last.base else max(last.cost, self._lead)
        return guess if guess.cost < bar else None

    def _guess(self) -> _Guess:
        best, functions = self._base.lowest, self._functions
        cost = math.inf if best.cost is None else best.cost
        if not (functions and (module := functions.module)):
            return _Guess(cost, best, {})
        saved, lead = functions.saving, saving(module, best)
        if 0 <= lead <= (1 - _CARRIED) * saved and module.state not in self._base.refused:
            return _Guess(cost + lead - saved, module, functions.chosen)
        return _Guess(cost - _CARRIED * saved, best, functions.chosen)

    def _note_build(self, guess: _Guess, *, is_ok: bool) -> None:
        base, fault = self._base, self._fault
        if is_ok:
            base.checked, self._good = guess.base, guess
        if not (is_ok or guess.functions):
            base.refuse(guess.base)
        elif not is_ok or fault:
            if not fault:
                cleared = self._good.functions if self._good.base is guess.base else {}
                fault = self._fault = _Fault(guess, cleared, guess.base is base.checked)
            else:
                fault.note(is_ok=is_ok)
            if not (fault.is_base_cleared and len(fault.suspects) <= 1):
                return
            for name in fault.suspects:
                assert self._functions
                self._functions.freeze(name)
        else:
            return
        # What is left is built at once, as nothing else will show whether the fault has gone.
        self._built, self._due, self._fault = self._good, 0, None
