"""A recipe from any form in which cgray, or a user, writes one down."""

import json
import numbers
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from cgray.base.errors import UsageError
from cgray.compilers.gcc.options import LEVEL
from cgray.compilers.parameters import Value, read_setting
from cgray.compilers.recipe import Recipe
from cgray.llvm.spelling import parse_actions

Written = str | int | Recipe | Mapping[str, Any] | Iterable[str | int]

_JSON = re.compile(r"\s*\{")
_GCC_LEVELS = {"Os": "Os", "Oz": "Os", "O2": "O3", "O3": "O3"}
_GCC_FLAG = re.compile(r"(?:-[fm](no-)?|--param=)([\w=-]+)")


def to_recipe(written: object, options: Collection[str] = ()) -> Recipe:
    """Read a recipe. `options` are the benchmark's from `-mllvm`, which `opt` text may repeat."""
    if isinstance(written, Recipe):
        return written
    if isinstance(written, str) and _JSON.match(written):
        return Recipe.from_json(written)
    if isinstance(written, Mapping):
        return Recipe.from_json(as_text(written))
    if isinstance(written, str):
        return Recipe(parse_actions(written, options))
    if isinstance(written, bytes) or not isinstance(written, Iterable):
        written = [written]
    return Recipe(parse_actions(map(_word, written), options))


def to_gcc_recipe(written: object) -> Recipe:
    """Read a recipe, or GCC's flags as a string or a list."""
    if isinstance(written, Recipe | Mapping) or _JSON.match(text := as_text(written)):
        return to_recipe(written)
    words = re.sub(r"--param\s+", "--param=", text).split()
    levels = [x.removeprefix("-") for x in words if x.removeprefix("-") in _GCC_LEVELS]
    parameters = dict(_gcc_setting(x) for x in words if x.removeprefix("-") not in _GCC_LEVELS)
    if not levels:
        return Recipe(parameters=parameters)
    if (baseline := _GCC_LEVELS[levels[-1]]) != levels[-1]:
        parameters[LEVEL] = levels[-1][1]
    return Recipe((baseline,), parameters=parameters)


def _gcc_setting(flag: str) -> tuple[str, Value]:
    if not (found := _GCC_FLAG.fullmatch(flag)):
        raise UsageError(
            f"{flag!r:.200} is not one of GCC's options. Give a level and flags, as in "
            "-Os -fno-ivopts --param=max-unroll-times=2."
        )
    is_off, text = found.groups()
    return read_setting(text) if "=" in text and not is_off else (text, not is_off)


def as_text(written: object) -> str:
    """A written recipe as text for a table. `to_recipe` gives the same recipe for both."""
    if isinstance(written, Mapping):
        return json.dumps(_without_nulls(written), default=str)
    return " ".join(map(str, written)) if isinstance(written, list | tuple) else str(written)


def _without_nulls(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Drop nulls, which Parquet gives a row for the keys that only other rows have."""
    return {
        key: _without_nulls(value) if isinstance(value, Mapping) else value
        for key, value in fields.items()
        if value is not None
    }


def _word(item: object) -> str:
    if isinstance(item, str):
        return item
    if isinstance(item, bool) or not isinstance(item, numbers.Integral):
        raise UsageError(f"A pass is a name or an action's index, not {item!r:.200}.")
    return str(item)
