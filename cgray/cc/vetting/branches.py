"""Whether the two compilers preprocess the project's code into the same program.

Clang says that it is GCC 4.2, so `#if __GNUC__ >= 5` takes another branch there. The project's
compiler is given the branches that clang took. If its object stays the same, they do not matter.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from cgray.base.errors import CompileError
from cgray.cc import compiler
from cgray.cc.compilation import REPEATABLE
from cgray.cc.vetting.subject import Subject
from cgray.toolchain import clang
from cgray.toolchain.preprocessed import MARKER, unescaped

_INCLUDE = re.compile(r'(#\w+ [<"](.*)[>"]) /\* clang -E -dI \*/')
_PREDEFINED = re.compile(r'"(?:[^"\\\n]|\\.)*"|\b__\w+')
_FORCED = ("-include", "-imacros")


def objections(subject: Subject) -> Iterator[str]:
    own = subject.own
    plain = own.without([x for x in own.command.options("search") if x.startswith(_FORCED)])
    try:
        view = _clangs_branches(subject)
        text = plain.run(*REPEATABLE, "-E", "-x", own.language, "-", stdin=view)
    except CompileError:
        yield "clang preprocesses it differently"
        return
    theirs, ours = list(_lines(subject.own_text)), list(_lines(text))
    if _joined(theirs) != _joined(ours) and not subject.is_untouched(lambda: own.object_of(text)):
        yield f"clang preprocesses it differently, as at {_first_difference(subject, theirs, ours)}"


def _clangs_branches(subject: Subject) -> str:
    """The project's files as one, with clang's choices made and no macro expanded."""
    file, language = subject.translation.file, subject.own.language
    given = (*file.preprocessing, *subject.unit.flags)
    printed = clang.preprocess(
        file.path,
        language,
        (*given, "-fdirectives-only", "-dI"),
        subject.level,
        system_includes=file.system_includes,
        cwd=file.directory,
    )
    overrides = [x for x in file.preprocessing if x.startswith("-D__")]
    asked = [*overrides, *subject.unit.flags, "-dM"]
    listed = clang.preprocess(Path("macros"), language, asked, subject.level, text=b"\n")
    macros = compiler.read_macros(listed.decode(errors="replace"))
    theirs = subject.own.defaults.macros
    differing = {name: value for name, value in macros.items() if theirs.get(name) != value}

    def as_in_clang(line: str) -> str:
        is_directive = re.match(r"#(?!define (?!__))", line)
        return line if is_directive else _PREDEFINED.sub(lambda x: differing.get(x[0], x[0]), line)

    return "\n".join(map(as_in_clang, _project_lines(subject, os.fsdecode(printed)))) + "\n"


def _project_lines(subject: Subject, printed: str) -> Iterator[str]:
    """System headers give way to the lines that included them."""
    depth = 0  # Of includes, from the first system header on.
    entered: list[str] = []
    include = None
    for line in printed.split("\n"):
        if marker := MARKER.fullmatch(line):
            file, flags = unescaped(marker[2]).removeprefix("./"), marker[3].split()
            if "1" in flags and (depth or subject.is_system(file)):
                yield from [include[1]] if include and not depth else []
                depth, include = depth + 1, None
            elif "1" in flags:
                entered.append(f"/{file}")
                include = None
            elif "2" in flags and depth:
                depth -= 1
            if not depth and not include:
                yield f'# {marker[1]} "{marker[2].removeprefix("./")}"'
        elif not depth:
            # A header that clang had already read may be new to the other compiler.
            if include and not any(x.endswith(f"/{Path(include[2]).name}") for x in entered):
                yield include[1]
            elif include:
                yield ""
            if not (include := _INCLUDE.fullmatch(line)):
                yield line


def _lines(text: str) -> Iterator[tuple[str, int, str]]:
    """Each line that holds code, with its file and number."""
    file, number = "", 0
    for line in text.split("\n"):
        if marker := MARKER.fullmatch(line):
            file, number = marker[2], int(marker[1])
            continue
        if code := "".join(line.split()) if '"' not in line else line.strip():
            yield file, number, code
        number += 1


def _joined(lines: list[tuple[str, int, str]]) -> str:
    return "".join(code for _, _, code in lines)


def _first_difference(
    subject: Subject, theirs: list[tuple[str, int, str]], ours: list[tuple[str, int, str]]
) -> str:
    """A likely cause. Pragmas are passed over, as compilers often get different ones."""
    places: dict[tuple[str, int], list[str]] = {}
    for side, lines in enumerate((theirs, ours)):
        for file, number, code in lines:
            if not code.startswith("#"):
                places.setdefault((file, number), ["", ""])[side] += "".join(code.split())
    differing = (place for place, (a, b) in places.items() if a != b)
    file, number = next((x for x in differing if not subject.is_system(x[0])), ("a header", 0))
    return f"{unescaped(file)}:{number}" if number else file
