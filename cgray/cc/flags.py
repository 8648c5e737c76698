"""Which of a project's options clang can be trusted with. `flags.toml` holds the knowledge."""

import fnmatch
import functools
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

Meaning = Literal["dialect", "protection", "same", "advisory", "instrumenting", "unknown"]


def meaning(option: str, *, of_clang: bool = False) -> Meaning:
    """`of_clang` says that the project's compiler is a clang too."""
    if of_clang:
        return "instrumenting" if _patterns()["instrumenting"].fullmatch(option) else "same"
    return next((name for name, rule in _patterns().items() if rule.fullmatch(option)), "unknown")


def is_declared(option: str, harmless: Iterable[str]) -> bool:
    """Whether the key `harmless` names it."""
    return any(option == x or fnmatch.fnmatchcase(option, x) for x in harmless)


def provided(harmless: Iterable[str]) -> tuple[str, ...]:
    """The symbols among the values of `harmless`."""
    return tuple(name for name in harmless if not name.startswith("-"))


@functools.cache
def _patterns() -> dict[Meaning, re.Pattern[str]]:
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {
        name: re.compile("|".join(rules).replace("±", "(?:no-)?"))  # type: ignore[misc]
        for name, rules in table.items()
    }
