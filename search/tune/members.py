"""The benchmarks of a run, with how the user's own build compiles each."""

import collections
import dataclasses
import fnmatch
import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from cgray.base.errors import UsageError
from cgray.base.terminal import encodable
from cgray.cc import carrying, compiler, database, recipes
from cgray.cc.application import stored_key
from cgray.cc.compilation import Compilation
from cgray.cc.translation import Translation, Untunable, translate
from cgray.datasets import find_sources
from cgray.evaluation.task import Limits
from cgray.programs.benchmark import Benchmark, OwnBuild
from cgray.programs.program import Program
from cgray.programs.source import LANGUAGES, Source
from cgray.toolchain import front_end, triples
from cgray.toolchain.clang import Level
from cgray.toolchain.command_line import Command, parse
from search.driver.programs import Compiling

_NATIVE = re.compile(r"(cc|c\+\+|gcc|g\+\+|clang|clang\+\+)(-[\d.]+)?")


class Terms(NamedTuple):
    """What all of a run's units are read with."""

    compiling: Compiling
    level: Level
    harmless: tuple[str, ...]
    limits: Limits

    @property
    def added(self) -> list[str]:
        return [*self.compiling.cross_flags, *shlex.split(self.compiling.copt)]


@dataclass
class Member:
    name: str
    origin: Source | Benchmark | database.Entry
    path: Path | None = None
    """None unless it is one C or C++ file of the user's."""
    own: Compilation | None = None
    """By the project's compiler. None means cgray's clang and headers."""
    left_alone: str = ""
    """Why it is not searched."""
    unit: recipes.Unit | None = None
    """How `cgray-cc` will know it, once it has been read."""
    flags: tuple[str, ...] = ()
    """All that clang gets."""
    stored_key: str = ""
    vetted: str | None = None
    code_bytes: int = 0
    own_build: OwnBuild | None = None
    own_bytes: int | None = None
    """From the project's compiler and flags."""
    own_small_bytes: int | None = None
    """The same, with -Os."""

    def translate(self, terms: Terms) -> Translation:
        entry, own = self.origin, self.own
        assert isinstance(entry, database.Entry)
        language = entry.command.language(entry.source, entry.compiler)
        assert language
        command, path = own.command if own else entry.command, entry.source.path
        carried = carrying.for_clang(own, terms.harmless) if own else []
        headers_from = own.compiler if own else None
        with terms.compiling.using_engine():
            return translate(command, path, language, headers_from, terms.added, carried)

    def read(self, terms: Terms) -> Program:
        if self.left_alone:
            raise Untunable(f"{self.name} is left alone: {self.left_alone}.")
        with front_end.limited(terms.limits.seconds, terms.limits.memory_mb):
            return dataclasses.replace(self._read(terms), own_build=self.own_build)

    def _read(self, terms: Terms) -> Program:
        compiling, added = terms.compiling, terms.added
        if isinstance(entry := self.origin, database.Entry):
            translation = self.translate(terms)
            program = compiling.read(Source(self.name, (translation.file,)), terms.level)
            self._identify(program, entry.command, translation.identity, added)
        else:
            program = compiling.read(entry, terms.level)
            if self.path:  # These flags stand for the build's own, so the build must give them.
                identity = recipes.shaping(program.units[0].flags)
                self._identify(program, parse(added, Path()), identity, [])
        return program

    def _identify(
        self, program: Program, command: Command, identity: list[str], added: list[str]
    ) -> None:
        read = program.units[0]
        assert self.path and read.language
        self.flags, self.stored_key = read.flags, stored_key(program)
        self.unit = recipes.Unit(
            name=self.name,
            source=self.path.name,
            language=read.language,
            compiler=compiler.portable_name(self.own.compiler) if self.own else None,
            level=command.level,
            flags=identity,
            copt=added,
            fingerprint=recipes.fingerprint(read.data, [*command.words("search"), *added]),
        )


