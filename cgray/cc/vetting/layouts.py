"""Whether both compilers lay out the unit's types alike, going by their debug information."""

import io
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from cgray.cc.vetting.subject import Subject
from cgray.toolchain import elf

_TYPES = tuple(f"DW_TAG_{x}_type" for x in ("structure", "union", "class", "enumeration"))
_PARTS = ("DW_TAG_member", "DW_TAG_enumerator")
# With these, names and bit offsets can be read without applying any relocation.
_GCC_DEBUG = ("-g", "-gdwarf-5", "-fno-merge-debug-strings", "-fno-var-tracking", "-g2")
_CLANG_DEBUG = ("-g", "-gdwarf-4", "-mllvm", "-dwarf-inlined-strings=Enable")
_MOST_NAMED = 3
_WIDER_THAN_INT = range(33, 64)

_Names = tuple[str, ...]


def objections(subject: Subject) -> Iterator[str]:
    # A type may be used only through `extern` or `sizeof`. C++'s headers have too many to list.
    every = ["-fno-eliminate-unused-debug-types"] * (subject.own.language == "c")
    theirs = _layouts(subject.own.object(*_GCC_DEBUG, *every))
    ours = _layouts(subject.clang(*_CLANG_DEBUG, *every, "-c")[0])
    code = "\n".join(subject.project_code(subject.own_text))
    mentions = Counter(re.findall(r"\w+", code))
    differing = [names for names in ours if names in theirs and not ours[names] & theirs[names]]
    # A name that is written only once is declared, and never used.
    used = [names for names in differing if not every or any(mentions[x] > 1 for x in names)]
    for name, *parts in used[:_MOST_NAMED]:
        yield f"clang lays out {name or f'the type that holds {parts[0]}'} differently"
    wide = {
        name
        for names, layouts in ours.items()
        for _, *places in layouts
        for name, (_, bits) in zip(names[1:], places, strict=True)
        if bits and every and re.search(rf"(->|\.)\s*{name}\b", code)
    }
    for name in sorted(wide)[:_MOST_NAMED]:
        yield f"GCC calculates with the bit-field {name} at its own width, and clang would not"


def _layouts(code: bytes) -> dict[_Names, set[tuple[Any, ...]]]:
    """Each type's size, and its members' places. It is known by its name and theirs."""
    from elftools.elf.elffile import ELFFile  # Only here, as `cgray-cc` seldom needs it.

    found = defaultdict(set)
    file = ELFFile(io.BytesIO(code)) if elf.is_elf(code) else None
    for unit in file.get_dwarf_info(relocate_dwarf_sections=False).iter_CUs() if file else ():
        for entry in unit.iter_DIEs():
            if entry.tag in _TYPES and (size := _value(entry, "byte_size")):
                children = [x for x in entry.iter_children() if x.tag in _PARTS]
                parts = [x for x in children if _value(x, "name") and not _value(x, "declaration")]
                names = (os.fsdecode(_value(x, "name") or b"") for x in (entry, *parts))
                if parts:
                    found[tuple(names)].add((size, *map(_place, parts)))
    return found


def _place(member: Any) -> tuple[int, int]:
    """Its offset in bits, and its width if it is a bit-field that is wider than an `int`."""
    offset = _value(member, "data_bit_offset") or 8 * (_value(member, "data_member_location") or 0)
    return offset, bits if (bits := _value(member, "bit_size")) in _WIDER_THAN_INT else 0


def _value(entry: Any, name: str) -> Any:
    attribute = entry.attributes.get(f"DW_AT_{name}")
    return attribute and attribute.value
