"""An image's functions, and which of them have their address taken."""

import bisect
import io
import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

from cgray.toolchain import elf
from cgray.toolchain.stack_depth.instructions import PLAIN, Instruction
from cgray.toolchain.stack_depth.machines import Machine

# Sections that may hold a pointer to a function: PROGBITS, RELA and the arrays of constructors.
_POINTER_SECTIONS = (1, elf.RELA, 14, 15, 16)


@dataclass
class Function:
    start: int
    end: int
    runs_on: bool
    """Whether its code may continue into the next function's, as in assembly with two entries."""
    frame: int = 0
    calls: list[tuple[int, int]] = field(default_factory=list)
    """For each call or jump to other code: the stack's depth, and the address."""
    indirect: float = -math.inf
    """The stack's greatest depth at a call through a pointer."""


class Program:
    def __init__(
        self, image: bytes, binary: elf.Elf, machine: Machine, listing: list[tuple[str, str]]
    ) -> None:
        from elftools.elf.elffile import ELFFile

        headers = ELFFile(io.BytesIO(image))
        self.machine, self._binary, self._entry = machine, binary, headers["e_entry"]
        self.is_arm = binary.machine == elf.ARM
        self.mask = (1 << (64 if binary.is_wide else 32)) - 1
        self._loaded = [
            (headers.get_section(x.number)["sh_addr"], x)
            for x in binary.sections
            if x.flags & elf.ALLOCATED and x.kind in _POINTER_SECTIONS
        ]
        rows = sorted((int(address, 16), text) for address, text in listing)
        self.addresses, self._texts = [x for x, _ in rows], [x for _, x in rows]
        self.index = {address: place for place, address in enumerate(self.addresses)}
        self._decoded: dict[str, Instruction] = {}
        marks = (x for x in binary.symbols if x.name[:2] in ("$a", "$t"))
        self._modes = sorted((x.offset, x.name[1] == "t") for x in marks)
        self._pointers: set[int] = set()
        """The value of a pointer to each function."""
        self.functions = {x.start: x for x in self._functions()}
        self._starts = list(self.functions)
        self.depths: dict[int, int] = {}
        """The stack's depth at each instruction that has been visited, by index."""
        self.taken = set(self._pointers_in_data())
        """The functions whose address is taken."""

    def instruction(self, place: int) -> Instruction:
        if not (found := self._decoded.get(text := self._texts[place])):
            try:
                found = self.machine.decode(text)
            except (ValueError, IndexError):  # Data among the code can disassemble to anything.
                found = PLAIN
            self._decoded[text] = found
        return found

    def roots(self) -> set[int]:
        """The entry point and `main`, which no call through a pointer is taken to reach."""
        mains = (x.offset for x in self._binary.symbols if x.name == "main")
        addresses = (self._entry & ~1 if self.is_arm else self._entry, *mains)
        return {found.start for x in addresses if (found := self.function_at(x))}

    def function_at(self, address: int) -> Function | None:
        place = bisect.bisect_right(self._starts, address) - 1
        found = self.functions[self._starts[place]] if place >= 0 else None
        return found if found and address < found.end else None

    def pointed_at(self, value: int) -> int | None:
        """The start of the function that `value` points to, if there is one."""
        if abs(value) > self.mask:
            return None
        address = value & self.mask
        if address in self._pointers:
            return address & ~1 if self.is_arm else address
        return None

    def word(self, address: int) -> int | None:
        for start, section in self._loaded:
            if start <= address <= start + len(section.data) - 4:
                return struct.unpack_from(f"{self._binary.order}i", section.data, address - start)[
                    0
                ]
        return None

    def program_counter(self, place: int) -> int:
        """The value that an instruction reads from `pc`."""
        address = self.addresses[place]
        if not self.is_arm:
            return address
        return address + (4 if self._is_thumb(address) else 8)

    def _functions(self) -> Iterator[Function]:
        """In order of address. A label of assembly outside every function starts one too."""
        limits = {x.number: at + x.size for at, x in self._loaded if x.flags & elf.EXECUTABLE}
        symbols = sorted(
            (x for x in self._binary.symbols if x.section and x.section.number in limits),
            key=lambda x: (x.offset, x.kind != elf.OBJECT, -x.size),
        )
        spans, covered = [], 0  # The start, limit and declared end of code, and of data too.
        for symbol in symbols:
            assert symbol.section
            is_label = symbol.kind == elf.NOTYPE and not symbol.name.startswith(("$", ".L"))
            is_code = symbol.kind == elf.FUNCTION or (is_label and symbol.offset >= covered)
            if (is_code or symbol.kind == elf.OBJECT) and symbol.offset in self.index:
                covered = max(covered, symbol.offset + symbol.size)
                spans.append((symbol, limits[symbol.section.number], covered))
        # Of the symbols at one address, a function counts before data, and data before a label.
        rank = {elf.NOTYPE: 0, elf.OBJECT: 1, elf.FUNCTION: 2}
        spans.sort(key=lambda x: (x[0].offset, rank[x[0].kind], x[2]))
        spans = list({x[0].offset: x for x in spans}.values())
        for place, (symbol, limit, declared) in enumerate(spans, 1):
            if symbol.kind == elf.OBJECT:
                continue
            start = symbol.offset
            end = min(limit, spans[place][0].offset) if place < len(spans) else limit
            has_size = declared > start
            function = Function(
                start, min(end, declared) if has_size else end, not has_size or declared > end
            )
            if start and (symbol.kind == elf.FUNCTION or symbol.binding != elf.LOCAL):
                self._pointers.add(start + (self.is_arm and self._is_thumb(start)))
            yield function

    def _is_thumb(self, address: int) -> bool:
        place = bisect.bisect_right(self._modes, (address, True))
        return self._modes[place - 1][1] if place else True

    def _pointers_in_data(self) -> Iterator[int]:
        """Words in functions are left out, as the instructions that load them show their use."""
        layout = struct.Struct(self._binary.order + ("Q" if self._binary.is_wide else "I"))
        for start, section in self._loaded:
            if section.name.startswith((".eh_frame", ".ARM.ex", ".gcc_except_table")):
                continue
            data = section.data[(skipped := -start % layout.size) :]
            words = layout.iter_unpack(data[: len(data) - len(data) % layout.size])
            for place, (word,) in enumerate(words):
                if word in self._pointers:
                    holder = self.function_at(start + skipped + place * layout.size)
                    if not holder or holder.runs_on:
                        yield word & ~1 if self.is_arm else word


Registers = dict[str, int]
