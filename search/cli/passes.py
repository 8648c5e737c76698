"""`cgray passes`: list the actions."""

import argparse
import sys

from rich.console import Console
from rich.table import Column, Table

from cgray.base.terminal import unescaped
from cgray.llvm.passes import catalogue, default_passes, find_pass


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="cgray passes", description="List the actions.")
    parser.add_argument("name", nargs="?", help="show one pass, with its pipeline for opt")
    parser.add_argument("--names", action="store_true", help="only the default actions' names")
    options = parser.parse_args(argv)
    if options.name:
        _show(options.name)
    elif options.names:
        print(*default_passes(), sep="\n")
    else:
        _list()
    return 0


def _show(name: str) -> None:
    found = find_pass(name)
    print(f"{found.name}: {found.description}")
    print(f"Flag: {found.flag}")
    print(f"Pipeline: {found.pipeline or 'what clang runs for the benchmark and its flags'}")
    if found.opt_in:
        print(f"Opt-in: {found.opt_in}")
    else:
        print(f"Index: {default_passes().index(found.name)}")


def _list() -> None:
    default = Table("Index", Column("Pass", no_wrap=True), "Description", box=None)
    for index, name in enumerate(default_passes()):
        default.add_row(str(index), name, catalogue()[name].description)
    opt_in = Table(Column("Opt-in pass", no_wrap=True), "Why it is not a default", box=None)
    for entry in catalogue().values():
        if entry.opt_in:
            opt_in.add_row(entry.name, entry.opt_in)
    console = Console(file=unescaped(sys.stdout), markup=False)
    if not console.is_terminal:
        console.width = 1000  # One line a pass, for grep.
    console.print(default, "", opt_in)
