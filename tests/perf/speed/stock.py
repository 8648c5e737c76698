"""The builds that a user gets without tuning, and a way to time any objects against them.

Needs gcc, g++, clang-22, llvm-profdata-22 and clang's profile library, libclang-rt-22-dev.
"""

import functools
import itertools
import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from random import Random

import pandas as pd

from cgray.base.files import cached, digest

from . import Input, Program

Build = Path | Callable[[int], bytes]
"""An object file, or what links an image with its code this many bytes further on."""

COMPILERS = {
    "gcc": {".c": "gcc", ".cpp": "g++"},
    "clang": {".c": "clang-22", ".cpp": "clang++-22"},
}
# The linker puts cold, start-up and hot code before .text, where its padding would not move them.
_CODE_SECTIONS = (".text.unlikely", ".text.startup", ".text.hot", ".text")
_MOST_PADDING = 4096


def builds(program: Program, levels: tuple[str, ...] = ("-O2", "-O3")) -> dict[str, Path]:
    """The objects, from "gcc -O2" to "clang -O3 profile". Profiles use the tuning input."""
    objects = {}
    for family, level, profiled in itertools.product(COMPILERS, levels, (False, True)):
        name = f"{family} {level}{' profile' if profiled else ''}"
        objects[name] = build(program, family, level, profiled)
    return objects


def build(program: Program, family: str, level: str, profiled: bool = False) -> Path:
    """One stock build's object, from the cache if it is there. `family` is "gcc" or "clang"."""
    compiler = COMPILERS[family][program.source.suffix]
    command = (
        compiler,
        *level.split(),
        *program.flags,
        "-c",
        str(program.source),
        "-o",
        "program.o",
    )

    def make() -> bytes:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            flags = _profile(command, family, program.tuning, folder) if profiled else ()
            _call(*command, *flags, cwd=folder)
            if "-flto" in command:
                return _compiled_at_link((compiler, *level.split(), *flags), family, folder)
            return (folder / "program.o").read_bytes()

    texts = (path.read_bytes() for path in (program.source, program.source.with_name("driver.h")))
    key = digest(command, _version(compiler), *texts, profiled and program.tuning)
    return cached("speed", f"{key}.o", make)


def link(built: Build, folder: Path, layouts: int, seed: int = 0) -> list[Path]:
    """Executables in `folder`, whose code starts at offsets that depend only on the seed."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = Random(seed)
    executables = [folder / f"layout-{i}" for i in range(layouts)]
    for executable in executables:
        if callable(built):
            executable.write_bytes(built(rng.randrange(0, _MOST_PADDING, 16)))
            executable.chmod(0o755)
            continue
        # With --as-needed, a C program does not load the C++ library. -no-pie takes any object.
        files = (_padding(rng), built)
        _call("g++", "-no-pie", "-Wl,--as-needed", *files, "-lm", "-o", executable)
    return executables


def times(
    objects: Mapping[str, Build], given: Input, layouts: int = 5, rounds: int = 5, seed: int = 0
) -> pd.DataFrame:
    """CPU seconds, with a column for each object. All of them must print the same.

    A row's runs have one layout and follow each other, in a new order. A machine's speed drifts
    within seconds, so compare within rows.
    """
    rng, order, rows = Random(seed), list(objects), []
    with tempfile.TemporaryDirectory() as folder:
        linked = {
            name: link(path, Path(folder, str(i)), layouts, seed)
            for i, (name, path) in enumerate(objects.items())
        }
        _, expected = run(linked[first := order[0]][0], given)
        for _, layout in itertools.product(range(rounds), range(layouts)):
            rng.shuffle(order)
            rows.append(row := {})
            for name in order:
                row[name], output = run(linked[name][layout], given)
                if output != expected:
                    raise RuntimeError(f"{name} printed {output!r}, and {first} {expected!r}.")
    return pd.DataFrame(rows, columns=list(objects))


def speedups(times: pd.DataFrame, reference: str) -> pd.Series:
    """For each column, the median over rows of the reference's time over its own."""
    return times.rdiv(times[reference], axis=0).median()


def run(executable: Path, given: Input) -> tuple[float, bytes]:
    """One run's CPU seconds and standard output."""
    command = (executable, *given.args)
    with (
        given.stdin.open("rb") as stdin,
        subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE) as process,
    ):
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command, output)
    return usage.ru_utime + usage.ru_stime, output


def _profile(command: tuple[str, ...], family: str, given: Input, folder: Path) -> tuple[str, ...]:
    """Runs an instrumented build, and returns the flags that use its profile in `folder`."""
    _call(*command, "-fprofile-generate", cwd=folder)
    lto = ["-flto"] * ("-flto" in command)
    _call(command[0], *lto, "-fprofile-generate", "program.o", "-lm", "-o", "program", cwd=folder)
    _call(folder / "program", *given.args, cwd=folder, stdin=given.stdin.read_bytes())
    if family == "gcc":
        return "-fprofile-use", "-Werror=missing-profile"
    _call("llvm-profdata-22", "merge", *folder.glob("*.profraw"), "-o", "merged", cwd=folder)
    return ("-fprofile-use=merged",)


def _compiled_at_link(command: tuple[str, ...], family: str, folder: Path) -> bytes:
    """The object that LTO makes of program.o, which can then be linked in many layouts."""
    gcc, clang = ("-flto-partition=one", "-save-temps"), ("-Wl,-plugin-opt=obj-path=a.ltrans.o",)
    _call(*command, *(gcc if family == "gcc" else clang), "-no-pie", "program.o", "-lm", cwd=folder)
    (compiled,) = folder.glob("*.ltrans.o")
    return compiled.read_bytes()


def _padding(rng: Random) -> Path:
    text = '.section .note.GNU-stack,"",@progbits\n' + "".join(
        f'.section {name},"ax",@progbits\n.skip {rng.randint(1, _MOST_PADDING)}\n'
        for name in _CODE_SECTIONS
    )

    def assemble() -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "padding.o")
            _call("gcc", "-c", "-x", "assembler", "-", "-o", path, stdin=text.encode())
            return path.read_bytes()

    return cached("speed", f"{digest(text)}-padding.o", assemble)


@functools.cache
def _version(compiler: str) -> bytes:
    return _call(compiler, "--version")


def _call(*command: str | Path, cwd: Path | None = None, stdin: bytes = b"") -> bytes:
    done = subprocess.run(command, cwd=cwd, input=stdin, capture_output=True, check=False)
    if done.returncode:
        line = shlex.join(map(str, command))
        raise RuntimeError(f"{line} failed:\n{done.stderr.decode(errors='replace')}")
    return done.stdout
