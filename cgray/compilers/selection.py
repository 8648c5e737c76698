"""The key `parameters`, which chooses among a compiler's options."""

import re
from collections.abc import Iterable, Sequence

from cgray.base.errors import UsageError
from cgray.compilers.compiler import Compiler
from cgray.compilers.parameters import PROFILE, Integer, Parameter

_RANGE = re.compile(r"(-?\d{1,18})\.\.(-?\d{1,18})")
# Users also name an option as they would give it to the compiler.
_PREFIX = re.compile(r"--param[= ]|-mllvm[= ]-+|-[fm](no-)?|-+")


def select(compiler: Compiler, words: Sequence[str]) -> dict[str, Parameter]:
    """With no words, the default set. What this benchmark can't vary is left out."""
    chosen: dict[str, Parameter] = {}
    for word in words or ["default"]:
        try:
            found = _read(compiler, word)
        except UsageError:
            continue
        # A range stands, wherever `default` comes in the list.
        chosen = found | chosen if word == "default" else chosen | found
    return chosen


def require_known(compilers: Iterable[Compiler], words: Sequence[str]) -> None:
    """Refuse a word that none of these compilers can use. A profile is the search's to offer."""
    errors: dict[str, UsageError | None] = dict.fromkeys(x for x in words if x != PROFILE)
    for compiler in compilers:
        for word in list(errors):
            try:
                _read(compiler, word)
                del errors[word]
            except UsageError as error:
                errors[word] = errors[word] or error
        if not errors:
            return
    for refusal in filter(None, errors.values()):
        raise refusal


def _read(compiler: Compiler, word: str) -> dict[str, Parameter]:
    if word in ("default", "none"):
        return dict(compiler.parameters) if word == "default" else {}
    given, has_range, bounds = word.partition(":")
    name = _name(compiler, given.strip())
    widest = compiler.parameter(name)
    if not has_range:
        if isinstance(widest, Integer) and name not in compiler.parameters:
            raise UsageError(f"The parameter {name} needs a range, as in {name}:1..10.")
        return {name: compiler.parameters.get(name, widest)}
    if not isinstance(widest, Integer):
        raise UsageError(f"The parameter {name} is {widest}, so it takes no range.")
    if not (ends := _RANGE.fullmatch(bounds.strip())) or int(ends[1]) > int(ends[2]):
        raise UsageError(f"A range is NAME:LOW..HIGH, with the lower end first, unlike {word!r}.")
    low, high = map(int, ends.groups())
    if low not in widest or high not in widest:
        raise UsageError(f"{word} is out of range, as {name} must be {widest}.")
    return {name: Integer(low, high, widest.default)}


def _name(compiler: Compiler, given: str) -> str:
    prefix = _PREFIX.match(given)
    if not prefix or (plain := given.lstrip("-")) in compiler.parameters:
        return plain if prefix else given
    return given[prefix.end() :]
