"""Each function's size in an object."""

import io

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection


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
