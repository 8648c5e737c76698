"""A build's basic blocks, and the instructions at which the engine has something to do."""

import bisect
import functools
import itertools
import re
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cgray.checks.emulation import instructions
from cgray.checks.emulation.instructions import Flow, Meaning
from cgray.checks.emulation.loading import Loaded, Section, Symbol
from cgray.checks.emulation.processors import AARCH64, RISCV, Family
from cgray.checks.emulation.report import CannotCompare
from cgray.checks.emulation.tables import Action, SiteRow, Start
from cgray.toolchain import elf

_NO_OPERATION = {
    elf.X86_64: b"\x90",
    elf.ARM: b"\0\xbf",
    AARCH64: b"\x1f\x20\x03\xd5",
    RISCV: b"\x13\0\0\0",
}
_UNDECODED = Meaning(action=Action.UNKNOWN)
_WORD, _HEXADECIMAL = re.compile(r"\w+"), re.compile(r"0x[0-9a-f]{5,8}\b")
_RIP_RELATIVE = re.compile(r"\[rip ([+-]) (\w+)]")
_X86_ALIASES = re.compile(r"[re]?([sd]i)l?|[re]?([cd])[xlh]|(r[89])[dwb]?")
_LOOK_BACK = 16


class Instruction(NamedTuple):
    address: int
    size: int
    mnemonic: str
    text: str
    meaning: Meaning


