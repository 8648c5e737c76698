"""Which options a GCC has, by its own help, and which of them a program's flags leave free."""

import functools
import json
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from cgray.base.errors import UsageError, unknown
from cgray.base.files import cached, digest
from cgray.compilers.parameters import Choice, Flag, Integer, Parameter, Value, require_within
from cgray.toolchain.gcc import Gcc

LEVEL = "O"
"""The parameter that chooses among the levels which preprocess a source alike."""

_LEVELS = {"Os": ("s", "z"), "O3": ("2", "3")}
_FIRST_WITH_OZ = 12
_LARGEST = 2**31 - 1
_HELP_LINE = re.compile(
    r"^  (-f|-m|--param=)([\w-]+)(?:=(?:\[([\w|-]+)\]|<(-?\d+),(\d+)>|\S*))?[ \t]*(.*?)\s*$", re.M
)
_GIVEN = re.compile(r"(?:-[fm](?:no-)?|--param=)([\w-]+).*|([\w-]+)=.*")
# Parameters that a user may not add, as they bear on hardening, the ABI or floating point.
_NOT_HEURISTIC = re.compile(
    r"ssp-|stack-clash|san-|use-after-scope|interference-size|min-pagesize|fma|data-races|^tm-"
    r"|allow-unaligned|canonical-types|nondebug|openacc|pow-sqrt"
)


class Listed(NamedTuple):
    """A line of GCC's help."""

    prefix: str
    choices: str
    low: str
    high: str
    state: str


class Options:
    """For one GCC, level and set of flags."""

    def __init__(
        self, gcc: Gcc, level: str, flags: Sequence[str], withheld: Mapping[str, str]
    ) -> None:
        """`withheld` gives further options that must stay as they are, each with the reason."""
        self._gcc, self._level = gcc, level
        self._listed = _listing(gcc, (*flags, f"-{level}"))
        fixed = (name for name in self._fixed(flags) if name != LEVEL)
        self._withheld = dict.fromkeys(fixed, "the program's own flags set it") | dict(withheld)

    @functools.cached_property
    def offered(self) -> dict[str, Parameter]:
        """The default set, with the ranges that are worth searching."""
        table, is_fast = _table(), self._level == "O3"
        flags = table["flags"]
        ranges = (
            table["parameters"]
            | table["target_numbers"]
            | (table["speed_parameters"] if is_fast else {})
        )
        found: dict[str, Parameter] = {}
        for name in (
            LEVEL,
            *flags["local"],
            *flags["unit"],
            *flags["target"],
            *flags["speed"] * is_fast,
            *ranges,
            *(table["speed_choices"] if is_fast else ()),
        ):
            try:
                found[name] = widest = self.widest(name)
            except UsageError:
                continue
            if isinstance(widest, Integer):
                low, high = ranges[name]
                found[name] = Integer(max(low, widest.low), min(high, widest.high), widest.default)
        return found

    @property
    def local(self) -> tuple[str, ...]:
        """Those that one function can have its own value of."""
        return tuple(
            x
            for x in (*_table()["flags"]["local"], *_table()["flags"]["speed"])
            if x in self.offered
        )

    @property
    def kept_off(self) -> tuple[str, ...]:
        """Flags for what the target switches off, which an `optimize` attribute would restore."""
        lines = ((x, self._listed.get(x)) for x in _table()["flags"]["never_switched_on"])
        local = _table()["flags"]["local"]
        return tuple(
            f"-fno-{x}" for x, line in lines if x in local and line and line.state == "[disabled]"
        )

    def widest(self, name: str) -> Parameter:
        if name == LEVEL and (self._level != "Os" or self._gcc.major >= _FIRST_WITH_OZ):
            return Choice(_LEVELS[self._level], self._level[1])
        if not (line := self._listed.get(name)):
            raise unknown(f"parameter of {self._gcc.name}", name, self._listed)
        if name in self._withheld:
            raise UsageError(f"The parameter {name} is not searched, as {self._withheld[name]}.")
        if (parameter := _parameter(name, line)) is None:
            raise UsageError(
                f"GCC's {name} is not known to leave meaning, ABI and hardening alone."
            )
        return parameter

    def flag(self, name: str, value: Value) -> str:
        """Raises `UsageError` unless a recipe may give the option this value."""
        require_within(name, value, self.widest(name))
        if name == LEVEL:
            return f"-O{value}"
        prefix = self._listed[name].prefix
        return (
            f"{prefix}{'no-' * (not value)}{name}"
            if isinstance(value, bool)
            else f"{prefix}{name}={value}"
        )

    def _fixed(self, flags: Sequence[str]) -> Iterator[str]:
        """The options that the flags name, and those that they imply at any level."""
        words = (_GIVEN.fullmatch(word) for word in flags)
        yield from (named[1] or named[2] for named in words if named)
        if not (switches := [word for word in flags if word.startswith("-f")]):
            return
        # The target's flags only choose defaults, which are the compiler's and not the project's.
        others = [word for word in flags if word not in switches]
        for level in ("-O1", "-O3"):
            bare, given = (_listing(self._gcc, (*x, level)) for x in (others, flags))
            yield from (name for name, line in given.items() if bare.get(name) != line)


def _parameter(name: str, line: Listed) -> Parameter | None:
    table = _table()
    flags, is_number = table["flags"], re.fullmatch(r"-?\d+", line.state)
    is_parameter = line.prefix == "--param=" and not _NOT_HEURISTIC.search(name)
    if is_number and (is_parameter or name in table["target_numbers"]):
        return Integer(int(line.low or 0), int(line.high or _LARGEST), int(line.state))
    if choices := table["speed_choices"].get(name):
        return Choice(tuple(choices))
    known = (
        flags["target"] if line.prefix == "-m" else flags["local"] + flags["unit"] + flags["speed"]
    )
    if name not in known or line.prefix == "--param=":
        return None
    if line.choices:
        choices = tuple(line.choices.split("|"))
        return Choice(choices, line.state if line.state in choices else None)
    if line.state == "[enabled]" or (
        line.state == "[disabled]" and name not in flags["never_switched_on"]
    ):
        return Flag(line.state == "[enabled]")
    return None


@functools.cache
def _table() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


@functools.lru_cache(maxsize=64)
def _listing(gcc: Gcc, flags: tuple[str, ...]) -> dict[str, Listed]:
    """Each option's state under these flags."""

    def ask() -> bytes:
        found = {}
        for kind in ("target", "params", "optimizers"):
            text = gcc.run([*flags, "-Q", f"--help={kind}"], doing=f"list {gcc.name}'s options")[0]
            for prefix, name, *rest in _HELP_LINE.findall(text.decode(errors="replace")):
                found[name] = prefix, *rest
        return json.dumps(found).encode()

    lines = json.loads(
        cached("options", digest(str(gcc), flags, _HELP_LINE.pattern), ask).read_bytes()
    )
    return {name: Listed(*line) for name, line in lines.items()}
