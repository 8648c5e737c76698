"""Choosing each unit's compilers, and compiling with them first to find what is wrong."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from cgray.base.errors import CompileError
from cgray.cc import database, own_gcc
from cgray.cc.translation import Untunable
from cgray.programs.gcc import GccBenchmark
from search.driver.settings import Settings
from search.tune.units import ProjectUnit, UnitSearch
from search.tune.with_clang import ClangSearch
from search.tune.with_gcc import GccSearch

T = TypeVar("T")
R = TypeVar("R")

GCC_SUFFIX = "@gcc"
"""Ends the name of GCC's search where clang may search the unit too."""


def in_parallel(work: Callable[[T], R], items: Sequence[T], settings: Settings) -> list[R]:
    def in_thread(item: T) -> R:
        with settings.compiling.using_engine():
            return work(item)

    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        return list(pool.map(in_thread, items))
    finally:
        pool.shutdown(cancel_futures=True)


def with_searches(unit: ProjectUnit, settings: Settings) -> ProjectUnit:
    goal, search = settings.goal, ClangSearch(unit, unit.name)
    if (
        settings.compiling.gcc
        or settings.compiler == "own"
        or isinstance(unit.origin, GccBenchmark)
    ):
        unit.searches = [GccSearch(unit, unit.name)]
        return unit
    # Only sizes compare across compilers, as every other figure is relative to its own baseline.
    is_comparable = goal.screened_by == "size" and goal.at_most.keys() <= {"size"}
    has_both = settings.compiler == "any" and is_comparable and _has_gcc(unit)
    unit.searches = [search, *[GccSearch(unit, unit.name + GCC_SUFFIX)] * has_both]
    return unit


def measure(unit: ProjectUnit, settings: Settings) -> None:
    """Fill in a unit's sizes, and every reason to leave it alone."""
    if unit.path and unit.path.is_file() and _is_blank(unit.path):
        unit.left_alone = "it has no code"
        return
    try:
        for search in unit.searches:
            search.refusals = search.measure(settings)
    except CompileError as error:
        built = isinstance(unit.origin, database.Entry)
        fix = "If the build generates files, run it once first." if built else "copt= adds flags."
        raise CompileError(f"{error}\n{fix} exclude= leaves a unit out.") from None
    if not unit.active:
        unit.left_alone = refusals(unit.searches)


def refusals(searches: Sequence[UnitSearch]) -> str:
    return "; ".join(dict.fromkeys(reason for x in searches for reason in x.refusals))


def _has_gcc(unit: ProjectUnit) -> bool:
    try:
        return bool(unit.own and own_gcc.find(unit.own))
    except Untunable:
        return False


def _is_blank(path: Path) -> bool:
    return path.stat().st_size < 1 << 16 and not path.read_bytes().strip()
