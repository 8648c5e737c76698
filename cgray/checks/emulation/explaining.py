"""Putting a difference into words: the function, its input, and what each build does."""

import itertools
import json
import operator
import struct
from collections.abc import Iterator

from cgray.checks.emulation.builds import Build
from cgray.checks.emulation.catalogue import Catalogue
from cgray.checks.emulation.conventions import Signature
from cgray.checks.emulation.engine import Finding
from cgray.checks.emulation.report import Mismatch
from cgray.checks.emulation.tables import (
    Access,
    Address,
    Aspect,
    Cell,
    Kind,
    Most,
    Side,
    Space,
    Stop,
)
from cgray.checks.emulation.types import RAW, Type

_MOST_CELLS = 24
_CONTEXT = 32
_NUMBER = (1 << 48) - 1
_ENDINGS: dict[int, str] = {
    Stop.RETURNED: "returns",
    Stop.TRAP_RETURNED: "returns from an interrupt",
    Stop.BUSY: "goes on using its devices",
    Stop.TRAPPED: "traps",
    Stop.OUT_OF_TIME: "does not finish",
}


def explain(finding: Finding, catalogue: Catalogue, reference: Build, candidate: Build) -> Mismatch:
    names, step = _Names(finding, catalogue, reference), finding.difference.step
    function = catalogue.entries[finding.steps[step].entry] if step >= 0 else "the start-up code"
    outcomes = (names.outcome(side, build) for side, build in enumerate((reference, candidate)))
    return Mismatch(function, tuple(names.input()), *outcomes)


def obstacle(address: int, *builds: Build) -> str:
    """Why a run could not go on at this address."""
    for build in builds:
        if (symbol := build.symbol_at(address)) and symbol.name in build.loaded.stubs:
            return f"it calls {symbol.name}, which the other build lacks or can't be emulated"
        if text := build.code.text_at(address):
            return f"the emulator lacks its instruction `{text}`"
    return "it does something that the emulator lacks"


def _within(type: Type, offset: int) -> tuple[str, int]:
    """The members and indices that lead to an offset, and the bytes that are left over."""
    if type.kind == Kind.ARRAY and type.target.size:
        rest, left = _within(type.target, offset % type.target.size)
        return f"[{offset // type.target.size}]{rest}", left
    if type.kind == Kind.RECORD and (before := [x for x in type.members if x.offset <= offset]):
        member = before[-1]
        if offset - member.offset < (member.type.size or 1 << 32):
            rest, left = _within(member.type, offset - member.offset)
            return f".{member.name}" * bool(member.name) + rest, left
    return "", offset


def _path(name: str, type: Type, offset: int, *, is_pointer: bool) -> str:
    if is_pointer:
        is_open = type.members and not type.members[-1].type.size
        index, offset = divmod(offset, type.size) if type.size and not is_open else (0, offset)
        rest, left = _within(type, offset)
        name = f"({name})" if " " in name else name
        text = f"{name}->{rest[1:]}" if not index and rest[:1] == "." else f"{name}[{index}]{rest}"
        text = f"*{name}" if not type.size else text
    else:
        rest, left = _within(type, offset)
        text = name + rest
    return f"{text} at byte {left}" if left else text