class Code:
    """It also turns the instructions that would wait for an interrupt into ones that do nothing."""

    def __init__(self, loaded: Loaded, family: Family, functions: Iterable[Symbol]) -> None:
        self._loaded, self._family = loaded, family
        self._disassembler, self._unknown = (
            instructions.disassembler(family),
            sorted(loaded.unknown),
        )
        self._starts = [x.start for x in loaded.sections]
        self.sites: dict[int, SiteRow] = {}
        self.blocks: dict[int, list[int]] = {}
        """By a function's address, those of its basic blocks."""
        self._listings: list[list[Instruction]] = []
        for function in {x.start: x for x in functions}.values():
            self._listings.append(listing := list(self._listing(function)))
            self._add(function, listing)

    def text_at(self, address: int) -> str:
        found = (x for listing in self._listings for x in listing if x.address == address)
        return next((f"{x.mnemonic} {x.text}".strip() for x in found), "")

    def relative_addresses(self) -> Iterator[int]:
        """Those that x86-64 takes without a relocation."""
        for x in (x for listing in self._listings for x in listing if x.mnemonic == "lea"):
            if found := _RIP_RELATIVE.search(x.text):
                yield x.address + x.size + int(found[1] + found[2], 0)

    def constants(self) -> Iterator[int]:
        """The numbers in its instructions that are large enough to be a device's address."""
        for listing in self._listings:
            small: dict[str, int] = {}
            for x in (x for x in listing if x.meaning.flow == Flow.NEXT):
                name, texts = x.mnemonic.removeprefix("c."), instructions.operands(x.text)
                last = instructions.number(texts[-1].removeprefix("lsl ")) if texts else None
                if name in ("lui", "movt") and last:
                    yield last << (12 if name == "lui" else 16)
                elif name in ("movk", "movz") and len(texts) == 3 and last:
                    yield (instructions.number(texts[1]) or 0) << last
                elif name == "lsls" and last and len(texts) == 3:  # As Thumb-1 makes them.
                    yield small.get(texts[1], 0) << last
                elif name == "movs" and last:
                    small[texts[0]] = last
                elif name.startswith("mov") and last and last < 0:
                    yield last % (1 << 32)
                yield from (int(found, 16) for found in _HEXADECIMAL.findall(x.text))

    def _section(self, address: int) -> Section:
        return self._loaded.sections[bisect.bisect_right(self._starts, address) - 1]

    def _listing(self, function: Symbol) -> Iterator[Instruction]:
        section, marks, family = self._section(function.start), self._loaded.marks, self._family
        end = min(function.start + function.size, section.start + len(section.data))
        first, last = (
            bisect.bisect_left(marks, (function.start + 1, "")),
            bisect.bisect_left(marks, (end, "")),
        )
        edges = [
            (function.start, marks[first - 1][1] if first else ""),
            *marks[first:last],
            (end, ""),
        ]
        step = len(_NO_OPERATION[family.machine]) if family.machine != RISCV else 2
        for (at, kind), (stop, _) in itertools.pairwise(edges):
            if kind == "a":
                raise CannotCompare(
                    "it has code for Arm's 32-bit instruction set, and only Thumb is emulated"
                )
            while at < stop and kind != "d":
                data = bytes(section.data[at - section.start : stop - section.start])
                for address, size, mnemonic, text in self._disassembler.disasm_lite(data, at):
                    meaning = instructions.meaning(family.machine, family.word, mnemonic, text)
                    yield Instruction(address, size, mnemonic, text, meaning)
                    at = address + size
                if at < stop:
                    rest = section.data[at - section.start :][:4]
                    is_wide = (family.machine == RISCV and rest[0] & 3 == 3) or (
                        family.code_bit and rest[-3:][0] >= 0xE8
                    )
                    size = 4 if is_wide else step
                    yield Instruction(at, size, "", rest[:size].hex(), _UNDECODED)
                    at += size

    def _add(self, function: Symbol, listing: list[Instruction]) -> None:
        family, end = self._family, function.start + function.size
        targets, leaving = set(), set()
        for x in listing:
            if x.meaning.flow in (Flow.BRANCH, Flow.JUMP):
                target = instructions.number(x.text.rpartition(" ")[2])
                if target is not None and family.machine == RISCV:
                    target = None if x.mnemonic.endswith("r") else target + x.address
                is_local = target is not None and function.start <= target < end
                (targets.add(target) if is_local else leaving.add(x.address))
        blocks = self.blocks[function.start] = []
        is_after_branch, first = True, 0
        for place, x in enumerate(listing):
            flow, start = x.meaning.flow, Start.NOTHING
            if x.address in targets or (is_after_branch and (flow != Flow.PADDING or not place)):
                is_entry = not place and ".cold" not in function.name
                start, first, is_after_branch = (
                    Start.FUNCTION if is_entry else Start.BLOCK,
                    place,
                    False,
                )
                blocks.append(x.address)
            is_after_branch |= flow in (Flow.BRANCH, Flow.JUMP, Flow.END)
            if flow == Flow.CALL or x.address in leaving:
                mask = self._arguments(listing[max(first, place - _LOOK_BACK) : place + 1])
                site, first = SiteRow(x.address, start, Action.CALL, 0, 0, mask, 0), place + 1
            elif x.meaning.action == Action.PUSH:
                # Thumb's first push may make the frame, with registers that need no saving.
                is_first = "lr" in x.text and not any(
                    "lr" in y.text for y in listing[: min(place, _LOOK_BACK)]
                )
                unsaved = len(re.findall(r"\br[0-3]\b", x.text)) * is_first
                site = SiteRow(x.address, start, Action.PUSH, 0, 0, unsaved, 0)
            elif x.meaning.action:
                site = self._site(x, start)
            else:
                site = SiteRow(x.address, start, Action.NONE, 0, 0, 0, 0)
            if self._unknown and bisect.bisect_left(self._unknown, x.address) != bisect.bisect_left(
                self._unknown, x.address + x.size
            ):
                site = site._replace(action=Action.UNKNOWN)
            if site.start or site.action:
                self.sites[x.address] = site
            if flow == Flow.WAIT:
                section, nothing = self._section(x.address), _NO_OPERATION[family.machine]
                offset = x.address - section.start
                section.data[offset : offset + x.size] = nothing * (x.size // len(nothing))

    def _site(self, instruction: Instruction, start: Start) -> SiteRow:
        _, action, left, right, width, result_width, _ = instruction.meaning
        ways = instructions.operand(self._family, left), instructions.operand(self._family, right)
        if action == Action.SYSTEM:
            # Compilers choose their own registers, and between a register and a constant.
            words = [
                x
                for x in instructions.operands(instruction.text)
                if x != left and not self._is_register(x)
            ]
            words = [x for x in words if instructions.number(x) != left or not left]
            name = re.sub(r"csrr?(.)i?", r"csr\1", instruction.mnemonic)
            constant = zlib.crc32(" ".join([name, *words]).encode())
            return SiteRow(
                instruction.address,
                start,
                action,
                ways[0] or 0,
                ways[1] or 0,
                constant,
                left if isinstance(left, int) else 0,
            )
        if ways[0] is None or ways[1] is None:
            return SiteRow(instruction.address, start, Action.NONE, 0, 0, 0, 0)
        constant = result_width or (
            right if isinstance(right, int) else left if isinstance(left, int) else 0
        )
        return SiteRow(instruction.address, start, action, ways[0], ways[1], constant, width)

    def _is_register(self, text: str) -> bool:
        """Capstone writes a control register's name as it does any other's."""
        return (
            bool(self._family.number(text))
            and (len(text) <= 3 or text == "zero")
            and text not in ("msp", "psp", "mie", "mip")
        )

    def _arguments(self, ending_in_call: list[Instruction]) -> int:
        """A mask of registers. One that is set, and then not read before a call, is an argument."""
        *before, call = ending_in_call
        machine, names = self._family.machine, self._family.integer_arguments
        read, mask = _argument_registers(machine, names, call.text), 0
        for x in reversed(before):
            if x.mnemonic.startswith("it"):
                return 0
            mask |= _argument_registers(machine, names, x.meaning.sets) & ~read
            read |= _argument_registers(machine, names, x.text)
        # The registers before an argument hold arguments too, but for a gap before a pair.
        earlier = (1 << mask.bit_length()) - 1
        return mask | earlier & (0xFF if self._family.word == 8 else 0x55)


@functools.lru_cache(maxsize=1 << 14)
def _argument_registers(machine: int, names: tuple[str, ...], text: str) -> int:
    words = set(_WORD.findall(text))
    if machine == elf.X86_64:
        found = filter(None, map(_X86_ALIASES.fullmatch, words))
        words = {x[3] or f"r{x[1] or x[2] + 'x'}" for x in found}
    elif machine == AARCH64:
        words = {x.replace("w", "x") for x in words}
    return sum(1 << n for n, name in enumerate(names) if name in words)
