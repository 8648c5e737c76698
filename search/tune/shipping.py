"""Choosing what `cgray-cc` makes of each unit, checking the choice, and recording it."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from cgray.base import choice
from cgray.base.files import digest
from cgray.cc import database, recipes
from cgray.cc.recipes import Recipes, Unit
from cgray.compilers.registry import stored_benchmark
from cgray.toolchain import clang
from search.driver.settings import Settings
from search.results.winners import Row, leaders
from search.store import schema
from search.store.writer import RunWriter
from search.tune import measuring, rejections, unit_table
from search.tune.checking import FAILED, Findings, ProjectCheck
from search.tune.rehearsal import rehearse
from search.tune.units import ProjectUnit, UnitSearch, distinct_endings
from search.tune.with_clang import SMALL

UNMATCHED = "the check's build does not match the database, as "

_COLUMNS = ("ratio", "recipe", "compiler", "baseline_bytes", "best_bytes", "object_file")


class _Way(NamedTuple):
    """A way to build a unit, and the search that found it."""

    search: UnitSearch
    record: Unit


def best_rows(results: Sequence[Row]) -> dict[str, Row]:
    """The leading result of each benchmark."""
    frame = pd.DataFrame(results, columns=["benchmark", "ratio", "recipe"])
    return {results[x]["benchmark"]: results[x] for x in leaders(frame).index} if results else {}


def untuned_recipes(own: Sequence[ProjectUnit], settings: Settings) -> Recipes:
    """With a record for each of the user's units that is searched."""
    endings = distinct_endings(unit.path for unit in own if unit.path)
    listed = [
        first.record._replace(source=endings[unit.path], vetted=first.vetted)
        for unit in sorted(own, key=lambda x: x.name)
        for first in unit.active[:1]
        if first.record and unit.path
    ]
    sources = {record.source for record in listed}
    other_ways = {
        (endings[x.path], recipes.signature(x.origin.command))
        for x in own
        if x.left_alone and x.path and endings[x.path] in sources
        if isinstance(x.origin, database.Entry)
    }
    known = Recipes(choice.chosen(), clang.version(), settings.goal.level, listed)
    return known._replace(harmless=settings.harmless, left_alone=sorted(other_ways))


class Shipment:
    def __init__(
        self,
        own: Sequence[ProjectUnit],
        settings: Settings,
        writer: RunWriter,
        *,
        is_measured: bool,
    ) -> None:
        self._own, self._settings, self._writer = own, settings, writer
        self._is_measured, self._path = is_measured, writer.folder / recipes.FILE_NAME
        self._untuned = untuned_recipes(own, settings)
        self._plain = {record.name: record for record in self._untuned.units}
        self._best = best_rows(rejections.with_rejected(writer, *_COLUMNS))
        self._chosen: dict[str, _Way] = {}
        self._notes: dict[str, str] = {}
        """Why a unit's smallest winner is not shipped."""
        self._failed: set[str] = set()
        """The searches whose winners a check has rejected."""

    def ship(self, checker: ProjectCheck | None) -> None:
        if not (self._plain or (self._is_measured and self._own)):
            return
        searched = [unit for unit in self._own if unit.name in self._plain]
        if not checker:  # Only a check can clear a winner that a check rejected.
            self._failed = {row["benchmark"] for row in rejections.still_rejected(self._writer)}
        self._choose(searched)
        findings = self._check(checker, searched) if checker else None
        self._recipes().write(self._path)
        if self._is_measured:
            best = best_rows(self._writer.results.read(*_COLUMNS))
            shipped = {name: way.record for name, way in self._chosen.items()}
            unit_table.write(self._writer.folder, self._own, shipped, best, findings, self._notes)

    def _check(self, checker: ProjectCheck, searched: Sequence[ProjectUnit]) -> Findings:
        """A unit whose winner fails gets the other compiler's, which is then checked too."""
        while True:
            findings = checker.judge(self._recipes())
            tried = {way.search.name: way.record for way in self._chosen.values()}
            rejections.record(self._writer, tried, findings)
            fallen = findings.dropped | {x: UNMATCHED + y for x, y in findings.unused.items()}
            self._notes |= fallen
            self._failed |= {self._chosen.pop(name).search.name for name in fallen}
            again = [x for x in searched if fallen.get(x.name) == FAILED]
            self._choose(again)
            if not any(unit.name in self._chosen for unit in again):
                return findings

    def _recipes(self) -> Recipes:
        chosen = {name: way.record for name, way in self._chosen.items()}
        return self._untuned._replace(units=list((self._plain | chosen).values()))

    def _choose(self, units: Sequence[ProjectUnit]) -> None:
        ways = measuring.in_parallel(self._smallest, units, self._settings)
        self._chosen |= {way.record.name: way for way in ways if way}

    def _smallest(self, unit: ProjectUnit) -> _Way | None:
        """The best way that `cgray-cc` can apply, if that beats the plain build."""
        if any(x.name in self._failed for x in unit.active):
            self._notes.setdefault(unit.name, FAILED)
        # On a tie the project's own compiler wins, and it comes last.
        left = [x for x in reversed(unit.active) if x.name not in self._failed]
        ways = [_Way(search, record) for search in left for record in self._records(search)]
        limit = unit.own_bytes if self._settings.goal.screened_by == "size" else None
        for way in sorted(ways, key=lambda x: x.record.size or 0):
            if not self._is_measured:
                return way
            if limit and (way.record.size or 0) >= limit:
                break
            size = rehearse(unit, way.record, self._settings, self._untuned, self._path)
            if isinstance(size, str):
                self._notes.setdefault(unit.name, size)
            elif not limit or size < limit:
                return way._replace(record=way.record._replace(size=size))
        return None

    def _records(self, search: UnitSearch) -> list[Unit]:
        unit, goal, folder = search.unit, self._settings.goal, self._writer.folder
        if not (search.record and (best := self._best.get(search.name))):
            return []
        if goal.objective.noisy and best["ratio"] <= 1:  # Its baseline may not be the plain build.
            return []
        record = search.record._replace(source=self._plain[unit.name].source, vetted=search.vetted)
        found = record._replace(recipe=json.loads(best["recipe"]), size=best["best_bytes"])
        # The stored object is reused only if it had the same flags, which an older run's may not.
        settings = (folder / best["object_file"]).with_name(schema.BENCHMARK_SETTINGS).read_text()
        if stored_benchmark(settings, b"").flags == search.flags:
            code = (folder / best["object_file"]).read_bytes()
            stored = {"file": best["object_file"], "object": digest(code)}
            found = found._replace(stored=stored | {"text": search.stored_key})
        # Clang's winner may lose to the project's -Os, which is GCC's baseline if that is searched.
        # Only the size of that build is measured.
        is_for_size = goal.screened_by == "size" and goal.at_most.keys() <= {"size"}
        if not (is_for_size and unit.own_small_bytes) or record.gcc or len(unit.searches) > 1:
            return [found]
        return [record._replace(compiler_flags=[SMALL], size=unit.own_small_bytes), found]
