"""A run on a project: measuring its units before the searches, and shipping the winners after."""

import functools
import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from cgray.base import choice
from cgray.base.errors import CgrayError, UsageError
from cgray.base.files import write_whole
from cgray.cc import database, recipes
from cgray.cc.recipes import Recipes
from cgray.programs.program import Program
from cgray.toolchain import clang
from search.driver.programs import Listed, count_programs
from search.driver.settings import Settings
from search.driver.sources import ProgramSource
from search.results.winners import Row
from search.store import schema
from search.store.writer import RunWriter
from search.tune import measuring, rejections, shipping, summary, units
from search.tune.checking import FAILED, ProjectCheck
from search.tune.rehearsal import rehearse
from search.tune.units import ProjectUnit

_SHARES = ".shares.json"
_UNMATCHED = "the check's build does not match the database, as "


class Project(ProgramSource):
    def __init__(self, settings: Settings, *, quiet: bool) -> None:
        super().__init__(settings)
        self._quiet, self._check = quiet, settings.project_check
        self._earlier = _fingerprints(settings)
        self._shares: dict[str, float] = {}
        self._units: Iterable[ProjectUnit] = units.list_units(settings)
        self._own: list[ProjectUnit] = []
        """The units that are the user's own files."""
        # Units that need no measuring are read one at a time, as a dataset may be huge.
        has_database = any(map(database.is_database, settings.benchmark))
        self._is_measured = has_database or settings.needs_all_units
        if self._is_measured:
            self._measure(list(self._units))

    def begin(self, folder: Path) -> None:
        if self._check:
            self._checker = ProjectCheck(self._check, folder, self._quiet)
            unmatched = self._checker.require_passing(self._recipes(self._records()))
            for unit in (x for x in self._own if x.name in unmatched):
                unit.left_alone = _UNMATCHED + unmatched[unit.name]
            self._note_if_idle(self._own)
        if self._shares:
            # A unit keeps its share when a resumed run gains others, or its log would not replay.
            if self.settings.resume and (folder / _SHARES).exists():
                self._shares |= json.loads((folder / _SHARES).read_bytes())
            write_whole(folder / _SHARES, json.dumps(self._shares).encode())

    def programs(self) -> Iterator[Listed]:
        for unit in self._units:
            if unit.path and not self._is_measured:
                self._own.append(unit)
            # What an earlier search found stays in the run, even if it can no longer be shipped.
            if not (unit.left_alone and unit.name in self._earlier):
                read = functools.partial(unit.read, self.settings)
                yield Listed(unit.name, read, self._shares.get(unit.name, 1.0))

    def finish(self, writer: RunWriter) -> None:
        """Choose, check and write the recipes that `cgray-cc` applies."""
        if not (records := self._records()) and not (self._is_measured and self._own):
            return
        best = shipping.best_rows(rejections.with_rejected(writer, *shipping.COLUMNS))
        notes: dict[str, str] = {}
        if not self._check:  # Only a check can clear a winner that a check rejected.
            notes = {row["benchmark"]: FAILED for row in rejections.still_rejected(writer)}
        choose = functools.partial(self._choose, records, best, writer.folder)
        wanted = [x for x in self._own if x.name in records and x.name not in notes]
        for record, note in measuring.in_parallel(choose, wanted, self.settings):
            records[record.name] = record
            notes |= {record.name: note} if note else {}
        findings = None
        if self._check:
            findings = self._checker.judge(self._recipes(records))
            rejections.record(writer, list(records.values()), findings)
            fallen = findings.dropped | {x: _UNMATCHED + y for x, y in findings.unused.items()}
            records |= {name: records[name].untuned() for name in fallen}
            notes |= fallen
        self._recipes(records).write(writer.folder / recipes.FILE_NAME)
        if self._is_measured:
            best = shipping.best_rows(writer.results.read(*shipping.COLUMNS))
            best = {name: row for name, row in best.items() if name in records}
            shipping.write_units(writer.folder, self._own, records, best, findings, notes)

    def _count(self) -> int:
        """Without the units of databases, which `_measure` counts."""
        return count_programs(x for x in self.settings.benchmark if not database.is_database(x))

    def _read_first(self) -> Program:
        self._units = list(self._units)
        return self._units[0].read(self.settings)

    def _choose(
        self,
        records: Mapping[str, recipes.Unit],
        best: Mapping[str, Row],
        folder: Path,
        unit: ProjectUnit,
    ) -> tuple[recipes.Unit, str]:
        """The record to ship for a unit, and the reason if its winner can't be applied."""
        settings, record, note = self.settings, records[unit.name], ""
        is_for_size = settings.goal.screened_by == "size"
        for way in shipping.choices(unit, record, best.get(unit.name), folder, settings.goal):
            if not self._is_measured:
                return way, ""
            size = rehearse(unit, way, settings, self._recipes({}), folder / recipes.FILE_NAME)
            if isinstance(size, str):
                note = note or size
            elif not (is_for_size and unit.own_bytes) or size < unit.own_bytes:
                return way._replace(size=size), ""
        return record, note

    def _measure(self, found: list[ProjectUnit]) -> None:
        settings = self.settings
        if self._check and not any(unit.path for unit in found):
            raise UsageError(
                'check needs {} where the built file goes, as in check="qemu-arm {}". Without '
                "it, it must rebuild your own C or C++ files, and this run has none."
            )
        units.exclude(found, settings.exclude)
        wanted = [unit for unit in found if not unit.left_alone]
        measuring.in_parallel(self._require_unchanged, wanted, settings)
        measuring.in_parallel(lambda unit: measuring.measure(unit, settings), wanted, settings)
        # The largest first, so that the last search to start is a short one.
        found = sorted(units.without_copies(found), key=lambda unit: -unit.code_bytes)
        self._units, self.total = found, len(found)
        self._own = [unit for unit in found if unit.path]
        self._note_if_idle(found)
        if self.is_idle:
            return
        if (left := [x for x in found if x.left_alone]) and not self._quiet:
            listed = summary.listing([(x.name, x.left_alone) for x in left])
            print(f"Left alone, {len(left)} of {len(found)}:", *listed, sep="\n", file=sys.stderr)
        if settings.share == "bytes":
            self._shares = measuring.shares([x for x in found if not x.left_alone])

    def _note_if_idle(self, found: Sequence[ProjectUnit]) -> None:
        if len(found) == self.total and all(unit.left_alone for unit in found):
            self.is_idle, self._check = True, None

    def _require_unchanged(self, unit: ProjectUnit) -> None:
        """Refuse to resume an edited unit before anything is compiled or checked."""
        if fingerprint := self._earlier.get(unit.name):
            try:
                now = unit.read(self.settings).fingerprint()
            except CgrayError:  # Measuring the unit will explain why it can't be read.
                return
            if now != fingerprint:
                raise UsageError(
                    f"Can't resume: the source, headers or inputs of {unit.name} have changed."
                )

    def _records(self) -> dict[str, recipes.Unit]:
        """The untuned record of each of the user's units that is searched."""
        return {
            unit.name: unit.record._replace(source=self._endings[unit.path], vetted=unit.vetted)
            for unit in self._own
            if unit.record and unit.path and not unit.left_alone
        }

    @functools.cached_property
    def _endings(self) -> dict[Path, str]:
        return units.distinct_endings(unit.path for unit in self._own if unit.path)

    def _recipes(self, records: Mapping[str, recipes.Unit]) -> Recipes:
        listed = [records[name] for name in sorted(records)]
        sources = {record.source for record in listed}
        other_ways = {
            (self._endings[x.path], recipes.signature(x.origin.command))
            for x in self._own
            if x.left_alone and x.path and self._endings[x.path] in sources
            if isinstance(x.origin, database.Entry)
        }
        known = Recipes(choice.chosen(), clang.version(), self.settings.goal.level, listed)
        return known._replace(harmless=self.settings.harmless, left_alone=sorted(other_ways))


def _fingerprints(settings: Settings) -> dict[str, str]:
    """The fingerprint of each program that a resumed run has searched."""
    if not (settings.resume and settings.out):
        return {}
    try:
        rows = pq.ParquetFile(settings.out / schema.BENCHMARKS).read().to_pylist()
    except (pa.ArrowException, OSError):  # The run's writer mends a damaged list.
        return {}
    return {row["benchmark"]: row["fingerprint"] for row in rows if not row["error"]}
