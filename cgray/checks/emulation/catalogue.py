"""The tables that the builds in one comparison share: types, signatures, stubs and variables."""

import copy
from collections.abc import Sequence
from typing import Self

from cgray.checks.emulation import conventions, library
from cgray.checks.emulation.conventions import Signature
from cgray.checks.emulation.dwarf import DebugTypes
from cgray.checks.emulation.processors import Family
from cgray.checks.emulation.report import CannotCompare
from cgray.checks.emulation.tables import (
    Address,
    EntryRow,
    Kind,
    MemberRow,
    Most,
    Operation,
    Piece,
    SignatureRow,
    StubRow,
    Trait,
    TypeRow,
    ValueRow,
    VariableRow,
)
from cgray.checks.emulation.types import NO_TRAITS, RAW, UNKNOWN_PROTOTYPE, Prototype, Type, pointer

_IMPORT_MARGIN = 0x1000
_MOST_TYPES = 200_000


class Catalogue:
    def __init__(self, family: Family, debug: DebugTypes) -> None:
        self.family, self.debug = family, debug
        self.types: list[Type] = []
        self.signatures: list[Signature] = []
        self.stubs: dict[str | Prototype, int] = {}
        """A prototype is the key for the stub that function pointers of its type name."""
        self.variables: dict[str, int] = {}
        self.entries: list[str] = []
        self.stub_rows: list[StubRow] = []
        self.variable_rows: list[VariableRow] = []
        self.entry_rows: list[EntryRow] = []
        self._numbers: dict[Type, int] = {}
        self._type_rows: list[TypeRow] = []
        self._members: list[MemberRow] = []
        self._pieces: list[Piece] = []
        self._values: list[ValueRow] = []
        self._signature_rows: list[SignatureRow] = []
        callback = Type(Kind.CALLBACK, family.word, find_target=lambda: UNKNOWN_PROTOTYPE)
        for first in (
            RAW,
            *(pointer(RAW, family.word, x) for x in (NO_TRAITS, Trait.FRESH)),
            callback,
        ):
            self.type(first)

    def copy(self) -> Self:
        """For a candidate, whose own imports must not be there for the next."""
        other = copy.copy(self)
        vars(other).update(
            {k: x.copy() for k, x in vars(self).items() if isinstance(x, list | dict)}
        )
        return other

    def type(self, wanted: Type) -> int:
        if wanted not in self._numbers:
            self._numbers[wanted] = len(self.types)
            self.types.append(wanted)
        return self._numbers[wanted]

    def add_import(self, name: str, is_called: bool) -> None:
        if is_called or library.find(name) or self.debug.has_function(name):
            if name not in self.variables:
                self.stub(name)
        elif name not in self.stubs and self.variable(name, 0) >= Most.IMPORTS:
            raise CannotCompare(f"it imports over {Most.IMPORTS} variables")

    def import_address(self, name: str) -> int:
        """0 for a function."""
        if name in self.stubs:
            return 0
        return Address.IMPORTS + Address.IMPORT_BYTES * self.variables[name] + _IMPORT_MARGIN

    def variable(self, name: str, size: int) -> int:
        if name not in self.variables:
            self.variables[name] = len(self.variable_rows)
            self.variable_rows.append(
                VariableRow(self.type(self.debug.variable(name) or RAW), size, True)
            )
        return self.variables[name]

    def keep_private(self, name: str) -> None:
        number = self.variables[name]
        self.variable_rows[number] = self.variable_rows[number]._replace(is_shared=False)

    def stub(self, key: str | Prototype) -> int:
        if key not in self.stubs:
            if len(self.stubs) == Most.STUBS:
                raise CannotCompare(f"it calls over {Most.STUBS:,} external functions")
            self.stubs[key] = len(self.stub_rows)
            try:
                self.stub_rows.append(self._stub_row(key))
            except CannotCompare:
                self.stub_rows.append(
                    StubRow(Operation.UNKNOWN, self._signature(UNKNOWN_PROTOTYPE), 0)
                )
        return self.stubs[key]

    def refuse(self, name: str) -> None:
        """Discard the runs that call it."""
        self.stub_rows[self.stubs[name]] = self.stub_rows[self.stubs[name]]._replace(
            operation=Operation.UNKNOWN
        )

    def add_entry(self, name: str, prototype: Prototype, is_reset: bool) -> None:
        signature = self._signature(conventions.with_further_arguments(prototype, self.family))
        self.entries.append(name)
        self.entry_rows.append(EntryRow(signature, is_reset))

    def tables(self) -> list[Sequence[Sequence[int]]]:
        """In the order of the engine's `Tables`. Describing a type may bring in further ones."""
        while len(self._type_rows) < len(self.types):
            if len(self.types) > _MOST_TYPES:
                raise CannotCompare(f"it has over {_MOST_TYPES:,} types")
            self._type_rows.append(self._type_row(self.types[len(self._type_rows)]))
        calls = self._pieces, self._values, self._signature_rows, self.stub_rows
        registers = list(self.family.registers.values())
        return [
            self._type_rows,
            self._members,
            *calls,
            self.variable_rows,
            self.entry_rows,
            registers,
        ]

    def _type_row(self, type: Type) -> TypeRow:
        target, first = 0, len(self._members)
        if type.kind == Kind.CALLBACK and type.find_target:
            prototype = type.find_target()
            target = self.stub(prototype if isinstance(prototype, Prototype) else UNKNOWN_PROTOTYPE)
        elif type.find_target:
            target = self.type(type.target)
        self._members += (MemberRow(x.offset, self.type(x.type), x.mask) for x in type.members)
        self._members += (MemberRow(value, 0, 0) for value in type.values)
        count, plain = len(self._members) - first, self.type(type.unqualified or type)
        return TypeRow(type.kind, type.size, type.traits, target, first, count, plain)

    def _stub_row(self, key: str | Prototype) -> StubRow:
        if isinstance(key, str) and (known := library.find(key)):
            prototype = library.prototype(known.signature, self.family.word)
            return StubRow(
                known.operation,
                self._signature(prototype, key.startswith("__aeabi_")),
                known.detail,
            )
        prototype = (
            self.debug.prototype(key) if isinstance(key, str) else key
        ) or UNKNOWN_PROTOTYPE
        operation = Operation.CALL if prototype.returns else Operation.LEAVE
        is_pure = key in self.debug.pure and prototype.result and not prototype.is_variadic
        return StubRow(Operation.PURE if is_pure else operation, self._signature(prototype), 0)

    def _signature(self, prototype: Prototype, is_soft: bool = False) -> int:
        placed = conventions.place(prototype, self.family, is_soft=is_soft)
        self._signature_rows.append(
            SignatureRow(len(self._values), len(placed.parameters), *placed[2:])
        )
        for value in (placed.result, *placed.parameters):
            self._values.append(
                ValueRow(self.type(value.type), len(self._pieces), len(value.pieces))
            )
            self._pieces += value.pieces
        self.signatures.append(placed)
        return len(self.signatures) - 1
