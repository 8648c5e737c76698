"""A recipe from any form in which cgray, or a user, writes one down."""

import json
import numbers
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from cgray.base.errors import UsageError
from cgray.compilers.recipe import Recipe
from cgray.llvm.spelling import parse_actions

Written = str | int | Recipe | Mapping[str, Any] | Iterable[str | int]

_JSON = re.compile(r"\s*\{")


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


def as_text(written: object) -> str:
    """A written recipe as text for a table. `to_recipe` gives the same recipe for both."""
    if isinstance(written, Mapping):
        return json.dumps(_without_nulls(written), default=str)
    return " ".join(map(str, written)) if isinstance(written, list) else str(written)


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
