"""Sizes of ELF objects and programs, counted as `size` counts them."""

import io
from typing import NamedTuple

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile


class Sizes(NamedTuple):
    text: int
    """Code, constants and unwind tables."""
    data: int

    @property
    def total(self) -> int:
        """What `objective=size` counts. Text alone would reward moving constants into data."""
        return self.text + self.data


def sizes(binary: bytes) -> Sizes:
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
