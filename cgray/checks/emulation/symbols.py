"""What differs before anything runs: a missing function, or a global variable's first value."""

import bisect
import json
import re
from collections.abc import Iterator
from itertools import chain

from cgray.checks.emulation.builds import Build, plain_name
from cgray.checks.emulation.loading import Symbol
from cgray.checks.emulation.report import Mismatch
from cgray.toolchain import elf

_OPTIONAL = re.compile(r"_ZN.*(C1[EI].*|D[01]Ev)")
"""An abstract class need not have these constructors and destructors."""
_MOST_TEXT = 256


def mismatches(reference: Build, candidate: Build) -> Iterator[Mismatch]:
    theirs = {
        x.name: x
        for x in candidate.symbols
        if x.binding != elf.LOCAL and x.name not in candidate.loaded.stubs
    }
    shared = {*map(plain_name, reference.symbols)} & {*map(plain_name, candidate.symbols)}
    shared.add("NULL")
    has_constructors = reference.loaded.constructors or candidate.loaded.constructors
    for own in (x for x in reference.symbols if x.binding == elf.GLOBAL):
        if not (other := theirs.get(own.name)):
            if not _OPTIONAL.fullmatch(own.name):
                yield Mismatch(own.name, (), "defines it", "does not")
        elif not (own.is_function or has_constructors):
            pairs = (reference, own), (candidate, other)
            if found := next(chain(_other_bytes(*pairs), _other_pointers(shared, *pairs)), None):
                yield Mismatch(own.name, (), *(f"starts it with {x}" for x in found))


def _other_bytes(*pairs: tuple[Build, Symbol]) -> Iterator[list[str]]:
    first, second = (_without_addresses(build, x.start, x.size) for build, x in pairs)
    if first.rstrip(b"\0") != second.rstrip(b"\0"):
        both = zip(first + bytes(len(second)), second + bytes(len(first)), strict=True)
        at, values = next((at, x) for at, x in enumerate(both) if x[0] != x[1])
        yield [f"{x:#04x} at byte {at}" for x in values]


def _other_pointers(shared: set[str], *pairs: tuple[Build, Symbol]) -> Iterator[list[str]]:
    (reference, own), (candidate, other) = pairs
    for at in sorted({at for build, x in pairs for at in _addresses_in(build, x.start, x.size)}):
        ours, theirs = _targets(reference, own.start + at), _targets(candidate, other.start + at)
        # A function or a constant may have been merged with its twin, and lost its name.
        is_known = all(x & shared or min(x, default="").startswith('"') for x in (ours, theirs))
        # GCC leaves an abstract class's destructors out of its table of virtual functions.
        is_left_out = own.name.startswith("_ZT") and "NULL" in ours | theirs
        if is_known and ours.isdisjoint(theirs) and not is_left_out:
            yield [f"a pointer to {min(x)} at byte {at}" for x in (ours, theirs)]


def _targets(build: Build, place: int) -> set[str]:
    """The names of the function or variable that a word points at, or else its text."""
    address = int.from_bytes(build.loaded.read(place, _word(build)), "little")
    if not address:
        return {"NULL"}
    if (symbol := build.symbol_at(address)) and not symbol.name.startswith(".L"):
        is_plain = symbol.is_function or build.is_writable(symbol.start)
        first = bisect.bisect_left(build.symbols, symbol.start, key=lambda x: x.start)
        last = bisect.bisect_right(build.symbols, symbol.start, key=lambda x: x.start)
        return {plain_name(x) for x in build.symbols[first:last] if is_plain}
    text, end, _ = build.loaded.read(address, _MOST_TEXT).partition(b"\0")
    is_text = end and text.isascii() and not build.is_writable(address)
    return {json.dumps(text.decode())} if is_text else set()


def _word(build: Build) -> int:
    return 8 if build.binary.elf.is_wide else 4


def _addresses_in(build: Build, start: int, size: int) -> list[int]:
    return [x - start for x in build.loaded.relocated if 0 <= x - start < size]


def _without_addresses(build: Build, start: int, size: int) -> bytes:
    data, word = bytearray(build.loaded.read(start, size)), _word(build)
    for place in _addresses_in(build, start, size):
        data[place : place + word] = bytes(len(data[place : place + word]))
    return bytes(data)