def list_members(specs: Iterable[str | Benchmark], compiling: Compiling) -> Iterator[Member]:
    """Lazily, and each name once. A file that is built in several ways is `file`, `file#2`..."""
    seen: set[str] = set()
    ways: dict[Path, list[object]] = collections.defaultdict(list)
    for spec in dict.fromkeys(specs):
        if isinstance(spec, Benchmark):
            found: Iterable[Member] = [Member(spec.name, spec)]
        elif database.is_database(spec):
            found = _from_database(database.read(Path(spec).expanduser()), compiling, ways)
        else:
            found = (Member(x.name, x, _own_file(x)) for x in find_sources(spec))
        for member in found:
            if member.name not in seen:
                seen.add(member.name)
                yield member


def exclude(members: Sequence[Member], patterns: Sequence[str]) -> None:
    paths = [member.path.parent for member in members if member.path]
    root = os.path.commonpath(paths) if paths else ""
    for pattern in patterns:
        rule = re.compile("|".join(map(fnmatch.translate, [pattern, f"{Path(pattern)}/*"])))
        matched = False
        for member in members:
            names = [member.name]
            if member.path:
                names += [member.path.name, str(member.path), os.path.relpath(member.path, root)]
            if any(map(rule.match, names)):
                matched, member.left_alone = True, f"it matches exclude={pattern}"
        if not matched:
            raise UsageError(f"exclude={pattern} matches no unit. One is {members[0].name}.")


def distinct_endings(paths: Iterable[Path]) -> dict[Path, str]:
    """As much of the end of each path as tells it from the others."""
    unique = set(paths)
    counts = collections.Counter(x.parts[n:] for x in unique for n in range(len(x.parts)))

    def ending(path: Path) -> str:
        endings = (path.parts[-n:] for n in range(1, len(path.parts) + 1))
        return "/".join(next(x for x in endings if counts[x] == 1)).lstrip("/")

    return {path: ending(path) for path in unique}


def _own_file(source: Source) -> Path | None:
    if type(source) is not Source or len(source.files) != 1 or source.files[0].generate:
        return None
    path = source.files[0].path
    is_own = Path(encodable(str(path))) == Path(source.name) and LANGUAGES.get(path.suffix)
    return path.resolve() if is_own else None


def _from_database(
    entries: Sequence[database.Entry], compiling: Compiling, ways: dict[Path, list[object]]
) -> Iterator[Member]:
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
        member = Member(encodable(name) + f"#{number}" * (number > 1), entry, entry.path)
        if not language:
            is_assembly = entry.path.suffix.lower() in (".s", ".asm", ".sx")
            member.left_alone = "it is assembly" if is_assembly else "it is not C or C++ code"
        elif own := compiler.find(entry.compiler, command.directory):
            if _suits(own, command, compiling):
                found = Compilation(command, entry.source.path, language, own)
                member.own = found.with_plain_headers(precompiled)
        elif not (compiling.target or _NATIVE.fullmatch(Path(entry.compiler).name)):
            raise UsageError(
                f"{name} is built with {entry.compiler}, which is not installed. cgray needs to "
                "ask it for its target and headers, so put it on PATH."
            )
        elif entry.compiler not in missing:
            missing.add(entry.compiler)
            note = f"cgray: {entry.compiler} is not installed, so cgray's own headers are used."
            print(note, file=sys.stderr)
        yield member


def _suits(own: str, command: Command, compiling: Compiling) -> bool:
    """With `target=` for another processor, the project's compiler has nothing to tell."""
    if not compiling.target:
        return True
    theirs = compiler.defaults(own, "c", command.words("system", "code"), command.directory)
    return triples.Triple.parse(theirs.triple) == triples.chosen(compiling.cross_flags)


def without_copies(members: Iterable[Member]) -> Iterator[Member]:
    """Entries whose flags differ to no effect, as for a static and a shared library, are one."""
    seen = set()
    for member in members:
        if member.unit and not member.left_alone:
            if (key := repr(member.unit._replace(name=""))) in seen:
                continue
            seen.add(key)
        yield member
