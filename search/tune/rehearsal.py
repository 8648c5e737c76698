"""Applying a recipe as `cgray-cc` will, so that only what a build can use is counted as shipped."""

from pathlib import Path

from cgray.base.isolation import ChildDied, isolated
from cgray.cc import database, underlying
from cgray.cc.dry_run import applied_size
from cgray.cc.recipes import Recipes, Unit
from cgray.toolchain import zig
from cgray.toolchain.command_line import parse
from search.driver.settings import Settings
from search.tune.units import ProjectUnit


def rehearse(
    unit: ProjectUnit, record: Unit, settings: Settings, known: Recipes, path: Path
) -> int | str:
    """The size of the object that a build will get, or why it will get none."""
    if unit.own:
        command, origin = unit.own.command, unit.origin
        source = origin.source if isinstance(origin, database.Entry) else [*command.inputs()][-1]
        compiler = underlying.Compiler(unit.own.compiler, [unit.own.compiler], is_named=True)
    else:
        if isinstance(entry := unit.origin, database.Entry):
            command, source = entry.command, entry.source
        else:  # The build's level is unknown, unless `copt` has it.
            command = parse(["-Os", *settings.compiling.flags, "-c", str(unit.path)], Path.cwd())
            source = list(command.inputs())[-1]
        driver = "c++" if record.language == "c++" else "cc"
        compiler = underlying.stood_for(driver, [record], command.words("code"))
    args = command, source, compiler, known._replace(units=[record]), path.absolute()
    try:
        return isolated(applied_size, *args, timeout=10 * zig.TIMEOUT_SECONDS)
    except ChildDied as death:
        return f"its recipe failed: {death}"
