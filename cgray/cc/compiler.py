"""Asking a project's own compiler for what its command lines leave unsaid."""

import contextlib
import functools
import json
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cgray.base.errors import CompileError
from cgray.base.files import cached, digest
from cgray.toolchain import zig

ENVIRONMENT = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "GCC_EXEC_PREFIX", "SDKROOT")
_DEPENDENCY_VARIABLES = ("DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES")
_DIAGNOSTIC_LINES = 12


class Defaults(NamedTuple):
    triple: str
    folders: list[str]
    """Where it looks for system headers."""
    options: list[str]
    """What GCC was built to add to a command line."""
    macros: dict[str, str]
    passed_on: list[str]
    """The `-f` and `-m` options that GCC's driver gives the compiler proper."""

    @property
    def is_gcc(self) -> bool:
        return "__clang__" not in self.macros


def find(name: str, directory: Path) -> str | None:
    return shutil.which(str(directory / name) if "/" in name else name)


def portable_name(path: str) -> str:
    """Without its folder, if PATH leads to it."""
    name = Path(path).name
    with contextlib.suppress(OSError):
        if Path(path).samefile(shutil.which(name) or ""):
            return name
    return path


def run(
    compiler: str, args: Sequence[str], directory: Path, doing: str, stdin: str = ""
) -> tuple[str, str]:
    """What it prints, in English. `doing` completes the error's "Could not ..."."""
    # These variables would have it write to the build's dependency files.
    kept = {k: v for k, v in os.environ.items() if k not in _DEPENDENCY_VARIABLES}
    try:
        done = subprocess.run(
            [compiler, *args],
            cwd=directory,
            env={**kept, "LC_ALL": "C"},
            input=os.fsencode(stdin),
            capture_output=True,
            timeout=zig.TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise zig.TookTooLong(doing, zig.TIMEOUT_SECONDS) from None
    except OSError as error:
        raise CompileError(f"Could not run {compiler}: {error.strerror}.") from None
    if done.returncode:
        lines = done.stderr.decode(errors="replace").strip().splitlines()[:_DIAGNOSTIC_LINES]
        raise CompileError.could_not(doing, *(x[:300] for x in lines))
    return os.fsdecode(done.stdout), os.fsdecode(done.stderr)


@functools.lru_cache(maxsize=256)
def defaults(compiler: str, language: str, flags: tuple[str, ...], directory: Path) -> Defaults:
    def ask() -> bytes:
        # Some distributions harden only optimised builds.
        args = [*flags, "-O2", "-x", language, "-E", "-dM", "-v", os.devnull]
        macros, log = run(compiler, args, directory, f"ask {compiler} for its defaults")
        triple = re.search(r"^Target: (\S+)", log, re.MULTILINE)
        folders = re.search(r"<\.\.\.> search starts here:\n(.*?)End of search", log, re.DOTALL)
        if not (triple and folders):
            raise CompileError(f"{compiler} is neither GCC nor clang.")
        options = re.findall(r"^COLLECT_GCC_OPTIONS=(.*)", log, re.MULTILINE)
        found = [line.strip() for line in folders[1].splitlines()]
        added = shlex.split("".join(options[:1]))
        proper = "".join(re.findall(r"^ .*/cc1(?:plus)? (.*)", log, re.MULTILINE)[:1])
        passed_on = [word for word in proper.split() if word.startswith(("-f", "-m"))]
        return json.dumps(
            Defaults(triple[1], found, added, read_macros(macros), passed_on)
        ).encode()

    status = Path(compiler).stat()
    # A relative sysroot or specs file means something else in another folder.
    where = directory if any(re.match(r"-B|--?specs|--sysroot", x) for x in flags) else None
    key = digest(
        (compiler, status.st_size, status.st_mtime_ns, language, flags, where, Defaults._fields),
        [os.environ.get(name) for name in ENVIRONMENT],
    )
    return Defaults(*json.loads(cached("compilers", key, ask).read_bytes()))


def read_macros(text: str) -> dict[str, str]:
    return dict(re.findall(r"^#define (\S+) ?(.*)$", text, re.MULTILINE))
