"""A project's unit as its own GCC is searched on it, and the reasons why it may not be."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from cgray.base.errors import CgrayError, CompileError
from cgray.base.files import digest
from cgray.cc import carrying, compiler, flags, recipes
from cgray.cc.compilation import REPEATABLE, Compilation
from cgray.cc.translation import Untunable, translate
from cgray.cc.vetting import constructs
from cgray.cc.vetting.subject import Subject
from cgray.programs import gcc as programs
from cgray.programs.gcc import GccProgram
from cgray.programs.source import Source, SourceFile
from cgray.toolchain import gcc
from cgray.toolchain.clang import Level
from cgray.toolchain.gcc import Gcc
from cgray.toolchain.preprocessed import regions


def find(own: Compilation) -> Gcc:
    try:
        return gcc.find(compiler.portable_name(own.compiler))
    except CgrayError:
        raise Untunable(f"its compiler is not a GCC of version {gcc.OLDEST} or later") from None


def read(own: Compilation, name: str, added: Sequence[str], level: Level) -> GccProgram:
    """`added` is from `level_macros`."""
    command = own.command
    given = (*command.words("system", "search", "code"), *carrying.without_libraries(command))
    file = SourceFile(
        Path(own.path),
        (*given, *carrying.for_other_level(own), *added),
        directory=command.directory,
        language=own.language,
    )
    return programs.read(Source(name, (file,)), find(own), (), level)


def level_macros(own: Compilation, level: Level) -> list[str]:
    """Flags that keep the macros of the project's level, if its code would notice a change."""
    wanted = f"-{programs.LEVELS[level]}"
    if own.command.level == wanted:
        return []
    then, now = (
        compiler.read_macros(own.run(*x, "-E", "-dM", "-x", own.language, os.devnull))
        for x in ((), (wanted,))
    )
    changed = sorted(name for name in {*then, *now} if then.get(name) != now.get(name))
    if not changed or _is_indifferent(own, wanted, changed):
        return []
    removed = [f"-U{name}" for name in changed if name in now]
    return [*removed, *(f"-D{name}={then[name]}" for name in changed if name in then)]


def stamp(own: Compilation, harmless: Sequence[str]) -> str:
    """A hash of all that `objections` rests on, in any checkout."""
    text = recipes.fingerprint(
        os.fsencode(own.preprocess(*REPEATABLE)), own.command.words("search")
    )
    return digest(text, own.command.level, own.defaults.passed_on, list(harmless))


def objections(
    own: Compilation, program: GccProgram, added: Sequence[str], harmless: Sequence[str]
) -> Iterator[str]:
    """To the unit's code and flags. `options.to_command` has the rest."""
    command, wanted = own.command, f"-{programs.LEVELS[program.level]}"
    for option in command.options("code"):
        if flags.meaning(option, of_clang=True) == "instrumenting":
            yield f"{option} needs files or a run-time library that a search lacks"
    yield from constructs.reading_files(program.units[0].data)
    if wanted == "-Os" and not carrying.may_shrink(command) and command.level not in carrying.SMALL:
        yield "GCC would ignore its -falign-functions under -Os"
    if not added and level_macros(own, program.level):
        yield f"its code would preprocess differently under {wanted}"
    if level := constructs.loop_keeping_level(command, harmless):
        yield from _unoptimised(own, level, harmless)


def _unoptimised(own: Compilation, level: str, harmless: Sequence[str]) -> Iterator[str]:
    """Delay loops are found in clang's IR."""
    try:
        carried = carrying.for_clang(own, harmless)
        translation = translate(own.command, own.path, own.language, own.compiler, (), carried)
        (unit,) = Source(own.path, (translation.file,)).read().units
        yield from constructs.unoptimised(Subject(own, translation, unit, "Oz", harmless))
    except (CompileError, Untunable):
        yield f"it is built with {level}, and may have a delay loop that optimising would delete"


def _is_indifferent(own: Compilation, level: str, macros: Sequence[str]) -> bool:
    """Whether the project's files take the same branches at `level`, and expand none of these."""
    theirs = tuple(f"{os.path.realpath(folder)}/" for folder in own.defaults.folders)

    def lines(*added: str) -> list[str]:
        return [
            line
            for file, code in regions(own.preprocess("-fdirectives-only", *added))
            if not (file.startswith("<") or _real(own, file).startswith(theirs))
            for line in code.splitlines()
            if line.strip()
        ]

    try:
        taken = lines()
        return taken == lines(level) and not any(x in line for line in taken for x in macros)
    except CompileError:
        return False


def _real(own: Compilation, file: str) -> str:
    return os.path.realpath(own.command.directory / file)
