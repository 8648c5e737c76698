"""One build of a unit or an image, loaded and described for the engine."""

import bisect
import functools
import itertools
import re
import struct
import zlib
from collections import Counter
from collections.abc import Collection, Iterator

from cgray.checks.emulation import library
from cgray.checks.emulation.catalogue import Catalogue
from cgray.checks.emulation.engine import Program, column
from cgray.checks.emulation.loading import Binary, Symbol
from cgray.checks.emulation.sites import Code
from cgray.checks.emulation.tables import (
    Action,
    Address,
    Kind,
    LocalRow,
    Operation,
    SectionRow,
    SiteRow,
    SymbolRow,
)
from cgray.checks.emulation.types import RAW, Type
from cgray.toolchain import elf

_SUFFIXES = re.compile(r"(\.(lto_priv|llvm|__uniq)?\.?\d+)+$")
# Compilers differ in what a deleting destructor returns, and in whether an abstract class has one.
_DELETING = re.compile(r"_Z(Th\w+?)?N.*D0Ev")
_MOST_CONSTANT_BYTES = 1 << 16
_TRAP_BYTES = 16


def plain_name(symbol: Symbol) -> str:
    """As the source has it. GCC calls a function's own variable `x.0`, and clang `f.x`."""
    name = _SUFFIXES.sub("", symbol.name)
    return name if symbol.is_function else name.rpartition(".")[2]


