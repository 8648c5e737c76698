"""The units that keep their compiler, flags and machine code because the user wants that."""

import fnmatch
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from cgray.cc import flags
from cgray.cc.image.units import SourceUnit

_SPEED = {"-Os": 1, "-Oz": 1, "-O2": 2, "-O3": 3, "-Ofast": 3}


def excluded(units: Sequence[SourceUnit], pattern: str, directory: Path) -> dict[str, str]:
    """By place, the units that a pattern of files or a function's name fences off, and why."""
    root = os.path.commonpath([directory, *(unit.record.path.parent for unit in units)])
    rules = os.path.normpath(pattern), f"{os.path.normpath(pattern)}/*"

    def matches(path: Path) -> bool:
        parts = path.relative_to(root).parts
        names = [str(path), *("/".join(parts[start:]) for start in range(len(parts)))]
        names += [os.path.relpath(path, directory)]
        return any(fnmatch.fnmatchcase(name, rule) for name in names for rule in rules)

    found = {x.place: f"it matches exclude={pattern}" for x in units if matches(x.record.path)}
    if (function := pattern.rpartition("::")[2]).isidentifier():
        reason = f"it defines {pattern}, which exclude= names"
        found |= {unit.place: reason for unit in units if unit.defines(function)}
    return found


def built_for_speed(units: Sequence[SourceUnit], harmless: Sequence[str]) -> dict[str, str]:
    levels = Counter(x.command.level for x in units if x.command.level in _SPEED)
    if not levels:
        return {}
    usual = min(levels, key=lambda level: (-levels[level], _SPEED[level]))
    return {
        unit.place: f"it is built for more speed than the rest, with {level} and not {usual}"
        for unit in units
        if _SPEED.get(level := unit.command.level, 0) > _SPEED[usual]
        and not flags.is_declared(level, harmless)
    }
