"""The typed space of a compiler's options, and the values that a recipe gives them."""

import json
import numbers
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from random import Random
from typing import Any

from cgray.base.errors import UsageError

Value = bool | int | str

PROFILE = "profile"
"""The parameter with which a search asks for the profile that was taken for it."""

_FEW_VALUES = 6


@dataclass(frozen=True)
class Flag:
    """An option that is on or off."""

    default: bool = False
    """Its setting in the baseline."""

    @property
    def values(self) -> tuple[bool, ...]:
        return False, True

    def alternatives(self) -> tuple[Value, ...]:
        """A few values to try in the place of the default."""
        return (not self.default,)

    def sample(self, rng: Random) -> Value:
        return rng.choice(self.values)

    def __contains__(self, value: object) -> bool:
        return isinstance(value, bool)

    def __str__(self) -> str:
        return "true or false"


@dataclass(frozen=True)
class Choice:
    """An option that takes one of a few words."""

    values: tuple[str, ...]
    default: str | None = None
    """None if the compiler decides case by case."""

    def alternatives(self) -> tuple[Value, ...]:
        return tuple(value for value in self.values if value != self.default)

    def sample(self, rng: Random) -> Value:
        return rng.choice(self.values)

    def __contains__(self, value: object) -> bool:
        return value in self.values

    def __str__(self) -> str:
        return f"one of {', '.join(self.values)}"


@dataclass(frozen=True)
class Integer:
    """An option that takes a whole number from `low` to `high`, both included."""

    low: int
    high: int
    default: int | None = None
    """None if it is unknown, or if the compiler decides case by case. It may be out of range."""

    @property
    def values(self) -> range:
        return range(self.low, self.high + 1)

    def alternatives(self) -> tuple[Value, ...]:
        span = self.high - self.low
        # The steps grow, as most thresholds matter most near their low end.
        steps = (
            range(span + 1) if span < _FEW_VALUES else (0, span // 10, span // 4, span // 2, span)
        )
        return tuple(dict.fromkeys(self.low + x for x in steps if self.low + x != self.default))

    def sample(self, rng: Random) -> Value:
        return rng.randint(self.low, self.high)

    def __contains__(self, value: object) -> bool:
        return type(value) is int and self.low <= value <= self.high

    def __str__(self) -> str:
        return f"a whole number from {self.low} to {self.high}"


Parameter = Flag | Choice | Integer


class Values(Mapping[str, Value]):
    """Parameters' values by name. It is sorted and can't be changed, so a recipe can be hashed."""

    def __init__(self, given: Mapping[str, Any] | Iterable[tuple[str, Any]] = ()) -> None:
        try:
            self._values = {name: _value(name, x) for name, x in sorted(dict(given).items())}
        except UsageError:
            raise
        except (TypeError, ValueError):
            raise UsageError(f"parameters maps names to values, unlike {given!r:.200}.") from None

    def __getitem__(self, name: str) -> Value:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __hash__(self) -> int:
        return hash(tuple(self._values.items()))

    def __repr__(self) -> str:
        return repr(self._values)


def _value(name: object, value: object) -> Value:
    # Tuners give NumPy's scalars, which JSON does not take.
    value = (
        value.item() if isinstance(value, numbers.Integral) and hasattr(value, "item") else value
    )
    if not (isinstance(name, str) and isinstance(value, Value)):
        raise UsageError(
            f"A parameter has a name, and is true, false, a whole number or a word, unlike "
            f"{name!r:.100}: {value!r:.100}."
        )
    return value


def require_within(name: str, value: Value, parameter: Parameter) -> None:
    if value not in parameter:
        raise UsageError(f"The parameter {name} must be {parameter}, not {value!r:.100}.")


def setting(name: str, value: Value) -> str:
    """A value as text, such as `tree-pre=false`. `Recipe.functions` may hold these."""
    return f"{name}={json.dumps(value) if isinstance(value, bool) else value}"


def is_setting(text: str) -> bool:
    """Whether an entry of `Recipe.functions` sets a value. A pipeline may hold `=` too."""
    return "=" in text and "(" not in text and "<" not in text


def read_setting(text: str) -> tuple[str, Value]:
    name, _, word = text.partition("=")
    if word.removeprefix("-").isdecimal() and len(word) < 20:
        return name, int(word)
    return name, {"true": True, "false": False}.get(word, word)
