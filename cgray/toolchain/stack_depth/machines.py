"""Reading each processor's instructions from objdump's text."""

import re
from collections.abc import Callable
from typing import NamedTuple

from cgray.toolchain import elf
from cgray.toolchain.stack_depth.instructions import (
    PADDING,
    PLAIN,
    REACH,
    STOP,
    Flow,
    Instruction,
    Step,
    arithmetic,
    grow,
    named_address,
    read_operand,
    setting,
    signed,
)

_AARCH64, _RISCV = 183, 243
# The value of a register that was popped. A jump through it is a return.
POPPED = 1 << 90


_WRITE_BACK = re.compile(r"\[sp(?:, #(-?\w+)\]!|\], #(-?\w+))")


def _write_back(text: str) -> tuple[Step, ...]:
    """The change to the stack pointer in Arm's `[sp, #-8]!` and `[sp], #8`."""
    found = _WRITE_BACK.search(text)
    return (grow(-int(found[1] or found[2], 0)),) if found else ()


_ARM_NAME = re.compile(
    r"(blx|bx|bl|b|v?push|v?pop|v?(?:ldm|stm)(?:ia|db|fd)?|ldrd?|strd?|mov[wt]?|addw?|subw?"
    r"|lsl|neg|rsb|bic)(?:(?<!b)(?<!bl)s)?(eq|ne|cs|cc|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)?"
)
_ARM_COMMENT = re.compile(r"\s[@;]")
_ARM_ZEROS = ("movs\tr0, r0", "andeq\tr0, r0, r0")
_ARM_READERS = ("st", "cm", "tst", "teq", "it", "vst", "msr")


def _arm(text: str) -> Instruction:
    mnemonic, _, rest = text.partition("\t")
    if not (mnemonic := mnemonic.partition(".")[0]) or mnemonic == "udf":
        return STOP  # Data, such as `.word`, or a trap.
    if mnemonic == "nop" or text.startswith(_ARM_ZEROS):
        return PADDING
    if mnemonic in ("tbb", "tbh"):
        return Instruction(flow=Flow.SWITCH)
    if mnemonic in ("cbz", "cbnz"):
        return Instruction((), Flow.JUMP, named_address(rest) or 0, mnemonic)
    operands = _ARM_COMMENT.split(rest)[0].strip().split(", ")
    if not (parts := _ARM_NAME.fullmatch(mnemonic)):
        return PLAIN if mnemonic.startswith(_ARM_READERS) else setting(Step(operands[0]))
    plain = _arm_unconditional(parts[1], operands, rest)
    return plain._replace(condition=parts[2]) if parts[2] else plain


def _arm_unconditional(name: str, operands: list[str], text: str) -> Instruction:
    first, address = operands[0], named_address(text)
    if name in ("b", "bx", "bl", "blx"):
        flow = Flow.CALL if name.startswith("bl") else Flow.JUMP
        if (name, first) == ("bx", "lr"):
            return STOP
        return Instruction((), flow, first if address is None else address)
    if "{" in text and address is None:
        return _arm_multiple(name, first, text[text.index("{") + 1 : text.index("}")].split(", "))
    if name.startswith("str"):
        return setting(*_write_back(text))
    if name == "ldr" and address is not None:
        if first == "pc":
            return Instruction((), Flow.JUMP, "literal", literal=address)
        return Instruction((Step(first, "literal", may_be_address=True),), literal=address)
    if first == "pc":
        if "[sp" in text or operands[1:] == ["lr"]:
            return STOP
        is_table = name != "ldr" or "lsl" in text
        return Instruction(flow=Flow.SWITCH if is_table else Flow.JUMP)
    if name.startswith("ldr"):
        return setting(*map(Step, operands[: 1 + (name == "ldrd")]), *_write_back(text))
    if name == "movt" and isinstance(high := read_operand(operands[1]), int):
        return setting(Step(first, first, high << 16, may_be_address=True))
    return arithmetic(name, operands)


def _arm_multiple(name: str, base: str, registers: list[str]) -> Instruction:
    """A push, a pop, or another transfer of a list of registers."""
    size = 0
    for register in registers:
        low, _, high = register.partition("-")
        size += (int(high[1:]) - int(low[1:]) + 1 if high else 1) * (8 if low[0] == "d" else 4)
    is_stack = base == "sp!" or name.endswith(("push", "pop"))
    if "push" in name or "stm" in name:
        return setting(grow(size)) if is_stack else PLAIN
    if "pc" in registers:
        return STOP
    if not is_stack:
        return setting(*map(Step, registers))
    return setting(grow(-size), *(Step(x, POPPED) for x in registers))


_WORD_REGISTER = re.compile(r"\bw(?=\d)")


def _aarch64(text: str) -> Instruction:
    name, _, rest = text.partition("\t")
    address = named_address(rest)
    operands = _WORD_REGISTER.sub("x", rest.partition("//")[0]).strip().split(", ")
    if name.startswith((".", "ret", "eret")) or name in ("brk", "udf"):
        return STOP
    if name == "nop":
        return PADDING
    if name in ("b", "br", "bl", "blr"):
        flow = Flow.CALL if name.startswith("bl") else Flow.JUMP
        return Instruction((), flow, operands[0] if address is None else address)
    if name.startswith(("b.", "cb", "tb")) and address is not None:
        return Instruction((), Flow.JUMP, address, name)
    if name in ("adr", "adrp") and address is not None:
        return setting(Step(operands[0], address, may_be_address=name == "adr"))
    if name.startswith("st"):
        return setting(*_write_back(rest))
    if name.startswith("ld"):
        return setting(*map(Step, operands[: 1 + (name == "ldp")]), *_write_back(rest))
    if name == "cmp" and operands[0] == "sp":
        return setting(_probed_to(operands[1]))
    return PLAIN if name in ("cmp", "cmn", "tst") else arithmetic(name, operands)


