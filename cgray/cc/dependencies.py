"""Make's dependency files. Each lists the recipes, so that a change to them rebuilds its unit."""

import os
import re
from pathlib import Path

from cgray.toolchain.command_line import Command

_PREPROCESSOR = re.compile(r"-Wp,(-MM?D),(.*)")
_FIRST_RULE = re.compile(rb"(?:\\\n|[^\n])*")


def file(command: Command, output: str) -> str | None:
    """The one that this command asks for."""
    words = command.words("dependency")
    if passed := [match[2] for word in words if (match := _PREPROCESSOR.fullmatch(word))]:
        return passed[-1]
    if not {"-MD", "-MMD"} & set(words):
        return None
    return [str(Path(output).with_suffix(".d")), *command.values("-MF")][-1]


def add(path: Path, recipes: Path) -> None:
    name = re.sub(rb"[ #]", rb"\\\g<0>", os.fsencode(recipes)).replace(b"$", b"$$")
    text = path.read_bytes()
    rule = _FIRST_RULE.match(text)
    assert rule
    # With a rule of its own, deleting the run rebuilds the unit instead of stopping Make.
    path.write_bytes(b"%b \\\n %b%b\n%b:\n" % (rule[0], name, text[rule.end() :].rstrip(), name))
