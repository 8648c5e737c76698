"""Making sure that the project's own linker takes a tuned object as it takes the plain one."""

import subprocess
import tempfile
from pathlib import Path

from cgray.base.errors import CompileError
from cgray.cc import compiler
from cgray.cc.compilation import Compilation
from cgray.checks.contract import objects
from cgray.checks.contract.imports import Link

_ALONE = ("-nostdlib", "-static", "-Wl,--unresolved-symbols=ignore-all,-e,0")


def objections(own: Compilation | None, reference: bytes, code: bytes, link: Link) -> list[str]:
    """To shipping `code` in the place of `reference`."""
    found = objects.breaches(reference, code, link)
    # Linking a unit alone may fail for reasons of its own, which the plain object then shares.
    if own and (trouble := _trouble(own, code)) and len(trouble) > len(_trouble(own, reference)):
        found.append(f"its linker does not take clang's object: {trouble[0]}")
    return found


def _trouble(own: Compilation, code: bytes) -> list[str]:
    """What the linker says when it joins an object to an empty one from the project's compiler."""
    flags = [*own.command.words("code"), "-w", "-fno-lto", *_ALONE]
    with tempfile.TemporaryDirectory(prefix="cgray-") as scratch:
        Path(scratch, "unit.o").write_bytes(code)
        files = [f"{scratch}/unit.o", "-x", own.language, "-", "-o", f"{scratch}/linked"]
        try:
            log = compiler.run(own.compiler, [*flags, *files], own.command.directory, "link")[1]
        except (CompileError, subprocess.TimeoutExpired) as error:
            log = f"{error}\n".partition("\n")[2] + "it fails"
    return [line.replace(f"{scratch}/", "").rpartition("ld: ")[2] for line in log.splitlines()]
