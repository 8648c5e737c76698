"""Filling addresses into an object's code and data, by each processor's ELF supplement."""

from collections.abc import Callable
from typing import NamedTuple

from cgray.checks.emulation.processors import AARCH64, RISCV
from cgray.toolchain import elf

_ABSOLUTE = {
    elf.X86_64: {1: 8, 10: 4, 11: 4},
    elf.ARM: {2: 4, 38: 4},
    AARCH64: {257: 8, 258: 4},
    RISCV: {1: 4, 2: 8},
}
_CALLS = {
    elf.X86_64: {4},
    elf.ARM: {10, 30, 51, 102, 103},
    AARCH64: {279, 280, 282, 283},
    RISCV: {16, 17, 18, 19, 44, 45},
}
RISCV_LOW_HALVES = (24, 25)
"""These name the instruction that has the high half, so they are applied last."""


def absolute_width(machine: int, kind: int) -> int:
    """In bytes, or 0 unless the relocation is a plain address."""
    return _ABSOLUTE.get(machine, {}).get(kind, 0)


def is_call(machine: int, relocation: elf.Relocation) -> bool:
    section, offset, kind, *_ = relocation
    before = section.data[max(0, offset - 2) : offset] if section.flags & elf.EXECUTABLE else b""
    is_branch = before[-1:] in (b"\xe8", b"\xe9") or before in (b"\xff\x15", b"\xff\x25")
    return kind in _CALLS[machine] or (machine == elf.X86_64 and is_branch and kind in (2, 9, 41))


class Fixup(NamedTuple):
    data: bytearray
    offset: int
    kind: int
    symbol: int
    addend: int | None
    place: int

    def read(self, size: int, skipped: int = 0) -> int:
        start = self.offset + skipped
        return int.from_bytes(self.data[start : start + size], "little")

    def write(self, size: int, value: int, mask: int = -1, skipped: int = 0) -> bool:
        """Replace the bits of `mask`."""
        merged = (self.read(size, skipped) & ~mask | value & mask) % (1 << 8 * size)
        start = self.offset + skipped
        self.data[start : start + size] = merged.to_bytes(size, "little")
        return True


