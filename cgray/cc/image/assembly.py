"""From a captured link to an `Image`: giving each unit its role."""

import dataclasses
import functools
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cgray.base import threads
from cgray.base.errors import CgrayError, CompileError
from cgray.cc import own_gcc
from cgray.cc.image import fences, promises
from cgray.cc.image.capture import Captured
from cgray.cc.image.hazards import Hazards
from cgray.cc.image.scripts import Script
from cgray.cc.image.units import SourceUnit, Vetted
from cgray.checks.contract.outline import Outline
from cgray.compilers.image.linking import Linker
from cgray.programs.image import Image, ImageUnit, UnitText
from cgray.programs.link import is_for_lto
from cgray.toolchain.clang import Level

# Both compilers keep these with each function, or are done with them before they optimise.
_PER_UNIT = re.compile(
    r"--?(std=.*|ansi|param.*|pthread)|-f(no-)?(lto.*|fat-lto-objects|use-linker-plugin|builtin.*"
    r"|freestanding|hosted|exceptions|rtti|threadsafe-statics|use-cxa-atexit|permissive|common"
    r"|strict-(aliasing|overflow)|wrapv|delete-null-pointer-checks|(function|data)-sections|pi[ce]"
    r"|PI[CE]|visibility.*|gnu89-inline|(un)?signed-char|inline.*|tree-.*|omit-frame-pointer"
    r"|(asynchronous-)?unwind-tables|unroll-loops|jump-tables|math-errno|sized-deallocation)"
)


class Terms(NamedTuple):
    """The keys that decide what may be done with each unit."""

    compilers: Sequence[str] = ("gcc", "clang")
    exclude: Sequence[str] = ()
    harmless: Sequence[str] = ()
    unreadable: Mapping[str, str] = {}
    """The units that the search could not read, by their file's name, with the reasons."""
    vetted: Mapping[str, list[str]] = {}
    level: Level = "Oz"


