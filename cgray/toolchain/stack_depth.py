"""The stack that a linked image's deepest chain of calls needs, from its disassembly.

Each instruction is visited once, along its function's branches, with the registers whose values are
known. That gives the stack's depth at every call, however the frame was made. The calls then form
a graph, in which the longest path is taken.
"""

import bisect
import contextlib
import enum
import io
import math
import operator
import re
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from cgray.base import bounded, scratch
from cgray.toolchain import elf

_AARCH64, _RISCV = 183, 243
_OBJDUMP_SECONDS = 120.0
_LINE = re.compile(r"^ *([0-9a-f]+):\t(.*)$", re.MULTILINE)
_ADDRESS = re.compile(r"\b([0-9a-f]+) <")
# Sections that may hold a pointer to a function: PROGBITS, RELA and the arrays of constructors.
_POINTER_SECTIONS = (1, elf.RELA, 14, 15, 16)
# The stack pointer's value on entry to a function, far from any constant, and the largest frame.
_TOP, _REACH = 1 << 80, 1 << 28
# The value of a register that was popped. A jump through it is a return.
_POPPED = 1 << 90
_MILLICODE_INSTRUCTIONS = 64


def deepest(image: bytes, objdump: str) -> int | None:
    """In bytes. None without symbols, for another processor, or if `objdump` can't read it."""
    binary = elf.Elf(image)
    if not (machine := _MACHINES.get(binary.machine)):
        return None
    if binary.machine == elf.X86_64 and not binary.is_wide:
        return None
    if not (listing := _disassemble(image, objdump, machine.options)):
        return None
    program = _Program(image, binary, machine, listing)
    if not (roots := program.roots()):
        return None
    for function in program.functions.values():
        _Walk(program, function).run()
    return _longest_chain(program, roots) + machine.call_bytes


def _disassemble(image: bytes, objdump: str, options: tuple[str, ...]) -> list[tuple[str, str]]:
    """Each instruction's address and text."""
    with scratch.folder() as folder:
        (folder / "image").write_bytes(image)
        command = [objdump, "-d", "-z", "--no-show-raw-insn", *options, str(folder / "image")]
        try:
            done = bounded.run(command, timeout=_OBJDUMP_SECONDS)
        except (OSError, bounded.OverLimit):
            return []
    return [] if done.returncode else _LINE.findall(done.stdout.decode(errors="replace"))


# Instructions, reduced to what they do to registers and to the flow of control.


class _Flow(enum.Enum):
    NEXT = enum.auto()
    PADDING = enum.auto()
    JUMP = enum.auto()
    SWITCH = enum.auto()
    CALL = enum.auto()
    MILLICODE = enum.auto()
    """RISC-V's call through t0, whose callee may build the caller's frame."""
    STOP = enum.auto()


_Operand = int | str
"""A number, or a register. The register "" is never known."""


class _Step(NamedTuple):
    """`register = operation(left, right)`."""

    register: str
    left: _Operand = ""
    right: _Operand = 0
    operation: Callable[[int, int], int] = operator.add
    may_be_address: bool = False
    """Whether the step is one that compilers form a function's address with."""


class _Instruction(NamedTuple):
    steps: tuple[_Step, ...] = ()
    flow: _Flow = _Flow.NEXT
    target: _Operand = ""
    condition: str = ""
    literal: int | None = None
    """The address of a word, which is the value of the register "literal"."""


_PLAIN, _PADDING, _STOP = (_Instruction(flow=x) for x in (_Flow.NEXT, _Flow.PADDING, _Flow.STOP))


def _setting(*steps: _Step) -> _Instruction:
    return _Instruction(steps)


def _grow(amount: int) -> _Step:
    return _Step("sp", "sp", -amount)


def _operand(text: str) -> _Operand:
    text = text.removeprefix("#")
    if text[:1].isdigit() or text[:1] == "-":
        with contextlib.suppress(ValueError):
            return int(text, 0)
    return text


