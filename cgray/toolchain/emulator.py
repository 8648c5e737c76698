"""Counting the instructions that a shell command runs under QEMU, without changing the command.

The plugin in emulator.c counts them. User-mode QEMU loads it from `QEMU_PLUGIN`. System mode has no
such variable, so each `qemu-system-*` on `PATH` gets a script in front of it that adds the option.
"""

import os
import shlex
import shutil
import struct
from collections.abc import Collection
from pathlib import Path

from cgray.toolchain import native

_COUNTS = struct.Struct("=QQ")
_FOLDER_CHARACTERS = 80


class Counter:
    """Counts for one run of a command, in an empty folder that the caller removes."""

    def __init__(self, folder: Path) -> None:
        # A guest's start-up code reads its arguments and variables, so their lengths are fixed.
        self.folder = folder / ("_" * max(1, _FOLDER_CHARACTERS - len(os.fsencode(folder))))
        """Where to put the guest, so that its path has the same length on every machine."""
        for name in ("bin", "tmp"):
            (self.folder / name).mkdir(parents=True)
        (self.folder / "counts").write_bytes(bytes(_COUNTS.size))
        shutil.copyfile(_plugin(), self.folder / "count.so")
        escaped = str(self.folder).replace(",", ",,")
        self._option = f"file={escaped}/count.so,to={escaped}/counts"
        for name, program in _system_emulators().items():
            script, words = self.folder / "bin" / name, [program, "-plugin", self._option]
            script.write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n'))
            script.chmod(0o700)

    def variables(self, inherited: Collection[str]) -> dict[str, str]:
        """For the command. Of this process's variables, a guest sees only those in `inherited`."""
        added = {
            "PATH": f"{self.folder / 'bin'}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
            "TMPDIR": str(self.folder / "tmp"),
            "QEMU_PLUGIN": self._option,
            "QEMU_RAND_SEED": os.environ.get("QEMU_RAND_SEED", "1"),
        }
        hidden = [x for x in os.environ if x.isidentifier() and not (x in inherited or x in added)]
        unset = [os.environ.get("QEMU_UNSET_ENV", ""), "QEMU_UNSET_ENV", *hidden]
        return {**added, "QEMU_UNSET_ENV": ",".join(filter(None, unset))}

    def instructions(self) -> int | None:
        """The sum over every QEMU that the command started, or None if it started none."""
        starts, instructions = _COUNTS.unpack((self.folder / "counts").read_bytes())
        return instructions if starts else None


def _system_emulators() -> dict[str, str]:
    """The path of each `qemu-system-*` that the shell would find, by name."""
    return {
        path.name: str(path)
        for folder in reversed(os.get_exec_path())
        if Path(folder).is_absolute() and os.access(folder, os.R_OK | os.X_OK)
        for path in Path(folder).glob("qemu-system-*")
        if os.access(path, os.X_OK)
    }


def _plugin() -> Path:
    source = Path(__file__).with_suffix(".c").read_bytes()
    return native.library("emulator", source, ["-nostdinc", "-ffreestanding"])
