"""Whether both compilers lay out the unit's types alike, going by their debug information."""

import io
import os
from collections import defaultdict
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

_Names = tuple[str, ...]


def objections(subject: Subject) -> Iterator[str]:
    theirs = _layouts(subject.own.object(*_GCC_DEBUG))
    ours = _layouts(subject.clang(*_CLANG_DEBUG, "-c")[0])
    differing = [names for names in ours if names in theirs and not ours[names] & theirs[names]]
    for name, *parts in differing[:_MOST_NAMED]:
        yield f"clang lays out {name or f'the type that holds {parts[0]}'} differently"


def _layouts(code: bytes) -> dict[_Names, set[tuple[object, ...]]]:
    """The sizes and offsets of each type, which is known by its name and those of its members."""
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
                    found[tuple(names)].add((size, *map(_offset, parts)))
    return found


def _offset(member: Any) -> int:
    """In bits."""
    return _value(member, "data_bit_offset") or 8 * (_value(member, "data_member_location") or 0)


def _value(entry: Any, name: str) -> Any:
    attribute = entry.attributes.get(f"DW_AT_{name}")
    return attribute and attribute.value
