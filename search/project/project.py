"""What the driver calls before and after its searches."""

import dataclasses
import functools
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from cgray.benchmarks.datasets import is_collection
from cgray.benchmarks.program import Program
from cgray.errors import UsageError
from cgray.evaluation.task import LEVELS
from cgray.files import write_whole
from cgray.llvm import choice
from cgray.project import database, recipes
from cgray.project.recipes import Recipes
from cgray.toolchain import clang
from search.driver.programs import Listed, count_programs
from search.driver.settings import Cluster, Settings
from search.project import measuring, members, shipping
from search.project.checking import ProjectCheck
from search.project.members import Member
from search.results.writer import RunWriter

_SHARES = ".shares.json"
_MOST_LISTED = 20


class Project:
    """Making one refuses what is wrong with the benchmarks, and writes nothing."""

    def __init__(self, settings: Settings, *, quiet: bool) -> None:
        self._settings, self._quiet = settings, quiet
        self._level, specs = LEVELS[settings.objective], settings.benchmarks
        self._check = settings.check if settings.check and settings.check.is_for_project else None
        self.searching = dataclasses.replace(settings, check=None) if self._check else settings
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
        return [member.read(self._settings.compiling, self._level) for member in self._members]

    def begin(self, folder: Path) -> None:
        """The caller holds the folder's lock."""
        if self._check:
            self._checker = ProjectCheck(self._check, folder, self._quiet)
            self._checker.require_passing(self._recipes(self._units()))
        if self._shares:
            # A unit keeps its share when a resumed run gains others, or its log would not replay.
            if self._settings.resume and (folder / _SHARES).exists():
                self._shares |= json.loads((folder / _SHARES).read_bytes())
            write_whole(folder / _SHARES, json.dumps(self._shares).encode())

    def programs(self) -> Iterator[Listed]:
        for member in self._members:
            if member.path and not self._is_measured:
                self._own.append(member)
            read = functools.partial(member.read, self._settings.compiling, self._level)
            yield Listed(member.name, read, self._shares.get(member.name, 1.0))

    def finish(self, writer: RunWriter) -> None:
        """Choose, check and write the recipes that `cgray-cc` applies."""
        if not (units := self._units()):
            return
        best = shipping.leaders(writer, units)
        for member in self._own:
            if (name := member.name) in units:
                units[name] = shipping.choose(member, units[name], best.get(name), writer.folder)
        findings = None
        if self._check:
            findings = self._checker.judge(self._recipes(units))
            shipping.record_check(writer, list(units.values()), findings)
            units |= {name: units[name].untuned() for name in findings.dropped}
            best = shipping.leaders(writer, units)
        self._recipes(units).write(writer.folder / recipes.FILE_NAME)
        if self._is_measured:
            shipping.write_units(writer.folder, self._own, units, best, findings)

    def _measure(self, found: list[Member]) -> None:
        settings = self._settings
        if self._check and not any(member.path for member in found):
            raise UsageError(
                'check needs {} where the built file goes, as in check="qemu-arm {}". Without '
                "it, it must rebuild your own C or C++ files, and this run has none."
            )
        members.exclude(found, settings.exclude)
        measuring.measure(found, settings.compiling, self._level)
        # The largest first, so that the last search to start is a short one.
        found = sorted(members.without_copies(found), key=lambda member: -member.code_bytes)
        left = [f"  {x.name}: {x.left_alone}" for x in found if x.left_alone]
        listed = left[:_MOST_LISTED] + [f"  and {len(left) - _MOST_LISTED} more"] * (
            len(left) > _MOST_LISTED
        )
        if not (wanted := [member for member in found if not member.left_alone]):
            self.is_left_alone, self._check = True, None
            self.searching = dataclasses.replace(self.searching, cluster=Cluster(workers=0))
        if left and not self._quiet:
            print(f"Left alone, {len(left)} of {len(found)}:", *listed, sep="\n", file=sys.stderr)
        self._members, self.total = found, len(found)
        self._own = [member for member in found if member.path]
        if wanted and settings.share == "bytes":
            self._shares = measuring.shares(wanted)

    def _units(self) -> dict[str, recipes.Unit]:
        endings = members.distinct_endings(member.path for member in self._own if member.path)
        return {
            member.name: member.unit._replace(source=endings[member.path])
            for member in self._own
            if member.unit and member.path and not member.left_alone
        }

    def _recipes(self, units: dict[str, recipes.Unit]) -> Recipes:
        listed = [units[name] for name in sorted(units)]
        return Recipes(choice.chosen(), clang.version(), self._level, listed)
