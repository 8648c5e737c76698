"""The action space, and episodes as `opt` command lines."""

import contextlib
import copy
import operator
import shlex
from collections.abc import Iterable, Sequence
from typing import Any, Protocol, Self

from gymnasium import spaces

from cgray.base.errors import UsageError, unknown
from cgray.llvm.passes import (
    EMPTY_PIPELINE,
    SEPARATOR,
    Pass,
    catalogue,
    find_pass,
    is_pipeline_text,
    without_fixpoint_check,
)
from cgray.llvm.spelling import RENAMED
from cgray.programs.benchmark import Benchmark

_MODEL = "-relocation-model="
_FILES = {False: ["input.bc", "-o", "output.bc"], True: ["input.ll", "-S", "-o", "output.ll"]}


class Entry(Protocol):
    """What an action space knows of an action."""

    @property
    def name(self) -> str: ...

    @property
    def flag(self) -> str: ...

    @property
    def description(self) -> str: ...


class ActionSpace(spaces.Discrete):
    """Passes by index. `space["mem2reg"]` and `space["-mem2reg"]` give an index."""

    _noun = "pass"

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._entries = tuple(entries)
        if not self._entries:
            raise UsageError(f"An action space needs at least one {self._noun}.")
        super().__init__(len(self._entries))
        self.names = [entry.name for entry in self._entries]
        self.flags = [entry.flag for entry in self._entries]
        self.descriptions = [entry.description for entry in self._entries]
        self._indices = {name: index for index, name in enumerate(self.names)}
        if len(self._indices) < len(self.names):
            repeated = next(name for name in self.names if self.names.count(name) > 1)
            raise UsageError(f"The {self._noun} {repeated} is listed twice.")

    def __getitem__(self, name: str) -> int:
        if not isinstance(name, str):
            raise TypeError(f"Expected an action's name, not {name!r}. `names[index]` gives one.")
        return self._index(name)

    def _index(self, name: str) -> int:
        plain = _plain(name)
        if plain in self._indices:
            return self._indices[plain]
        if plain in catalogue():
            raise UsageError(
                f"{plain} is not in this action space. Add it with `extra_passes=[{plain!r}]`."
            )
        raise unknown("pass", name, self.names, "`action_space.names` lists them.")

    def from_string(self, names: str | Iterable[str]) -> int | list[int]:
        return self[names] if isinstance(names, str) else [self[name] for name in names]

    def to_string(self, actions: int | Iterable[int]) -> str:
        listed = actions if isinstance(actions, Iterable) else [actions]
        return " ".join(self.names[to_index(self, action)] for action in listed)

    def __deepcopy__(self, _: Any) -> Self:
        other = copy.copy(self)  # Only the generator ever changes.
        other._np_random = copy.deepcopy(self._np_random)
        return other

    def __repr__(self) -> str:
        return f"ActionSpace({self.n} passes)"


def choose_passes(names: Iterable[str]) -> ActionSpace:
    """An action space from names, flags, and pipelines in the syntax of `opt -passes=`."""
    return ActionSpace(
        Pass(name, "A pipeline of your own") if is_pipeline_text(name) else find_pass(_plain(name))
        for name in names
    )


def to_index(space: ActionSpace, action: Any) -> int:
    if isinstance(action, str):
        return space[action]
    try:
        index = operator.index(action)
    except TypeError:
        raise TypeError(
            f"An action is an index or a name, not {action!r}. `multistep` takes several."
        ) from None
    if not 0 <= index < len(space.names):
        raise UsageError(f"There is no action {index}. They go from 0 to {space.n - 1}.")
    return index


def to_commandline(names: Sequence[str], benchmark: Benchmark, *, textformat: bool) -> str:
    words = ["opt", f"-passes={shlex.quote(pipeline := benchmark.pipeline(names))}"]
    if "rel-lookup-table-converter" in pipeline:  # It does nothing under opt's default model.
        words.append(f"{_MODEL}{benchmark.target.relocation}")
    return " ".join([*words, *map(shlex.quote, benchmark.target.options), *_FILES[textformat]])


def from_commandline(commandline: str, space: ActionSpace, benchmark: Benchmark) -> list[int]:
    """The actions in an `opt` command: cgray's form, or CompilerGym's with a flag for each pass."""
    words: list[str] = []
    with contextlib.suppress(ValueError):
        words = shlex.split(commandline)
    files = next((end for end in _FILES.values() if words[-len(end) :] == end), [])
    flags = [word for word in words[1 : -len(files)] if not word.startswith(_MODEL)]
    flags = [flag for flag in flags if flag not in benchmark.target.options]
    if not files or words[0] != "opt" or not all(flag.startswith("-") for flag in flags):
        raise UsageError(f"Invalid command line: {commandline[:200]!r}.")
    if len(flags) != 1 or not flags[0].startswith("-passes="):
        return [space[flag] for flag in flags]
    rest, actions = without_fixpoint_check(flags[0].removeprefix("-passes=")), []
    if rest == EMPTY_PIPELINE:
        return []
    # Match whole steps, as a user's own pipeline may itself contain the separator.
    steps = [benchmark.pipeline([name]) + SEPARATOR for name in space.names]
    rest += SEPARATOR
    while rest:
        index = next((i for i, step in enumerate(steps) if rest.startswith(step)), None)
        if index is None:
            step = rest.partition(SEPARATOR)[0]
            raise UsageError(f"Invalid command line: {step[:200]!r} is not in this action space.")
        actions.append(index)
        rest = rest.removeprefix(steps[index])
    return actions


def _plain(name: str) -> str:
    name = name.lstrip("-")
    return RENAMED.get(name, name)
