"""Applying a recipe as `cgray-cc` will, so that only what a build can use is counted as shipped."""

import contextlib
from pathlib import Path

from cgray.base.errors import CompileError
from cgray.base.isolation import ChildDied, isolated
from cgray.cc import database, underlying
from cgray.cc.application import Application, NotApplied
from cgray.cc.recipes import Recipes, Unit
from cgray.toolchain import zig
from cgray.toolchain.command_line import Command, Input, parse
from cgray.toolchain.objects import sizes
from search.tune.members import Member, Terms


def rehearse(member: Member, unit: Unit, terms: Terms, known: Recipes, path: Path) -> int | str:
    """The size of the object that a build will get, or why it will get none."""
    if member.own:
        assert isinstance(member.origin, database.Entry)
        command, source = member.own.command, member.origin.source
        compiler = underlying.Compiler(member.own.compiler, [member.own.compiler], is_named=True)
    else:
        if isinstance(entry := member.origin, database.Entry):
            command, source = entry.command, entry.source
        else:  # The build's level is unknown, unless `copt` has it.
            command = parse(["-Os", *terms.added, "-c", str(member.path)], Path.cwd())
            source = list(command.inputs())[-1]
        driver = "c++" if unit.language == "c++" else "cc"
        compiler = underlying.stood_for(driver, [unit], command.words("code"))
    args = command, source, compiler, known._replace(units=[unit]), path.absolute()
    try:
        return isolated(_apply, *args, timeout=10 * zig.TIMEOUT_SECONDS)
    except ChildDied as death:
        return f"its recipe failed: {death}"


def _apply(
    command: Command, source: Input, compiler: underlying.Compiler, known: Recipes, path: Path
) -> int | str:
    application, (unit,) = Application(command, source, compiler, known, path), known.units
    with contextlib.chdir(command.directory):
        try:
            plain = application.plain_object()
        except CompileError:  # Flags that only clang takes show that the build will name a clang.
            return unit.size or 0
        try:
            application.identify([unit])
            return sizes(application.make(unit, plain).code).total
        except NotApplied as reason:
            return str(reason)
