"""Sizes of objects and programs, counted as `size` and `llvm-size` count them."""

import struct
from collections import Counter
from collections.abc import Container, Iterator
from typing import NamedTuple

from cgray.base.errors import CompileError
from cgray.toolchain import elf
from cgray.toolchain.ptx import is_ptx

_UNWIND = (".eh_frame", ".ARM.exidx")
_LEAST_ENTRY = 17
_STACK_NOTE = ".note.GNU-stack"
_WASM_CODE, _WASM_DATA = 10, 11
_MACH_O_SEGMENT = 0x19
_MACH_O_ZEROS = (0x01, 0x0C, 0x12)


class Sizes(NamedTuple):
    text: int
    """Code, constants and unwind tables."""
    data: int

    @property
    def total(self) -> int:
        """What `objective=size` counts. Text alone would reward moving constants into data."""
        return self.text + self.data


def sizes(binary: bytes) -> Sizes:
    if is_ptx(binary):
        return Sizes(len(binary), 0)
    if binary.startswith(b"\0asm"):
        return _wasm_sizes(binary)
    if binary.startswith(b"\xcf\xfa\xed\xfe"):
        return _mach_o_sizes(binary)
    if not elf.is_elf(binary):
        raise CompileError.could_not("measure an object", "it is not ELF, Mach-O or WebAssembly.")
    text = data = 0
    for section in elf.Elf(binary).sections:
        if not section.flags & elf.ALLOCATED:
            continue
        if section.flags & elf.EXECUTABLE or not section.flags & elf.WRITABLE:
            text += section.size
        elif section.kind != elf.NOBITS:
            data += section.size
    return Sizes(text, data)


def with_stack_note_of(reference: bytes, code: bytes) -> bytes:
    """GNU ld warns if only some objects have the note, and GCC writes none for bare metal."""
    if not (elf.is_elf(reference) and elf.is_elf(code)) or elf.Elf(reference).find(_STACK_NOTE):
        return code
    file = elf.Elf(code)
    return file.without(note) if (note := file.find(_STACK_NOTE)) else code


def code_bytes(code: bytes) -> int:
    """The size of the machine code, without constants where the format tells them apart."""
    if not elf.is_elf(code):
        return sizes(code).text
    return sum(x.size for x in elf.Elf(code).sections if x.flags & elf.EXECUTABLE)


def function_sizes(code: bytes, among: Container[str] | None = None) -> dict[str, int]:
    """Each function's size, or nothing unless the object is ELF. Aliases are listed once."""
    if not elf.is_elf(code):
        return {}
    bodies: dict[tuple[int, int], tuple[str, int]] = {}
    for symbol in elf.Elf(code).symbols:
        is_wanted = among is None or symbol.name in among
        if is_wanted and symbol.kind == elf.FUNCTION and symbol.section and symbol.size:
            place, entry = (symbol.section.number, symbol.offset), (symbol.name, symbol.size)
            bodies[place] = min(entry, bodies.get(place, entry))
    return dict(bodies.values())


def function_shares(code: bytes, among: Container[str]) -> dict[str, int]:
    """Each function's size, with an even share of the unwind tables."""
    if not (found := function_sizes(code, among)):
        return {}
    tables = (section for section in elf.Elf(code).sections if section.name.startswith(_UNWIND))
    share = sum(table.size for table in tables) // len(found)
    return {name: size + share for name, size in found.items()}


def separate_sizes(code: bytes) -> dict[str, int]:
    """For an ELF object with a section group for each function: all that each one needs.

    That is its code, tables and unwind entry, and the constants that it refers to.
    """
    file = elf.Elf(code)
    found, owners = Counter[str](), {}
    for group in (x for x in file.sections if x.kind == elf.GROUP):
        name = file.symbols[group.info].name
        for (number,) in struct.iter_unpack(f"{file.order}I", group.data[4:]):
            if (section := file.sections[number]).flags & elf.ALLOCATED:
                owners[number] = name
                found[name] += section.size
    for number, _, size in unwind_entries(file):
        found[owners.get(number, "")] += size
    used: dict[tuple[str, int, int], int] = {}
    for entry in file.relocations_of(*(file.sections[x] for x in owners)):
        symbol, data = entry.symbol, entry.symbol.section
        if data and data.number not in owners and symbol.binding == elf.LOCAL:
            # Literals of one size share a section, which is named like .rodata.cst8.
            width = data.name.partition(".cst")[2]
            offset = symbol.offset + (entry.addend or 0) * (symbol.kind == elf.SECTION)
            piece = (offset, int(width)) if width.isdecimal() else (0, symbol.size or data.size)
            used[owners[entry.section.number], data.number, piece[0] or symbol.offset] = piece[1]
    for (name, _, _), size in used.items():
        found[name] += size
    return dict(found)


def unwind_entries(file: elf.Elf) -> Iterator[tuple[int, int, int]]:
    """The section and offset of the code that each entry of `.eh_frame` is for, and its size."""
    if not (table := file.find(".eh_frame")):
        return
    targets = {x.offset: x for x in file.relocations if x.section.number == table.number}
    place = 0
    while place + 8 <= table.size:
        (length,) = struct.unpack_from(f"{file.order}I", table.data, place)
        if (start := targets.get(place + 8)) and start.symbol.section and start.addend is not None:
            # The last entry is padded further, whichever function it is for.
            used = max(_LEAST_ENTRY, len(table.data[place : place + 4 + length].rstrip(b"\0")))
            size = used + -used % 4
            yield start.symbol.section.number, start.symbol.offset + start.addend, size
        place += 4 + length


def _wasm_sizes(binary: bytes) -> Sizes:
    """The code section and the data section, which also holds constants and zeros."""
    found, place = {}, 8
    while place < len(binary):
        kind, length, shift, more = binary[place], 0, 0, True
        while more:  # LEB128.
            place += 1
            length |= (binary[place] & 0x7F) << shift
            shift, more = shift + 7, binary[place] > 0x7F
        found[kind] = length
        place += 1 + length
    return Sizes(found.get(_WASM_CODE, 0), found.get(_WASM_DATA, 0))


def _mach_o_sizes(binary: bytes) -> Sizes:
    text = data = 0
    place = 32
    for _ in range(struct.unpack_from("<I", binary, 16)[0]):
        command, length = struct.unpack_from("<II", binary, place)
        sections = binary[place + 72 : place + length] if command == _MACH_O_SEGMENT else b""
        for segment, size, flags in struct.iter_unpack("<16x16s8xQ16xI12x", sections):
            if segment.startswith(b"__TEXT"):
                text += size
            elif segment.startswith(b"__DATA") and flags & 0xFF not in _MACH_O_ZEROS:
                data += size
        place += length
    return Sizes(text, data)
