"""A project's translation units, with how its own build compiles each."""

import collections
import dataclasses
import fnmatch
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cgray.base.errors import UsageError
from cgray.base.terminal import encodable
from cgray.cc import carrying, compiler, database, recipes
from cgray.cc.application import stored_key
from cgray.cc.compilation import Compilation
from cgray.cc.translation import Translation, Untunable, translate
from cgray.programs.benchmark import Benchmark, OwnBuild
from cgray.programs.program import Program
from cgray.programs.source import Source
from cgray.toolchain import front_end, triples
from cgray.toolchain.command_line import Command, parse
from search.driver.programs import Compiling, list_sources, own_file, sources_in
from search.driver.settings import Settings

_NATIVE = re.compile(r"(cc|c\+\+|gcc|g\+\+|clang|clang\+\+)(-[\d.]+)?")


@dataclass
class ProjectUnit:
    """One benchmark of a project's run. Reading and measuring it fill in the later fields."""

    name: str
    origin: Source | Benchmark | database.Entry
    path: Path | None = None
    """Its source, if that is one file of the user's."""
    own: Compilation | None = None
    """How the project's compiler builds it. None means cgray's clang and headers."""
    left_alone: str = ""
    """Why it is not searched."""
    record: recipes.Unit | None = None
    """Its line in `recipes.json`, by which `cgray-cc` will know it."""
    flags: tuple[str, ...] = ()
    """All the flags that clang gets."""
    stored_key: str = ""
    """Tells `cgray-cc` whether the stored winner was built from the text that it is given."""
    vetted: str | None = None
    """A hash of what the project's compiler saw, when the unit was found fit for clang."""
    code_bytes: int = 0
    """The machine code in clang's baseline."""
    own_build: OwnBuild | None = None
    own_bytes: int | None = None
    """The size of the object from the project's compiler and flags."""
    own_small_bytes: int | None = None
    """The same, with -Os."""

    def translate(self, settings: Settings) -> Translation:
        """The database's command for this unit, as clang must be given it."""
        entry, own = self.origin, self.own
        assert isinstance(entry, database.Entry)
        language = entry.command.language(entry.source, entry.compiler)
        assert language
        command, path = own.command if own else entry.command, entry.source.path
        carried = carrying.for_clang(own, settings.harmless) if own else []
        headers_from, added = own.compiler if own else None, settings.compiling.flags
        with settings.compiling.using_engine():
            return translate(command, path, language, headers_from, added, carried)

    def read(self, settings: Settings) -> Program:
        if self.left_alone:
            raise Untunable(f"{self.name} is left alone: {self.left_alone}.")
        compiling, level = settings.compiling, settings.goal.level
        with front_end.limited(settings.limits.seconds, settings.limits.memory_mb):
            if isinstance(origin := self.origin, database.Entry):
                translation = self.translate(settings)
                program = compiling.read(Source(self.name, (translation.file,)), level)
                self._identify(program, origin.command, translation.identity, compiling.flags)
            else:
                program = compiling.read(origin, level)
                if self.path:  # With no database, the build must give the flags of `copt` itself.
                    identity = recipes.shaping(program.units[0].flags)
                    self._identify(program, parse(compiling.flags, Path()), identity, [])
        return dataclasses.replace(program, own_build=self.own_build)

    def _identify(
        self, program: Program, command: Command, identity: list[str], added: list[str]
    ) -> None:
        read = program.units[0]
        assert self.path and read.language
        self.flags, self.stored_key = read.flags, stored_key(program)
        self.record = recipes.Unit(
            name=self.name,
            source=self.path.name,
            language=read.language,
            compiler=compiler.portable_name(self.own.compiler) if self.own else None,
            level=command.level,
            flags=identity,
            copt=added,
            fingerprint=recipes.fingerprint(read.data, [*command.words("search"), *added]),
        )


def list_units(settings: Settings) -> Iterator[ProjectUnit]:
    """A file that is built in several ways is named `file`, `file#2` and so on."""
    ways: dict[Path, list[object]] = collections.defaultdict(list)

    def units_in(spec: str | Benchmark) -> Iterator[ProjectUnit]:
        if isinstance(spec, str) and database.is_database(spec):
            return _from_database(database.read(Path(spec).expanduser()), settings.compiling, ways)
        return (ProjectUnit(x.name, x, own_file(x)) for x in sources_in(spec))

    return list_sources(settings.benchmark, units_in)