class Relocator:
    def __init__(self, machine: int, slot: Callable[[int], int], table: int, thread: int) -> None:
        """`slot` gives the address of a word that holds a value, in the table at `table`.

        `thread` is the thread pointer. Thread-local variables lie among the others.
        """
        self._machine, self._slot, self._table, self._thread = machine, slot, table, thread
        self._high_halves: dict[int, int] = {}

    def apply(self, fixup: Fixup) -> bool:
        """False if the relocation is not known."""
        if width := absolute_width(self._machine, fixup.kind):
            return fixup.write(
                width, fixup.symbol + (fixup.read(width) if fixup.addend is None else fixup.addend)
            )
        methods = {elf.X86_64: self._x86, elf.ARM: self._thumb, AARCH64: self._aarch64}
        return methods.get(self._machine, self._riscv)(fixup)

    def _x86(self, fixup: Fixup) -> bool:
        _, _, kind, symbol, addend, place = fixup
        value = symbol + (addend or 0)
        if kind in (2, 4, 24):
            return fixup.write(8 if kind == 24 else 4, value - place)
        if kind in (21, 23):
            return fixup.write(4, value - self._thread)
        # What `__tls_get_addr` is given is here simply the address that it must return.
        held = {22: symbol - self._thread, 20: self._thread} | dict.fromkeys(
            (9, 19, 41, 42), symbol
        )
        return kind in held and fixup.write(4, self._slot(held[kind]) + (addend or 0) - place)

    def _thumb(self, fixup: Fixup) -> bool:
        _, _, kind, symbol, _, place = fixup
        first, second = fixup.read(2), fixup.read(2, 2)
        if kind in (10, 30):
            sign = first >> 10 & 1
            bits = (
                sign << 24 | (~(second >> 13 ^ sign) & 1) << 23 | (~(second >> 11 ^ sign) & 1) << 22
            )
            gap = symbol + _signed(bits | (first & 0x3FF) << 12 | (second & 0x7FF) << 1, 25) - place
            sign = gap >> 24 & 1
            low = (
                (~(gap >> 23 ^ sign) & 1) << 13 | (~(gap >> 22 ^ sign) & 1) << 11 | gap >> 1 & 0x7FF
            )
            return fixup.write(
                4, sign << 10 | gap >> 12 & 0x3FF | (low | 1 << 12) << 16, 0x3FFF_07FF
            )
        if kind == 51:
            bits = (first >> 10 & 1) << 20 | (second >> 11 & 1) << 19 | (second >> 13 & 1) << 18
            gap = symbol + _signed(bits | (first & 63) << 12 | (second & 0x7FF) << 1, 21) - place
            low = (gap >> 18 & 1) << 13 | (gap >> 19 & 1) << 11 | gap >> 1 & 0x7FF
            return fixup.write(4, (gap >> 20 & 1) << 10 | gap >> 12 & 63 | low << 16, 0x2FFF_043F)
        if kind in (102, 103):
            mask = 0x7FF if kind == 102 else 0xFF
            gap = symbol + _signed((first & mask) << 1, mask.bit_length() + 1) - place
            return abs(gap) <= mask and fixup.write(2, gap >> 1, mask)
        if 47 <= kind <= 50:
            bits = (
                (first & 15) << 12
                | (first >> 10 & 1) << 11
                | (second >> 12 & 7) << 8
                | second & 255
            )
            half = (symbol + _signed(bits, 16) - place * (kind > 48)) >> (0 if kind % 2 else 16)
            value = (
                half >> 12 & 15
                | (half >> 11 & 1) << 10
                | ((half >> 8 & 7) << 12 | half & 255) << 16
            )
            return fixup.write(4, value, 0x70FF_040F)
        words: dict[int, Callable[[], int]] = {
            3: lambda: symbol - place,
            24: lambda: symbol - self._table,
            25: lambda: self._table - place,
            26: lambda: self._slot(symbol) - self._table,
            96: lambda: self._slot(symbol) - place,
            104: lambda: self._slot(symbol) - place,
            107: lambda: self._slot(symbol - self._thread) - place,
            108: lambda: symbol - self._thread,
        }
        return kind in (0, 40) or (kind in words and fixup.write(4, fixup.read(4) + words[kind]()))

    def _aarch64(self, fixup: Fixup) -> bool:
        _, _, kind, symbol, addend, place = fixup
        value = symbol + (addend or 0)
        if kind in (311, 312, 313, 541, 542):
            value = self._slot(value - self._thread * (kind > 500))
        if kind in (260, 261, 314):
            return fixup.write(8 if kind == 260 else 4, value - place)
        if kind in (274, 275, 276, 311, 541):
            gap = value - place if kind == 274 else (value >> 12) - (place >> 12)
            return fixup.write(4, (gap & 3) << 29 | (gap >> 2 & 0x7FFFF) << 5, 0x60FF_FFE0)
        scales = {277: 0, 278: 0, 284: 1, 285: 2, 286: 3, 299: 4, 312: 3, 542: 3}
        if kind in scales:
            return fixup.write(4, (value & 0xFFF) >> scales[kind] << 10, 0xFFF << 10)
        if kind == 313:
            return fixup.write(4, (value - (self._table & ~0xFFF)) >> 3 << 10, 0xFFF << 10)
        if kind in (549, 550, 551):
            return fixup.write(4, (value - self._thread) >> (12 * (kind == 549)) << 10, 0xFFF << 10)
        branches = {273: (19, 5), 279: (14, 5), 280: (19, 5), 282: (26, 0), 283: (26, 0)}
        bits, shift = branches.get(kind, (0, 0))
        return bool(bits) and fixup.write(
            4, (value - place) >> 2 << shift, (1 << bits) - 1 << shift
        )

    def _riscv(self, fixup: Fixup) -> bool:
        _, _, kind, symbol, addend, place = fixup
        value = symbol + (addend or 0)
        if kind in (20, 21, 22):
            value = self._slot(value - self._thread * (kind == 21))
        if kind in (29, 30, 31):
            value -= self._thread
        elif kind in RISCV_LOW_HALVES:
            value = self._high_halves.get(symbol, 0)
        elif kind in (18, 19, 20, 21, 22, 23, 57, 59, *_RISCV_BRANCHES):
            value = self._high_halves[place] = value - place
        if kind in (18, 19):
            fixup.write(4, value << 20, 0xFFF0_0000, 4)
        if kind in (18, 19, 20, 21, 22, 23, 26, 29):
            return fixup.write(4, value + 0x800, 0xFFFF_F000)
        if kind in (24, 27, 30):
            return fixup.write(4, value << 20, 0xFFF0_0000)
        if kind in (25, 28, 31):
            return fixup.write(4, (value & 31) << 7 | value >> 5 << 25, 0xFE00_0F80)
        if kind in _RISCV_BRANCHES:
            size, moves = _RISCV_BRANCHES[kind]
            spread = sum((value >> bit & 1) << to for bit, to in enumerate(moves, 1))
            return fixup.write(size, spread, sum(1 << to for to in moves))
        if 33 <= kind <= 40:
            size = 1 << (kind - 33) % 4
            return fixup.write(size, fixup.read(size) + (value if kind < 37 else -value))
        return kind in (0, 32, 43, 51) or (kind in (57, 59) and fixup.write(4, value))


# Each branch's size, and where it keeps bits 1, 2 and so on of its distance.
_RISCV_BRANCHES = {
    16: (4, (8, 9, 10, 11, 25, 26, 27, 28, 29, 30, 7, 31)),
    17: (4, (*range(21, 31), 20, *range(12, 20), 31)),
    44: (2, (3, 4, 10, 11, 2, 5, 6, 12)),
    45: (2, (3, 4, 5, 11, 2, 7, 6, 9, 10, 8, 12)),
}


def _signed(value: int, bits: int) -> int:
    return value - (value >> bits - 1 << bits)