class _Names:
    def __init__(self, finding: Finding, catalogue: Catalogue, reference: Build) -> None:
        self._finding, self._catalogue, self._reference = finding, catalogue, reference
        self._stubs, self._variables = list(catalogue.stubs), list(catalogue.variables)
        self._entries = {step.label: step.entry for step in finding.steps}
        self._makers: dict[int, Cell] = {}
        """By region, the pointer that first led to it."""
        for cell in finding.cells:
            if (
                catalogue.types[cell.type].kind == Kind.POINTER
                and cell.value
                and _region(cell.value)[0] != cell.area
            ):
                self._makers.setdefault(_region(cell.value)[0], cell)

    def input(self) -> Iterator[str]:
        steps, shown, zeros = self._finding.steps, [], False
        if len(steps) > 1:
            yield "calls of " + ", then ".join(self._catalogue.entries[x.entry] for x in steps)
        for cell in self._finding.cells:
            type, is_argument = self._catalogue.types[cell.type], cell.area >> 48 == Space.ARGUMENT
            if cell in self._makers.values():
                if cell.area >> 48 == Space.VARIABLE:
                    yield f"{self._place(cell.area, cell.offset)} points at a block of its own"
                continue
            if cell.value or type.kind == Kind.POINTER or (is_argument and not cell.offset):
                shown.append(cell)
            else:
                zeros = True
        for cell in shown[:_MOST_CELLS]:
            value = self._value(cell.value, self._catalogue.types[cell.type], self._reference)
            yield f"{self._place(cell.area, cell.offset)} = {value}"
        if len(shown) > _MOST_CELLS:
            yield f"and {len(shown) - _MOST_CELLS:,} more values"
        elif zeros:
            yield "all else that it reads is 0"

    def outcome(self, side: int, build: Build) -> str:
        difference, own = self._finding.difference, self._finding.sides[side]
        aspect, type = difference.aspect, self._catalogue.types[difference.type]
        value = self._value(own.value, type, build)
        part = f" in the bytes from {difference.offset}" * (type is RAW and difference.offset > 0)
        when = f" as it calls {self._stub(own.stub)}" * (own.stop == Stop.CALLING)
        if aspect == Aspect.RESULT:
            return f"returns {value}{part}"
        if aspect == Aspect.MEMORY:
            return f"has {self._place(difference.area, difference.offset)} = {value}{when}"
        if aspect in (Aspect.ARGUMENT, Aspect.ARGUMENT_MEMORY):
            known = self._signature(own.stub).parameters[difference.number : difference.number + 1]
            name = known[0].name if known else f"argument {difference.number + 1}"
            if aspect == Aspect.ARGUMENT_MEMORY:
                target = known[0].type.target if known else RAW
                name, part = _path(name, target, difference.offset, is_pointer=True), ""
            return f"calls {self._stub(own.stub)} with {name} = {value}{part}"
        if aspect == Aspect.DEVICE:
            access = self._access(own, build)
            return f"as its access number {difference.number + 1} to a device, {access}"
        if aspect == Aspect.OUTPUT:
            return self._output(side) + " to another stream" * (side and difference.number)
        if aspect == Aspect.FREED:
            return (
                f"frees {value}"
                if own.value
                else f"does not free {self._pointer(self._finding.regions[difference.area], build)}"
            )
        if aspect == Aspect.REGISTER:
            register = list(self._catalogue.family.registers)[difference.number]
            return f"{'changes' if side else 'preserves'} the register {register}"
        if aspect == Aspect.STACK:
            moved = (
                f"{when[1:]}, has the stack misaligned"
                if when
                else f"moves the stack pointer by {own.value}"
            )
            return moved if own.value else "keeps the stack as the convention says"
        return self._ending(own, build)

    def _output(self, side: int) -> str:
        """From shortly before the first byte that differs."""
        sides, texts = self._finding.sides, self._finding.texts
        both = [text[: x.value] for text, x in zip(texts, sides, strict=True)]
        alike = sum(1 for _ in itertools.takewhile(bool, map(operator.eq, *both)))
        start = max(0, alike - _CONTEXT)
        text = both[side][start : alike + _CONTEXT].decode(errors="backslashreplace")
        is_cut = start > 0 or sides[side].value > Most.TEXT
        rest = "..." * (len(both[side]) > alike + _CONTEXT)
        return f"prints {'...' * is_cut}{json.dumps(text)}{rest}"

    def _ending(self, own: Side, build: Build) -> str:
        if own.stop == Stop.CALLING:
            return f"calls {self._stub(own.stub)}"
        if own.stop == Stop.FAULTED:
            return f"faults at the address {self._pointer(own.address, build)}"
        return _ENDINGS[own.stop]

    def _access(self, own: Side, build: Build) -> str:
        if own.access == Access.NONE:
            return f"makes none, and {self._ending(own, build)}".replace(
                "faults at the address NULL", "faults"
            )
        if own.access == Access.SYSTEM:
            return f"runs `{build.code.text_at(own.address)}`" + f" with {own.value:#x}" * bool(
                own.value
            )
        where = f"{own.size} byte{'s' * (own.size > 1)} at {self._pointer(own.address, build)}"
        return (
            f"reads {where}"
            if own.access == Access.READ
            else f"writes {own.value % (1 << 64):#x} to {where}"
        )

    def _stub(self, number: int) -> str:
        return name if isinstance(name := self._stubs[number], str) else "a function pointer"

    def _signature(self, stub: int) -> Signature:
        return self._catalogue.signatures[self._catalogue.stub_rows[stub].signature]

    def _place(self, area: int, offset: int, depth: int = 0) -> str:
        space, number, catalogue = area >> 48, area & _NUMBER, self._catalogue
        if space == Space.REGION:
            if not (maker := self._makers.get(number)) or depth > 12:
                return f"block {number} at byte {offset}"
            name, moved = (
                self._place(maker.area, maker.offset, depth + 1),
                maker.value - self._finding.regions[number],
            )
            return _path(name, catalogue.types[maker.type].target, offset - moved, is_pointer=True)
        if space == Space.VARIABLE:
            return _path(
                self._variables[number],
                catalogue.types[catalogue.variable_rows[number].type],
                offset,
                is_pointer=False,
            )
        if space == Space.ARGUMENT:
            entry = self._entries[number >> 8]
            parameter = catalogue.signatures[catalogue.entry_rows[entry].signature].parameters[
                number & 255
            ]
            owner = f"{catalogue.entries[entry]}:" * (len(self._entries) > 1)
            return _path(owner + parameter.name, parameter.type, offset, is_pointer=False)
        if space == Space.ALLOCATION:
            return f"malloc({number})" + f"#{offset // 8 + 1}" * bool(offset)
        if space == Space.DEVICE:
            return f"read {offset // 8 + 1} of " + (
                f"{number:#x}" if number < 1 << 32 else "a volatile variable"
            )
        call = number >> 8 if space == Space.OUTPUT else number
        name = f"{self._stub(call & 0xFFFF)}()" + f"#{(call >> 16) + 1}" * (
            0 < call >> 16 < 1 << 31
        )
        if space == Space.OUTPUT:
            return f"what {name} stores" + f" at byte {offset}" * bool(offset)
        result = self._signature(call & 0xFFFF).result.type
        return _path(name, result, offset, is_pointer=False)

    def _value(self, bits: int, type: Type, build: Build) -> str:
        bits %= 1 << 8 * min(type.size or 8, 8)
        if type.kind == Kind.FLOAT:
            (real,) = struct.unpack(
                "<f" if type.size == 4 else "<d", bits.to_bytes(type.size, "little")
            )
            return f"{real:.9g}" if type.size == 4 else repr(real)
        if type.kind in (Kind.POINTER, Kind.CALLBACK) or (
            type is RAW and build.loaded.section_at(bits) and bits >> 16
        ):
            return self._pointer(bits, build)
        if type.kind == Kind.SIGNED:
            return str(bits - (bits >> 8 * type.size - 1 << 8 * type.size))
        return f"{bits:#x}" if bits >> 16 else str(bits)

    def _pointer(self, address: int, build: Build) -> str:
        region, offset = _region(address)
        if not address:
            return "NULL"
        if maker := self._makers.get(region):
            moved = offset - _region(maker.value)[1]
            return self._place(maker.area, maker.offset) + f" + {moved} bytes" * bool(moved)
        if Address.RETURN < address < Address.IMPORTS:
            return "a function"
        if Address.STACKS <= address < Address.REGIONS:
            return "an address on the stack"
        if Address.IMPORTS <= address < Address.STACKS:
            name = self._variables[(address - Address.IMPORTS) // Address.IMPORT_BYTES :][:1]
            moved = address - self._catalogue.import_address(name[0]) if name else 0
            return f"&{name[0]}" + f" + {moved} bytes" * bool(moved) if name else f"{address:#x}"
        if symbol := build.symbol_at(address):
            moved = 0 if symbol.is_function else address - symbol.start
            return f"&{symbol.name}" + f" + {moved} bytes" * bool(moved)
        if text := build.loaded.read(address, Most.TEXT):
            return json.dumps(text.partition(b"\0")[0].decode(errors="backslashreplace"))
        return f"{address % (1 << 64):#x}"


def _region(address: int) -> tuple[int, int]:
    return divmod(address - Address.REGIONS, Address.REGION_BYTES)