def exclude(units: Sequence[ProjectUnit], patterns: Sequence[str]) -> None:
    """Leave alone the units that match a pattern. A pattern that matches none is a mistake."""
    paths = [unit.path.parent for unit in units if unit.path]
    root = os.path.commonpath(paths) if paths else ""
    for pattern in patterns:
        rule = re.compile("|".join(map(fnmatch.translate, [pattern, f"{Path(pattern)}/*"])))
        matched = False
        for unit in units:
            names = [unit.name]
            if unit.path:
                names += [unit.path.name, str(unit.path), os.path.relpath(unit.path, root)]
            if any(map(rule.match, names)):
                matched, unit.left_alone = True, f"it matches exclude={pattern}"
        if not matched:
            raise UsageError(f"exclude={pattern} matches no unit. One is {units[0].name}.")


def distinct_endings(paths: Iterable[Path]) -> dict[Path, str]:
    """The shortest ending of each path that tells it from the others."""
    unique = set(paths)
    counts = collections.Counter(x.parts[n:] for x in unique for n in range(len(x.parts)))

    def ending(path: Path) -> str:
        endings = (path.parts[-n:] for n in range(1, len(path.parts) + 1))
        return "/".join(next(x for x in endings if counts[x] == 1)).lstrip("/")

    return {path: ending(path) for path in unique}


def _from_database(
    entries: Sequence[database.Entry], compiling: Compiling, ways: dict[Path, list[object]]
) -> Iterator[ProjectUnit]:
    here, missing = Path.cwd(), set()
    precompiled = {
        os.path.normpath(entry.command.directory / output): entry.path
        for entry in entries
        for output in entry.command.values("-o")
        if output.endswith((".gch", ".pch"))
    }
    for entry in entries:
        command, language = entry.command, entry.command.language(entry.source, entry.compiler)
        shaping = command.words("level", "search", "system", "code")
        way = entry.compiler, command.directory, shaping, bool(command.words("listing"))
        if way in ways[entry.path]:
            continue
        ways[entry.path].append(way)
        name = str(entry.path.relative_to(here) if entry.path.is_relative_to(here) else entry.path)
        number = len(ways[entry.path])
        unit = ProjectUnit(encodable(name) + f"#{number}" * (number > 1), entry, entry.path)
        if not language:
            is_assembly = entry.path.suffix.lower() in (".s", ".asm", ".sx")
            unit.left_alone = "it is assembly" if is_assembly else "it is not C or C++ code"
        elif own := compiler.find(entry.compiler, command.directory):
            if _has_same_target(own, command, compiling):
                found = Compilation(command, entry.source.path, language, own)
                unit.own = found.with_plain_headers(precompiled)
        elif not (compiling.target or _NATIVE.fullmatch(Path(entry.compiler).name)):
            raise UsageError(
                f"{name} is built with {entry.compiler}, which is not installed. cgray needs to "
                "ask it for its target and headers, so put it on PATH."
            )
        elif entry.compiler not in missing:
            missing.add(entry.compiler)
            note = f"cgray: {entry.compiler} is not installed, so cgray's own headers are used."
            print(note, file=sys.stderr)
        yield unit


def _has_same_target(own: str, command: Command, compiling: Compiling) -> bool:
    """Whether the project's compiler builds for `target=`. If not, its defaults don't apply."""
    if not compiling.target:
        return True
    theirs = compiler.defaults(own, "c", command.words("system", "code"), command.directory)
    return triples.Triple.parse(theirs.triple) == triples.chosen(compiling.cross_flags)


def without_copies(units: Iterable[ProjectUnit]) -> Iterator[ProjectUnit]:
    """Drop units whose flags differ to no effect, as for a static and a shared library."""
    seen = set()
    for unit in units:
        if unit.record and not unit.left_alone:
            if (key := repr(unit.record._replace(name=""))) in seen:
                continue
            seen.add(key)
        yield unit
