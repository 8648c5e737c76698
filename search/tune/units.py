"""A project's translation units, with how its own build compiles each."""

import collections
import dataclasses
import fnmatch
import os
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cgray.base.errors import CompileError, UsageError
from cgray.base.terminal import encodable
from cgray.cc import compiler, database, flags, recipes
from cgray.cc.builder import stored_key
from cgray.cc.compilation import Compilation
from cgray.checks.emulation.check import EmulationCheck
from cgray.checks.emulation.material import witness_for
from cgray.compilers.artifact import Artifact
from cgray.compilers.recipe import Recipe
from cgray.programs.benchmark import Benchmark, OwnBuild
from cgray.programs.program import Program
from cgray.programs.source import Source
from cgray.toolchain import clang, front_end, triples, zig
from cgray.toolchain.command_line import Command, parse
from cgray.toolchain.objects import sizes
from search.driver.programs import Compiling, list_sources, own_file, sources_in
from search.driver.settings import Settings

_NATIVE = re.compile(r"(cc|c\+\+|gcc|g\+\+|clang|clang\+\+)(-[\d.]+)?")


@dataclass
class ProjectUnit:
    """One way in which the project builds a file. Measuring it fills in the later fields."""

    name: str
    origin: Source | Benchmark | database.Entry
    path: Path | None = None
    """Its source, if that is one file of the user's."""
    own: Compilation | None = None
    """How the project's compiler builds it. None means that no usable one is known."""
    left_alone: str = ""
    """Why it is not searched."""
    searches: "list[UnitSearch]" = field(default_factory=list)
    """One for each compiler that `compiler=` lets it try."""
    own_build: OwnBuild | None = None
    own_bytes: int | None = None
    """The size of the object from the project's compiler and flags."""
    own_small_bytes: int | None = None
    """The same, with -Os."""

    @property
    def active(self) -> "list[UnitSearch]":
        return [] if self.left_alone else [x for x in self.searches if not x.refusals]

    @property
    def code_bytes(self) -> int:
        return next((x.code_bytes for x in self.active), 0)

    def reference(self, harmless: Sequence[str]) -> OwnBuild:
        """The plain build's object. `CompileError` here is the project's own mistake."""
        if not self.own_build:
            assert self.own
            self.own_build = OwnBuild(self.own.object(), flags.provided(harmless))
            self.own_bytes = self.own_small_bytes = sizes(self.own_build.code).total
        return self.own_build


@dataclass(eq=False)
class UnitSearch(ABC):
    """One compiler's search of a unit. Reading and measuring it fill in the later fields."""

    unit: ProjectUnit = field(repr=False)
    name: str
    """Its benchmark's name in the run."""
    refusals: Sequence[str] = ()
    """Why this compiler may not tune the unit."""
    record: recipes.Unit | None = None
    """The unit's line in `recipes.json`, by which `cgray-cc` will know it."""
    flags: tuple[str, ...] = ()
    """All that the compiler gets."""
    stored_key: str = ""
    """Tells `cgray-cc` whether the stored winner was built from the text that it is given."""
    vetted: str | None = None
    """A hash of what the project's compiler saw, when the unit was found fit to tune."""
    code_bytes: int = 0
    """The machine code in the baseline."""
    _dated: Program | None = None

    def read(self, settings: Settings) -> Program:
        if not (program := self._dated):
            with front_end.limited(settings.limits.seconds, settings.limits.memory_mb):
                program, self.record = self._read(settings)
            read = program.units[0]
            self.flags, self.stored_key = read.flags, stored_key(program)
            # A source that uses `__TIME__` would otherwise change between two rounds.
            self._dated = program if self.record and recipes.holds_time(read.data) else None
        own = self.unit.own_build
        if own and self._dated:  # The two builds would differ in their strings.
            own = OwnBuild(own.code, own.provided)
        return dataclasses.replace(program, own_build=own)

    def differences(self, settings: Settings, baseline: bytes) -> list[str]:
        """How this compiler's baseline differs from the project's object, in the emulator."""
        own, program = self.unit.own, self.read(settings)
        if self._dated or not (own and settings.goal.compares):
            return []
        reference = self.unit.reference(settings.harmless)
        if not reference.typed:
            try:
                typed = own.object("-g")
            except (CompileError, zig.TookTooLong):
                return []
            source = program.units[0].data
            witness = witness_for(typed, lambda added: own.object(*added), own.flags, source)
            self.unit.own_build = dataclasses.replace(reference, typed=typed, witness=witness)
        check = EmulationCheck(quick=True)
        check.start(built := Artifact(self.read(settings).compile(), Recipe(), b"", baseline, {}))
        return [verdict.note] if (verdict := check.check(built)).failed else []

    @abstractmethod
    def measure(self, settings: Settings) -> list[str]:
        """Fill in the sizes, and return every reason why this compiler may not tune the unit."""

    @abstractmethod
    def _read(self, settings: Settings) -> tuple[Program, recipes.Unit | None]:
        """The record is None for what is no file of the user's."""

    def _record(
        self, program: Program, command: Command, identity: list[str], added: list[str]
    ) -> recipes.Unit:
        unit, read = self.unit, program.units[0]
        assert unit.path and read.language
        return recipes.Unit(
            name=unit.name,
            source=unit.path.name,
            language=read.language,
            compiler=compiler.portable_name(unit.own.compiler) if unit.own else None,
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
        return (_plain_unit(x, settings.compiling) for x in sources_in(spec))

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


def _plain_unit(source: Source | Benchmark, compiling: Compiling) -> ProjectUnit:
    """A named GCC and a level in `copt` say how a file is built, as a database would."""
    unit = ProjectUnit(source.name, source, own_file(source))
    if unit.path and compiling.gcc and compiling.own_level:
        assert isinstance(source, Source)
        path = str(source.files[0].path)
        command = parse([*compiling.flags, "-c", clang.as_argument(Path(path))], Path.cwd())
        language = command.language(list(command.inputs())[-1], compiling.gcc.name)
        assert language
        unit.own = Compilation(command, path, language, compiling.gcc.path)
    return unit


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
        if records := [x.record._replace(name="") for x in unit.active if x.record]:
            if (key := repr(records)) in seen:
                continue
            seen.add(key)
        yield unit