def _named_address(text: str) -> int | None:
    """The address that objdump gives with a symbol, as in `8010 <main+0x10>`."""
    return int(found[1], 16) if (found := _ADDRESS.search(text)) else None


def _signed(value: int, bits: int) -> int:
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def _shift_left(value: int, by: int) -> int:
    return value << (by & 63) if abs(value) < _REACH else 0


def _clear_bits(value: int, mask: int) -> int:
    return value & ~mask


_OPERATIONS: dict[str, Callable[[int, int], int]] = {
    **dict.fromkeys(("add", "addw", "addi", "addiw"), operator.add),
    **dict.fromkeys(("sub", "subw"), operator.sub),
    **dict.fromkeys(("lsl", "sll", "slli"), _shift_left),
    **dict.fromkeys(("and", "andi"), operator.and_),
    "bic": _clear_bits,
    "rsb": lambda left, right: right - left,
}


def _arithmetic(name: str, operands: list[str]) -> _Instruction:
    """An instruction that writes its first operand, which may also be its first source."""
    register, *sources = operands
    if name in ("mov", "movw", "mv", "li") and len(sources) == 1:
        return _setting(_Step(register, _operand(sources[0])))
    if name == "neg" and len(sources) == 1:
        return _setting(_Step(register, 0, _operand(sources[0]), operator.sub))
    if name not in _OPERATIONS or not sources:
        return _setting(_Step(register))
    left, right = map(_operand, operands[1:3] if len(sources) > 1 else operands)
    if len(sources) > 2:
        is_shifted = isinstance(right, int) and sources[2] == "lsl #12"
        right = int(right) << 12 if is_shifted else ""
    return _setting(_Step(register, left, right, _OPERATIONS[name], name.startswith("add")))


_WRITE_BACK = re.compile(r"\[sp(?:, #(-?\w+)\]!|\], #(-?\w+))")


def _write_back(text: str) -> tuple[_Step, ...]:
    """The change to the stack pointer in Arm's `[sp, #-8]!` and `[sp], #8`."""
    found = _WRITE_BACK.search(text)
    return (_grow(-int(found[1] or found[2], 0)),) if found else ()


_ARM_NAME = re.compile(
    r"(blx|bx|bl|b|v?push|v?pop|v?(?:ldm|stm)(?:ia|db|fd)?|ldrd?|strd?|mov[wt]?|addw?|subw?"
    r"|lsl|neg|rsb|bic)(?:(?<!b)(?<!bl)s)?(eq|ne|cs|cc|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)?"
)
_ARM_COMMENT = re.compile(r"\s[@;]")
_ARM_ZEROS = ("movs\tr0, r0", "andeq\tr0, r0, r0")
_ARM_READERS = ("st", "cm", "tst", "teq", "it", "vst", "msr")


def _arm(text: str) -> _Instruction:
    mnemonic, _, rest = text.partition("\t")
    if not (mnemonic := mnemonic.partition(".")[0]) or mnemonic == "udf":
        return _STOP  # Data, such as `.word`, or a trap.
    if mnemonic == "nop" or text.startswith(_ARM_ZEROS):
        return _PADDING
    if mnemonic in ("tbb", "tbh"):
        return _Instruction(flow=_Flow.SWITCH)
    if mnemonic in ("cbz", "cbnz"):
        return _Instruction((), _Flow.JUMP, _named_address(rest) or 0, mnemonic)
    operands = _ARM_COMMENT.split(rest)[0].strip().split(", ")
    if not (parts := _ARM_NAME.fullmatch(mnemonic)):
        return _PLAIN if mnemonic.startswith(_ARM_READERS) else _setting(_Step(operands[0]))
    plain = _arm_unconditional(parts[1], operands, rest)
    return plain._replace(condition=parts[2]) if parts[2] else plain


