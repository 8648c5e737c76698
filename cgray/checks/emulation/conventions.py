"""Where each processor's calling convention puts a function's arguments and its result."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from cgray.checks.emulation.processors import AARCH64, RISCV, Family
from cgray.checks.emulation.report import CannotCompare
from cgray.checks.emulation.tables import Fill, Kind, Most, Piece, Trait
from cgray.checks.emulation.types import RAW, Member, Parameter, Prototype, Type, pointer, scalar
from cgray.toolchain import elf

_MOST_BYTES = 4096
_AGGREGATES = (Kind.RECORD, Kind.UNION, Kind.ARRAY)
RESULT = "result"


class Value(NamedTuple):
    name: str
    type: Type
    pieces: Sequence[Piece]


class Signature(NamedTuple):
    result: Value
    parameters: list[Value]
    is_open: bool
    integers: int
    floats: int
    stack: int


def place(prototype: Prototype, family: Family, *, is_soft: bool = False) -> Signature:
    """Arm's helpers for arithmetic are always `is_soft`, whatever the unit's own convention."""
    if prototype.result is None:
        return _unknown(family)
    types = [prototype.result, *(x.type for x in prototype.parameters)]
    if any(x.is_exotic for x in types) or family.float_bytes > 8:
        raise CannotCompare("it takes or returns a vector, a long double or a pointer to a member")
    if len(types) > Most.PARAMETERS or any(x.size > _MOST_BYTES for x in types[1:]):
        raise CannotCompare(
            f"it has {Most.PARAMETERS} parameters, or one of over {_MOST_BYTES} bytes"
        )
    is_soft |= prototype.is_variadic and family.machine == elf.ARM
    convention = _CONVENTIONS[family.machine]
    result, arguments = prototype.result, convention(family, is_soft)
    parameters, pieces = (
        [],
        None if result.is_by_reference else convention(family, is_soft).result(result),
    )
    if pieces is None:
        address = pointer(result, family.word, Trait.NOT_NULL | Trait.FRESH)
        parameters.append(Value(RESULT, address, arguments.result_address(address)))
        result, pieces = RAW, []
    for number, (name, given) in enumerate(prototype.parameters, 1):
        own = None if given.is_by_reference else arguments.argument(given)
        if own is None:
            given = pointer(given.having(Trait.CONST), family.word, Trait.NOT_NULL | Trait.SCRATCH)
            own = arguments.argument(given)
        parameters.append(Value(name or f"argument {number}", given, own or []))
    used = arguments.integers, arguments.floats, arguments.stack
    return Signature(Value(RESULT, result, pieces), parameters, prototype.is_variadic, *used)


def with_further_arguments(prototype: Prototype, family: Family) -> Prototype:
    """A function with variable arguments is called with some words of no known type."""
    word = Type(Kind.RAW, family.word, alignment=family.word)
    added = (Parameter("", word),) * (8 * prototype.is_variadic)
    return Prototype(prototype.result, (*prototype.parameters, *added), prototype.is_variadic)


def _unknown(family: Family) -> Signature:
    """Its result is in all the registers that might hold one."""
    first = _CONVENTIONS[family.machine](family, False)
    word, real = Type(Kind.RAW, family.word), scalar(Kind.FLOAT, min(family.float_bytes, 8))
    registers = first.result_registers[:2]
    members = [Member("", 8 * n, word) for n in range(2)] + [Member("", 16, real)] * bool(real.size)
    pieces = [Piece(8 * n, word.size, family.number(x), 0, 0) for n, x in enumerate(registers)]
    pieces += [first.in_float(16, real.size)] if real.size else []
    result = Value(RESULT, Type(Kind.RECORD, 24, members=tuple(members)), pieces)
    return Signature(result, [], True, 0, 0, first.stack)


class _Convention(ABC):
    """Places one function's arguments in turn, or else its result."""

    def __init__(self, family: Family, is_soft: bool) -> None:
        self.family, self.word = family, family.word
        self.float_bytes = 0 if is_soft else family.float_bytes
        self.integers = self.floats = 0
        self.stack = self.start = 0 if "link" in family.special else family.word
        self.registers = self.result_registers = family.integer_arguments

    @abstractmethod
    def argument(self, type: Type) -> list[Piece] | None:
        """None if its address is passed instead."""

    def result(self, type: Type) -> list[Piece] | None:
        """None if the caller passes an address for it."""
        self.registers = self.result_registers
        pieces = self.argument(type) if type.size else []
        return pieces if pieces is not None and all(x.reg for x in pieces) else None

    def result_address(self, address: Type) -> list[Piece]:
        return self.in_words(address)

    def fill(self, type: Type) -> Fill:
        is_signed = type.kind == Kind.SIGNED or (type.kind == Kind.ENUM and min(type.values) < 0)
        if type.size >= self.word or not Kind.SIGNED <= type.kind <= Kind.ENUM:
            return Fill.NOTHING
        if type.size == 4:
            is_signed = self.family.machine == RISCV
        return Fill.SIGN if is_signed else Fill.ZERO

    def in_integer(self, offset: int, size: int, fill: Fill = Fill.NOTHING) -> Piece:
        self.integers += 1
        return Piece(offset, size, self.family.number(self.registers[self.integers - 1]), 0, fill)

    def in_float(self, offset: int, size: int) -> Piece:
        self.floats += 1
        fill = Fill.ONES if self.family.machine == RISCV else Fill.NOTHING
        return Piece(
            offset, size, self.family.number(self.family.float_arguments[self.floats - 1]), 0, fill
        )

    def in_words(self, type: Type, *, may_split: bool = True) -> list[Piece]:
        """In integer registers while there are some, and then on the stack."""
        offsets = range(0, type.size, self.word)
        count = min(len(offsets), len(self.registers) - self.integers)
        count *= may_split or count == len(offsets)
        pieces = [
            self.in_integer(x, min(self.word, type.size - x), self.fill(type))
            for x in offsets[:count]
        ]
        return pieces + self.on_stack(type, count * self.word)

    def on_stack(self, type: Type, skipped: int = 0) -> list[Piece]:
        offsets = range(skipped, type.size, self.word)
        if offsets and not skipped:
            self.stack += -(self.stack - self.start) % min(
                max(type.alignment, self.word), 2 * self.word
            )
        first = self.stack - skipped
        self.stack += self.word * len(offsets)
        return [
            Piece(x, min(self.word, type.size - x), 0, first + x, self.fill(type)) for x in offsets
        ]

    def uniform_floats(self, type: Type) -> list[tuple[int, int]]:
        """The offsets and sizes of up to four floats of one kind, if they are all that it holds."""
        found = {(at, x.size, x.kind) for at, x in type.scalars()} if type.size <= 32 else set()
        is_uniform = len({x[1:] for x in found}) == 1 and all(x[2] == Kind.FLOAT for x in found)
        is_whole = sum(x[1] for x in found) == type.size and len(found) <= 4
        return sorted(x[:2] for x in found) if is_uniform and is_whole and self.float_bytes else []


