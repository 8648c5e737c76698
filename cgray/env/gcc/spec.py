"""`env.gcc_spec`: the options of one GCC, each with its settings numbered as choices."""

import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cgray.base.errors import UsageError
from cgray.compilers.gcc.compiler import GccCompiler
from cgray.compilers.gcc.options import LEVEL
from cgray.compilers.parameters import Flag, Value
from cgray.compilers.recipe import Recipe

ABSENT = -1
Choices = tuple[int, ...]
"""For each option, the index of a setting or `ABSENT`."""

_NUMBERED_LEVELS = ("0", "1", "2", "3")


@dataclass(frozen=True)
class Option:
    """The settings of one option. `option[choice]` is a flag, and `str(option)` their stem."""

    name: str
    """The option's name in `Recipe.parameters`."""
    values: tuple[Value, ...] = field(repr=False)
    flags: tuple[str, ...] = field(repr=False)

    def __len__(self) -> int:
        return len(self.flags)

    def __iter__(self) -> Iterator[str]:
        return iter(self.flags)

    def __getitem__(self, choice: int) -> str:
        if not 0 <= choice < len(self):
            raise IndexError(f"The settings of {self} go from 0 to {len(self) - 1}, not {choice}.")
        return self.flags[choice]

    def __str__(self) -> str:
        return "-O" if self.name == LEVEL else self.flags[0].removesuffix(f"={self.values[0]}")


class Executable(NamedTuple):
    bin: str


@dataclass(frozen=True)
class GccSpec:
    gcc: Executable
    version: str
    options: tuple[Option, ...] = field(repr=False)
    """The level comes first, then the flags, then each `--param`."""

    @property
    def size(self) -> int:
        """How many lists of choices there are."""
        return math.prod(len(option) + 1 for option in self.options)


def describe(compiler: GccCompiler) -> GccSpec:
    """The options that a search would vary for the compiler's benchmark, and more levels."""
    gcc, offered = compiler.benchmark.gcc, dict(compiler.parameters)
    for_size = offered.pop(LEVEL).values if LEVEL in offered else ("s",)
    levels = (*_NUMBERED_LEVELS, *for_size)
    options = []
    for name, parameter in offered.items():
        # In CompilerGym, choice 0 switches a flag on.
        values: tuple[Value, ...] = (
            (True, False) if isinstance(parameter, Flag) else tuple(parameter.values)
        )
        recipes = (Recipe(compiler.baseline.actions, parameters={name: x}) for x in values)
        options.append(Option(name, values, tuple(compiler.unit_flags(x)[-1] for x in recipes)))
    options.sort(key=lambda option: (str(option).startswith("--"), option.name))
    level = Option(LEVEL, levels, tuple(f"-O{x}" for x in levels))
    return GccSpec(Executable(gcc.name), str(gcc), (level, *options))


def checked(options: Sequence[Option], given: Iterable[int]) -> Choices:
    try:
        choices = tuple(map(operator.index, given))
    except TypeError:
        raise TypeError(f"choices is a list of whole numbers, unlike {given!r:.100}.") from None
    if len(choices) != len(options):
        raise UsageError(
            f"choices needs one number for each of the {len(options)} in `gcc_spec.options`, and "
            f"has {len(choices)}."
        )
    for place, (option, choice) in enumerate(zip(options, choices, strict=True)):
        if not ABSENT <= choice < len(option):
            raise UsageError(
                f"choices[{place}] is for {option}, and must be from -1 (absent) to "
                f"{len(option) - 1}, not {choice}."
            )
    return choices
