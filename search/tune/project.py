"""What the driver calls before and after its searches."""

import dataclasses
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
from cgray.datasets import is_collection
from cgray.programs.program import Program
from cgray.toolchain import clang
from search.driver.programs import Listed, count_programs
from search.driver.settings import Cluster, Settings
from search.store import schema
from search.store.writer import RunWriter
from search.tune import measuring, members, rejections, shipping, summary
from search.tune.checking import FAILED, ProjectCheck
from search.tune.members import Member, Terms
from search.tune.rehearsal import rehearse

_SHARES = ".shares.json"
_UNMATCHED = "the check's build does not match the database, as "


class Project:
    """Making one refuses what is wrong with the benchmarks, and writes nothing."""

    def __init__(self, settings: Settings, *, quiet: bool) -> None:
        self._settings, self._quiet = settings, quiet
        level = settings.goal.level
        self._terms = Terms(settings.compiling, level, settings.harmless, settings.limits)
        specs, self._earlier = settings.benchmarks, _fingerprints(settings)
        self._check = settings.project_check
        self.searching = settings
        """The settings for its searches."""
        others = [spec for spec in specs if not database.is_database(spec)]
        self.total = count_programs(others)
        settings.compiling.check_files()
        self.is_left_alone = False
        """Whether every unit stays with the project's compiler, so that nothing is searched."""
        self._shares: dict[str, float] = {}
        self._own: list[Member] = []
        self._members: Iterable[Member] = members.list_members(specs, settings.compiling)
        # Otherwise they are read one at a time, as a dataset may be huge.
        self._is_measured = bool(
            len(others) < len(specs) or settings.share == "bytes" or settings.exclude or self._check
        )
        if self._is_measured:
            self._measure(list(self._members))

    def alone(self) -> list[Program]:
        """The only benchmark, if one was named. Its failure is a mistake, not one to skip."""
        specs = self._settings.benchmarks
        is_several = self.total > 1 or any(isinstance(x, str) and is_collection(x) for x in specs)
        if is_several or self.is_left_alone:
            return []
        self._members = list(self._members)
        return [member.read(self._terms) for member in self._members]

    def begin(self, folder: Path) -> None:
        """The caller holds the folder's lock."""
        if self._check:
            self._checker = ProjectCheck(self._check, folder, self._quiet)
            unmatched = self._checker.require_passing(self._recipes(self._units()))
            for member in (x for x in self._own if x.name in unmatched):
                member.left_alone = _UNMATCHED + unmatched[member.name]
            self._note_if_left_alone(self._own)
        if self._shares:
            # A unit keeps its share when a resumed run gains others, or its log would not replay.
            if self._settings.resume and (folder / _SHARES).exists():
                self._shares |= json.loads((folder / _SHARES).read_bytes())
            write_whole(folder / _SHARES, json.dumps(self._shares).encode())

    def programs(self) -> Iterator[Listed]:
        for member in self._members:
            if member.path and not self._is_measured:
                self._own.append(member)
            # What an earlier search found stays in the run, even if it can no longer be shipped.
            if not (member.left_alone and member.name in self._earlier):
                read = functools.partial(member.read, self._terms)
                yield Listed(member.name, read, self._shares.get(member.name, 1.0))

    def finish(self, writer: RunWriter) -> None:
        """Choose, check and write the recipes that `cgray-cc` applies."""
        if not (units := self._units()) and not (self._is_measured and self._own):
            return
        best = shipping.leaders(rejections.with_rejected(writer, *shipping.LEADER_COLUMNS))
        notes: dict[str, str] = {}
        if not self._check:  # Only a check can clear a winner that a check rejected.
            notes = {row["benchmark"]: FAILED for row in rejections.standing(writer)}
        choose = functools.partial(self._choose, units, best, writer.folder)
        wanted = [x for x in self._own if x.name in units and x.name not in notes]
        for unit, note in measuring.in_parallel(choose, wanted, self._settings.compiling):
            units[unit.name] = unit
            notes |= {unit.name: note} if note else {}
        findings = None
        if self._check:
            findings = self._checker.judge(self._recipes(units))
            rejections.record(writer, list(units.values()), findings)
            fallen = findings.dropped | {x: _UNMATCHED + y for x, y in findings.unused.items()}
            units |= {name: units[name].untuned() for name in fallen}
            notes |= fallen
        self._recipes(units).write(writer.folder / recipes.FILE_NAME)
        if self._is_measured:
            best = shipping.leaders(writer.results.read(*shipping.LEADER_COLUMNS))
            best = {name: row for name, row in best.items() if name in units}
            shipping.write_units(writer.folder, self._own, units, best, findings, notes)

    def _choose(
        self,
        units: Mapping[str, recipes.Unit],
        best: Mapping[str, shipping.Row],
        folder: Path,
        member: Member,
    ) -> tuple[recipes.Unit, str]:
        """How a unit is shipped, and why that is as its project builds it, if it had to be."""
        unit, note = units[member.name], ""
        for way in shipping.choices(member, unit, best.get(member.name), folder):
            if not self._is_measured:
                return way, ""
            size = rehearse(member, way, self._terms, self._recipes({}), folder / recipes.FILE_NAME)
            if isinstance(size, str):
                note = note or size
            elif self._settings.goal.screened_by != "size" or size < (member.own_bytes or size + 1):
                return way._replace(size=size), ""
        return unit, note

    def _measure(self, found: list[Member]) -> None:
        settings = self._settings
        if self._check and not any(member.path for member in found):
            raise UsageError(
                'check needs {} where the built file goes, as in check="qemu-arm {}". Without '
                "it, it must rebuild your own C or C++ files, and this run has none."
            )
        members.exclude(found, settings.exclude)
        wanted = [member for member in found if not member.left_alone]
        measuring.in_parallel(self._require_unchanged, wanted, settings.compiling)
        measure = functools.partial(measuring.measure, terms=self._terms)
        measuring.in_parallel(measure, wanted, settings.compiling)
        # The largest first, so that the last search to start is a short one.
        found = sorted(members.without_copies(found), key=lambda member: -member.code_bytes)
        self._members, self.total = found, len(found)
        self._own = [member for member in found if member.path]
        self._note_if_left_alone(found)
        if self.is_left_alone:
            return
        if (left := [x for x in found if x.left_alone]) and not self._quiet:
            listed = summary.listing([(x.name, x.left_alone) for x in left])
            print(f"Left alone, {len(left)} of {len(found)}:", *listed, sep="\n", file=sys.stderr)
        if settings.share == "bytes":
            self._shares = measuring.shares([x for x in found if not x.left_alone])

    def _note_if_left_alone(self, found: Sequence[Member]) -> None:
        if len(found) == self.total and all(member.left_alone for member in found):
            self.is_left_alone, self._check = True, None
            self.searching = dataclasses.replace(self.searching, cluster=Cluster(workers=0))

    def _require_unchanged(self, member: Member) -> None:
        """Before anything is compiled or checked. Other trouble is for `measuring` to explain."""
        if fingerprint := self._earlier.get(member.name):
            try:
                now = member.read(self._terms).fingerprint()
            except CgrayError:
                return
            if now != fingerprint:
                raise UsageError(
                    f"Can't resume: the source, headers or inputs of {member.name} have changed."
                )

    def _units(self) -> dict[str, recipes.Unit]:
        return {
            member.name: member.unit._replace(
                source=self._endings[member.path], vetted=member.vetted
            )
            for member in self._own
            if member.unit and member.path and not member.left_alone
        }

    @functools.cached_property
    def _endings(self) -> dict[Path, str]:
        return members.distinct_endings(member.path for member in self._own if member.path)

    def _recipes(self, units: Mapping[str, recipes.Unit]) -> Recipes:
        listed = [units[name] for name in sorted(units)]
        sources = {unit.source for unit in listed}
        other_ways = {
            (self._endings[x.path], recipes.signature(x.origin.command))
            for x in self._own
            if x.left_alone and x.path and self._endings[x.path] in sources
            if isinstance(x.origin, database.Entry)
        }
        known = Recipes(choice.chosen(), clang.version(), self._terms.level, listed)
        return known._replace(harmless=self._terms.harmless, left_alone=sorted(other_ways))


def _fingerprints(settings: Settings) -> dict[str, str]:
    """Of the programs that a resumed run has searched. The run's writer mends a damaged list."""
    if not (settings.resume and settings.out):
        return {}
    try:
        rows = pq.ParquetFile(settings.out / schema.BENCHMARKS).read().to_pylist()
    except (pa.ArrowException, OSError):
        return {}
    return {row["benchmark"]: row["fingerprint"] for row in rows if not row["error"]}
