"""An object's symbols, sections and references, in terms that hold from one compiler to another."""

import bisect
import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cgray.toolchain import elf
from cgray.toolchain.elf import Elf, Relocation, Section, Symbol

# Compilers differ in these refinements of the standard sections, and linker scripts join them.
_STANDARD = re.compile(
    r"(\.(?:text|[slt]?(?:rodata|data|bss)))"
    r"(?:\.(?:startup|unlikely|hot|exit|split|rel\.ro\.local|rel\.ro|rel\.local|rel)(?![^.]))?"
    r"(?:\.(.*?))??(?:\.(?:str\d+\.\d+|cst\d+))?"
)
_BOOKKEEPING = re.compile(
    r"|\*(ABS|COM)\*|\.(eh_frame|sframe|gcc_except_table|init_array(?!\.)|group|comment|symtab|strtab"
    r"|shstrtab|z?debug|rela?\.|llvm[._]|note\.(GNU-|gnu\.property)|ARM\.(exidx|extab|attributes)"
    r"|riscv\.attributes|gnu\.(attributes|build|lto_)|GCC\.command).*|note\.GNU-stack"
)


class Use(NamedTuple):
    """One relocation in code."""

    section: Section
    function: str
    """The function that holds it, or empty for bare assembly."""
    target: Symbol


class Outline:
    def __init__(self, code: bytes) -> None:
        self.file = Elf(code)
        symbols = [x for x in self.file.symbols if x.name and x.kind not in (elf.FILE, elf.SECTION)]
        self.defined = {x.name: x for x in symbols if x.section}
        self.exported = {name: x for name, x in self.defined.items() if x.binding != elf.LOCAL}
        self.imported = {x.name: x for x in symbols if not x.section}
        self._with_functions = {
            x.section.number for x in symbols if x.section and x.kind == elf.FUNCTION
        }
        self.named = {x.name: x for x in self.file.sections if self._is_named(x)}
        """The sections that the source chose, and not the compiler."""
        self.has_constructors = any(x.name.startswith(".init_array") for x in self.file.sections)

    def is_code(self, section: Section) -> bool:
        """A function that is to run from RAM may be put in `.data`, which is not marked as code."""
        return bool(section.flags & elf.EXECUTABLE) or section.number in self._with_functions

    def place(self, section: Section) -> str:
        """The name by which a linker script would know a section."""
        standard = section.name not in self.named and _STANDARD.fullmatch(section.name)
        return ".".join(filter(None, standard.groups())) if standard else section.name

    def kind(self, section: Section) -> str:
        """Like `place`, without the symbol's name that `-fdata-sections` and its like add."""
        standard = section.name not in self.named and _STANDARD.fullmatch(section.name)
        return standard[1] if standard else section.name

    def members(self, section: Section) -> list[Symbol]:
        """Its functions and variables, in order."""
        return self._members.get(section.number, [])

    def content(self, section: Section, start: int, size: int) -> tuple[bytes, list[int]]:
        """Bytes with their addresses blanked, and where those addresses are."""
        data, offsets = (
            bytearray(section.data[start : start + size]),
            self._relocated[section.number],
        )
        first, end = (bisect.bisect_left(offsets, x) for x in (start, start + size))
        for offset in offsets[first:end]:
            data[offset - start : offset - start + 4] = bytes(4)
        return bytes(data).rstrip(b"\0"), [offset - start for offset in offsets[first:end]]

    @functools.cached_property
    def references(self) -> list[Use]:
        return list(self._references())

    @functools.cached_property
    def callees(self) -> dict[str, set[str]]:
        """What each function refers to. A clone counts as its original."""
        found = defaultdict(set)
        for use in self.references:
            found[source_name(use.function)].add(source_name(use.target.name))
        aliases = defaultdict(list)
        for name, symbol in self.defined.items():
            if symbol.section and symbol.kind == elf.FUNCTION:
                aliases[symbol.section.number, symbol.offset].append(source_name(name))
        for names in aliases.values():
            found |= dict.fromkeys(names, set().union(*(found[name] for name in names)))
        return {name: targets - {""} for name, targets in found.items()}

    def reached(self, functions: Iterable[str]) -> set[str]:
        """All that these refer to, directly or not."""
        reached: set[str] = set()
        pending = list(functions)
        while pending:
            new = self.callees.get(pending.pop(), set()) - reached
            reached |= new
            pending += new
        return reached

    @functools.cached_property
    def used(self) -> frozenset[str]:
        """The symbols that code or data refers to by name."""
        return frozenset(relocation.symbol.name for relocation in self.file.relocations)

    def _is_named(self, section: Section) -> bool:
        if not (standard := _STANDARD.fullmatch(section.name)):
            return not _BOOKKEEPING.fullmatch(section.name)
        if standard[1] != ".text" and self.is_code(section):
            return True
        owner = standard[2]
        return bool(owner) and owner not in self.defined and not owner.startswith(".L")

    @functools.cached_property
    def _members(self) -> dict[int, list[Symbol]]:
        found = defaultdict(list)
        for symbol in sorted(self.defined.values(), key=lambda x: (x.offset, x.name)):
            if symbol.section and (symbol.kind != elf.NOTYPE or symbol.binding != elf.LOCAL):
                found[symbol.section.number].append(symbol)
        return found

    @functools.cached_property
    def _relocated(self) -> dict[int, list[int]]:
        found = defaultdict(list)
        for relocation in sorted(self.file.relocations, key=lambda x: x.offset):
            found[relocation.section.number].append(relocation.offset)
        return found

    def _references(self) -> Iterator[Use]:
        for relocation in self.file.relocations:
            section, symbol = relocation.section, relocation.symbol
            if self.is_code(section) and (symbol.name or symbol.section):
                holder = self._holder(section, relocation.offset)
                yield Use(section, holder.name if holder else "", self._target(relocation))

    def _target(self, relocation: Relocation) -> Symbol:
        """An assembler may name a local function as an offset in its section."""
        symbol = relocation.symbol
        if symbol.kind == elf.SECTION and symbol.section and relocation.addend is not None:
            after = 4 * (self.file.machine == elf.X86_64)  # Offsets count from the operand's end.
            return self._holder(symbol.section, relocation.addend + after) or symbol
        return symbol

    def _holder(self, section: Section, offset: int) -> Symbol | None:
        members = self.members(section)
        place = bisect.bisect_right(members, offset, key=lambda symbol: symbol.offset)
        return members[place - 1] if place else None


def source_name(symbol: str) -> str:
    """Without the suffix of a clone, such as `.part.0` or `.cold`."""
    return symbol.partition(".")[0]