def _arm_unconditional(name: str, operands: list[str], text: str) -> _Instruction:
    first, address = operands[0], _named_address(text)
    if name in ("b", "bx", "bl", "blx"):
        flow = _Flow.CALL if name.startswith("bl") else _Flow.JUMP
        if (name, first) == ("bx", "lr"):
            return _STOP
        return _Instruction((), flow, first if address is None else address)
    if "{" in text and address is None:
        return _arm_multiple(name, first, text[text.index("{") + 1 : text.index("}")].split(", "))
    if name.startswith("str"):
        return _setting(*_write_back(text))
    if name == "ldr" and address is not None:
        if first == "pc":
            return _Instruction((), _Flow.JUMP, "literal", literal=address)
        return _Instruction((_Step(first, "literal", may_be_address=True),), literal=address)
    if first == "pc":
        if "[sp" in text or operands[1:] == ["lr"]:
            return _STOP
        is_table = name != "ldr" or "lsl" in text
        return _Instruction(flow=_Flow.SWITCH if is_table else _Flow.JUMP)
    if name.startswith("ldr"):
        return _setting(*map(_Step, operands[: 1 + (name == "ldrd")]), *_write_back(text))
    if name == "movt" and isinstance(high := _operand(operands[1]), int):
        return _setting(_Step(first, first, high << 16, may_be_address=True))
    return _arithmetic(name, operands)


def _arm_multiple(name: str, base: str, registers: list[str]) -> _Instruction:
    """A push, a pop, or another transfer of a list of registers."""
    size = 0
    for register in registers:
        low, _, high = register.partition("-")
        size += (int(high[1:]) - int(low[1:]) + 1 if high else 1) * (8 if low[0] == "d" else 4)
    is_stack = base == "sp!" or name.endswith(("push", "pop"))
    if "push" in name or "stm" in name:
        return _setting(_grow(size)) if is_stack else _PLAIN
    if "pc" in registers:
        return _STOP
    if not is_stack:
        return _setting(*map(_Step, registers))
    return _setting(_grow(-size), *(_Step(x, _POPPED) for x in registers))


_WORD_REGISTER = re.compile(r"\bw(?=\d)")


def _aarch64(text: str) -> _Instruction:
    name, _, rest = text.partition("\t")
    address = _named_address(rest)
    operands = _WORD_REGISTER.sub("x", rest.partition("//")[0]).strip().split(", ")
    if name.startswith((".", "ret", "eret")) or name in ("brk", "udf"):
        return _STOP
    if name == "nop":
        return _PADDING
    if name in ("b", "br", "bl", "blr"):
        flow = _Flow.CALL if name.startswith("bl") else _Flow.JUMP
        return _Instruction((), flow, operands[0] if address is None else address)
    if name.startswith(("b.", "cb", "tb")) and address is not None:
        return _Instruction((), _Flow.JUMP, address, name)
    if name in ("adr", "adrp") and address is not None:
        return _setting(_Step(operands[0], address, may_be_address=name == "adr"))
    if name.startswith("st"):
        return _setting(*_write_back(rest))
    if name.startswith("ld"):
        return _setting(*map(_Step, operands[: 1 + (name == "ldp")]), *_write_back(rest))
    if name == "cmp" and operands[0] == "sp":
        return _setting(_probed_to(operands[1]))
    return _PLAIN if name in ("cmp", "cmn", "tst") else _arithmetic(name, operands)


def _probed_to(register: str) -> _Step:
    """A loop that probes a large frame ends when the stack pointer equals `register`."""
    return _Step("sp", "sp", register, lambda now, end: end if 0 < now - end < _REACH else now)


_RISCV_STORES = ("sb", "sh", "sw", "sd", "fsw", "fsd")


