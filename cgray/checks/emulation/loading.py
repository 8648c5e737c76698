"""Laying an object or a linked image out in the guest's memory."""

import functools
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationSection

from cgray.checks.emulation import relocations
from cgray.checks.emulation.processors import Family
from cgray.checks.emulation.relocations import Fixup, Relocator
from cgray.checks.emulation.report import CannotCompare
from cgray.checks.emulation.tables import Address
from cgray.toolchain import elf

_UNUSED = re.compile(r"\.(eh_frame|sframe|gcc_except_table|ARM\.ex(idx|tab)|note)")
_THREAD_LOCAL, _THREAD_VARIABLE, _INDIRECT_FUNCTION = 0x400, 6, 10
_PAGE, _GAP, _STUB_BYTES = 0x1_0000, 256, 8
_MOST_BYTES = Address.PROGRAM_BYTES - 8 * _PAGE
_GOT = "_GLOBAL_OFFSET_TABLE_"


class Section(NamedTuple):
    start: int
    data: bytearray
    is_writable: bool
    is_code: bool


class Symbol(NamedTuple):
    name: str
    start: int
    size: int
    is_function: bool
    binding: int


@dataclass
class Loaded:
    sections: list[Section] = field(default_factory=list)
    symbols: list[Symbol] = field(default_factory=list)
    stubs: dict[str, int] = field(default_factory=dict)
    """The address of each function that it imports."""
    marks: list[tuple[int, str]] = field(default_factory=list)
    """Where code gives way to data, `d`, or to another instruction set."""
    taken: set[int] = field(default_factory=set)
    """Addresses that it uses other than in a call."""
    relocated: set[int] = field(default_factory=set)
    """The places that hold an address."""
    unknown: set[int] = field(default_factory=set)
    """The places in its code whose relocations are not known."""
    constructors: list[int] = field(default_factory=list)
    thread_pointer: int = 0
    global_pointer: int = 0
    entry: int | None = None
    """Where an image starts."""

    def section_at(self, address: int) -> Section | None:
        return next((x for x in self.sections if 0 <= address - x.start < len(x.data)), None)

    def read(self, address: int, size: int) -> bytes:
        section = self.section_at(address)
        return bytes(section.data[address - section.start :][:size]) if section else b""


class Binary:
    """An ELF file that is not yet laid out."""

    def __init__(self, code: bytes) -> None:
        self.code, self.elf = code, elf.Elf(code)
        self.is_image = int.from_bytes(code[16:18], "little") != 1
        self.sections = [
            x for x in self.elf.sections if x.flags & elf.ALLOCATED and not _UNUSED.match(x.name)
        ]
        if sum(x.size + x.alignment + _GAP for x in self.sections) > _MOST_BYTES:
            raise CannotCompare(f"it needs over {_MOST_BYTES >> 20} MiB of memory")
        if any(x.kind != elf.NOBITS and len(x.data) < x.size for x in self.elf.sections):
            raise CannotCompare("it is damaged: a section goes past the end of the file")

    @functools.cached_property
    def relocations(self) -> list[elf.Relocation]:
        used = set() if self.is_image else {section.number for section in self.sections}
        return [x for x in self.elf.relocations if x.section.number in used] if used else []

    @functools.cached_property
    def imports(self) -> dict[str, bool]:
        """Whether each is known to be a function."""
        if self.is_image:
            undefined = (x for x in self.elf.dynamic_symbols if x.name and not x.section)
            return {x.name: x.kind == elf.FUNCTION for x in undefined}
        found: dict[str, bool] = {}
        for x in self.relocations:
            if (name := x.symbol.name) and not x.symbol.section and name != _GOT:
                found[name] = found.get(name) or relocations.is_call(self.elf.machine, x)
        return found

    @functools.cached_property
    def defined(self) -> list[elf.Symbol]:
        kinds = elf.OBJECT, elf.FUNCTION, _THREAD_VARIABLE
        used = {-1, *(section.number for section in self.sections)}
        return [
            x
            for x in self.elf.symbols
            if x.kind in kinds and x.section and x.section.number in used and x.size
            if x.section.name != "*ABS*" and not x.name.startswith(".L")
        ]

    def load(
        self,
        family: Family,
        base: int,
        variables: Callable[[str], int],
        *,
        is_reversed: bool = False,
    ) -> Loaded:
        """`variables` gives an import's address, or 0 for a function."""
        functions = [name for name in self.imports if not variables(name)]
        loader = (_ImageLoader if self.is_image else _ObjectLoader)(self, family, base, variables)
        loaded = loader.load(functions, is_reversed)
        loaded.sections = sorted((x for x in loaded.sections if x.data), key=lambda x: x.start)
        return loaded


