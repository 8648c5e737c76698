"""The sections, symbols and relocations of an ELF file.

Each run of `cgray-cc` reads objects, and importing pyelftools would take longer than all of this.
"""

import functools
import struct
from typing import NamedTuple

WRITABLE, ALLOCATED, EXECUTABLE, GROUPED, EXCLUDED = 1, 2, 4, 0x200, 0x80000000
SYMTAB, RELA, NOTE, NOBITS, REL, DYNSYM, GROUP, SYMTAB_SHNDX = 2, 4, 7, 8, 9, 11, 17, 18
LOCAL, GLOBAL, WEAK, UNIQUE = 0, 1, 2, 10
NOTYPE, OBJECT, FUNCTION, SECTION, FILE = range(5)
X86_64, ARM = 62, 40

_RESERVED, _ESCAPE = 0xFF00, 0xFFFF
_PSEUDO_SECTIONS = {0xFFF1: "*ABS*", 0xFFF2: "*COM*"}


class Section(NamedTuple):
    name: str
    kind: int
    flags: int
    size: int
    alignment: int
    data: bytes
    link: int = 0
    info: int = 0
    number: int = -1
    address: int = 0


class Symbol(NamedTuple):
    name: str
    binding: int
    kind: int
    visibility: int
    section: Section | None
    """None if the symbol is undefined."""
    offset: int
    size: int


class Relocation(NamedTuple):
    section: Section
    offset: int
    kind: int
    symbol: Symbol
    addend: int | None
    """None where the section's own bytes hold it."""


def is_elf(binary: bytes) -> bool:
    return binary.startswith(b"\x7fELF")


class Elf:
    def __init__(self, binary: bytes) -> None:
        self._binary = binary
        self.order = "<" if binary[5] == 1 else ">"
        self.is_wide = binary[4] == 2
        header = "18xH20xQ12xHH" if self.is_wide else "18xH12xI12xHH"
        self.machine, self._table, count, names = self._layout(header).unpack_from(binary)
        self._entry = self._layout("IIQQQQIIQQ" if self.is_wide else "10I")
        if self._table:  # The first section holds a count or an index too large for the header.
            first = self._entry.unpack_from(binary, self._table)
            count, names = count or first[5], first[6] if names == _ESCAPE else names
        end = self._table + count * self._entry.size
        rows = list(self._entry.iter_unpack(binary[self._table : end]))
        self.sections: list[Section] = []
        for number, (name, kind, flags, at, start, size, link, info, align, _) in enumerate(rows):
            title = _text(binary, rows[names][4] + name)
            data = b"" if kind == NOBITS else binary[start : start + size]
            section = Section(title, kind, flags, size, align, data, link, info, number, at)
            self.sections.append(section)

    @property
    def entry(self) -> int:
        address = self._layout("24xQ" if self.is_wide else "24xI").unpack_from(self._binary)[0]
        return address & ~1 if self.machine == ARM else address

    @functools.cached_property
    def symbols(self) -> list[Symbol]:
        return self._symbols_in(SYMTAB)

    @property
    def dynamic_symbols(self) -> list[Symbol]:
        return self._symbols_in(DYNSYM)

    def _symbols_in(self, kind: int) -> list[Symbol]:
        if not (table := self._first(kind)):
            return []
        names, extended, found = self.sections[table.link].data, self._first(SYMTAB_SHNDX), []
        rows = self._layout("IBBHQQ" if self.is_wide else "IIIBBH").iter_unpack(table.data)
        for place, (name, *rest) in enumerate(rows):
            info, other, number, offset, size = rest if self.is_wide else rest[2:] + rest[:2]
            if number == _ESCAPE and extended:
                section = self.sections[self._layout("I").unpack_from(extended.data, 4 * place)[0]]
            elif number >= _RESERVED:
                section = Section(_PSEUDO_SECTIONS.get(number, "*COM*"), NOBITS, 0, 0, 0, b"")
            else:
                section = self.sections[number]
            if self.machine == ARM and info & 15 == FUNCTION:
                offset &= ~1  # The lowest bit marks Thumb code.
            where = section if number else None
            found.append(
                Symbol(_text(names, name), info >> 4, info & 15, other & 3, where, offset, size)
            )
        return found

    @functools.cached_property
    def relocations(self) -> list[Relocation]:
        """The relocations of the sections that are loaded into memory."""
        return self.relocations_of(*(x for x in self.sections if x.flags & ALLOCATED))

    def relocations_of(self, *sections: Section) -> list[Relocation]:
        found, shift = [], 32 if self.is_wide else 8
        wanted = {section.number: section for section in sections}
        for table in self.sections:
            if table.kind in (REL, RELA) and (section := wanted.get(table.info)):
                fields = ("QQq" if self.is_wide else "IIi")[: 2 + (table.kind == RELA)]
                for offset, info, *addend in self._layout(fields).iter_unpack(table.data):
                    kind, symbol = info & (1 << shift) - 1, self.symbols[info >> shift]
                    found.append(Relocation(section, offset, kind, symbol, (*addend, None)[0]))
        return found

    def find(self, name: str) -> Section | None:
        return next((section for section in self.sections if section.name == name), None)

    def without(self, section: Section) -> bytes:
        """The file, with an empty section renamed and marked for the linker to leave out."""
        binary, place = bytearray(self._binary), self._table + section.number * self._entry.size
        name, kind, _, *rest = self._entry.unpack_from(binary, place)
        self._entry.pack_into(binary, place, name + 1, kind, EXCLUDED, *rest)
        return bytes(binary)

    def _first(self, kind: int) -> Section | None:
        return next((section for section in self.sections if section.kind == kind), None)

    def _layout(self, fields: str) -> struct.Struct:
        return struct.Struct(self.order + fields)


def _text(table: bytes, start: int) -> str:
    return table[start : table.index(0, start)].decode(errors="backslashreplace")
