"""All the reasons why a unit must stay with its compiler, at once."""

import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from cgray.base.errors import CompileError
from cgray.base.files import cached, digest
from cgray.cc import recipes
from cgray.cc.vetting import arguments, branches, constructs, extensions, layouts, options
from cgray.cc.vetting.subject import Subject
from cgray.toolchain import clang

_Question = Callable[[Subject], Iterable[str]]

_OF_ANY: tuple[_Question, ...] = (
    options.to_flags,
    options.to_abi,
    branches.objections,
    lambda subject: constructs.reading_files(subject.unit.data),
    constructs.unoptimised,
)
_OF_GCC: tuple[_Question, ...] = (
    extensions.objections,
    constructs.unlike_gcc,
    layouts.objections,
    arguments.objections,
)


def stamp(subject: Subject) -> str:
    """A hash of all that the answer rests on beyond what clang reads, in any checkout."""
    own = subject.own
    text = recipes.fingerprint(os.fsencode(subject.own_text), own.command.words("search"))
    options = sorted(own.command.options("code")), own.command.level, own.defaults.passed_on
    return digest(text, options, own.defaults.macros, list(subject.harmless))


def objections(subject: Subject) -> list[str]:
    """To the unit's code and flags. `options.to_command` has the rest."""
    folder = Path(__file__).parent
    rules = [x.read_bytes() for x in (folder.parent / "flags.toml", *sorted(folder.glob("*.py")))]
    unit = subject.unit
    key = digest(stamp(subject), unit.data, unit.flags, subject.level, clang.version(), *rules)
    answer = cached("objections", key, lambda: json.dumps(_ask(subject)).encode())
    return json.loads(answer.read_bytes())


def _ask(subject: Subject) -> list[str]:
    found: list[str] = []
    for question in _OF_ANY + _OF_GCC * subject.own.defaults.is_gcc:
        try:
            found.extend(question(subject))
        except CompileError as error:
            found.append(failure(error))
    return list(dict.fromkeys(found))


def failure(error: Exception) -> str:
    errors = [line for line in str(error).splitlines() if "error: " in line]
    return f"clang can't compile it: {[*errors, *str(error).splitlines()][0]}"
