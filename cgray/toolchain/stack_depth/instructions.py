"""Instructions, reduced to what they do to registers and to the flow of control."""

import contextlib
import enum
import operator
import re
from collections.abc import Callable
from typing import NamedTuple

_ADDRESS = re.compile(r"\b([0-9a-f]+) <")
# The stack pointer's value on entry to a function, far from any constant, and the largest frame.
TOP, REACH = 1 << 80, 1 << 28


class Flow(enum.Enum):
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


class Step(NamedTuple):
    """`register = operation(left, right)`."""

    register: str
    left: _Operand = ""
    right: _Operand = 0
    operation: Callable[[int, int], int] = operator.add
    may_be_address: bool = False
    """Whether the step is one that compilers form a function's address with."""


class Instruction(NamedTuple):
    steps: tuple[Step, ...] = ()
    flow: Flow = Flow.NEXT
    target: _Operand = ""
    condition: str = ""
    literal: int | None = None
    """The address of a word, which is the value of the register "literal"."""


PLAIN, PADDING, STOP = (Instruction(flow=x) for x in (Flow.NEXT, Flow.PADDING, Flow.STOP))


def setting(*steps: Step) -> Instruction:
    return Instruction(steps)


def grow(amount: int) -> Step:
    return Step("sp", "sp", -amount)


def read_operand(text: str) -> _Operand:
    text = text.removeprefix("#")
    if text[:1].isdigit() or text[:1] == "-":
        with contextlib.suppress(ValueError):
            return int(text, 0)
    return text


def named_address(text: str) -> int | None:
    """The address that objdump gives with a symbol, as in `8010 <main+0x10>`."""
    return int(found[1], 16) if (found := _ADDRESS.search(text)) else None


def signed(value: int, bits: int) -> int:
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def _shift_left(value: int, by: int) -> int:
    return value << (by & 63) if abs(value) < REACH else 0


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


def arithmetic(name: str, operands: list[str]) -> Instruction:
    """An instruction that writes its first operand, which may also be its first source."""
    register, *sources = operands
    if name in ("mov", "movw", "mv", "li") and len(sources) == 1:
        return setting(Step(register, read_operand(sources[0])))
    if name == "neg" and len(sources) == 1:
        return setting(Step(register, 0, read_operand(sources[0]), operator.sub))
    if name not in _OPERATIONS or not sources:
        return setting(Step(register))
    left, right = map(read_operand, operands[1:3] if len(sources) > 1 else operands)
    if len(sources) > 2:
        is_shifted = isinstance(right, int) and sources[2] == "lsl #12"
        right = int(right) << 12 if is_shifted else ""
    return setting(Step(register, left, right, _OPERATIONS[name], name.startswith("add")))
