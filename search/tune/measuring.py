"""Compiling every unit before the search: to find what is wrong, and where the bytes are."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from cgray.base.errors import BenchmarkInitError, CgrayError, CompileError
from cgray.base.isolation import ChildDied, isolated
from cgray.cc import carrying, database, flags, linking
from cgray.cc.compilation import Compilation
from cgray.cc.translation import Untunable
from cgray.cc.vetting import objections, options
from cgray.cc.vetting.subject import Subject
from cgray.checks.contract.imports import Link
from cgray.compilers.llvm import replay
from cgray.compilers.recipe import Recipe
from cgray.programs.benchmark import Benchmark, OwnBuild
from cgray.toolchain import zig
from cgray.toolchain.objects import code_bytes, sizes
from search.driver.settings import Settings
from search.tune import changing
from search.tune.units import ProjectUnit

T = TypeVar("T")

SMALL = "-Os"
# This much of the budget is spread evenly, so that a small unit still gets a search.
_EVEN_PART = 0.2


def in_parallel(
    work: Callable[[ProjectUnit], T], units: Sequence[ProjectUnit], settings: Settings
) -> list[T]:
    def in_thread(unit: ProjectUnit) -> T:
        with settings.compiling.using_engine():
            return work(unit)

    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        return list(pool.map(in_thread, units))
    finally:
        pool.shutdown(cancel_futures=True)


def shares(units: Sequence[ProjectUnit]) -> dict[str, float]:
    """Each unit's budget, as a multiple of the mean."""
    mean = sum(unit.code_bytes for unit in units) / len(units)
    return {x.name: _EVEN_PART + (1 - _EVEN_PART) * x.code_bytes / mean for x in units}


def measure(unit: ProjectUnit, settings: Settings) -> None:
    """Fill in a unit's sizes, and every reason to leave it alone."""
    try:
        if unit.path and unit.path.is_file() and _is_blank(unit.path):
            reasons = ["it has no code"]
        elif unit.own:
            reasons = _measure_with_both(unit, unit.own, settings)
        else:
            reasons = _measure_with_clang(unit, settings)
    except CompileError as error:
        built = isinstance(unit.origin, database.Entry)
        fix = "If the build generates files, run it once first." if built else "copt= adds flags."
        raise CompileError(f"{error}\n{fix} exclude= leaves a unit out.") from None
    unit.left_alone = "; ".join(dict.fromkeys(reasons))


def _is_blank(path: Path) -> bool:
    return path.stat().st_size < 1 << 16 and not path.read_bytes().strip()


def _measure_with_clang(unit: ProjectUnit, settings: Settings) -> list[str]:
    """Measure a unit that has no project compiler. Returns the reasons to leave it alone."""
    reasons: list[str] = []
    try:
        if isinstance(entry := unit.origin, database.Entry):
            given, refused = entry.command.options("code"), unit.translate(settings).refused
            reasons += options.to_command(entry.command, settings.harmless)
            of_clang = "clang" in Path(entry.compiler).name
            reasons += options.objection(
                options.unknown(given, refused, settings.harmless, of_clang)
            )
        unit.code_bytes = code_bytes(_baseline(unit.read(settings).compile()))
    except Untunable as reason:
        return [*reasons, str(reason)]
    except (CgrayError, ChildDied) as error:
        raise CompileError(str(error)) from None
    return reasons if unit.code_bytes else ["it has no code"]


def _measure_with_both(unit: ProjectUnit, own: Compilation, settings: Settings) -> list[str]:
    assert isinstance(unit.origin, database.Entry)
    harmless = settings.harmless
    reasons = list(options.to_command(own.command, harmless))
    if changes := list(changing.objections(own, unit.origin.recorded, harmless)):
        return [*reasons, *changes]  # The command as it is written may not even compile.
    try:
        return [*reasons, *_compare(unit, own, settings, is_refused=bool(reasons))]
    except (BenchmarkInitError, zig.TookTooLong) as error:  # Over a limit: compile no more.
        return [*reasons, str(error).rstrip(".")]
    except (CgrayError, ChildDied) as error:
        failure = str(error) if isinstance(error, Untunable) else objections.failure(error)
    # A unit is the project's mistake only if its own compiler can't compile it either.
    unit.own_bytes = unit.own_small_bytes = sizes(own.object()).total
    given, of_clang = own.command.options("code"), not own.defaults.is_gcc
    return [*reasons, *options.objection(options.unknown(given, (), harmless, of_clang)), failure]


def _compare(
    unit: ProjectUnit, own: Compilation, settings: Settings, *, is_refused: bool
) -> list[str]:
    """Build a unit with both compilers. Returns the reasons not to give it to clang."""
    program, provided = unit.read(settings), flags.provided(settings.harmless)
    benchmark, read = program.compile(), program.units[0]
    reference = own.object()
    unit.own_bytes = unit.own_small_bytes = sizes(reference).total
    subject = Subject(own, unit.translate(settings), read, settings.goal.level, settings.harmless)
    reasons, code = objections.objections(subject), _baseline(benchmark)
    unit.code_bytes, unit.own_build = code_bytes(code), OwnBuild(reference, provided)
    if not unit.code_bytes:
        return reasons or ["it has no code"]
    unit.vetted = objections.stamp(subject)
    code, link = linking.with_stack_note_of(reference, code), Link.of(benchmark.flags, provided)
    reasons += [f"with clang, {x}" for x in linking.objections(own, reference, code, link)]
    # GCC ignores `-falign-functions` under -Os.
    may_shrink = own.command.level not in (SMALL, "-Oz") and not own.command.values(
        "-falign-functions="
    )
    if may_shrink and not (reasons or is_refused):
        smaller = own.object(SMALL, *carrying.for_smaller(own, read.data))
        unit.own_small_bytes = sizes(smaller).total
    return reasons


def _baseline(benchmark: Benchmark) -> bytes:
    return isolated(_baseline_object, benchmark, timeout=zig.TIMEOUT_SECONDS)


def _baseline_object(benchmark: Benchmark) -> bytes:
    recipe = Recipe((benchmark.level,))
    with replay.optimise(benchmark, recipe) as module:
        return replay.to_object(benchmark, recipe, module.bitcode())
