"""Sizes of objects and programs, counted as `size` and `llvm-size` count them."""

import io
import struct
from collections.abc import Container, Iterator
from typing import Any, NamedTuple

from cgray.errors import CompileError
from cgray.toolchain.ptx import is_ptx

_ELF_WRITABLE, _ELF_ALLOCATED, _ELF_EXECUTABLE = 1, 2, 4
_ELF_ZEROS = 8
_UNWIND = (".eh_frame", ".ARM.exidx")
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
    text = data = 0
    for kind, flags, size in _elf_sections(binary):
        if not flags & _ELF_ALLOCATED:
            continue
        if flags & _ELF_EXECUTABLE or not flags & _ELF_WRITABLE:
            text += size
        elif kind != _ELF_ZEROS:
            data += size
    return Sizes(text, data)


def _elf_sections(binary: bytes) -> list[tuple[int, int, int]]:
    """Each one's type, flags and size. Importing pyelftools would slow each run of cgray-cc."""
    if not binary.startswith(b"\x7fELF"):
        raise CompileError("Could not measure an object:\nit is not ELF, Mach-O or WebAssembly.")
    order = "<" if binary[5] == 1 else ">"
    header, entry = ("32xI12xH", "4xII8xI16x") if binary[4] == 1 else ("40xQ12xH", "4xIQ16xQ24x")
    start, count = struct.unpack_from(order + header, binary)
    section = struct.Struct(order + entry)
    if start and not count:  # Too many for the header, so the first section holds the count.
        count = section.unpack_from(binary, start)[2]
    return list(section.iter_unpack(binary[start : start + count * section.size]))


def function_sizes(code: bytes, among: Container[str] | None = None) -> dict[str, int]:
    """Empty unless the object is ELF. Names that share one body are listed once."""
    if not code.startswith(b"\x7fELF"):
        return {}
    bodies: dict[tuple[int, int], tuple[str, int]] = {}
    for table in _sections(code, "SHT_SYMTAB"):
        for symbol in table.iter_symbols():
            is_wanted = among is None or symbol.name in among
            if is_wanted and symbol["st_info"]["type"] == "STT_FUNC" and symbol["st_size"]:
                place = symbol["st_shndx"], symbol["st_value"]
                entry = symbol.name, symbol["st_size"]
                bodies[place] = min(entry, bodies.get(place, entry))
    return dict(bodies.values())


def function_shares(code: bytes, among: Container[str]) -> dict[str, int]:
    """Each function's size, with an even share of the unwind tables."""
    if not (found := function_sizes(code, among)):
        return {}
    tables = (section for section in _sections(code) if section.name.startswith(_UNWIND))
    share = sum(table["sh_size"] for table in tables) // len(found)
    return {name: size + share for name, size in found.items()}


def _sections(code: bytes, kind: str | None = None) -> Iterator[Any]:
    # Imported here, as most processes that run LLVM never measure an object.
    from elftools.elf.elffile import ELFFile

    return ELFFile(io.BytesIO(code)).iter_sections(kind)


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
