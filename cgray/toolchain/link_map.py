"""A linked image with GNU ld's map of it, which says where each input went."""

import bisect
import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from cgray.base.files import digest
from cgray.toolchain import elf
from cgray.toolchain.elf import Elf, Symbol

_LAYOUT = re.compile(r"^(?:Linker script and memory map|Memory map)$", re.MULTILINE)
CROSS_REFERENCES = "\nCross Reference Table\n"
_ENTRY = re.compile(r"^(?:(\S+)| (\S+)\s+0x(\w+) +0x(\w+) (\S.*))", re.MULTILINE)
_MENTION = re.compile(r"^(\S*) +(\S.*)$", re.MULTILINE)
_THREAD_LOCAL = 6
_BUILD_ID = ".note.gnu.build-id"


class Piece(NamedTuple):
    """An input section in its place."""

    output: str
    section: str
    file: str
    """A member of an archive is `library.a(member.o)`."""
    address: int
    size: int


class Relink(NamedTuple):
    """The arguments of `Link.run` that give an image again, with LTO's work already done."""

    replaced: Mapping[str, bytes | None]
    added: tuple[bytes, ...]
    flags: tuple[str, ...]


class Linked:
    def __init__(
        self, image: bytes, map_text: str = "", printed: str = "", relink: Relink | None = None
    ) -> None:
        self.image, self.map, self.printed, self.relink = image, map_text, printed, relink
        self.file = Elf(image)
        self.loaded = {x.name: x for x in self.file.sections if x.flags & elf.ALLOCATED and x.size}

    def __reduce__(self) -> tuple[object, ...]:
        return Linked, (self.image, self.map, self.printed, self.relink)

    @functools.cached_property
    def content(self) -> str:
        """A hash of what is loaded, so the same with any debug information."""
        kept = (x for name, x in self.loaded.items() if name != _BUILD_ID)
        return digest(*(part for x in kept for part in (x.name, x.address, x.size, x.data)))

    @functools.cached_property
    def pieces(self) -> list[Piece]:
        """Those that take up memory, in the order of the map."""
        return [x for x in self._entries() if x.size and x.output in self.loaded]

    @functools.cached_property
    def mentions(self) -> dict[str, list[str]]:
        """The files that define or need each global symbol. Its definition comes first."""
        found, name = defaultdict(list), ""
        for symbol, file in _MENTION.findall(self.map.partition(CROSS_REFERENCES)[2])[1:]:
            name = symbol or name
            found[name].append(os.path.normpath(file))
        return dict(found)

    @functools.cached_property
    def symbols(self) -> list[Symbol]:
        """Those that name something in memory."""
        return [
            x
            for x in self.file.symbols
            if x.section and x.section.name in self.loaded and x.kind not in (elf.SECTION, elf.FILE)
        ]

    def owner(self, symbol: Symbol) -> str:
        """The input file that holds a symbol, or nothing."""
        if not symbol.section or symbol.kind == _THREAD_LOCAL:
            return ""
        pieces = self._by_output[symbol.section.name]
        place = bisect.bisect_right(pieces, symbol.offset, key=lambda x: x.address)
        piece = pieces[place - 1] if place else None
        return piece.file if piece and symbol.offset < piece.address + piece.size else ""

    @functools.cached_property
    def _by_output(self) -> dict[str, list[Piece]]:
        found = defaultdict(list)
        for piece in sorted(self.pieces, key=lambda x: x.address):
            found[piece.output].append(piece)
        return found

    def _entries(self) -> Iterator[Piece]:
        layout, output = _LAYOUT.split(self.map.partition(CROSS_REFERENCES)[0])[-1], ""
        for heading, section, address, size, file in _ENTRY.findall(layout):
            if heading:
                output = heading
            elif not section.startswith("*"):
                yield Piece(
                    output, section, os.path.normpath(file), int(address, 16), int(size, 16)
                )
