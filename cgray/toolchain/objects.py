"""Sizes of objects and programs, counted as `size` and `llvm-size` count them."""

import io
import struct
from typing import NamedTuple

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from cgray.toolchain.ptx import is_ptx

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
    for section in ELFFile(io.BytesIO(binary)).iter_sections():
        flags = section["sh_flags"]
        if not flags & SH_FLAGS.SHF_ALLOC:
            continue
        if flags & SH_FLAGS.SHF_EXECINSTR or not flags & SH_FLAGS.SHF_WRITE:
            text += section["sh_size"]
        elif section["sh_type"] != "SHT_NOBITS":
            data += section["sh_size"]
    return Sizes(text, data)


def function_sizes(code: bytes) -> dict[str, int]:
    """Empty unless the object is ELF. Names that share one body are listed once."""
    if not code.startswith(b"\x7fELF"):
        return {}
    elf = ELFFile(io.BytesIO(code))
    bodies: dict[tuple[int, int], tuple[str, int]] = {}
    for table in (x for x in elf.iter_sections() if isinstance(x, SymbolTableSection)):
        for symbol in table.iter_symbols():
            if symbol["st_info"]["type"] == "STT_FUNC" and symbol["st_size"]:
                place, entry = (
                    (symbol["st_shndx"], symbol["st_value"]),
                    (symbol.name, symbol["st_size"]),
                )
                bodies[place] = min(entry, bodies.get(place, entry))
    return dict(bodies.values())


def function_shares(code: bytes) -> dict[str, int]:
    """Each function's size, with an even share of the unwind tables."""
    if not (found := function_sizes(code)):
        return {}
    tables = (x for x in ELFFile(io.BytesIO(code)).iter_sections() if x.name.startswith(_UNWIND))
    share = sum(table["sh_size"] for table in tables) // len(found)
    return {name: size + share for name, size in found.items()}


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
