"""What `cgray-cc` does after a command of an image's build has run."""

import os
import pickle
import sys
import uuid
from pathlib import Path

from cgray.base.errors import CgrayError, UsageError
from cgray.base.files import write_whole
from cgray.base.terminal import printable
from cgray.cc import dependencies, underlying
from cgray.cc.image import records
from cgray.cc.recipes import Recipes
from cgray.toolchain.command_line import Command

COMPILED, LINKED = ".compiled", ".linked"
"""The suffixes of the files that a watched build leaves beside its file of recipes."""


def takes_part(command: Command) -> bool:
    """Whether it compiles C or C++ to objects, or links a program."""
    inputs, stages = list(command.inputs()), set(command.words("stage"))
    if not inputs or stages - {"-c"} or "-" in (*command.values("-o"), *(x.path for x in inputs)):
        return False
    return any(x.language for x in inputs) if stages else "-r" not in command.words("link")


def follow(
    compiler: underlying.Compiler, command: Command, started: float, known: Recipes, path: Path
) -> None:
    """`path` is the file of recipes."""
    program = os.path.abspath(underlying.installed(compiler.name))  # noqa: PTH100  It keeps links.
    output = command.directory / ["a.out", *command.values("-o")][-1]
    if command.words("stage"):
        _record(program, command, started, known, path)
    elif known.trial and output.is_file():
        _report_link(program, command, started, path)
    elif (
        known.image and output.is_file() and f"{output.resolve()}".endswith(f"/{known.image.file}")
    ):
        _apply(program, command, started, known, output)


def _record(program: str, command: Command, started: float, known: Recipes, path: Path) -> None:
    for source in (x for x in command.inputs() if x.language):
        output = [f"{Path(source.path).stem}.o", *command.values("-o")][-1]
        if Path(output).is_file():
            record = records.Record.of(program, command, source, started)
            records.keep(Path(output).read_bytes(), record)
        if known.trial:
            path.with_name(f"{uuid.uuid4().hex}{COMPILED}").touch()
        elif (name := dependencies.file(command, output)) and Path(name).is_file():
            dependencies.add(Path(name), path)


def _report_link(program: str, command: Command, started: float, path: Path) -> None:
    """Now, as the build may go on to delete what the link read."""
    from cgray.cc.image.capture import Captured, capture, output_of

    found: Captured | str
    try:
        found = capture(program, command, started, since=path.stat().st_mtime)
    except CgrayError as error:
        found = str(error)
    report = pickle.dumps((output_of(command).resolve(), found))
    write_whole(path.with_name(f"{started:020.6f}-{os.getpid()}{LINKED}"), report, durable=False)


def _apply(program: str, command: Command, started: float, known: Recipes, output: Path) -> None:
    from cgray.cc.builder import NotApplied
    from cgray.cc.image.applying import apply

    try:
        try:
            notes = [f"note: {note}" for note in apply(program, command, started, known)]
        except NotApplied as reason:
            if known.is_strict:
                problem = f"{output.name} can't have its recipe, as {reason}."
                raise UsageError(f"CGRAY_STRICT is set, and {problem}") from None
            notes = [f"warning: {output.name} is linked normally, as {reason}."]
    except BaseException:
        output.unlink(missing_ok=True)  # Or the next build would take it for up to date.
        raise
    for note in notes:
        print(
            *map(printable, f"cgray-cc: {note}".split("\n")), sep="\n", file=sys.stderr, flush=True
        )
