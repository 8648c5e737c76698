"""The compiler that `cgray-cc` stands in front of. It runs every command as the build gave it."""

import collections
import platform
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cgray.base.errors import UsageError
from cgray.cc.recipes import Unit
from cgray.toolchain import triples
from cgray.toolchain.command_line import parse, split_launchers

_TO_CXX = {"gcc": "g++", "clang": "clang++", "cc": "c++"}
_DRIVER = re.compile(r"(clang\+\+|clang|g\+\+|gcc|c\+\+|cc)(?=(-[\d.]+)?$)")


class Compiler(NamedTuple):
    name: str
    words: list[str]
    """The command with its launchers. For the bundled clang, only the flags to add."""
    is_named: bool = False
    """Whether the build named it, as it does to a launcher."""
    is_bundled: bool = False

    def command(self, args: Sequence[str]) -> list[str]:
        if not self.is_bundled:
            return [*self.words, *args]
        from cgray.toolchain import headers, zig

        program, args = str(zig.home() / "zig"), [*self.words, *args]
        command = parse(args, Path.cwd())
        if not command.words("stage"):  # Only `zig cc` has libraries to link with.
            target = f"{platform.machine()}-linux-gnu.2.{headers.glibc_minor()}"
            return [program, self.name, "-target", target, "-O2", "-fno-sanitize=undefined", *args]
        cxx = any(command.language(x, self.name) == "c++" for x in command.inputs())
        mode = ["--driver-mode=g++"] * (self.name == "c++")
        includes = headers.include_flags(cxx=cxx, flags=args)
        quiet = ["--start-no-unused-arguments", *includes, "--end-no-unused-arguments"]
        return [program, "clang", *mode, f"--target={triples.host()}", *args, *quiet]


def launched(argv: list[str]) -> tuple[Compiler, list[str]]:
    """From `cgray-cc ccache gcc ARG...`: the compiler, and its arguments."""
    name, args = split_launchers(argv)
    return Compiler(name, argv[: len(argv) - len(args)], is_named=True), args


def stood_for(driver: str, units: Sequence[Unit], args: Sequence[str]) -> Compiler:
    """The compiler that the project was tuned with, or else this machine's."""
    language = "c++" if driver == "c++" else "c"
    alike = [unit for unit in units if unit.language == language]
    names = collections.Counter(unit.compiler for unit in alike or units if unit.compiler)
    if names:
        name = installed(_as_driver(names.most_common(1)[0][0], driver))
        return Compiler(name, [name])
    added = next((unit.copt for unit in units if not triples.chosen(unit.copt).is_host), [])
    # C++ that was tuned with the bundled libc++ must be built and linked with it throughout.
    needs_ours = (alike and driver == "c++") or not triples.chosen([*added, *args]).is_host
    if needs_ours or not shutil.which(driver):
        return Compiler(driver, added, is_bundled=True)
    return Compiler(driver, [installed(driver)])


def installed(name: str) -> str:
    """By its path, or else by its name, as another machine may keep it elsewhere."""
    if not (found := shutil.which(name) or shutil.which(Path(name).name)):
        raise UsageError(
            f"The project was tuned with {name}, which is not installed. Put it on PATH, or "
            "name a compiler as the first argument."
        )
    if Path(found).resolve().name.startswith("cgray-c"):
        raise UsageError(f"{found} is cgray's own. Name the real compiler as the first argument.")
    return found


def _as_driver(name: str, driver: str) -> str:
    swaps = _TO_CXX if driver == "c++" else {cxx: c for c, cxx in _TO_CXX.items()}
    return _DRIVER.sub(lambda match: swaps.get(match[0], match[0]), name)
