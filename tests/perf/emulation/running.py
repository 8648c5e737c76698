"""Link objects with GCC and run them, under qemu-user for bare metal. cgray has no part in it."""

import resource
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from units import HERE, gcc

SYSTEM = {"cortex-m4": HERE.parent / "corpus/drivers/syscalls.h", "rv32": HERE / "rv32_syscalls.c"}
LINK = {
    "x86-64": (),
    "cortex-m4": ("--specs=nosys.specs", "-nostartfiles", "-Wl,--gc-sections"),
    "rv32": ("-nostartfiles", "-Wl,--defsym=__flash_size=0x1000000,--defsym=__ram_size=0x11000000"),
}
QEMU = {"x86-64": (), "cortex-m4": ("qemu-arm",), "rv32": ("qemu-riscv32",)}


class Outcome(NamedTuple):
    status: int
    output: bytes

    def difference(self, expected):
        """In words, and empty if there is none."""
        if self.status == -signal.SIGPROF:
            return "hangs"
        if self.status < 0:
            return f"crashes with {signal.Signals(-self.status).name}"
        if self.status != expected.status:
            return f"exits with {self.status}"
        return "" if self.output == expected.output else "prints something else"


def system_calls(target, folder):
    """The objects that a program needs besides its own."""
    if target not in SYSTEM:
        return []
    if not (out := folder / f"system-{target}.o").exists():
        subprocess.run(
            [*gcc(target), "-O2", "-w", "-c", "-xc", SYSTEM[target], "-o", out], check=True
        )
    return [out]


def link(target, objects, out, language="c"):
    """The linker's complaint, if it has one."""
    libraries = ["-lstdc++", "-lm"] if language == "c++" and target != "rv32" else ["-lm"]
    words = [*gcc(target), *LINK[target], *objects, *libraries, "-o", out]
    done = subprocess.run(words, capture_output=True, text=True)
    return done.stderr if done.returncode else ""


def run(target, program, seconds):
    """The limit is on processor time, so that a busy machine does not look like a hang."""

    def limit():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (16 << 20,) * 2)
        if not QEMU[target]:
            resource.setrlimit(resource.RLIMIT_AS, (1 << 30,) * 2)
        signal.setitimer(signal.ITIMER_PROF, seconds)

    with tempfile.TemporaryDirectory() as folder, Path(folder, "stdout").open("w+b") as output:
        try:
            status = subprocess.call(
                [*QEMU[target], program],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.DEVNULL,
                preexec_fn=limit,
                timeout=10 + 10 * seconds,
            )
        except subprocess.TimeoutExpired:
            status = -signal.SIGPROF
        output.seek(0)
        return Outcome(status, output.read())