class _Loader:
    def __init__(
        self, binary: Binary, family: Family, base: int, variables: Callable[[str], int]
    ) -> None:
        self.binary, self.family, self.next, self.variables = binary, family, base, variables
        self.loaded = Loaded()
        self.placed: dict[int, Section] = {}

    def add(
        self, data: bytes, alignment: int, *, is_writable: bool = False, is_code: bool = False
    ) -> Section:
        """The gap after it makes an access that is out of bounds fault."""
        start = self.next + -self.next % max(alignment, 16)
        self.next = start + len(data) + _GAP
        self.loaded.sections.append(Section(start, bytearray(data), is_writable, is_code))
        return self.loaded.sections[-1]

    def add_stubs(self, names: list[str]) -> None:
        filler = self.family.filler.to_bytes(4, "little") * (_STUB_BYTES // 4)
        start = self.add(filler * (len(names) + 1), 16, is_code=True).start
        self.loaded.stubs = {name: start + _STUB_BYTES * n for n, name in enumerate(names)}
        self.loaded.symbols += (
            Symbol(*x, _STUB_BYTES, True, elf.WEAK) for x in self.loaded.stubs.items()
        )

    def add_thread_block(self) -> None:
        """On x86-64 it starts with its own address, and holds the stack's guard."""
        block = self.add(bytes(64), 64)
        block.data[:8] = block.start.to_bytes(8, "little")
        self.loaded.thread_pointer = block.start

    def imported(self, name: str) -> int:
        stub = self.loaded.stubs.get(name)
        return stub + self.family.code_bit if stub else self.variables(name)

    def add_symbols(self, address: Callable[[elf.Symbol], int]) -> None:
        for x in self.binary.defined:
            self.loaded.symbols.append(
                Symbol(x.name, address(x), x.size, x.kind == elf.FUNCTION, x.binding)
            )
        marks = (
            x
            for x in self.binary.elf.symbols
            if x.name[:1] == "$" and x.section and x.section.number in self.placed
        )
        self.loaded.marks = sorted((address(x), x.name[1:2]) for x in marks)

    def add_constructors(self) -> None:
        arrays = (x for x in self.binary.sections if x.name.startswith(".init_array"))
        for array in sorted(arrays, key=lambda x: x.name[12:].zfill(5) if x.name[12:] else "last"):
            data, word = self.placed[array.number].data, self.family.word
            words = (
                int.from_bytes(data[at : at + word], "little") for at in range(0, len(data), word)
            )
            self.loaded.constructors += (x & ~self.family.code_bit for x in words)

    def flags(self, section: elf.Section) -> dict[str, bool]:
        is_constant = section.name.startswith(".data.rel.ro") or not section.flags & elf.WRITABLE
        is_code = section.flags & elf.EXECUTABLE or section.number in self._with_functions
        return {"is_writable": not is_constant, "is_code": bool(is_code)}

    @functools.cached_property
    def _with_functions(self) -> set[int]:
        return {
            x.section.number for x in self.binary.defined if x.section and x.kind == elf.FUNCTION
        }


class _ObjectLoader(_Loader):
    def load(self, functions: list[str], is_reversed: bool) -> Loaded:
        binary = self.binary
        sections = binary.sections[:: -1 if is_reversed else 1]
        self.next += 48 * is_reversed
        self.add_stubs(functions)
        for is_code in (True, False):
            for x in sections:
                if (flags := self.flags(x))["is_code"] == is_code:
                    self.placed[x.number] = self.add(x.data or bytes(x.size), x.alignment, **flags)
            if is_code:
                self.next += 2 * _PAGE
                self.add_thread_block()
                self._table = self.add(bytes(8 * len(binary.elf.symbols) * 2), 4096)
        commons = (x for x in binary.defined if x.section and x.section.name == "*COM*")
        self._commons = {
            x.name: self.add(bytes(min(x.size, _MOST_BYTES)), x.offset, is_writable=True).start
            for x in commons
        }
        if self.next - self.loaded.sections[0].start > Address.PROGRAM_BYTES - 2 * _PAGE:
            raise CannotCompare(f"it needs over {_MOST_BYTES >> 20} MiB of memory")
        self._slots: dict[int, int] = {}
        self._relocate()
        self.add_symbols(self._address)
        self.add_constructors()
        return self.loaded

    def _address(self, symbol: elf.Symbol) -> int:
        if not symbol.section:
            return (
                self._table.start
                if symbol.name == _GOT
                else (symbol.name and self.imported(symbol.name)) or 0
            )
        if placed := self.placed.get(symbol.section.number):
            return placed.start + symbol.offset
        return self._commons.get(symbol.name, symbol.offset)

    def _slot(self, value: int) -> int:
        offset = self._slots.setdefault(value, 8 * len(self._slots))
        self._table.data[offset : offset + 8] = value.to_bytes(8, "little", signed=True)
        return self._table.start + offset

    def _relocate(self) -> None:
        machine, loaded = self.family.machine, self.loaded
        relocator = Relocator(machine, self._slot, self._table.start, loaded.thread_pointer)
        is_late = relocations.RISCV_LOW_HALVES if machine == relocations.RISCV else ()
        for x in sorted(self.binary.relocations, key=lambda x: x.kind in is_late):
            section, symbol = self.placed[x.section.number], self._address(x.symbol)
            if x.offset >= len(section.data) + (x.kind in (0, 43, 51)):
                raise CannotCompare("it is damaged: a relocation is outside its section")
            symbol |= self.family.code_bit * (x.symbol.kind == elf.FUNCTION)
            fixup = Fixup(
                section.data, x.offset, x.kind, symbol, x.addend, section.start + x.offset
            )
            if x.symbol.kind == _INDIRECT_FUNCTION or not relocator.apply(fixup):
                if not section.is_code:
                    raise CannotCompare(f"its data has a relocation of the unknown type {x.kind}")
                loaded.unknown.add(fixup.place)
            elif not relocations.is_call(machine, x) and x.kind not in is_late:
                width = relocations.absolute_width(machine, x.kind)
                after = 4 * (machine == elf.X86_64 and section.is_code)
                loaded.taken.add(fixup.read(width) if width else symbol + (x.addend or 0) + after)
                loaded.relocated.add(fixup.place)


class _ImageLoader(_Loader):
    def load(self, functions: list[str], is_reversed: bool) -> Loaded:
        binary, loaded, file = self.binary, self.loaded, ELFFile(io.BytesIO(self.binary.code))
        bias = self.next if file["e_type"] == "ET_DYN" else 0
        for x in (x for x in binary.sections if not x.flags & _THREAD_LOCAL):
            self.placed[x.number] = Section(
                bias + x.address, bytearray(x.data or bytes(x.size)), **self.flags(x)
            )
        loaded.sections += self.placed.values()
        # Start-up code copies the variables' first values from where the image stores them.
        for segment in file.iter_segments("PT_LOAD"):
            if segment["p_paddr"] != segment["p_vaddr"] and not loaded.section_at(
                segment["p_paddr"]
            ):
                loaded.sections.append(
                    Section(segment["p_paddr"], bytearray(segment.data()), False, False)
                )
        ends = [x.start + len(x.data) for x in loaded.sections]
        is_clear = all(
            x.start >= 1 << 31 or x.start + len(x.data) < Address.RETURN for x in loaded.sections
        )
        if not is_clear or max(ends, default=1 << 32) >= (1 << 32) - 4 * _PAGE:
            raise CannotCompare("it lies at addresses that the emulator needs")
        self.next = max(ends) + _GAP
        if functions:
            self.add_stubs(functions)
        self.add_thread_block()
        self._relocate(file, bias)
        self.add_symbols(lambda symbol: bias + symbol.offset)
        self.add_constructors()
        names = {x.name: x.offset for x in binary.elf.symbols}
        loaded.global_pointer, loaded.entry = (
            bias + names.get("__global_pointer$", 0),
            bias + binary.elf.entry,
        )
        return loaded

    def _relocate(self, file: ELFFile, bias: int) -> None:
        """What is left for a dynamic linker is an address in a word, or else a copy to make."""
        symbols, word = self.binary.elf.dynamic_symbols, self.family.word
        for place, number, addend in _dynamic_relocations(file) if symbols else ():
            symbol, section = symbols[number], self.loaded.section_at(bias + place)
            if not section or (symbol.section and symbol.offset == place and number):
                continue
            fixup = Fixup(section.data, bias + place - section.start, 0, 0, addend, bias + place)
            if not number:
                fixup.write(word, bias + (fixup.read(word) if addend is None else addend))
            else:
                own = bias + symbol.offset + self.family.code_bit * (symbol.kind == elf.FUNCTION)
                fixup.write(
                    word, (own if symbol.section else self.imported(symbol.name)) + (addend or 0)
                )


def _dynamic_relocations(file: ELFFile) -> Iterator[tuple[int, int, int | None]]:
    for table in file.iter_sections():
        if isinstance(table, RelocationSection) and table["sh_flags"] & elf.ALLOCATED:
            yield from (
                (x["r_offset"], x["r_info_sym"], x.entry.get("r_addend"))
                for x in table.iter_relocations()
            )
