"""Running clang's own driver. `zig cc` is not used, as it weakens -Oz and targets this CPU."""

import itertools
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from cgray.base.choice import cached_per_engine
from cgray.base.errors import CompileError
from cgray.toolchain import front_end, headers, installations, triples, zig
from cgray.toolchain.target import Target

Language = Literal["c", "c++"]
Level = Literal["Oz", "O3"]

_NO_PASSES = ("-Xclang", "-disable-llvm-passes")
# Clang gives these limits to its passes directly, so the text of its pipeline lacks them.
_AT_O3 = (
    "-inlinedefault-threshold=250",
    "-locally-hot-callsite-threshold=525",
    "-unroll-threshold-default=300",
)
_QUOTED = re.compile(r' "((?:[^"\\]|\\.)*)"', re.DOTALL)
_JOB = re.compile(rf'^ "[^\n]*?" "-cc1"(?:{_QUOTED.pattern})*', re.DOTALL | re.MULTILINE)


def program() -> str:
    """The chosen engine's clang, as `zig.run` takes it."""
    return str(installed.clang) if (installed := installations.current()) else "clang"


def _command(flags: Sequence[str], level: str) -> list[str]:
    # The level comes last, so that a -O2 among a project's flags can't change the baseline.
    fixed = [f"-{level}", "-g0", "-fno-lto", "-w", "-Qunused-arguments"]
    return [program(), f"--target={triples.host()}", *flags, *fixed]


def as_argument(path: Path) -> str:
    """A path that clang can't mistake for a flag, like `-x.c`, or a response file, like `@x.c`."""
    return f"./{path}" if str(path).startswith(("-", "@")) else str(path)


def for_file(args: list[str], path: Path, cwd: Path | None = None) -> list[str]:
    """A command that does what `args` does to the one source `path`, whatever its name.

    The driver passes the base name to `clang -cc1`, which takes `@x.c` for a response file. For
    such a name, this returns the `-cc1` command itself, with the name escaped.
    """
    if not path.name.startswith("@"):
        return args
    job = _job(args, f"compile {path}", cwd)
    job[job.index("-main-file-name") + 1] = f"./{path.name}"
    return [*args[: 2 if args[1] == "clang" else 1], *job[1:]]


def _job(args: Sequence[str], doing: str, cwd: Path | None = None) -> list[str]:
    """The `clang -cc1` command that the driver would run."""
    said = os.fsdecode(zig.run([*args, "-###"], doing=doing, cwd=cwd).stderr)
    if not (job := _JOB.search(said)):
        raise CompileError.could_not(doing, "with these flags, clang compiles nothing")
    return [re.sub(r"\\(.)", r"\1", word) for word in _QUOTED.findall(job[0])]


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
    args = [*_command([*flags, *includes], level), "-E", "-x", language]
    args = [*args, "-"] if text else for_file([*args, as_argument(path)], path, cwd)
    seconds, memory = front_end.limits(min(timeout, front_end.PREPROCESS_SECONDS))
    return zig.run(
        args,
        doing=f"compile {path}",
        stdin=text or b"",
        cwd=cwd,
        timeout=seconds,
        memory=memory,
        output=front_end.MAX_SOURCE_BYTES,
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
    """The IR before any pass runs at `level`. -O0 would add `optnone` and leave out `minsize`."""
    kind = front_end.PREPROCESSED[language]
    args = [*_command(flags, level), *_NO_PASSES, "-emit-llvm", "-c", "-x", kind, "-", "-o", "-"]
    if debug:  # Otherwise the debugger would know the source as "-".
        shown = f"./{name}" if name.startswith("@") else name
        args += [*debug, "-Xclang", "-main-file-name", "-Xclang", shown]
    seconds, memory = front_end.limits(timeout)
    return zig.run(
        args, doing=f"compile {name}", stdin=preprocessed, timeout=seconds, memory=memory
    ).stdout


def to_object(bitcode: bytes, flags: Sequence[str], level: Level | Literal["O0"]) -> bytes:
    """Generate code for a module as it stands, running no IR passes."""
    args = [*_command(flags, level), *_NO_PASSES, "-c", "-x", "ir", "-", "-o", "-"]
    return zig.run(args, doing="generate code", stdin=bitcode).stdout


def with_flags(
    preprocessed: bytes, language: Language, flags: Sequence[str], added: Sequence[str]
) -> bytes:
    """An object from all of clang. `added` may choose another level, or debug information."""
    kind = front_end.PREPROCESSED[language]
    args = [*_command(flags, "O0"), *added, "-c", "-x", kind, "-", "-o", "-"]
    return zig.run(args, doing="compile it", stdin=preprocessed).stdout


def compile_c(text: bytes, flags: Sequence[str]) -> bytes:
    """An object for the target in `flags`, from start-up code in C that includes no headers."""
    args = [*_command(flags, "Oz"), "-c", "-x", "c", "-", "-o", "-"]
    return zig.run(args, doing="compile cgray's start-up code", stdin=text).stdout


def source_to_bitcode(text: bytes, flags: Sequence[str]) -> bytes:
    """Optimised IR, from C that includes no headers."""
    args = [*_command(flags, "O2"), "-emit-llvm", "-c", "-x", "c", "-", "-o", "-"]
    return zig.run(args, doing="compile cgray's counters", stdin=text).stdout


def processors(flags: Sequence[str]) -> list[str]:
    """What `-mcpu=` may name for the target in `flags`."""
    listed = zig.run([*_command(flags, "Oz"), "-print-supported-cpus"], doing="list processors")
    return [line.split()[0] for line in listed.stderr.decode().splitlines() if line[:1] == "\t"]


@cached_per_engine
def pipelines(flags: tuple[str, ...]) -> Mapping[str, str]:
    """The passes that clang runs at each level. `default<Oz>` differs: it lacks SLP, for one."""
    ask = ["-mllvm", "-print-pipeline-passes", "-c", "-x", "ir", "-", "-o", "-"]
    return {
        level: zig.run([*_command(flags, level), *ask], doing="use these flags")
        .stdout.decode()
        .strip()
        for level in ("Oz", "O3")
    }


@cached_per_engine
def target(flags: tuple[str, ...], level: Level) -> Target:
    job = _job([*_command(flags, level), "-c", "-x", "ir", "-"], "use these flags")
    pairs = list(itertools.pairwise(job))
    chosen = dict(pairs)
    return Target(
        triple=chosen["-triple"],
        cpu=chosen.get("-target-cpu", ""),
        features=",".join(value for flag, value in pairs if flag == "-target-feature"),
        abi=chosen.get("-target-abi", ""),
        relocation=chosen["-mrelocation-model"],
        effort=3 if level == "O3" else 2,
        options=(*_AT_O3 * (level == "O3"), *(value for flag, value in pairs if flag == "-mllvm")),
    )
