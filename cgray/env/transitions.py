"""What episodes have learnt of each benchmark, so that a step taken before needs no LLVM.

A state stands for the passes that led to it, less those that were found to change nothing. Only
counts are remembered: such a pass can still change the numbers that LLVM adds to later names.
"""

import copy
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from cgray.observations.probes import ObservedModule, Probe

_REMEMBERED = (ObservedModule.counts, ObservedModule.instructions)
# Upper bounds of what Python takes for a state with its edge, and for a value besides its bytes.
_STATE_BYTES, _VALUE_BYTES = 600, 100


class CacheInfo(NamedTuple):
    hits: int
    """Steps that were answered without LLVM."""
    misses: int
    bytes: int


class _State:
    __slots__ = ("after", "is_reached", "values", "visits")

    def __init__(self) -> None:
        self.after: dict[str, _State] = {}
        self.values: dict[Probe, Any] = {}
        self.is_reached, self.visits = False, 0


class Transitions:
    """When it is full, it forgets the benchmark that was started longest ago."""

    def __init__(self, most_bytes: int) -> None:
        self.most_bytes, self.hits, self.misses, self.bytes = most_bytes, 0, 0, 0
        self._starts: OrderedDict[str, _State] = OrderedDict()
        self._sizes: dict[str, int] = {}

    def start(self, key: str) -> _State:
        while self._starts and self.bytes >= self.most_bytes:
            self.bytes -= self._sizes.pop(self._starts.popitem(last=False)[0])
        if key not in self._starts:
            self._starts[key], self._sizes[key] = _State(), 0
        self._starts.move_to_end(key)
        return self._starts[key]

    def claim(self, key: str, size: int) -> bool:
        """Whether there is room for more about this benchmark."""
        if has_room := key in self._sizes and self.bytes < self.most_bytes:
            self._sizes[key] += size
            self.bytes += size
        return has_room


class Trail:
    """One episode's passes, and how many of them LLVM has run."""

    def __init__(self, transitions: Transitions, key: str) -> None:
        self._transitions, self._key = transitions, key
        self._state = self._previous = transitions.start(key)
        self._state.visits += 1
        self._passes: list[tuple[str, bool]] = []
        """Each with whether it is known to change nothing."""
        self._run: int | None = None
        """None until LLVM has loaded the input."""
        self._has_skipped = self._may_not_skip = False

    def fork(self) -> Self:
        other = copy.copy(self)
        other._passes = self._passes.copy()
        return other

    def take(self, name: str) -> None:
        self._previous = before = self._state
        if (state := before.after.get(name)) is None:
            state = _State()
            if self._transitions.claim(self._key, _STATE_BYTES):
                before.after[name] = state
        state.visits += state is not before
        self._state = state
        self._passes.append((name, state is before))

    def recall(self, probes: Sequence[Probe]) -> list[Any] | None:
        known = self._state.values
        is_known = self._state.is_reached and all(x in known for x in probes)
        return [known[x] for x in probes] if is_known else None

    def owed(self, *, is_exact: bool) -> tuple[bool, list[str]]:
        """Whether LLVM must load the input, and the passes that it must then run."""
        self._may_not_skip |= is_exact
        start = None if is_exact and self._has_skipped else self._run
        owed = self._passes[start or 0 :]
        kept = [name for name, is_idle in owed if self._may_not_skip or not is_idle]
        self._has_skipped = not is_exact and (self._has_skipped or len(kept) < len(owed))
        self._run = len(self._passes)
        return start is None, kept

    @property
    def is_worth_comparing(self) -> bool:
        """Finding out whether the last pass did anything costs about as much as running it."""
        return self._previous.visits > 1 and not (self._state.is_reached or self._may_not_skip)

    def remember(self, probes: Sequence[Probe], values: Sequence[Any], *, is_same: bool) -> None:
        """`is_same` says that the last pass left the module as it was."""
        if is_same and (name := self._passes[-1][0]) in self._previous.after:
            self._state = self._previous.after[name] = self._previous
        state = self._state
        state.is_reached = True
        for probe, value in zip(probes, values, strict=True):
            if probe[0] in _REMEMBERED and probe not in state.values:
                size = _VALUE_BYTES + (len(value) if isinstance(value, bytes) else 0)
                if self._transitions.claim(self._key, size):
                    state.values[probe] = value


def are_remembered(probes: Sequence[Probe]) -> bool:
    return all(probe[0] in _REMEMBERED for probe in probes)
