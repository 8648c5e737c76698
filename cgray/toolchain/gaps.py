"""An object of empty code, which moves what is linked after it."""

import struct

from cgray.toolchain import elf

# GNU ld puts sections of this name first, and lld keeps to the order of the objects.
_NAMES = b"\0.text.unlikely.gap\0.note.GNU-stack\0.shstrtab\0"
_PROGBITS, _STRTAB, _RETAINED, _GNU = 1, 3, 0x200000, 3
_HEADER = 64


def gap(like: bytes, size: int) -> bytes:
    """For the machine of a 64-bit, little-endian ELF object. Empty if `size` is 0."""
    if not size:
        return b""
    body = _NAMES.ljust(_HEADER, b"\0") + bytes(size + -size % 8)
    sections = [
        (b"", 0, 0, 0, 0),
        (b".text", _PROGBITS, elf.ALLOCATED | elf.EXECUTABLE | _RETAINED, 2 * _HEADER, size),
        (b".note", _PROGBITS, 0, _HEADER, 0),
        (b".shstrtab", _STRTAB, 0, _HEADER, len(_NAMES)),
    ]
    table = b"".join(
        struct.pack("<IIQ8xQQ8xQ8x", _NAMES.index(name), *rest, 1) for name, *rest in sections
    )
    # The machine and its flags are the object's own.
    header = like[:7] + bytes([_GNU]) + like[8:24] + struct.pack("<16xQ", _HEADER + len(body))
    header += like[48:52] + struct.pack(
        "<H4xHHH", _HEADER, _HEADER, len(sections), len(sections) - 1
    )
    return header + body + table