def _riscv(text: str) -> _Instruction:
    name, _, rest = text.partition("\t")
    address, operands = _named_address(rest), rest.partition(" #")[0].split(",")
    first = operands[0]
    if name.startswith((".", "cm.popret")) or name in ("ret", "mret", "sret", "unimp"):
        return _STOP
    if name == "nop":
        return _PADDING
    if name in ("j", "jr", "jal", "jalr"):
        target = operands[-1].rpartition("(")[2].rstrip(")") if address is None else address
        if name in ("j", "jr"):
            return _STOP if target == "t0" else _Instruction((), _Flow.JUMP, target)
        is_millicode = first == "t0" and len(operands) > 1
        return _Instruction((), _Flow.MILLICODE if is_millicode else _Flow.CALL, target)
    if name.startswith("b") and address is not None:
        return _Instruction((), _Flow.JUMP, address, name)
    if name in ("cm.push", "cm.pop"):
        return _setting(_Step("sp", "sp", _operand(operands[-1].strip())))
    if name == "lui":
        return _setting(_Step(first, _signed(int(operands[1], 0) << 12, 32)))
    if name == "auipc":
        return _setting(_Step(first, "pc", _signed(int(operands[1], 0) << 12, 32)))
    return _PLAIN if name in _RISCV_STORES else _arithmetic(name, operands)


_X86_PREFIXES = re.compile(r"^(?:(?:bnd|notrack|repz?|repnz|lock|cs|ds|data16|addr32) +)+")
_X86_REGISTER = re.compile(r"\b(?:[er](ax|bx|cx|dx|si|di|bp|sp)|(r\d+)d)\b")
_X86_OFFSET = re.compile(r"\[(\w+)(\+\w+\*\d)?([-+]0x[0-9a-f]+)?\]")


def _x86(text: str) -> _Instruction:
    name, _, rest = _X86_PREFIXES.sub("", text).partition(" ")
    address = _named_address(rest)
    rest = _X86_REGISTER.sub(lambda x: x[1] or x[2], rest.partition("#")[0].strip())
    operands = rest.split(",")
    if name.startswith(("ret", "iret", "ud", "(bad)", ".")) or name == "hlt":
        return _STOP
    if name in ("nop", "int3") or (name, rest) == ("xchg", "ax,ax"):
        return _PADDING
    if name == "call" or name.startswith("j"):
        target = rest if address is None or "[" in rest else address
        if name == "call":
            return _Instruction((), _Flow.CALL, target)
        return _Instruction((), _Flow.JUMP, target, "" if name == "jmp" else name)
    if name.startswith("push"):
        return _setting(_grow(8))
    if name in ("pop", "popf"):
        return _setting(_grow(-8), _Step(rest))
    if name == "leave":
        return _setting(_Step("sp", "bp", 8), _Step("bp"))
    if name == "cmp" and operands[0] == "sp":
        return _setting(_probed_to(operands[1]))
    memory = _X86_OFFSET.search(rest)
    offset = int(memory[3] or "0", 0) if memory else 0
    steps: list[_Step] = []
    if memory and memory[1] in ("sp", "bp") and offset < 0:
        steps.append(_Step("red zone", memory[1], offset))
    if isinstance(number := _operand(operands[-1]), int):
        number = _signed(number, 64)
        operands[-1] = str(number)
    if name == "lea" and memory and not memory[2]:
        base, added = (memory[1], offset) if address is None else (address, 0)
        steps.append(_Step(operands[0], base, added, may_be_address=True))
    elif name in ("mov", "movabs") and isinstance(number, int):
        steps.append(_Step("" if "[" in rest else operands[0], number, may_be_address=True))
    elif name not in ("cmp", "test") and "[" not in operands[0]:
        steps += _arithmetic(name, operands).steps
    return _setting(*steps)


class _Machine(NamedTuple):
    decode: Callable[[str], _Instruction]
    preserved: frozenset[str]
    """The registers that a call leaves as they were."""
    call_bytes: int = 0
    """What a call itself puts on the stack."""
    options: tuple[str, ...] = ()


def _registers(named: str, prefix: str, numbers: range) -> frozenset[str]:
    return frozenset(("sp", *named.split(), *(f"{prefix}{x}" for x in numbers)))


_MACHINES = {
    elf.ARM: _Machine(_arm, _registers("sl fp", "r", range(4, 12))),
    _AARCH64: _Machine(_aarch64, _registers("", "x", range(19, 30))),
    _RISCV: _Machine(_riscv, _registers("", "s", range(12))),
    elf.X86_64: _Machine(_x86, _registers("bx bp", "r", range(12, 16)), 8, ("-M", "intel")),
}


