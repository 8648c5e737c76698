"""The plain clang driver. `zig cc` is not used to compile: it weakens -Oz and targets this CPU."""

import itertools
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from cgray.llvm import installations
from cgray.llvm.choice import cached_per_engine
from cgray.llvm.target import Target
from cgray.toolchain import headers, triples, zig

Language = Literal["c", "c++"]
Level = Literal["Oz", "O3"]

_NO_PASSES = ("-Xclang", "-disable-llvm-passes")


def program() -> str:
    """The chosen engine's clang, as `zig.run` takes it."""
    return str(installed.clang) if (installed := installations.current()) else "clang"


def _command(flags: Sequence[str], level: str) -> list[str]:
    # The level comes last, so that a -O2 among a project's flags can't change the baseline.
    fixed = [f"-{level}", "-g0", "-fno-lto", "-w", "-Qunused-arguments"]
    return [program(), f"--target={triples.host()}", *flags, *fixed]


@cached_per_engine
def version() -> str:
    return zig.run([program(), "-dumpversion"], doing="start clang").stdout.decode().strip()


def preprocess(
    path: Path,
    language: Language,
    flags: Sequence[str],
    level: Level,
    *,
    text: bytes | None = None,
    system_includes: bool = True,
    cwd: Path | None = None,
    timeout: float = zig.TIMEOUT_SECONDS,
) -> bytes:
    """The source with its headers, for any machine to compile. `text` replaces the file."""
    includes = headers.include_flags(cxx=language == "c++", system=system_includes, flags=flags)
    name = f"./{path}" if str(path).startswith(("-", "@")) else str(path)
    args = [*_command([*flags, *includes], level), "-E", "-x", language, "-" if text else name]
    return zig.run(
        args, doing=f"compile {path}", stdin=text or b"", cwd=cwd, timeout=timeout
    ).stdout


def to_bitcode(
    name: str,
    preprocessed: bytes,
    language: Language,
    flags: Sequence[str],
    level: Level,
    timeout: float = zig.TIMEOUT_SECONDS,
    debug: Sequence[str] = (),
) -> bytes:
    """What clang hands to its optimiser. -O0 would add `optnone` and leave out `minsize`."""
    kind = "cpp-output" if language == "c" else "c++-cpp-output"
    args = [*_command(flags, level), *_NO_PASSES, "-emit-llvm", "-c", "-x", kind, "-", "-o", "-"]
    if debug:  # Otherwise the debugger would know the source as "-".
        args += [*debug, "-Xclang", "-main-file-name", "-Xclang", name]
    return zig.run(args, doing=f"compile {name}", stdin=preprocessed, timeout=timeout).stdout


def to_object(bitcode: bytes, flags: Sequence[str], level: Level | Literal["O0"]) -> bytes:
    """Generate code for a module as it stands, running no IR passes."""
    args = [*_command(flags, level), *_NO_PASSES, "-c", "-x", "ir", "-", "-o", "-"]
    return zig.run(args, doing="generate code", stdin=bitcode).stdout


def compile_c(text: bytes, flags: Sequence[str]) -> bytes:
    """An object from C of cgray's own, which includes no headers."""
    args = [*_command(flags, "Oz"), "-c", "-x", "c", "-", "-o", "-"]
    return zig.run(args, doing="compile cgray's start-up code", stdin=text).stdout


def processors(flags: Sequence[str]) -> list[str]:
    """What `-mcpu=` may name for the target in `flags`."""
    listed = zig.run([*_command(flags, "Oz"), "-print-supported-cpus"], doing="list processors")
    return [line.split()[0] for line in listed.stderr.decode().splitlines() if line[:1] == "\t"]


@cached_per_engine
def pipelines(flags: tuple[str, ...]) -> Mapping[str, str]:
    """What clang really runs at each level. `default<Oz>` lacks its SLP vectoriser, for one."""
    ask = ["-mllvm", "-print-pipeline-passes", "-c", "-x", "ir", "-", "-o", "-"]
    return {
        level: zig.run([*_command(flags, level), *ask], doing="use these flags")
        .stdout.decode()
        .strip()
        for level in ("Oz", "O3")
    }


@cached_per_engine
def target(flags: tuple[str, ...], level: Level) -> Target:
    args = [*_command(flags, level), "-###", "-c", "-x", "ir", "-"]
    lines = zig.run(args, doing="use these flags").stderr.decode(errors="replace").splitlines()
    pairs = list(itertools.pairwise(shlex.split(next(x for x in lines if '"-cc1"' in x))))
    chosen = dict(pairs)
    return Target(
        triple=chosen["-triple"],
        cpu=chosen.get("-target-cpu", ""),
        features=",".join(value for flag, value in pairs if flag == "-target-feature"),
        abi=chosen.get("-target-abi", ""),
        relocation=chosen["-mrelocation-model"],
        effort=3 if level == "O3" else 2,
    )
