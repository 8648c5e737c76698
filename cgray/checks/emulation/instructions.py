"""What an instruction does, as far as the search for inputs cares, from Capstone's text."""

import functools
import re
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

import capstone

from cgray.checks.emulation.processors import AARCH64, RISCV, Family
from cgray.checks.emulation.tables import Action, Operand
from cgray.toolchain import elf

_NUMBER = re.compile(r"#?(-?(?:0x[0-9a-f]+|\d+))")
_OPERAND = re.compile(r"(?:\[[^]]*]|\{[^}]*}|[^,\s])(?:\[[^]]*]|[^,])*")
_CONDITION = "(?:eq|ne|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)?"


class Flow(Enum):
    NEXT = auto()
    PADDING = auto()
    BRANCH = auto()
    JUMP = auto()
    CALL = auto()
    END = auto()
    WAIT = auto()
    """It would stop the emulator until an interrupt came."""


class Meaning(NamedTuple):
    flow: Flow = Flow.NEXT
    action: Action = Action.NONE
    left: int | str = 0
    right: int | str = 0
    """Each operand is a constant, or a register's name, or else stands for memory."""
    width: int = 4
    result_width: int = 0
    """For a conversion."""
    sets: str = ""
    """The register that it writes, if that is all that it does."""


def operands(text: str) -> list[str]:
    return _OPERAND.findall(text)


def number(text: str) -> int | None:
    return int(found[1], 0) if (found := _NUMBER.fullmatch(text)) else None


def _values(texts: list[str]) -> list[int | str]:
    return [text if (found := number(text)) is None else found for text in texts]


def _table(*rows: tuple[str, Action]) -> Callable[[str], Action]:
    patterns = [(re.compile(pattern), action) for pattern, action in rows]
    return functools.cache(
        lambda name: next((x for pattern, x in patterns if pattern.fullmatch(name)), Action.NONE)
    )


_X86_ACTIONS = _table(
    (r"cmp|test|u?comis[sd]", Action.COMPARE),
    (r"add|inc|lea", Action.ADD),
    (r"sub|dec|neg", Action.SUBTRACT),
    (r"imul", Action.MULTIPLY),
    (r"shl|shlx", Action.SHIFT_LEFT),
    (r"s[ha]rx?|bt[src]?", Action.SHIFT),
    (r"cvtts[sd]2si", Action.TO_SIGNED),
    (r"push", Action.PUSH),
    (r"ud[012]|int3", Action.TRAP),
    # Unicorn runs some of AVX as if it were SSE.
    (
        r"v.*|k[a-z]+[bwdq]|sys.*|int|rd(tsc|rand|seed|pmc|msr|pid).*|wrmsr|cpuid|x(get|set)bv|xsave.*",
        Action.UNKNOWN,
    ),
    (r"cli|sti|hlt|in|out", Action.SYSTEM),
    (r"iret.?", Action.TRAP_RETURN),
)
_X86_WIDTHS = [
    (re.compile(pattern), width)
    for pattern, width in (
        (r"byte|[a-d][lh]$|[sdb][ip]l$|r\d+b$", 1),
        (r"word|[a-d]x$|[sdb][ip]$|r\d+w$", 2),
        (r"dword|e..$|r\d+d$", 4),
        (r"", 8),
    )
]
_X86_SUM = re.compile(r"\[(\w+) ([+-]) (\w+)]")


def _x86(name: str, texts: list[str], _: int) -> Meaning:
    name, values = name.rpartition(" ")[2], _values(texts)
    action, first = _X86_ACTIONS(name), texts[0] if texts else ""
    flows = {"jmp": Flow.JUMP, "call": Flow.CALL, "ret": Flow.END, "hlt": Flow.WAIT}
    flow = flows.get(
        name, Flow.BRANCH if name[0] == "j" else Flow.PADDING if name == "nop" else Flow.NEXT
    )
    is_move = name.startswith(("mov", "lea")) or (name == "xor" and first == texts[1])
    sets = first if is_move or (name == "pop" and first in ("rdi", "rsi")) else ""
    width = next(x for pattern, x in _X86_WIDTHS if pattern.match(first))
    if action == Action.SYSTEM:
        port = "dx" if "dx" in texts else 0
        return Meaning(flow, action, values[1] if name == "out" else 0, port)
    if action < Action.COMPARE:
        return Meaning(flow, action, sets=sets)
    if name == "lea":
        if not (found := _X86_SUM.fullmatch(texts[1])) or found[1] in ("rip", "rsp"):
            return Meaning(sets=sets)
        action, values = (
            Action.ADD if found[2] == "+" else Action.SUBTRACT,
            _values([found[1], found[3]]),
        )
    elif name == "test":
        if first == texts[1]:
            values = [first, 0]
        else:
            action = Action.NONE
    elif len(values) == 1:
        other: int | str = "eax" if name == "imul" else 1
        values = [0, first] if name == "neg" else [first, other]
    if action == Action.TO_SIGNED:
        return Meaning(flow, action, values[1], 0, 4 if "ss" in name else 8, width)
    return Meaning(
        flow, action, values[-2], values[-1], {"ss": 4, "sd": 8}.get(name[-2:], width), sets=sets
    )


