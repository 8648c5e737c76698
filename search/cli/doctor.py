"""`cgray doctor`: what is installed, whether it works, and what to install."""

import argparse
import importlib.metadata
import os
import platform
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cgray.base import choice
from cgray.base.errors import CgrayError, UsageError, unknown
from cgray.base.files import cache_folder, cache_problem
from cgray.base.isolation import ChildDied
from cgray.compilers.recipe import Recipe
from cgray.evaluation.goal import Goal
from cgray.evaluation.supervisor import Supervisor
from cgray.evaluation.task import Task
from cgray.llvm.versions import versions
from cgray.programs.source import Source, SourceFile
from cgray.toolchain import gcc, installations

_PACKAGES = ("llvmlite", "ziglang", "ray", "hydra-core", "pyarrow", "pandas", "numpy")
_EMULATORS = ("qemu-arm", "qemu-aarch64", "qemu-riscv32", "qemu-riscv64")
_GCCS = ("gcc", "arm-none-eabi-gcc", "riscv64-unknown-elf-gcc")
_PROGRAM = b'#include <stdio.h>\nint main(int count, char **words) { printf("%d", count); }\n'


class _Finding(NamedTuple):
    subject: str
    text: str
    good: bool = True
    needed: bool = True


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="cgray doctor",
        description="Say what is installed and what to install. Exit 1 if a search could not run.",
    )
    parser.add_argument(
        "engine",
        nargs="?",
        default=choice.BUNDLED,
        metavar="engine=NAME",
        help="the engine to try, such as engine=system (default: llvmlite)",
    )
    engine = parser.parse_args(argv).engine.removeprefix("engine=")
    if engine not in installations.NAMES:
        raise unknown("engine", engine, installations.NAMES)
    healthy = True
    for finding in _findings(engine):
        mark = "ok" if finding.good else "PROBLEM" if finding.needed else "optional"
        print(f"{mark:<9}{finding.subject:<18}{finding.text}", flush=True)
        healthy &= finding.good or not finding.needed
    print(f"\nReady to search with engine={engine}." if healthy else "\nA search can't run yet.")
    return int(not healthy)


def _findings(engine: str) -> Iterator[_Finding]:
    machine = f"{platform.python_version()}, on {platform.system()} {platform.machine()}"
    if hasattr(os, "waitid"):
        yield _Finding("Python", machine)
    else:
        yield _Finding("Python", f"{machine}. Here cgray needs Python 3.13.", good=False)
    yield _packages()
    yield _cache()
    yield _trial(engine)
    yield from _installed()
    yield _gccs()
    yield _tools("QEMU", _EMULATORS, "To check code for other targets: apt install qemu-user")
    yield _tools("csmith", ("csmith",), "For that dataset: apt install csmith libcsmith-dev")


def _packages() -> _Finding:
    try:
        found = [f"{name} {importlib.metadata.version(name)}" for name in ("cgray", *_PACKAGES)]
    except importlib.metadata.PackageNotFoundError as error:
        return _Finding("packages", f"{error.name} is missing. Install cgray again.", good=False)
    return _Finding("packages", ", ".join(found))


def _cache() -> _Finding:
    folder = cache_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        return _Finding("cache", cache_problem(error), good=False)
    return _Finding("cache", str(folder))


def _trial(engine: str) -> _Finding:
    """Put a program of two lines through every step that a search puts a candidate through."""
    subject = f"engine={engine}"
    source = Source("a test program", (SourceFile(Path("test.c"), generate=lambda: _PROGRAM),))
    try:
        with choice.using(installations.pin(engine)), Supervisor() as supervisor:
            found = versions()
            build = supervisor.build(
                Task(source.read().compile(), Goal.of("size")), Recipe(("Oz",))
            )
        if build.validation != "passed":
            raise UsageError(f"A test program failed: {build.evaluation.error or build.note}")
    except (CgrayError, ChildDied, OSError) as error:
        return _Finding(subject, " ".join(str(error).split()), good=False)
    tools = f"LLVM {found['llvm']} and clang {found['clang']}"
    return _Finding(subject, f"{tools} compiled, optimised, linked and ran a program")


def _installed() -> Iterator[_Finding]:
    everything = list(installations.installed())
    for found in everything:
        if found.problem:
            yield _Finding("installed LLVM", f"{found.clang} {found.problem}", False, False)
        else:
            yield _Finding("installed LLVM", f"engine={found.name}: {found.clang}, {found.library}")
    if all(found.problem for found in everything):
        advice = f"For engine=system: {installations.how_to_install()}"
        yield _Finding("installed LLVM", advice, good=False, needed=False)


def _gccs() -> _Finding:
    if found := [f"{name} is {gcc.describe(name)}" for name in _GCCS if shutil.which(name)]:
        return _Finding("GCC", "; ".join(found))
    return _Finding("GCC", "For compiler=gcc: apt install gcc", good=False, needed=False)


def _tools(subject: str, names: tuple[str, ...], advice: str) -> _Finding:
    missing = [name for name in names if not shutil.which(name)]
    if not missing:
        return _Finding(subject, ", ".join(names))
    return _Finding(subject, f"No {', '.join(missing)}. {advice}", good=False, needed=False)
