"""Compiling every unit before the search: to find what is wrong, and where the bytes are."""

import io
import os
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from cgray.benchmarks.benchmark import Benchmark
from cgray.errors import CgrayError, CompileError
from cgray.evaluation import replay
from cgray.evaluation.recipe import Recipe
from cgray.isolation import ChildDied, isolated
from cgray.project import compiler, database
from cgray.project.translation import Untunable
from cgray.toolchain import zig
from cgray.toolchain.clang import Level
from cgray.toolchain.objects import sizes
from search.driver.programs import Compiling
from search.project.members import Member

SMALL = "-Os"
# This much of the budget is spread evenly, so that a small unit still gets a search.
_EVEN_PART = 0.2


def measure(members: Sequence[Member], compiling: Compiling, level: Level) -> None:
    def in_thread(member: Member) -> None:
        with compiling.using_engine():
            _measure(member, compiling, level)

    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        wanted = [member for member in members if not member.left_alone]
        list(pool.map(in_thread, wanted))
    finally:
        pool.shutdown(cancel_futures=True)


def shares(members: Sequence[Member]) -> dict[str, float]:
    """Each unit's budget, as a multiple of the mean."""
    mean = sum(member.code_bytes for member in members) / len(members)
    return {x.name: _EVEN_PART + (1 - _EVEN_PART) * x.code_bytes / mean for x in members}


def _measure(member: Member, compiling: Compiling, level: Level) -> None:
    try:
        try:
            benchmark = member.read(compiling, level).compile()
            member.code_bytes = isolated(_code_bytes, benchmark, timeout=zig.TIMEOUT_SECONDS)
            member.left_alone = "" if member.code_bytes else "it has no code"
        except Untunable as reason:
            member.left_alone = str(reason)
            return
        except (CgrayError, ChildDied) as error:
            if member.path and member.path.is_file() and not member.path.read_bytes().strip():
                member.left_alone = "it has no code"
            elif member.own:  # It is the project's mistake only if its own compiler agrees.
                errors = [line for line in str(error).splitlines() if "error: " in line]
                member.left_alone = f"clang can't compile it: {[*errors, str(error)][0]}"
            else:
                raise CompileError(str(error)) from None
        if member.own:
            _measure_own(member, member.own)
    except CompileError as error:
        built = isinstance(member.origin, database.Entry)
        fix = "If the build generates files, run it once first." if built else "copt= adds flags."
        raise CompileError(f"{error}\n{fix} exclude= leaves a unit out.") from None


def _measure_own(member: Member, own: str) -> None:
    entry = member.origin
    assert isinstance(entry, database.Entry)
    command, language = entry.command, entry.command.language(entry.source, entry.compiler)
    flags = command.words("system", "search", "code", "level")

    def size(*added: str) -> int:
        with tempfile.TemporaryDirectory(prefix="cgray-") as scratch:
            source = ["-c", "-x", language or "none", entry.source.path, "-o", f"{scratch}/unit.o"]
            args = [*flags, *added, "-w", "-fno-lto", *source]
            compiler.run(own, args, command.directory, f"compile {member.name}")
            return sizes(Path(scratch, "unit.o").read_bytes()).total

    member.own_bytes = member.own_small_bytes = size()
    if not member.left_alone and command.level not in (SMALL, "-Oz"):
        member.own_small_bytes = size(SMALL)


def _code_bytes(benchmark: Benchmark) -> int:
    """Without constants: a table of glyphs is large, but no pass can shrink it."""
    recipe = Recipe((benchmark.level,))
    with replay.optimise(benchmark, recipe) as module:
        code = replay.to_object(benchmark, recipe, module.bitcode())
    if not code.startswith(b"\x7fELF"):
        return sizes(code).text
    sections = ELFFile(io.BytesIO(code)).iter_sections()
    return sum(x["sh_size"] for x in sections if x["sh_flags"] & SH_FLAGS.SHF_EXECINSTR)
