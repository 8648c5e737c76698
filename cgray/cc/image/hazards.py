"""The objects that must take no part in LTO, because of what the rest of the link does.

Without LTO a call into another unit is a barrier, and much firmware relies on that unawares.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from cgray.cc.image.promises import CONSTRUCTORS
from cgray.cc.image.scripts import Script
from cgray.cc.image.units import SourceUnit
from cgray.checks.contract.outline import Outline, source_name
from cgray.programs.link import file_of, shown
from cgray.toolchain import elf
from cgray.toolchain.link_map import Linked

Reasons = Iterator[tuple[str, str]]
"""Objects' places, each with a reason."""

_WRAPPED = re.compile(r"-wrap[=, ](?:-Xlinker |-Wl,)?([\w$.]+)")
_ENABLES_FPU = re.compile(r"CPACR\s*\|?=|0x[eE]000[eE][dD]88")
# A handler, the driver that it calls, and that driver's callback.
_HANDLER_DEPTH = 3
_SCALAR_BYTES = 8


class Hazards:
    def __init__(
        self,
        outlines: Mapping[str, Outline],
        units: Sequence[SourceUnit],
        reference: Linked,
        script: Script,
    ) -> None:
        """`outlines` has the project's linked objects, and `units` those that may change."""
        self._outlines, self._units = outlines, {unit.place: unit for unit in units}
        self._reference, self._script = reference, script
        self._entries = {x.name for x in reference.symbols if x.offset == reference.file.entry}

    @property
    def throws(self) -> bool:
        return bool({"__cxa_throw", "__gxx_personality_v0"} & self._reference.mentions.keys())

    def kept_apart(self, words: Sequence[str]) -> dict[str, str]:
        """`words` is the link's command."""
        kinds = [self._bindings(words), self._new_sections(), self._orders(), self._start_up()]
        kinds += [self._shared_with_handlers(), self._unwinding()]
        return dict(reversed([found for kind in kinds for found in kind]))

    def _bindings(self, words: Sequence[str]) -> Reasons:
        wrapped, weak = set(_WRAPPED.findall(" ".join(words))), defaultdict(list)
        for place, outline in self._outlines.items():
            yield from ((place, f"it has the section {x}") for x in sorted(outline.named)[:1])
            for name, symbol in outline.exported.items():
                assert symbol.section
                if symbol.binding == elf.WEAK and not symbol.section.flags & elf.GROUPED:
                    weak[name].append(place)
                if (real := name.removeprefix("__wrap_")) in wrapped:
                    yield place, f"the link wraps {real}"
        for name, places in weak.items():
            for member in self._overriding_members(name):
                yield from ((x, f"{shown(member)} overrides its weak {name}") for x in places)
            if len(places) > 1:
                yield from ((x, f"another object also has a weak {name}") for x in places)

    def _overriding_members(self, name: str) -> Iterator[str]:
        """LTO may inline the weak definition before the linker takes such a member."""
        for place in self._outlines.keys() & self._reference.mentions.get(name, ()):
            symbol = self._outlines[place].exported.get(name)
            if symbol and symbol.binding == elf.GLOBAL and file_of(place) != place:
                yield place

    def _new_sections(self) -> Reasons:
        """A section of its own would give a symbol a name that the script singles out."""
        for place in self._units if self._script.words else ():
            outline = self._outlines[place]
            for name, symbol in outline.defined.items():
                assert symbol.section
                section = f"{outline.kind(symbol.section)}.{name}"
                if symbol.kind and (pattern := self._script.naming_section(section)):
                    yield place, f"the linker script's {pattern} could take {name}"

    def _orders(self) -> Reasons:
        runs = Counter(
            place
            for place, outline in self._outlines.items()
            for use in outline.file.relocations
            if CONSTRUCTORS.fullmatch(use.section.name)
        )
        if runs.total() > 1:
            yield from ((x, "LTO could change the order of its constructors") for x in runs)

    def _start_up(self) -> Reasons:
        """Code that is inlined into it could use memory, or the FPU, before that is ready."""
        for place, unit in self._units.items():
            outline = self._outlines[place]
            if "main" in outline.imported or self._entries & outline.exported.keys():
                yield place, "it is start-up code"
            for name in sorted(self._script.identifiers & outline.imported.keys()):
                if not any(name in other.exported for other in self._outlines.values()):
                    yield place, f"it uses {name}, which the linker script sets"
            if "__ARM_FP" in unit.own.defaults.macros and _ENABLES_FPU.search(unit.project_code):
                yield place, "it switches the FPU on"
                functions = {x for x, y in outline.exported.items() if y.kind == elf.FUNCTION}
                yield from self._users(functions, "it may call the code that switches the FPU on")

    def _shared_with_handlers(self) -> Reasons:
        """A loop that waits on such a variable through a call never ends once that is inlined."""
        for place, symbol in self._near_handlers():
            name, unit = source_name(symbol.name), self._units.get(place)
            if symbol.kind == elf.OBJECT and unit and not unit.is_volatile(name):
                reason = f"an interrupt handler may change {name}, which is not volatile"
                yield place, reason
                yield from self._users({symbol.name} if symbol.binding else set(), reason)

    def _near_handlers(self) -> list[tuple[str, elf.Symbol]]:
        """The functions and small variables that a few calls lead to from a vector table."""
        tables = (
            (place, use.symbol)
            for place, outline in self._outlines.items()
            for use in outline.file.relocations
            if use.section.name in outline.named and not CONSTRUCTORS.fullmatch(use.section.name)
            if not any(x.kind == elf.FUNCTION for x in outline.members(use.section))
        )
        resets = {x for x, outline in self._outlines.items() if "main" in outline.imported}
        found = {(x, y.name): (x, y) for each in tables for x, y in self._definitions(*each)}
        layer = [
            (place, symbol)
            for place, symbol in found.values()
            if symbol.kind == elf.FUNCTION
            and symbol.name not in self._entries
            and not (place in resets and "main" in self._outlines[place].reached([symbol.name]))
        ]
        found, uses = {}, defaultdict(list)
        for place, outline in self._outlines.items() if layer else ():
            for use in outline.references:
                uses[place, use.function].append(use.target)
        for _ in range(_HANDLER_DEPTH):
            targets = ((place, x) for place, symbol in layer for x in uses[place, symbol.name])
            new = {(x, y.name): (x, y) for each in targets for x, y in self._definitions(*each)}
            layer = [each for key, each in new.items() if key not in found]
            found |= new
        return list(found.values())

    def _definitions(self, place: str, target: elf.Symbol) -> Iterator[tuple[str, elf.Symbol]]:
        """What a reference may stand for. A local one may name only a section, or its anchor."""
        if target.binding:
            files = self._outlines.keys() & self._reference.mentions.get(target.name, ())
            found = [
                (x, y) for x in sorted(files) if (y := self._outlines[x].exported.get(target.name))
            ]
        elif target.section and target.kind not in (elf.FUNCTION, elf.OBJECT):
            members = self._outlines[place].members(target.section)
            found = [(place, x) for x in members if x.kind == elf.OBJECT or len(members) == 1]
        else:
            found = [(place, target)]
        for home, symbol in found:
            is_variable = symbol.section and symbol.section.flags & elf.WRITABLE
            if symbol.kind == elf.FUNCTION or (is_variable and symbol.size <= _SCALAR_BYTES):
                yield home, symbol

    def _unwinding(self) -> Reasons:
        """LTO takes such a unit never to throw, though an exception may pass through it."""
        for place, unit in self._units.items() if self.throws else ():
            if unit.record.language == "c++" and unit.lets_exceptions_pass:
                yield place, "it is built without exceptions, which other units may throw"

    def _users(self, names: set[str], reason: str) -> Reasons:
        users = (x for x, outline in self._outlines.items() if names & outline.imported.keys())
        return ((place, reason) for place in users)