class _SystemV(_Convention):
    def __init__(self, family: Family, is_soft: bool) -> None:
        super().__init__(family, is_soft)
        self.result_registers = ("rax", "rdx")

    def argument(self, type: Type) -> list[Piece]:
        scalars = list(type.scalars()) if type.size <= 16 else []
        halves = {at // 8 * 8 for at, _ in scalars}
        integers = {at // 8 * 8 for at, x in scalars if x.kind != Kind.FLOAT}
        fits = self.integers + len(integers) <= len(self.registers)
        fits &= self.floats + len(halves - integers) <= 8
        if type.size > 16 or not fits or any(at % x.alignment for at, x in scalars):
            return self.on_stack(type)
        sizes = {at: min(8, type.size - at) for at in sorted(halves)}
        return [
            self.in_integer(at, size, self.fill(type))
            if at in integers
            else self.in_float(at, size)
            for at, size in sizes.items()
        ]


class _Arm(_Convention):
    def __init__(self, family: Family, is_soft: bool) -> None:
        super().__init__(family, is_soft)
        self._free_singles = set(range(16))

    def argument(self, type: Type) -> list[Piece]:
        if floats := self.uniform_floats(type):
            width = floats[0][1] // 4
            for first in range(0, 16, width):
                if (needed := set(range(first, first + width * len(floats)))) <= self._free_singles:
                    self._free_singles -= needed
                    names = (f"{'sd'[width - 1]}{first // width + n}" for n in range(len(floats)))
                    return [
                        Piece(*x, self.family.number(name), 0, 0)
                        for x, name in zip(floats, names, strict=True)
                    ]
            self._free_singles.clear()
            return self.on_stack(type)
        self.integers += self.integers % 2 * (type.alignment >= 8)
        pieces = self.in_words(type, may_split=not self.stack)
        self.integers = 4 if any(not x.reg for x in pieces) else self.integers
        return pieces

    def result(self, type: Type) -> list[Piece] | None:
        is_large = type.kind in _AGGREGATES and type.size > 4 and not self.uniform_floats(type)
        # The helpers for division return a quotient and a remainder, as if in an array.
        return None if is_large and type.kind != Kind.ARRAY else super().result(type)


class _AArch64(_Convention):
    def argument(self, type: Type) -> list[Piece] | None:
        if floats := self.uniform_floats(type):
            if self.floats + len(floats) <= 8:
                return [self.in_float(*x) for x in floats]
            self.floats = 8
            return self.on_stack(type)
        if type.size > 16:
            return None
        self.integers += self.integers % 2 * (type.alignment >= 16)
        pieces = self.in_words(type, may_split=False)
        self.integers = 8 if any(not x.reg for x in pieces) else self.integers
        return pieces

    def result_address(self, address: Type) -> list[Piece]:
        return [Piece(0, 8, self.family.number("x8"), 0, 0)]


class _RiscV(_Convention):
    def argument(self, type: Type) -> list[Piece] | None:
        scalars = list(type.scalars()) if type.size <= 16 and type.kind != Kind.UNION else []
        floats = [x for _, x in scalars if x.kind == Kind.FLOAT and x.size <= self.float_bytes]
        integers = [
            x for _, x in scalars if Kind.SIGNED <= x.kind <= Kind.ENUM and x.size <= self.word
        ]
        fits = self.floats + len(floats) <= 8 and self.integers + len(integers) <= len(
            self.registers
        )
        is_flat = len(floats) + len(integers) == len(scalars) == len(dict(scalars)) <= 2
        if floats and fits and is_flat:
            return [
                (self.in_float if x.kind == Kind.FLOAT else self.in_integer)(at, x.size)
                for at, x in scalars
            ]
        return self.in_words(type) if type.size <= 2 * self.word else None


_CONVENTIONS: dict[int, type[_Convention]] = {
    elf.X86_64: _SystemV,
    elf.ARM: _Arm,
    AARCH64: _AArch64,
    RISCV: _RiscV,
}