def _probed_to(register: str) -> Step:
    """A loop that probes a large frame ends when the stack pointer equals `register`."""
    return Step("sp", "sp", register, lambda now, end: end if 0 < now - end < REACH else now)


_RISCV_STORES = ("sb", "sh", "sw", "sd", "fsw", "fsd")


def _riscv(text: str) -> Instruction:
    name, _, rest = text.partition("\t")
    address, operands = named_address(rest), rest.partition(" #")[0].split(",")
    first = operands[0]
    if name.startswith((".", "cm.popret")) or name in ("ret", "mret", "sret", "unimp"):
        return STOP
    if name == "nop":
        return PADDING
    if name in ("j", "jr", "jal", "jalr"):
        target = operands[-1].rpartition("(")[2].rstrip(")") if address is None else address
        if name in ("j", "jr"):
            return STOP if target == "t0" else Instruction((), Flow.JUMP, target)
        is_millicode = first == "t0" and len(operands) > 1
        return Instruction((), Flow.MILLICODE if is_millicode else Flow.CALL, target)
    if name.startswith("b") and address is not None:
        return Instruction((), Flow.JUMP, address, name)
    if name in ("cm.push", "cm.pop"):
        return setting(Step("sp", "sp", read_operand(operands[-1].strip())))
    if name == "lui":
        return setting(Step(first, signed(int(operands[1], 0) << 12, 32)))
    if name == "auipc":
        return setting(Step(first, "pc", signed(int(operands[1], 0) << 12, 32)))
    return PLAIN if name in _RISCV_STORES else arithmetic(name, operands)


_X86_PREFIXES = re.compile(r"^(?:(?:bnd|notrack|repz?|repnz|lock|cs|ds|data16|addr32) +)+")
_X86_REGISTER = re.compile(r"\b(?:[er](ax|bx|cx|dx|si|di|bp|sp)|(r\d+)d)\b")
_X86_OFFSET = re.compile(r"\[(\w+)(\+\w+\*\d)?([-+]0x[0-9a-f]+)?\]")


def _x86(text: str) -> Instruction:
    name, _, rest = _X86_PREFIXES.sub("", text).partition(" ")
    address = named_address(rest)
    rest = _X86_REGISTER.sub(lambda x: x[1] or x[2], rest.partition("#")[0].strip())
    operands = rest.split(",")
    if name.startswith(("ret", "iret", "ud", "(bad)", ".")) or name == "hlt":
        return STOP
    if name in ("nop", "int3") or (name, rest) == ("xchg", "ax,ax"):
        return PADDING
    if name == "call" or name.startswith("j"):
        target = rest if address is None or "[" in rest else address
        if name == "call":
            return Instruction((), Flow.CALL, target)
        return Instruction((), Flow.JUMP, target, "" if name == "jmp" else name)
    if name.startswith("push"):
        return setting(grow(8))
    if name in ("pop", "popf"):
        return setting(grow(-8), Step(rest))
    if name == "leave":
        return setting(Step("sp", "bp", 8), Step("bp"))
    if name == "cmp" and operands[0] == "sp":
        return setting(_probed_to(operands[1]))
    memory = _X86_OFFSET.search(rest)
    offset = int(memory[3] or "0", 0) if memory else 0
    steps: list[Step] = []
    if memory and memory[1] in ("sp", "bp") and offset < 0:
        steps.append(Step("red zone", memory[1], offset))
    if isinstance(number := read_operand(operands[-1]), int):
        number = signed(number, 64)
        operands[-1] = str(number)
    if name == "lea" and memory and not memory[2]:
        base, added = (memory[1], offset) if address is None else (address, 0)
        steps.append(Step(operands[0], base, added, may_be_address=True))
    elif name in ("mov", "movabs") and isinstance(number, int):
        steps.append(Step("" if "[" in rest else operands[0], number, may_be_address=True))
    elif name not in ("cmp", "test") and "[" not in operands[0]:
        steps += arithmetic(name, operands).steps
    return setting(*steps)


class Machine(NamedTuple):
    decode: Callable[[str], Instruction]
    preserved: frozenset[str]
    """The registers that a call leaves as they were."""
    call_bytes: int = 0
    """What a call itself puts on the stack."""
    options: tuple[str, ...] = ()


def _registers(named: str, prefix: str, numbers: range) -> frozenset[str]:
    return frozenset(("sp", *named.split(), *(f"{prefix}{x}" for x in numbers)))


MACHINES = {
    elf.ARM: Machine(_arm, _registers("sl fp", "r", range(4, 12))),
    _AARCH64: Machine(_aarch64, _registers("", "x", range(19, 30))),
    _RISCV: Machine(_riscv, _registers("", "s", range(12))),
    elf.X86_64: Machine(_x86, _registers("bx bp", "r", range(12, 16)), 8, ("-M", "intel")),
}
