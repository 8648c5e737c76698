"""What applying a recipe needs of the compiler that the recipe is for."""

import contextlib
import functools
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from cgray.base.files import digest
from cgray.cc import stack, underlying
from cgray.cc.compilation import Compilation
from cgray.cc.recipes import Recipes, Unit
from cgray.programs.program import Program
from cgray.toolchain.command_line import Command, Input, Language

_DEBUG = re.compile(r"-g(gdb|lldb)?\d?|-gdwarf(-\d)?|-gline-tables-only|-f(debug|file)-.*=.*")


class NotApplied(Exception):
    """Its message completes "is compiled normally, as ..."."""


class Made(NamedTuple):
    code: bytes
    stack_usage: bytes = b""
    """Empty unless it was asked for, as is the listing."""
    listing: bytes = b""


def debug_flags(command: Command) -> list[str]:
    """Those that GCC and clang share. There are none unless debug information is asked for."""
    given = [x for x in command.words("debug", "search") if _DEBUG.fullmatch(x)]
    return [] if [x for x in given if x.startswith("-g")][-1:] in ([], ["-g0"]) else given


def stored_key(program: Program) -> str:
    """What a run folder's object must have been made from, to be used as it is."""
    return digest(program.units[0].data, program.units[0].flags)


@dataclass(frozen=True)
class Request:
    """One source of one command, and the recipes that may be for it."""

    command: Command
    source: Input
    compiler: underlying.Compiler
    known: Recipes
    path: Path
    """Of the file of recipes."""

    @property
    def language(self) -> Language:
        language = self.command.language(self.source, self.compiler.name)
        assert language
        return language

    @functools.cached_property
    def own(self) -> Compilation | None:
        """None where the bundled clang is the underlying compiler."""
        if self.compiler.is_bundled:
            return None
        path = underlying.installed(self.compiler.name)
        return Compilation(self.command, self.source.path, self.language, path).with_plain_headers()

    @property
    def debug_flags(self) -> list[str]:
        return debug_flags(self.command)

    def stored(self, unit: Unit, program: Program) -> bytes | None:
        """The search's own object, if it is beside the recipes and is just what is asked for."""
        if self.debug_flags or stack.is_wanted(self.command):
            return None
        if unit.stored and unit.stored["text"] == stored_key(program):
            with contextlib.suppress(OSError):
                code = (self.path.parent / unit.stored["file"]).read_bytes()
                return code if digest(code) == unit.stored["object"] else None
        return None


class Builder(ABC):
    """Reads the source as one compiler's search did, and builds that compiler's recipes."""

    def __init__(self, request: Request) -> None:
        self.request = request

    @abstractmethod
    def other_compiler(self, unit: Unit) -> str:
        """How the compiler differs from the one that the unit was tuned with, if it does."""

    @abstractmethod
    def identity(self, unit: Unit) -> list[str]:
        """What the unit's `flags` would be for this command."""

    @abstractmethod
    def read(self, unit: Unit) -> Program:
        """Raises `CgrayError` if this compiler can't take the source."""

    @abstractmethod
    def objections(self, unit: Unit) -> list[str]:
        """The reasons why this compiler might give the source another meaning."""

    @abstractmethod
    def build(self, unit: Unit) -> Made:
        """Raises `CgrayError` or `NotApplied`."""

    @abstractmethod
    def target_flags(self, unit: Unit) -> tuple[str, ...]:
        """The flags that shape the object, with a `--target` for a cross build."""
