"""Flags for single functions, by GCC's `optimize` attribute, and each function's size."""

import bisect
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cgray.toolchain import elf
from cgray.toolchain.objects import unwind_entries

OWN_ATTRIBUTE = re.compile(rb"\b_*optimize_*\s*\(\s*[\"\d]|pragma\s+GCC\s+optimize")
"""A source that chooses levels or flags itself."""

_MARKER = re.compile(rb'^# \d+ ".*"((?: \d)*)$')
_NODE = re.compile(
    r'^node: \{ title: "(?:[^"]*:)?([\w.$]+)" label: "(.*?)\\nunit:(\d+):(\d+)" \}', re.M
)
_DECLARATOR = re.compile(rb"(?!operator\b)[A-Za-z_~][\w:~]*\s*\(")
_INLINED = re.compile(r"optimized: +Inlin(?:ed|ing) (.+?)/\d+ into ")


class Definition(NamedTuple):
    offset: int
    """Of the function's name in the preprocessed text."""
    label: str
    """Its name in GCC's remarks."""


def renumbered(text: bytes) -> bytes:
    """With line markers that make GCC report places in this very text."""
    lines = text.split(b"\n")
    for index, line in enumerate(lines):
        if marker := _MARKER.match(line):
            system = b"".join(b" " + x for x in marker[1].split() if x in (b"3", b"4"))
            lines[index] = b'# %d "unit"%b' % (index + 2, system)
    return b"\n".join(lines)


def definitions(text: bytes, call_graph: bytes) -> dict[str, Definition]:
    """The functions that an attribute can be put on, from `-fcallgraph-info` of `renumbered`."""
    starts = [0, *itertools.accumulate(len(line) + 1 for line in text.split(b"\n"))]
    found = {
        name: Definition(starts[int(line) - 1] + int(column) - 1, label)
        for name, label, line, column in _NODE.findall(call_graph.decode(errors="replace"))
        if int(column) and int(line) < len(starts) and "." not in name
    }
    # The instances of a template share one definition, and so would share its attribute.
    sharing = Counter(x.offset for x in found.values())
    return {
        name: x
        for name, x in found.items()
        if sharing[x.offset] == 1
        and _DECLARATOR.match(text, x.offset)
        and _starts_name(text, x.offset)
    }


def _starts_name(text: bytes, offset: int) -> bool:
    return not re.match(rb"[\w:~]", text[offset - 1 : offset])


def inlined(remarks: str) -> set[str]:
    """The labels of the functions that `-fopt-info-inline-optimized` reports as inlined."""
    return {re.sub(r"\.(part|isra|constprop)\b.*", "", x) for x in _INLINED.findall(remarks)}


def attribute(flags: Sequence[str]) -> str:
    listed = ",".join(f'"{flag}"' for flag in flags)
    return f"__attribute__((__optimize__({listed}))) "


def with_attributes(text: bytes, flags: Mapping[int, Sequence[str]]) -> bytes:
    """Give flags to the function whose name is at each offset. No line number changes."""
    pieces, done = [], 0
    for offset in sorted(flags):
        pieces += [text[done:offset], attribute(flags[offset]).encode()]
        done = offset
    return b"".join([*pieces, text[done:]])


def sizes(code: bytes) -> dict[str, int]:
    """Each function's code and unwind entry. A clone, like `f.part.0`, counts as its original."""
    if not elf.is_elf(code):
        return {}
    file, bodies = elf.Elf(code), defaultdict[int, dict[int, elf.Symbol]](dict)
    for symbol in sorted(file.symbols, key=lambda x: x.name):
        if symbol.kind == elf.FUNCTION and symbol.section and symbol.size:
            bodies[symbol.section.number][symbol.offset] = symbol  # An alias replaces its twin.
    found = Counter[str]()
    for symbol in (x for section in bodies.values() for x in section.values()):
        found[symbol.name.partition(".")[0]] += symbol.size
    starts = {number: sorted(section) for number, section in bodies.items()}
    for number, offset, size in unwind_entries(file):
        if place := bisect.bisect_right(starts.get(number, []), offset):
            found[bodies[number][starts[number][place - 1]].name.partition(".")[0]] += size
    return dict(found)
