"""The sections that the source names. A linker script places them, as in RAM or at an address."""

from collections import Counter
from collections.abc import Iterator

from cgray.checks.contract.outline import Outline, source_name
from cgray.toolchain import elf
from cgray.toolchain.elf import Section, Symbol

_FREE_ALIGNMENT = 32
_RETAINED = 0x200000


def named_sections(reference: Outline, candidate: Outline) -> Iterator[str]:
    for name, section in reference.named.items():
        kept = candidate.file.find(name)
        if not kept:
            if section.size:
                yield f"it no longer has the section {name}"
        elif _nature(section) != _nature(kept):
            yield f"the section {name} is {_nature(kept)}, not {_nature(section)}"
        elif reference.is_code(section):
            yield from _code(reference, section, candidate, kept)
        elif _layout(reference, section) != _layout(candidate, kept):
            yield f"the section {name} has another size, order or content"


def entries(reference: Outline, candidate: Outline) -> Iterator[str]:
    """A function that is inlined into a caller elsewhere no longer runs from its own section."""
    if any(map(reference.is_code, reference.named.values())):
        for name, section in _entries(reference) - _entries(candidate):
            yield f"{name} no longer always runs from {section}"


def alignments(reference: Outline, candidate: Outline) -> Iterator[str]:
    """Compilers align to as much as 32 bytes as they like. More than that was asked for."""
    kept = Counter[str]()
    for section in candidate.file.sections:
        kept[candidate.kind(section)] = max(kept[candidate.kind(section)], section.alignment)
    for section in dict.fromkeys(x.section for x in reference.exported.values() if x.section):
        if section.alignment > max(_FREE_ALIGNMENT, kept[reference.kind(section)]):
            yield f"{section.name} is no longer aligned to {section.alignment} bytes"


def _nature(section: Section) -> str:
    letters = "".join(x for x, flag in zip("wax", (1, 2, 4), strict=True) if section.flags & flag)
    kind = {elf.NOBITS: "nobits", elf.NOTE: "note"}.get(section.kind, "progbits")
    return f'"{letters}{"R" * bool(section.flags & _RETAINED)}" {kind}'


def _parts(outline: Outline, section: Section) -> list[Section]:
    """Several sections may share a name."""
    return [part for part in outline.file.sections if part.name == section.name]


def _layout(outline: Outline, section: Section) -> list[object]:
    """Tables that a linker gathers from such sections rely on each entry's size and place."""
    return [
        (
            part.size,
            part.alignment,
            outline.content(part, 0, part.size),
            # Compilers name a function's static variables differently.
            [(x.offset, x.size, "" if "." in x.name else x.name) for x in outline.members(part)],
        )
        for part in _parts(outline, section)
        if part.size
    ]


def _code(reference: Outline, old: Section, candidate: Outline, new: Section) -> Iterator[str]:
    order = [
        [x.name for part in _parts(outline, old) for x in outline.members(part) if x.binding]
        for outline in (reference, candidate)
    ]
    if order[0] != order[1] and sorted(order[0]) == sorted(order[1]):
        yield f"the functions in {old.name} are in another order"
    for target in sorted(_outside(candidate, new.name) - _outside(reference, old.name)):
        yield f"code in {old.name} now refers to {target}"


def _outside(outline: Outline, name: str) -> set[str]:
    """What the code in one section needs from beyond it."""
    uses = (x.target for x in outline.references if x.section.name == name)
    return {_describe(outline, x) for x in uses if not x.section or x.section.name != name}


def _describe(outline: Outline, target: Symbol) -> str:
    if not (section := target.section):
        return target.name
    kind = outline.kind(section)
    if outline.is_code(section) and target.kind != elf.OBJECT:
        return f"{source_name(target.name) or 'code'} in {kind}"
    if ".str" in section.name and section.name not in outline.named:
        return f"strings in {kind}"
    is_variable = section.flags & elf.WRITABLE and section.name not in outline.named
    return "variables" if is_variable else f"data in {kind}"


def _entries(outline: Outline) -> Counter[tuple[str, str]]:
    """How many times the code of other sections refers to each function of a named one."""
    return Counter(
        (source_name(use.target.name), home.name)
        for use in outline.references
        if (home := use.target.section)
        and outline.is_code(home)
        and use.target.kind != elf.OBJECT
        and home.name in outline.named
        and home.name != use.section.name
    )
