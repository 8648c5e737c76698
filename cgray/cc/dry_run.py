"""Applying a recipe without writing its object. A child process runs this, so it imports little."""

import contextlib
from pathlib import Path

from cgray.base.errors import CompileError
from cgray.cc import underlying
from cgray.cc.application import Application
from cgray.cc.builder import NotApplied, Request
from cgray.cc.recipes import Recipes
from cgray.toolchain.command_line import Command, Input
from cgray.toolchain.objects import sizes


def applied_size(
    command: Command, source: Input, compiler: underlying.Compiler, known: Recipes, path: Path
) -> int | str:
    """The size of the object for the one unit in `known`, or why there is none."""
    application, (record,) = (
        Application(Request(command, source, compiler, known, path)),
        known.units,
    )
    with contextlib.chdir(command.directory):
        try:
            plain = application.plain_object()
        except CompileError:  # The flags are clang's alone, so the real build must use a clang.
            return record.size or 0
        try:
            application.identify([record])
            return sizes(application.make(record, plain).code).total
        except NotApplied as reason:
            return str(reason)
