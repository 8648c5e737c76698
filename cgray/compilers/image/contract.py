"""The ways in which an image breaks the promises of the project's own link."""

import itertools
import re
from collections.abc import Iterator

from cgray.programs.image import Image
from cgray.programs.link import ADDED, shown
from cgray.toolchain import elf
from cgray.toolchain.link_map import Linked

_MOST_BREACHES = 3
_USUAL = re.compile(r"\.(text|s?(rodata|data|bss)|ARM(\.ex(idx|tab))?|eh_frame|gcc_except_table)")
_PROPERTIES = ".note.gnu.property"


class LinkContract:
    def __init__(self, image: Image, reference: Linked) -> None:
        """`reference` is linked without LTO, so that its map names the file of each section."""
        self._reference, self._promises = reference, image.promises
        self._placed, self._defined = set(image.promises.placed), set(image.promises.defined)
        self._joined = {unit.place for unit in image.units if unit.role in ("joined", "unused")}
        self._others = image.link.objects.keys() - self._joined
        self._foreign = self._others - {unit.place for unit in image.units}
        ordinary = (x for x in reference.pieces if x.file not in self._others)
        self._homes = {piece.output for piece in ordinary}
        """The output sections of the joined units, and of the toolchain's libraries."""
        self._order, self._owners = self._placements(reference), _owners(reference)

    def breaches(self, candidate: Linked) -> str:
        kinds = (self._sections, self._order_of, self._start, self._symbols, self._definitions)
        found = itertools.chain.from_iterable(kind(candidate) for kind in kinds)
        return shown("; ".join(itertools.islice(found, _MOST_BREACHES)))

    def _sections(self, candidate: Linked) -> Iterator[str]:
        """A section that the script does not name is neither copied to RAM nor cleared."""
        words, known = self._promises.script_words, self._reference.loaded
        for name in candidate.loaded:
            if words and name not in known and name not in words:
                yield f"it has a new section {name}, which the linker script does not place"
        for piece in candidate.pieces if words else ():
            if (
                _is_added(piece.file)
                and piece.output not in self._homes
                and not _USUAL.fullmatch(piece.output)
            ):
                yield f"the linker script now puts {piece.section} in {piece.output}"
        then, now = known.get(_PROPERTIES), candidate.loaded.get(_PROPERTIES)
        if then and (not now or then.data != now.data):
            yield "it is no longer marked with the same protections"

    def _placements(self, linked: Linked) -> list[tuple[str, str, str]]:
        pieces = (x[:3] for x in linked.pieces if (x.file, x.section) in self._placed)
        return [piece for piece, _ in itertools.groupby(pieces)]

    def _order_of(self, candidate: Linked) -> Iterator[str]:
        if (order := self._placements(candidate)) == self._order:
            return
        found = set(order)
        if lost := [x for x in self._order if x not in found]:
            yield from (f"it has lost {section} of {file} from {to}" for to, section, file in lost)
        else:
            changed = next(x or y for x, y in itertools.zip_longest(order, self._order) if x != y)
            yield f"the sections in {changed[0]} are in another order"

    def _start(self, candidate: Linked) -> Iterator[str]:
        """Start-up code may rely on the order of the link to come first."""
        then, now = _first_pieces(self._reference), _first_pieces(candidate)
        for name, section in self._reference.loaded.items():
            if not (section.flags & elf.EXECUTABLE and name in then):
                continue
            if then[name][1] in self._foreign and now.get(name) != then[name]:
                yield f"{name} no longer starts with {then[name][0]} of {then[name][1]}"
            elif self._reference.file.entry == section.address and self._promises.script_words:
                kept = candidate.loaded.get(name)
                if not kept or candidate.file.entry != kept.address:
                    yield f"{name} no longer starts with the entry point"

    def _symbols(self, candidate: Linked) -> Iterator[str]:
        names = {symbol.name.partition(".")[0] for symbol in candidate.symbols}
        yield from (f"it no longer has {x}" for x in self._promises.kept if x not in names)
        then, now = (
            {x.name for x in linked.file.dynamic_symbols if x.section and x.binding == elf.GLOBAL}
            for linked in (self._reference, candidate)
        )
        yield from (f"it no longer exports {name}" for name in sorted(then & self._defined - now))

    def _definitions(self, candidate: Linked) -> Iterator[str]:
        """A vector table must not fall back on a weak handler, nor a call on a library's stub."""
        for name, (owner, _) in _owners(candidate).items():
            was, is_strong = self._owners.get(name, ("", False))
            is_new = _is_added(owner) or owner in self._joined
            if name in self._defined and not is_new:
                yield f"{name} now comes from {owner}"
            elif is_strong and was in self._others and owner != was:
                yield f"{name} no longer comes from {was}"


def _is_added(file: str) -> bool:
    return file.startswith(ADDED) or ".ltrans" in file


def _owners(linked: Linked) -> dict[str, tuple[str, bool]]:
    """The file of each global function and variable, and whether it is not weak."""
    symbols = (
        x
        for x in linked.symbols
        # A mark with no size may lie at the start of the next file's section.
        if x.binding == elf.WEAK or (x.binding and (x.size or x.kind == elf.FUNCTION))
    )
    return {x.name: (owner, x.binding == elf.GLOBAL) for x in symbols if (owner := linked.owner(x))}


def _first_pieces(linked: Linked) -> dict[str, tuple[str, str]]:
    return {x.output: (x.section, x.file) for x in reversed(linked.pieces)}