_ARM_ACTIONS = _table(
    (rf"(cmp|cmn|teq|cbn?z|ccm[pn]|[vf]c?cmpe?){_CONDITION}", Action.COMPARE),
    (rf"add[sw]?{_CONDITION}", Action.ADD),
    (rf"(sub[sw]?|rsbs?|negs?){_CONDITION}", Action.SUBTRACT),
    (rf"(muls?|mla|mls|madd|msub){_CONDITION}", Action.MULTIPLY),
    (rf"lsls?{_CONDITION}", Action.SHIFT_LEFT),
    (rf"[la]srs?{_CONDITION}", Action.SHIFT),
    (rf"[su]div{_CONDITION}", Action.DIVIDE),
    (r"push", Action.PUSH),
    (r"udf|trap|bkpt|brk", Action.TRAP),
    (r"svc|hvc|smc|mrr?c|mcrr?", Action.UNKNOWN),
    (r"cpsi[de]|msr|dsb|isb|wfi|wfe|sev", Action.SYSTEM),
    (r"eret", Action.TRAP_RETURN),
)
_ARM_BRANCH = re.compile(rf"b{_CONDITION}|[ct]bn?z")
_ARM_MOVE = re.compile(r"(mov|mvn|ldu?r|add|sub|adr|[su]xt)(s?[bhw]?|[tkzn])|vmov|fmov|cset|csel")


def _arm(mnemonic: str, texts: list[str], word: int) -> Meaning:
    """Thumb and AArch64."""
    name, _, suffix = mnemonic.partition(".")
    action, values, first = _ARM_ACTIONS(name), _values(texts), texts[0] if texts else ""
    flow, is_conditional = Flow.NEXT, len(name) > 3 and name[-2:] in _CONDITION
    if _ARM_BRANCH.fullmatch(name):
        flow = Flow.JUMP if name == "b" and len(suffix) < 2 else Flow.BRANCH
    elif name.startswith(("bl", "bx")) or name in ("br", "tbb", "tbh") or first == "pc":
        is_return = first == "lr" or texts[-2:-1] == ["[sp]"]
        flow = Flow.CALL if name.startswith("bl") else Flow.END if is_return else Flow.JUMP
        flow = Flow.BRANCH if is_conditional and flow != Flow.CALL else flow
    elif name.startswith("ret") or (name.startswith(("pop", "ldm")) and "pc" in texts[-1]):
        flow = Flow.BRANCH if is_conditional else Flow.END
    elif name in ("nop", "wfi", "wfe"):
        flow = Flow.PADDING if name == "nop" else Flow.WAIT
    sets = first if _ARM_MOVE.fullmatch(name) and "!" not in texts[-1] else ""
    width = 8 if first[:1] in ("x", "d") else 4
    is_signed = suffix.startswith("s32.f") or name == "fcvtzs"
    if (is_signed or suffix.startswith("u32.f") or name == "fcvtzu") and len(texts) == 2:
        action = Action.TO_SIGNED if is_signed else Action.TO_UNSIGNED
        return Meaning(flow, action, texts[1], 0, 8 if texts[1][0] == "d" else 4, width)
    if action == Action.SYSTEM:
        return Meaning(flow, action, values[1] if name == "msr" else 0)
    if name == "mrs" and "cnt" in texts[1]:
        action = Action.UNKNOWN
    if action < Action.COMPARE or "sp" in texts or (len(texts) > 2 and " " in texts[-1]):
        return Meaning(flow, action if action < Action.COMPARE else Action.NONE, sets=sets)
    left, right = values[:2] if action == Action.COMPARE else values[:3][-2:]
    if name.startswith("cb") or right == "#0.0":
        right = 0
    elif "cmn" in name:
        action, right = (action, -right) if isinstance(right, int) else (Action.NONE, 0)
    elif name.startswith(("rsb", "neg")):
        left, right = (0 if name[0] == "n" else right), (right if name[0] == "n" else left)
    return Meaning(flow, action, left, right, width, sets=sets)