# Functions, and the depth of the stack within each.


@dataclass
class _Function:
    start: int
    end: int
    runs_on: bool
    """Whether its code may continue into the next function's, as in assembly with two entries."""
    frame: int = 0
    calls: list[tuple[int, int]] = field(default_factory=list)
    """For each call or jump to other code: the stack's depth, and the address."""
    indirect: float = -math.inf
    """The stack's greatest depth at a call through a pointer."""


class _Program:
    def __init__(
        self, image: bytes, binary: elf.Elf, machine: _Machine, listing: list[tuple[str, str]]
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
        self._decoded: dict[str, _Instruction] = {}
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

    def instruction(self, place: int) -> _Instruction:
        if not (found := self._decoded.get(text := self._texts[place])):
            try:
                found = self.machine.decode(text)
            except (ValueError, IndexError):  # Data among the code can disassemble to anything.
                found = _PLAIN
            self._decoded[text] = found
        return found

    def roots(self) -> set[int]:
        """The entry point and `main`, which no call through a pointer is taken to reach."""
        mains = (x.offset for x in self._binary.symbols if x.name == "main")
        addresses = (self._entry & ~1 if self.is_arm else self._entry, *mains)
        return {found.start for x in addresses if (found := self.function_at(x))}

    def function_at(self, address: int) -> _Function | None:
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

    def _functions(self) -> Iterator[_Function]:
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
            function = _Function(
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


_Registers = dict[str, int]


class _Walk:
    """Visits a function's instructions, and fills in its frame and its calls."""

    def __init__(self, program: _Program, function: _Function) -> None:
        self._program, self._function = program, function
        self._first = program.index[function.start]
        self._last = bisect.bisect_left(program.addresses, function.end)
        self._branches: list[tuple[int, _Registers]] = [(self._first, {"sp": _TOP})]
        # The code after a call waits for the branches, as the call may be one that never returns.
        self._returns: list[tuple[int, _Registers]] = []
        self._body: _Registers = {"sp": _TOP}
        """The registers at the deepest call or switch, for code that no branch leads to."""
        self._jumps: list[int] = []
        """The depth at each jump through a register, which is a tail call or a switch."""
        self._formed: dict[int, int] = {}
        """By instruction, the function whose address it puts in a register."""
        self._sources: dict[int, list[int]] = {}
        """By instruction, the branches that lead to it."""
        self._resolved: dict[tuple[str, int], dict[int, int]] = {}
        """By register and the function that it held, the calls through it and their depths."""

    def run(self) -> None:
        program, function = self._program, self._function
        self._drain()
        # Code that no branch leads to is a switch's cases, so the jumps before it were not calls.
        early_jumps = len(self._jumps)
        for place in range(self._first, self._last):
            if place not in program.depths and program.instruction(place) not in (_PADDING, _STOP):
                del self._jumps[:early_jumps]
                early_jumps = 0
                self._branches.append((place, dict(self._body)))
                self._drain()
        # To save bytes, clang loads a function's address once and calls it through the register.
        only_called: set[int] = set()
        for (register, callee), calls in self._resolved.items():
            loads = self._writers(register, list(calls))
            if loads and all(self._formed.get(x) == callee for x in loads):
                only_called |= loads
            else:
                function.indirect = max(function.indirect, *calls.values())
        function.indirect = max([function.indirect, *self._jumps])
        program.taken.update(x for place, x in self._formed.items() if place not in only_called)

    def _writers(self, register: str, uses: list[int]) -> set[int]:
        """The instructions whose write to `register` can reach one of `uses`."""
        program, found, seen, waiting = self._program, set(), set(uses), list(uses)
        while waiting:
            sources = list(self._sources.get(place := waiting.pop(), ()))
            if place == self._first:
                return set()  # The value may be the caller's.
            before = program.instruction(place - 1)
            if before.condition or before.flow not in (_Flow.JUMP, _Flow.SWITCH, _Flow.STOP):
                sources.append(place - 1)
            for source in sources:
                if any(x.register == register for x in program.instruction(source).steps):
                    found.add(source)
                elif source not in seen:
                    seen.add(source)
                    waiting.append(source)
        return found

    def _drain(self) -> None:
        while waiting := self._branches or self._returns:
            self._follow(*waiting.pop())

    def _follow(self, place: int, registers: _Registers) -> None:
        """Visit instructions in a row, up to one that has been visited or that leaves the row."""
        program, depths = self._program, self._program.depths
        condition, guarded = "", registers
        while place < self._last:
            if place in depths:
                return
            depths[place] = _depth(registers)
            instruction = program.instruction(place)
            if instruction.condition:
                # Arm's conditional instructions act on a copy, as in `popeq {lr}; beq f`.
                if instruction.condition != condition:
                    condition, guarded = instruction.condition, dict(registers)
                self._apply(instruction, place, guarded)
                self._leave(instruction, place, guarded)
                for step in instruction.steps:
                    if step.register != "sp":
                        registers.pop(step.register, None)
                if instruction.flow is not _Flow.NEXT:
                    condition = ""
            else:
                condition = ""
                self._apply(instruction, place, registers)
                if instruction.flow is not _Flow.NEXT and not self._leave(
                    instruction, place, registers
                ):
                    return
            place += 1
        if self._function.runs_on:
            self._function.calls.append((_depth(registers), self._function.end))

    def _apply(self, instruction: _Instruction, place: int, registers: _Registers) -> None:
        program = self._program
        if instruction.literal is not None:
            registers["literal"] = program.word(instruction.literal) or 0
        for register, left, right, operation, may_be_address in instruction.steps:
            if left == "pc" or right == "pc":
                registers["pc"] = program.program_counter(place)
            first = registers.get(left) if isinstance(left, str) else left
            second = registers.get(right) if isinstance(right, str) else right
            if first is None or second is None:
                if register != "sp":  # So `alloca` is not counted.
                    registers.pop(register, None)
                continue
            value = operation(first, second)
            if register in ("sp", "red zone"):
                if self._function.frame < _TOP - value < _REACH:
                    self._function.frame = _TOP - value
            elif may_be_address and (start := program.pointed_at(value)) is not None:
                self._formed[place] = start
            if register:
                registers[register] = value

    def _leave(self, instruction: _Instruction, place: int, registers: _Registers) -> bool:
        """Note where control goes. Gives whether the row goes on at the next instruction."""
        program, function, flow = self._program, self._function, instruction.flow
        if flow in (_Flow.NEXT, _Flow.PADDING, _Flow.STOP):
            return flow is not _Flow.STOP
        depth, target = _depth(registers), instruction.target
        registers["sp"] = _TOP - depth  # Start-up code has set it to a constant.
        if flow is _Flow.MILLICODE and isinstance(target, int):
            self._inline(target, registers)
            return True
        is_call = flow in (_Flow.CALL, _Flow.MILLICODE)
        if (is_call or isinstance(target, str)) and depth >= _depth(self._body):
            self._body = self._preserved(registers)
        depth += program.machine.call_bytes * is_call
        if isinstance(target, int):
            # Thumb's `bl` is also the long branch within a function.
            if function.start + is_call <= target < function.end:
                if target in program.index:
                    self._branches.append((program.index[target], dict(registers)))
                    self._sources.setdefault(program.index[target], []).append(place)
            else:
                function.calls.append((depth, target))
        elif (start := program.pointed_at(value := registers.get(target, 0))) is not None:
            function.calls.append((depth, start))
            self._resolved.setdefault((target, start), {})[place] = depth
        elif is_call:
            function.indirect = max(function.indirect, depth)
        elif flow is _Flow.JUMP and value != _POPPED and depth <= 0:
            self._jumps.append(depth)
        if is_call and not instruction.condition and not self._ends_after(place):
            self._returns.append((place + 1, self._preserved(registers)))
        return False

    def _inline(self, address: int, registers: _Registers) -> None:
        """Run `__riscv_save_N` or an outlined sequence as part of its caller."""
        program = self._program
        place = program.index.get(address, len(program.addresses))
        for _ in range(_MILLICODE_INSTRUCTIONS):
            if place >= len(program.addresses):
                return
            instruction = program.instruction(place)
            self._apply(instruction, place, registers)
            if instruction.flow is _Flow.JUMP and isinstance(instruction.target, int):
                place = program.index.get(instruction.target, len(program.addresses))
            elif instruction.flow in (_Flow.NEXT, _Flow.PADDING):
                place += 1
            else:
                return

    def _ends_after(self, place: int) -> bool:
        following = range(place + 1, self._last)
        return all(self._program.instruction(x).flow is _Flow.PADDING for x in following)

    def _preserved(self, registers: _Registers) -> _Registers:
        kept = self._program.machine.preserved
        return {name: value for name, value in registers.items() if name in kept}


def _depth(registers: _Registers) -> int:
    depth = _TOP - registers["sp"]
    return depth if -_REACH < depth < _REACH else 0


# The graph of calls.


class _Need(NamedTuple):
    """The stack that a function needs, with the functions that it calls by name."""

    depth: float
    indirect: float
    """The greatest depth at a call through a pointer, or minus infinity."""

    def given(self, callee: float) -> float:
        """The depth, if a call through a pointer needs `callee` bytes."""
        return max(self.depth, self.indirect + callee)


def _longest_chain(program: _Program, roots: set[int]) -> int:
    needs = _needs(program)
    taken = [needs[x] for x in program.taken - roots]
    # A function that is reached through a pointer and calls through one could reach itself. So
    # that this cycle counts once, its own such calls reach only the functions that make none.
    innermost = max((x.depth for x in taken if x.indirect == -math.inf), default=0)
    callee = max((x.given(innermost) for x in taken), default=0)
    return int(max(callee, *(needs[x].given(callee) for x in roots)))


def _needs(program: _Program) -> dict[int, _Need]:
    edges: dict[int, list[tuple[int, int]]] = {start: [] for start in program.functions}
    for start, function in program.functions.items():
        for depth, address in function.calls:
            if callee := program.function_at(address):
                # A jump into the middle of a function skips the frame that is made before there.
                skipped = program.depths.get(program.index.get(address, -1), 0)
                edges[start].append((depth - skipped, callee.start))
    needs: dict[int, _Need] = {}
    for cycle in _components({start: [x for _, x in calls] for start, calls in edges.items()}):
        # A chain passes through each function of a cycle once, and leaves from one of them.
        around = 0
        ends: list[tuple[int, _Need]] = []
        for start in cycle:
            function = program.functions[start]
            inner = max([0, *(at for at, callee in edges[start] if callee not in needs)])
            ends += [(at - inner, needs[x]) for at, x in edges[start] if x in needs]
            ends.append((-inner, _Need(function.frame, function.indirect)))
            around += inner
        deepest_end = max(at + x.depth for at, x in ends)
        indirect = max(at + x.indirect for at, x in ends)
        needs |= dict.fromkeys(cycle, _Need(around + deepest_end, around + indirect))
    return needs


def _components(graph: dict[int, list[int]]) -> Iterator[list[int]]:
    """Tarjan's strongly connected components, each after those that it reaches."""
    low: dict[int, int] = {}
    open_nodes: list[int] = []
    for root in graph:
        if root in low:
            continue
        low[root] = 0
        open_nodes.append(root)
        path = [(root, 0, iter(graph[root]))]
        while path:
            node, position, successors = path[-1]
            if (fresh := next((x for x in successors if x not in low), None)) is not None:
                low[fresh] = len(open_nodes)
                path.append((fresh, len(open_nodes), iter(graph[fresh])))
                open_nodes.append(fresh)
                continue
            path.pop()
            low[node] = min([low[node], *(low[x] for x in graph[node])])
            if low[node] == position:
                component = open_nodes[position:]
                del open_nodes[position:]
                low |= dict.fromkeys(component, len(graph))
                yield component
