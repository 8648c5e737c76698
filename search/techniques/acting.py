"""Calling a user's policy: a function from an observation to an action, or to odds for each."""

import inspect
import math
import operator
import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from cgray.base.errors import UsageError, unknown

Odds = dict[str, float]
"""By the name of a pass. It is empty if the policy ends the episode."""


class Actor:
    def __init__(self, function: Callable[..., Any], passes: Sequence[str]) -> None:
        self._function, self._passes = function, passes
        self._indices = {name: index for index, name in enumerate(passes)}
        self._extras = {"actions", "rng"}.intersection(inspect.signature(function).parameters)

    @property
    def has_memory(self) -> bool:
        """Whether it may answer otherwise when it meets a module again."""
        return bool(self._extras)

    @property
    def is_random(self) -> bool:
        return "rng" in self._extras

    def odds(self, seen: Mapping[str, Any], taken: Sequence[str], rng: random.Random) -> Odds:
        """One observation is passed as it is, and several as a dictionary."""
        extras = {"actions": [self._indices[x] for x in taken], "rng": rng}
        observation = next(iter(seen.values())) if len(seen) == 1 else dict(seen)
        answer = self._function(observation, **{name: extras[name] for name in self._extras})
        answer = answer.tolist() if hasattr(answer, "tolist") else answer
        if isinstance(answer, list) and len(answer) == 1 < len(self._passes):  # A batch of one.
            (answer,) = answer
        if answer is None:
            return {}
        if isinstance(answer, list | tuple):
            if len(answer) != len(self._passes):
                raise UsageError(
                    f"The policy gave {len(answer)} odds for {len(self._passes)} passes. "
                    "Give the `passes` and `start` that it was trained with."
                )
            answer = dict(enumerate(answer))
        if not isinstance(answer, Mapping):
            return {self._name(answer): 1.0}
        odds = {self._name(action): _weight(x) for action, x in answer.items()}
        return {name: x for name, x in odds.items() if x}

    def _name(self, action: Any) -> str:
        if isinstance(action, str):
            if (name := action.removeprefix("-")) not in self._indices:
                raise unknown("pass", action, self._passes, "The policy must keep to `passes`.")
            return name
        if not (hasattr(action, "__index__") and 0 <= operator.index(action) < len(self._passes)):
            raise UsageError(
                f"The policy gave {action!r:.100}. An action is a pass's name, or an index from 0 "
                f"to {len(self._passes) - 1}."
            )
        return self._passes[action]


def likeliest(odds: Odds, count: int) -> list[str]:
    return sorted(odds, key=odds.__getitem__, reverse=True)[:count]


def drawn(odds: Odds, rng: random.Random) -> str | None:
    return rng.choices(list(odds), list(odds.values()))[0] if odds else None


def _weight(value: Any) -> float:
    if isinstance(value, list | tuple) or not 0 <= float(value) < math.inf:
        raise UsageError(
            f"Odds are finite numbers from 0 up, one for each pass, unlike {value!r:.100}. "
            "Apply a softmax to scores."
        )
    return float(value)