_RISCV_ACTIONS = _table(
    (r"b(eq|ne|[lg][te])[uz]?|s(lt|gt)i?[uz]?|s(eq|ne)z|f(eq|lt|le)\.[sd]", Action.COMPARE),
    (r"addi?w?", Action.ADD),
    (r"(sub|neg)w?", Action.SUBTRACT),
    (r"mulw?", Action.MULTIPLY),
    (r"slli?w?", Action.SHIFT_LEFT),
    (r"sr[la]w?", Action.SHIFT),
    (r"(div|rem)u?w?", Action.DIVIDE),
    (r"fcvt\.[wl]\.[sd]", Action.TO_SIGNED),
    (r"fcvt\.[wl]u\.[sd]", Action.TO_UNSIGNED),
    (r"ebreak|unimp", Action.TRAP),
    (r"ecall|rd(cycle|time|instret)h?", Action.UNKNOWN),
    (r"csrr?[wsc]i?|wfi|fence\.i", Action.SYSTEM),
    (r"[msu]ret", Action.TRAP_RETURN),
)
_RISCV_MOVE = re.compile(r"mv|li|l[bhwd]u?|lui|add.*|sub.*|and.*|or.*|xor.*|s[lr][la].*|[sz]ext.*")


def _riscv(mnemonic: str, texts: list[str], word: int) -> Meaning:
    name, values = mnemonic.removeprefix("c."), _values(texts)
    action, first = _RISCV_ACTIONS(name), texts[0] if texts else ""
    flows = {"j": Flow.JUMP, "jr": Flow.END if first == "ra" else Flow.JUMP, "ret": Flow.END}
    flows |= {"jal": Flow.CALL, "jalr": Flow.JUMP if first == "zero" else Flow.CALL}
    flows |= {"nop": Flow.PADDING, "wfi": Flow.WAIT}
    is_branch = action == Action.COMPARE and name[0] == "b"
    flow = Flow.BRANCH if is_branch else flows.get(name, Flow.NEXT)
    sets = first if _RISCV_MOVE.fullmatch(name) else ""
    if name.startswith("csr") and re.search("cycle|time|instret|hpm", " ".join(texts)):
        return Meaning(flow, Action.UNKNOWN)
    if action == Action.SYSTEM:
        return Meaning(flow, action, values[-1] if values else 0)
    if action < Action.COMPARE or "sp" in texts:
        return Meaning(flow, action if action < Action.COMPARE else Action.NONE, sets=sets)
    width = 4 if name.endswith((".s", "w")) else 8 if name.endswith(".d") else word
    if action in (Action.TO_SIGNED, Action.TO_UNSIGNED):
        return Meaning(flow, action, texts[1], 0, width, 4 if name[5] == "w" else 8)
    values = values[:-1] if is_branch else values
    left, right = (
        [values[-1], 0] if name[-1] == "z" else [0, values[-1]] if "neg" in name else values[-2:]
    )
    return Meaning(flow, action, left, right, width, sets=sets)


_READERS = {elf.X86_64: _x86, elf.ARM: _arm, AARCH64: _arm, RISCV: _riscv}


@functools.lru_cache(maxsize=1 << 16)
def meaning(machine: int, word: int, mnemonic: str, text: str) -> Meaning:
    found = _READERS[machine](mnemonic, operands(text), word)
    return (
        found._replace(flow=Flow.END)
        if found.action in (Action.TRAP, Action.TRAP_RETURN)
        else found
    )


def operand(family: Family, value: int | str) -> int | None:
    """As a site holds it. None if the engine can't read it."""
    if isinstance(value, int):
        return Operand.CONSTANT
    return Operand.LOADED if "[" in value else family.number(value) or None


def disassembler(family: Family) -> capstone.Cs:
    if family.machine == RISCV:
        width = capstone.CS_MODE_RISCV32 if family.word == 4 else capstone.CS_MODE_RISCV64
        return capstone.Cs(capstone.CS_ARCH_RISCV, width | capstone.CS_MODE_RISCVC)
    if family.machine == elf.ARM:
        is_m = capstone.CS_MODE_MCLASS * (not family.set_up)
        return capstone.Cs(
            capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | is_m | capstone.CS_MODE_V8
        )
    if family.machine == AARCH64:
        return capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
    return capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
