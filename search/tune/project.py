"""A run on a project: measuring its units before the searches, and shipping the winners after."""

import functools
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pyarrow.parquet as pq

from cgray.base.errors import CgrayError, UsageError
from cgray.cc import database
from cgray.cc.translation import Untunable
from cgray.compilers.compiler import Compiler
from cgray.compilers.registry import compiler_for
from cgray.programs.program import Program
from cgray.toolchain.gcc import Gcc
from search.driver.programs import Listed, count_programs
from search.driver.settings import Settings
from search.driver.sources import ProgramSource, Round
from search.store import schema
from search.store.folder import DamagedRunError, read_table
from search.store.writer import RunWriter
from search.tune import measuring, summary, units
from search.tune.budgets import Budgets
from search.tune.checking import ProjectCheck
from search.tune.shipping import UNMATCHED, Shipment, best_rows, untuned_recipes
from search.tune.units import ProjectUnit, UnitSearch
from search.tune.with_gcc import GccSearch


class Project(ProgramSource):
    reads = (schema.ARTIFACTS, schema.CHECKS)

    def __init__(self, settings: Settings, *, quiet: bool) -> None:
        super().__init__(settings)
        self._quiet = quiet
        self._checker: ProjectCheck | None = None
        self._earlier = _fingerprints(settings)
        self._units: Iterable[ProjectUnit] = (
            measuring.with_searches(unit, settings) for unit in units.list_units(settings)
        )
        self._own: list[ProjectUnit] = []
        """The units that are the user's own files."""
        self._measured: list[ProjectUnit] = []
        """Units that need no measuring are read one at a time, as a dataset may be huge."""
        has_own_build = any(map(database.is_database, settings.benchmark)) or (
            settings.compiling.gcc and settings.compiling.own_level
        )
        if has_own_build or settings.needs_all_units:
            self._measure(list(self._units))

    @property
    def compilers(self) -> dict[str, Gcc]:
        searches = (x for unit in self._measured for x in unit.active if isinstance(x, GccSearch))
        return super().compilers | {x.gcc.name: x.gcc for x in searches if x.gcc}

    def begin(self, folder: Path) -> None:
        settings = self.settings
        if settings.project_check and not self.is_idle:
            checker = ProjectCheck(settings.project_check, folder, self._quiet)
            unmatched = checker.require_passing(untuned_recipes(self._own, settings))
            for unit in (x for x in self._own if x.name in unmatched):
                unit.left_alone = UNMATCHED + unmatched[unit.name]
            self._count_searches()
            self._checker = None if self.is_idle else checker
        self._budgets = Budgets(folder, resume=settings.resume)
        if settings.share == "bytes" and not self.is_idle:
            self._budgets.share_by_bytes([x for x in self._measured if x.active])

    def rounds(self, folder: Path) -> Iterator[Round]:
        """Two compilers first get a short trial on a unit, and the better then gets the rest."""
        trials = [x for unit in self._measured if self._budgets.on_trial(unit) for x in unit.active]
        if trials:
            yield Round(len(trials), map(self._listed, trials), "short trials")
        if self._measured and self.settings.compiler == "any":
            rows = pq.read_table(folder / schema.RESULTS).to_pylist() if trials else []
            sizes = {name: row["best_bytes"] for name, row in best_rows(rows).items()}
            self._budgets.split(self._measured, sizes)
        yield from super().rounds(folder)

    def programs(self) -> Iterator[Listed]:
        for unit in self._units:
            if unit.path and not self._measured:
                self._own.append(unit)
            yield from map(self._listed, unit.active)
            # What an earlier search found stays in the run, even if it can no longer be shipped.
            if unit.left_alone and unit.name not in self._earlier:
                yield Listed(unit.name, functools.partial(_refuse, unit))

    def finish(self, writer: RunWriter) -> None:
        """Choose, check and write the recipes that `cgray-cc` applies."""
        shipment = Shipment(self._own, self.settings, writer, is_measured=bool(self._measured))
        shipment.ship(self._checker)

    def _count(self) -> int:
        """Without the units of databases, which `_measure` counts."""
        return count_programs(x for x in self.settings.benchmark if not database.is_database(x))

    def _read_first(self) -> Program:
        self._units = list(self._units)
        return self._units[0].active[0].read(self.settings)

    def _sample_compilers(self) -> Iterator[Compiler]:
        if not self._measured:
            yield from super()._sample_compilers()
        ways = {(type(x), x.flags): x for unit in self._measured for x in unit.active}
        yield from (compiler_for(x.read(self.settings).compile()) for x in ways.values())

    def _listed(self, search: UnitSearch) -> Listed:
        read = functools.partial(search.read, self.settings)
        return Listed(search.name, read, self._budgets.of(search))

    def _measure(self, found: list[ProjectUnit]) -> None:
        settings = self.settings
        if settings.project_check and not any(unit.path for unit in found):
            raise UsageError(
                'check needs {} where the built file goes, as in check="qemu-arm {}". Without '
                "it, it must rebuild your own C or C++ files, and this run has none."
            )
        units.exclude(found, settings.exclude)
        wanted = [unit for unit in found if not unit.left_alone]
        searches = [search for unit in wanted for search in unit.searches]
        measuring.in_parallel(self._require_unchanged, searches, settings)
        measuring.in_parallel(lambda unit: measuring.measure(unit, settings), wanted, settings)
        # The largest first, so that the last search to start is a short one.
        found = sorted(units.without_copies(found), key=lambda unit: -unit.code_bytes)
        self._units = self._measured = found
        self._own = [unit for unit in found if unit.path]
        self._count_searches()
        if not (self.is_idle or self._quiet):
            _announce(found)

    def _count_searches(self) -> None:
        self.total = sum(len(unit.active) or 1 for unit in self._measured)
        self.is_idle = not any(unit.active for unit in self._measured)

    def _require_unchanged(self, search: UnitSearch) -> None:
        """Refuse to resume an edited unit before anything is compiled or checked."""
        if fingerprint := self._earlier.get(search.name):
            try:
                now = search.read(self.settings).fingerprint()
            except CgrayError:  # Measuring the unit will explain why it can't be read.
                return
            if now != fingerprint:
                raise UsageError(
                    f"Can't resume: the source, headers or inputs of {search.name} have changed."
                )


def _announce(found: Sequence[ProjectUnit]) -> None:
    if left := [(x.name, x.left_alone) for x in found if x.left_alone]:
        heading = f"Left alone, {len(left)} of {len(found)}:"
        print(heading, *summary.listing(left), sep="\n", file=sys.stderr)


def _refuse(unit: ProjectUnit) -> Program:
    raise Untunable(f"{unit.name} is left alone: {unit.left_alone}.")


def _fingerprints(settings: Settings) -> dict[str, str]:
    """The fingerprint of each program that a resumed run has searched."""
    if not (settings.resume and settings.out):
        return {}
    try:
        rows = read_table(settings.out / schema.BENCHMARKS).to_pylist()
    except DamagedRunError:  # The run's writer mends a damaged list.
        return {}
    return {row["benchmark"]: row["fingerprint"] for row in rows if not row["error"]}