class Assembly:
    def __init__(self, captured: Captured, terms: Terms) -> None:
        self._captured, self._terms, self._link = captured, terms, captured.link
        self._script = Script(captured.scripts)
        known = [
            SourceUnit(place, record, self._link.objects[place], terms.harmless, terms.level)
            for place, record in captured.records.items()
        ]
        for_lto = [unit for unit in known if is_for_lto(self._link.objects[unit.place])]
        codes = dict(threads.each(lambda unit: (unit.place, unit.code), for_lto))
        self._plain = Image(self._link, captured.built, without_lto=codes, level=terms.level)
        self.reference = Linker(self._plain).reference
        self._live = Counter[str]()
        for piece in self.reference.pieces:
            self._live[piece.file] += piece.size
        self.linked = {
            *self._live,
            *(x for files in self.reference.mentions.values() for x in files),
        }
        self.linked &= self._link.objects.keys()
        """The places of the project's objects that the link takes."""
        self.sources = [unit for unit in known if unit.place in self.linked]
        self.unmatched: list[str] = []
        """The values of `exclude` that fence off nothing."""
        self.unreadable: dict[str, str] = {}

    @property
    def vetted(self) -> Vetted:
        return {stamp: found for unit in self.sources for stamp, found in unit.vetted.items()}

    def image(self) -> Image:
        fixed, unused = self._fenced(), self._unused
        free = [x for x in self.sources if x.place not in fixed and x.place not in unused]
        limits = dict(zip(free, threads.each(self._limits, free), strict=True))
        fixed |= {unit.place: reason for unit, (reason, _) in limits.items() if reason}
        apart = {unit.place: reason for unit, (_, reason) in limits.items() if reason}
        free = [unit for unit in free if unit.place not in fixed]
        hazards = Hazards(self._outlines, free, self.reference, self._script)
        # Where the project's link discards nothing, the attribute alone keeps such a symbol.
        used = {x.place: x.marked_used() for x in free if not self._link.collects}
        marked = {x: f"it marks {min(names)} as used" for x, names in used.items() if names}
        apart = marked | hazards.kept_apart(self._link.words) | apart
        joined = [x for x in free if x.place not in apart]
        shared = self._commonest_flags(joined)
        for unit in joined:
            if other := sorted(set(_shared_flags(unit)) ^ set(shared)):
                has = "without" if other[0] in shared else "with"
                apart[unit.place] = f"it is built {has} {other[0]}, unlike most of the code"

        def describe(unit: SourceUnit) -> ImageUnit:
            name, place = os.path.relpath(unit.record.path), unit.place
            if place in unused and place not in fixed:
                return ImageUnit(name, place, "unused", "the link discards all of it")
            if reason := fixed.get(place) or (place in apart and unit.breaches_at_level()):
                return ImageUnit(name, place, "fixed", reason)
            text = unit.for_gcc(is_joined=place not in apart)
            if place in apart:
                return ImageUnit(name, place, "apart", apart[place], text, None, unit.is_small)
            wanted = "clang" in self._terms.compilers
            read = unit.for_clang(self._terms.vetted) if wanted else ""
            if hazards.throws and unit.lets_exceptions_pass:
                text, read = (
                    _with_exceptions(text),
                    read if isinstance(read, str) else _with_exceptions(read),
                )
            reason, other = (read, None) if isinstance(read, str) else ("", read)
            return ImageUnit(name, place, "joined", reason, text, other, unit.is_small)

        units = threads.each(describe, self.sources)
        kept = {name for names in (*used.values(), self._terms.exclude) for name in names}
        found = promises.promises(
            units, self._outlines, self.reference, self._script, self._link.words, kept
        )
        return dataclasses.replace(
            self._plain,
            units=tuple(units),
            promises=found,
            lto_flags=tuple(word for option in shared for word in option.split(" ", 1)),
            compilers=tuple(self._terms.compilers),
        )

    @functools.cached_property
    def _outlines(self) -> dict[str, Outline]:
        own = {unit.place: unit.outline for unit in self.sources}
        places = (place for place in self._link.objects if place in self.linked)
        return {place: own.get(place) or Outline(self._link.objects[place]) for place in places}

    def _fenced(self) -> dict[str, str]:
        """By place, why a unit must keep its object whatever its code is."""
        is_shrunk = self._terms.level == "Oz"
        found = fences.built_for_speed(self.sources, self._terms.harmless) if is_shrunk else {}
        for _, section, place, *_ in self.reference.pieces:
            is_plain = place in self._outlines and section not in self._outlines[place].named
            if is_plain and (pattern := self._script.naming_section(section)):
                found[place] = f"the linker script places {pattern} by name"
        entry = self.reference.file.entry
        for output, section, place, address, _ in (
            self.reference.pieces if self._script.words else ()
        ):
            is_first = address == entry == self.reference.loaded[output].address
            if is_first and place in self._outlines and section not in self._outlines[place].named:
                found[place] = f"only the order of the link puts its entry point first in {output}"
        for unit in self.sources:
            if pattern := self._script.naming_file(unit.place):
                found[unit.place] = f"the linker script places {pattern} by name"
            elif reason := self._terms.unreadable.get(unit.record.path.name):
                found[unit.place] = reason
        for pattern in self._terms.exclude:
            found |= (matched := fences.excluded(self.sources, pattern, self._captured.directory))
            self.unmatched += [pattern] * (not matched)
        return found

    @functools.cached_property
    def _unused(self) -> set[str]:
        """The units without which the link gives the same image."""
        idle = {x.place for x in self.sources if not (self._live[x.place] or x.outline.named)}
        flags = ["-Wl,--noinhibit-exec"] * bool(self._plain.without_lto)
        try:
            replaced = {**self._plain.without_lto, **dict.fromkeys(idle)}
            is_same = idle and self._link.run(replaced, (), flags).content == self.reference.content
        except CompileError:
            is_same = False
        return idle if is_same else set()

    def _limits(self, unit: SourceUnit) -> tuple[str, str]:
        if reason := unit.unreadable():
            self.unreadable[unit.record.path.name] = reason
            return reason, ""
        if str(found := own_gcc.find(unit.own)) != str(self._link.gcc):
            return f"it is compiled by {found}, which does not link the image", ""
        try:
            return unit.limits(self._terms.vetted)
        except CgrayError as error:
            return f"it does not compile on its own: {getattr(error, 'reason', error)}", ""

    def _commonest_flags(self, units: Sequence[SourceUnit]) -> tuple[str, ...]:
        weights, spelled = Counter[frozenset[str]](), {}
        for unit in units:
            weights[key := frozenset(_shared_flags(unit))] += self._live[unit.place] + 1
            spelled[key] = _shared_flags(unit)
        return spelled[weights.most_common(1)[0][0]] if units else ()


def _with_exceptions(text: UnitText) -> UnitText:
    """Or LTO would take the unit's calls never to throw, and drop its callers' handlers."""
    read = dataclasses.replace(text.read, flags=(*text.read.flags, "-fexceptions"))
    return dataclasses.replace(text, read=read)


def _shared_flags(unit: SourceUnit) -> tuple[str, ...]:
    """Those that hold for the whole of what LTO joins."""
    return tuple(x for x in unit.command.options("code") if not _PER_UNIT.fullmatch(x))
