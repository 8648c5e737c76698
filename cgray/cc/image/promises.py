"""What the project's own link promises, read from its objects, its scripts and its map."""

import re
from collections.abc import Iterator, Mapping, Sequence

from cgray.cc.image.scripts import Script
from cgray.checks.contract.outline import Outline, source_name
from cgray.programs.image import ImageUnit, Promises
from cgray.programs.link import file_of
from cgray.toolchain import elf
from cgray.toolchain.link_map import Linked

CONSTRUCTORS = re.compile(r"\.((pre)?init_array|fini_array|[cd]tors)(\..*)?")

_IDENTIFIER = re.compile(r"[A-Za-z_$][\w$]*")


def promises(
    units: Sequence[ImageUnit],
    outlines: Mapping[str, Outline],
    reference: Linked,
    script: Script,
    words: Sequence[str],
    wanted: set[str],
) -> Promises:
    """`outlines` has each of the project's linked objects, and `words` is the link's command."""
    joined = {unit.place for unit in units if unit.role in ("joined", "unused")}
    placed = [
        (place, section.name)
        for place, outline in outlines.items()
        for section in outline.file.sections
        if place not in joined and section.flags & elf.ALLOCATED
        if section.name in outline.named or CONSTRUCTORS.fullmatch(section.name)
    ]
    present = {source_name(symbol.name) for symbol in reference.symbols}
    kept = wanted | set(_relied_on(outlines, set(placed), reference))
    defined = {
        name
        for place in joined
        for name, symbol in outlines[place].exported.items()
        if symbol.binding == elf.GLOBAL and symbol.section and symbol.section.name != "*COM*"
    }
    named = {x.removeprefix(option) for x in words for option in ("-u", "-e")}
    asked = {*script.identifiers, *_IDENTIFIER.findall(" ".join(named)), *kept}
    asked |= {symbol.name for symbol in reference.file.dynamic_symbols}
    asked |= {x.name for x in reference.symbols if x.offset == reference.file.entry}
    module = {unit.place for unit in units if unit.clang}
    inside = module | {unit.place for unit in units if unit.role == "unused"}
    exported = {
        name
        for place in module
        for name in outlines[place].exported
        # What the link discards may be used only by code that it discards too.
        if name in asked or (name in present and {*reference.mentions.get(name, ())} - inside)
    }
    return Promises(
        tuple(dict.fromkeys(placed)),
        tuple(sorted(kept & present)),
        tuple(sorted(defined)),
        tuple(sorted(exported)),
        tuple(
            sorted(x for x in defined & present if {*reference.mentions.get(x, ())} - {*outlines})
        ),
        tuple(_pulled(outlines, module, present)),
        script.sections,
    )


def _pulled(outlines: Mapping[str, Outline], module: set[str], present: set[str]) -> Iterator[str]:
    bindings = [
        (name, x.binding) for each in outlines.values() for name, x in each.exported.items()
    ]
    weak = {name for name, binding in bindings if binding == elf.WEAK}
    for place, outline in outlines.items():
        strong = {name for name, x in outline.exported.items() if x.binding == elf.GLOBAL}
        if file_of(place) != place and place not in module and strong & weak:
            yield from sorted(strong - weak, key=lambda name: (name not in present, name))[:1]


def _relied_on(
    outlines: Mapping[str, Outline], placed: set[tuple[str, str]], reference: Linked
) -> Iterator[str]:
    """Symbols whose loss would give a null address and no error: those of weak references."""
    live = placed & {(piece.file, piece.section) for piece in reference.pieces}
    for place, outline in outlines.items():
        for use in outline.file.relocations:
            if use.symbol.binding == elf.WEAK and (place, use.section.name) in live:
                yield use.symbol.name
        for name, symbol in outline.imported.items():
            if symbol.binding == elf.WEAK and reference.mentions.get(name, [""])[0] not in outlines:
                yield name
