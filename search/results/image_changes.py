"""What tuning changed in an image, by library, file and symbol."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath
from typing import Any

from cgray.programs.link import file_of
from cgray.toolchain import elf
from cgray.toolchain.link_map import Linked
from cgray.toolchain.objects import sizes

Row = dict[str, Any]

PROJECT, NEW, UNNAMED = "(no library)", "(added by tuning)", "(strings, tables and padding)"


def symbols(reference: Linked, names: Mapping[str, str], before: bytes, after: bytes) -> list[Row]:
    """The bytes of each symbol in both images. They add up to each image's size.

    A symbol counts for the file that defines it in `reference`. `names` has each unit's, by place.
    """
    owners = {
        _name(x): owner for x in reference.symbols if x.size and (owner := reference.owner(x))
    }
    then, now = _sizes(before), _sizes(after)
    rows = []
    for symbol in sorted({*then, *now}):
        place = owners.get(symbol, "")
        library = PurePosixPath(file_of(place)).name if file_of(place) != place else PROJECT
        file = names.get(place) or PurePosixPath(place).name
        if not place:
            library = file = UNNAMED if symbol == UNNAMED else NEW
        row = {"library": library, "file": file, "symbol": symbol}
        rows.append(row | {"before": then[symbol], "after": now[symbol]})
    return rows


def totals(rows: Iterable[Row], column: str) -> list[tuple[str, int, int]]:
    """By library, file or symbol: the bytes before and after, the greatest change first."""
    before, after = Counter[str](), Counter[str]()
    for row in rows:
        before[row[column]] += row["before"]
        after[row[column]] += row["after"]
    found = [(name, size, after[name]) for name, size in before.items()]
    return sorted(found, key=lambda x: (-abs(x[1] - x[2]), -x[1], x[0]))


def _name(symbol: elf.Symbol) -> str:
    """A clone counts as its original, and all outlined code as one."""
    name = symbol.name.lstrip(".").partition(".")[0]
    return name.rstrip("_0123456789") if name.upper().startswith("OUTLINED_") else name


def _sizes(image: bytes) -> Counter[str]:
    found, end = Counter[str](), 0
    stored = (x for x in Linked(image).symbols if x.size and x.section and x.section.data)
    for symbol in sorted(stored, key=lambda x: (x.offset, -x.size, x.name)):
        if (own := symbol.offset + symbol.size - max(end, symbol.offset)) > 0:  # Not an alias.
            found[_name(symbol)] += own
            end = symbol.offset + symbol.size
    found[UNNAMED] = sizes(image).total - found.total()
    return found
