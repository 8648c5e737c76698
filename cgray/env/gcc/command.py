"""Choices as GCC's flags, as a command line and as a recipe, for one benchmark."""

import contextlib
import shlex
from collections.abc import Sequence

from cgray.base.errors import UsageError, unknown
from cgray.compilers.gcc.compiler import GccCompiler
from cgray.compilers.gcc.options import LEVEL
from cgray.compilers.recipe import Recipe
from cgray.env.gcc.spec import ABSENT, Choices, Option
from cgray.programs.gcc import GccBenchmark
from cgray.toolchain.front_end import PREPROCESSED

_BASELINES = {"s": "Os", "z": "Os", "2": "O3", "3": "O3"}
_FILES = ("-c", "src.c", "-o", "obj.o")


class Command:
    def __init__(self, benchmark: GccBenchmark, options: Sequence[Option]) -> None:
        self.benchmark, self._options = benchmark, options
        compiler = GccCompiler(benchmark)
        self._free = {LEVEL, *compiler.parameters}
        self._own = (*benchmark.flags, *compiler.unit_flags(compiler.baseline)[1:])
        self._input = ("-w", "-x", PREPROCESSED[benchmark.language])

    def arguments(self, choices: Choices) -> tuple[str, ...]:
        """All that comes between the compiler and the files."""
        return (*self._own, *(option[x] for option, x in self._given(choices)), *self._input)

    def line(self, choices: Choices) -> str:
        return shlex.join([self.benchmark.gcc.name, *self.arguments(choices), *_FILES])

    def choices(self, line: str) -> Choices:
        """The inverse of `line`. The compiler may have another name."""
        words: tuple[str, ...] = ()
        with contextlib.suppress(ValueError):
            words = tuple(shlex.split(line))[1:]
        start, end = self._own, (*self._input, *_FILES)
        if words[: len(start)] != start or words[-len(end) :] != end:
            raise UsageError(f"Invalid command line for {self.benchmark}: {line[:200]!r}.")
        known = {
            flag: (place, choice)
            for place, option in enumerate(self._options)
            for choice, flag in enumerate(option)
        }
        choices = [ABSENT] * len(self._options)
        for flag in words[len(start) : -len(end)]:
            if flag not in known:
                raise unknown("flag", flag, known, "`gcc_spec.options` lists them.")
            place, choices[place] = known[flag]
        return tuple(choices)

    def recipe(self, choices: Choices) -> Recipe:
        parameters = {option.name: option.values[x] for option, x in self._given(choices)}
        level = str(parameters.pop(LEVEL, "0"))
        if level == "0" and not parameters:
            return Recipe()
        if level not in _BASELINES:
            raise UsageError(
                f"No recipe has these choices, as they are at -O{level}. Choose -Os or -Oz to "
                "build for size, or -O2 or -O3 for speed."
            )
        if (baseline := _BASELINES[level]) != f"O{level}":
            parameters[LEVEL] = level
        return Recipe((baseline,), parameters=parameters)

    def _given(self, choices: Choices) -> list[tuple[Option, int]]:
        """An option is left out if the benchmark's flags set it, or its source relies on it."""
        pairs = zip(self._options, choices, strict=True)
        return [(option, x) for option, x in pairs if x != ABSENT and option.name in self._free]