class Build:
    def __init__(
        self,
        binary: Binary,
        catalogue: Catalogue,
        number: int,
        foreign: Collection[str] = (),
        *,
        is_reversed: bool = False,
    ) -> None:
        """`foreign` names the functions of an image that come from its libraries."""
        self.binary, self._family = binary, catalogue.family
        base = Address.PROGRAMS + number * Address.PROGRAM_BYTES
        self.loaded = loaded = binary.load(
            self._family, base, catalogue.import_address, is_reversed=is_reversed
        )
        self.symbols = sorted(
            loaded.symbols, key=lambda x: (x.start, x.size, x.binding != elf.LOCAL, x.name)
        )
        self._stubs = {address: catalogue.stub(name) for name, address in loaded.stubs.items()}
        functions = [x for x in self.symbols if x.is_function and x.start not in self._stubs]
        self.functions = [x for x in functions if x.name not in foreign]
        self._stubs |= {
            x.start: catalogue.stub(x.name)
            for x in functions
            if x.name in foreign and _is_replaced(x.name)
        }
        self.code = Code(loaded, self._family, self.functions)
        stubs = {x: SiteRow(x, 0, Action.STUB, 0, 0, row, 0) for x, row in self._stubs.items()}
        self._locals: list[LocalRow] = []
        self.sites = list((self.code.sites | stubs).values())

    def add_locals(self, catalogue: Catalogue) -> None:
        """From its own debug information, so that it is known where each one ends."""
        by_name, names = {x.name: x.start for x in self.functions}, self._family.debug_registers
        for symbol in self.binary.defined:
            for base, offset, type in (
                catalogue.debug.locals(symbol) if symbol.name in by_name else ()
            ):
                if base is None or base in names:
                    register = 0 if base is None else self._family.number(names[base])
                    row = register, offset, catalogue.type(type), _has_array(type)
                    self._locals.append(LocalRow(by_name[symbol.name], *row))
        self._locals.sort()

    @functools.cached_property
    def entries(self) -> dict[str, Symbol]:
        """The functions that code elsewhere may call, whose interface no compiler changes."""
        taken = {*self.loaded.taken, *self.code.relative_addresses()}
        if self.binary.is_image:
            taken |= {
                *self._words(is_code=True),
                *self._words(is_code=False),
                *self.code.constants(),
            }
        bit, start = self._family.code_bit, self.loaded.entry
        names = Counter(map(plain_name, self.functions))
        return {
            plain_name(x): x
            for x in self.functions
            if x.binding != elf.LOCAL or x.start + bit in taken or x.start == start
            if names[plain_name(x)] == 1
            and not (_DELETING.fullmatch(x.name) or self._is_of_abstract_class(x))
            and x.start not in self.loaded.constructors
        }

    def _is_of_abstract_class(self, function: Symbol) -> bool:
        """No whole object of such a class exists, so clang's destructor for one only traps."""
        if not (function.name.endswith("D1Ev") and function.size <= _TRAP_BYTES):
            return False
        sites = map(self.code.sites.get, range(function.start, function.start + function.size))
        return any(x and x.action == Action.TRAP for x in sites)

    @functools.cached_property
    def variables(self) -> dict[str, Symbol]:
        """Those that it can change, and that have a name to themselves."""
        found = [x for x in self.symbols if not x.is_function]
        names = Counter(map(plain_name, found))
        exported = {x.name: x for x in found if x.binding != elf.LOCAL}
        named = {plain_name(x): x for x in found if names[plain_name(x)] == 1} | exported
        return {name: x for name, x in named.items() if self.is_writable(x.start)}

    def is_writable(self, address: int) -> bool:
        place = bisect.bisect_right(self.loaded.sections, address, key=lambda x: x.start)
        return self.loaded.sections[place - 1].is_writable

    def symbol_at(self, address: int) -> Symbol | None:
        place = bisect.bisect_right(self.symbols, address, key=lambda x: x.start)
        found = self.symbols[place - 1] if place else None
        return found if found and address < found.start + found.size else None

    def device_pages(self) -> list[int]:
        """Where its constants say that devices may be, in units of 64 KiB."""
        pooled = (x for x in self._words(is_code=True) if not x % 4 or x >> 28 in (4, 5, 14))
        constants = {
            *self.code.constants(),
            *pooled,
            *(x for x in self._words(is_code=False) if not x % 16),
        }
        pages = {(x >> 16) + step for x in constants if x >> 20 for step in (-1, 0, 1)}
        return sorted(x for x in pages if 0 < x < 0xFFF0)

    def program(self, catalogue: Catalogue, left_out: Collection[str] = ()) -> Program:
        loaded = self.loaded
        sections = [
            SectionRow(x.start, x.start + len(x.data), x.is_writable, x.is_code)
            for x in loaded.sections
        ]
        own = {
            x.start: catalogue.variables[name]
            for name, x in self.variables.items()
            if name in catalogue.variables
        }
        symbols = []
        for x in self.symbols:
            name = plain_name(x)
            type = catalogue.type(
                (not x.is_function and name == x.name and catalogue.debug.variable(name)) or RAW
            )
            symbols.append(
                SymbolRow(
                    x.start,
                    x.size,
                    zlib.crc32(name.encode()),
                    x.is_function,
                    x.binding != elf.LOCAL,
                    own.get(x.start, -1),
                    type,
                )
            )
        entries = {name: x.start for name, x in self.entries.items() if name not in left_out}
        variables = [
            self.variables[name].start if name in self.variables else catalogue.import_address(name)
            for name in catalogue.variables
        ]
        tables = (
            sections,
            symbols,
            self.sites,
            column(entries.get(x, 0) for x in catalogue.entries),
            column(variables),
        )
        pointers = [loaded.thread_pointer, loaded.global_pointer]
        return Program(
            [*tables, column(loaded.constructors), self._locals, column(pointers)],
            b"".join(x.data for x in loaded.sections),
        )

    def _words(self, *, is_code: bool) -> Iterator[int]:
        """In the pools of constants among its code, or else in its data."""
        marks, stretches = self.loaded.marks, []
        for (start, kind), (end, _) in itertools.pairwise([*marks, (1 << 32, "")]):
            if (
                is_code
                and kind == "d"
                and (section := self.loaded.section_at(start))
                and section.is_code
            ):
                stretches.append(
                    section.data[start + -start % 4 - section.start : end - section.start]
                )
        stretches += (x.data for x in self.loaded.sections if not (is_code or x.is_code))
        for data in (x[:_MOST_CONSTANT_BYTES] for x in stretches):
            yield from struct.unpack_from(f"<{len(data) // 4}I", data)


def _is_replaced(name: str) -> bool:
    """An image has its own library, but compilers exchange some of its functions for others."""
    known = library.find(name)
    operation = known.operation if known else Operation.UNKNOWN
    return operation != Operation.UNKNOWN and operation < Operation.THREAD_POINTER


def _has_array(type: Type) -> bool:
    return type.kind == Kind.ARRAY or any(_has_array(x.type) for x in type.members)
