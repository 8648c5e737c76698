"""Objections to code that both compilers accept, and then treat differently."""

import os
import re
from collections.abc import Iterator, Sequence

from cgray.base.isolation import isolated
from cgray.cc import carrying, flags
from cgray.cc.compilation import REPEATABLE
from cgray.cc.vetting.subject import Subject
from cgray.llvm.module import Module
from cgray.toolchain import clang, triples, zig
from cgray.toolchain.command_line import Command
from cgray.toolchain.preprocessed import without_layout
from cgray.toolchain.target import Target

_ASSEMBLY = re.compile(r'\basm (?:\w+ )*"([^"]*)"')
_KEEPING_LOOPS = ("-O0", "-Og", "-O", "-O1")
_KEEPS_LOOPS = re.compile(r"-fno-tree-(dce|scev-cprop|loop-(optimize|ivcanon))")
_FLOAT_ENVIRONMENT = re.compile(r"@fe(test|enable|clear|raise|hold)except\(|@fe[gs]et(round|env)\(")
_ADJACENT_STRINGS = re.compile(rb'(?<!\\)"\s*"')
_READS_FILE = re.compile(rb'(\.incbin\b|\.include(?=(?:\s|\\t)*\\?"))', re.IGNORECASE)
# GCC reads these as setting the flags on a Cortex-M0, and clang does not.
_DIVIDED = re.compile(
    r"(?:^|\\0[9A]|[\s;:])(mov|add|sub)(?:\s|\\09)+(?!.{0,12}\b(sp|pc|lr)\b)", re.I
)
_REGISTER_VARIABLE = re.compile(r'\bregister\b[^;=(){}]*?(\w+)\s*\b_*asm_*\s*\(\s*"')
_VOLATILE_BIT_FIELD = re.compile(r"%bf\.load\d* = load volatile")
_ARITHMETIC = re.compile(r"= f(add|sub|mul|div) (\w+ )*(float|double) ")
# A fortified call and its buffer's size, in GCC's dump of a function and in LLVM's text.
_BOUND = re.compile(
    r"_(?:(?:mem|st[rp])\w+_chk ?\(.*, |v?sprintf_chk ?\([^\"]*?, (?:i32 \w* ?)?\d, "
    r"|v?snprintf_chk ?\([^\"]*?, (?:i32 \w* ?)?\d, )(?:i\d+ \w* ?)?(\d{1,9})(?:\)|, [^\di])"
)


def reading_files(preprocessed: bytes) -> Iterator[str]:
    """No hash of the source shows a change to such a file, and a worker does not have it."""
    if found := _READS_FILE.search(_ADJACENT_STRINGS.sub(b"", without_layout(preprocessed))):
        yield f"its assembly reads a file with {found[1].decode()}"


def loop_keeping_level(command: Command, harmless: Sequence[str]) -> str:
    """The level or flag under which GCC keeps a loop that does nothing, if the command has one."""
    level = command.level or "-O0"
    if level not in _KEEPING_LOOPS:
        level = next((x for x in command.words("code") if _KEEPS_LOOPS.fullmatch(x)), "")
    return "" if flags.is_declared(level, harmless) else level


def unoptimised(subject: Subject) -> Iterator[str]:
    """Code that was never optimised may rely on that, as a delay loop does."""
    if not (level := loop_keeping_level(subject.own.command, subject.harmless)):
        return
    if level == "-O0" and not triples.chosen(subject.unit.flags).system:
        yield "it is firmware built with -O0, which may rely on not being optimised"
    elif isolated(
        _has_idle_loop,
        subject.ir.encode(),
        clang.target(subject.unit.flags, subject.level),
        timeout=zig.TIMEOUT_SECONDS,
    ):
        yield f"it is built with {level}, which keeps a delay or polling loop that tuning would not"


def unlike_gcc(subject: Subject) -> Iterator[str]:
    own, ir = subject.own, subject.ir
    macros, assembly = own.defaults.macros, _ASSEMBLY.findall(ir)
    follows_arm = "__arm__" in macros or "__aarch64__" in macros
    if _VOLATILE_BIT_FIELD.search(ir) and (
        not follows_arm or own.command.setting("-fstrict-volatile-bitfields") is False
    ):
        yield "clang may access its volatile bit-fields at another width"
    is_divided = "__thumb__" in macros and "__thumb2__" not in macros
    is_divided &= not own.command.setting("-masm-syntax-unified")
    if is_divided and any(_DIVIDED.search(text) and "unified" not in text for text in assembly):
        yield "clang would read its inline assembly in unified syntax, and GCC does not"
    code = "\n".join(subject.project_code(os.fsdecode(subject.unit.data)))
    for declaration in _REGISTER_VARIABLE.finditer(code):
        name, scope = declaration[1], _rest_of_block(code, declaration.end())
        if f"%{name} = alloca" in ir and not re.search(rf'"\s*\(\s*{name}\s*\)', scope):
            yield f"clang keeps {name} in its register only as an operand of inline assembly"
    if "__i386__" in macros and "max_align_t" in code:
        yield "clang gives max_align_t another alignment"
    if _ARITHMETIC.search(ir):
        yield from _rounding(subject)
    if "_chk" in subject.own_text:
        yield from _weaker_bounds(subject)


def _rest_of_block(code: str, start: int) -> str:
    depth = 0
    for brace in re.compile("[{}]").finditer(code, start):
        if (depth := depth + (1 if brace[0] == "{" else -1)) < 0:
            return code[start : brace.start()]
    return code[start:]


def _rounding(subject: Subject) -> Iterator[str]:
    own = subject.own
    if _FLOAT_ENVIRONMENT.search(subject.ir) and not own.command.setting("-frounding-math"):
        yield "it uses floating-point exceptions or rounding modes, which clang would not respect"
    if own.defaults.macros.get("__FLT_EVAL_METHOD__") in ("1", "2", "-1"):
        yield "it calculates with excess precision, which clang rounds at other points"
    has_fma = any(name.startswith("__FP_FAST_FMA") for name in own.defaults.macros)
    if not has_fma or carrying.may_fuse(own.command, subject.harmless):
        return
    if not subject.is_untouched(lambda: own.object(*REPEATABLE, "-ffp-contract=off")):
        yield "GCC's default of -ffp-contract=fast rounds its arithmetic as clang would not"


def _weaker_bounds(subject: Subject) -> Iterator[str]:
    """GCC checks a copy against the member that it fills, and clang against the whole object."""
    dumps = subject.own.outputs("-fdump-tree-optimized", *subject.own.source)
    if theirs := set(_BOUND.findall(os.fsdecode(dumps.get(".optimized", b"")))):
        ours = set(_BOUND.findall(os.fsdecode(subject.clang("-S", "-emit-llvm")[0])))
        for size in sorted(theirs - ours, key=int)[:1]:
            yield f"clang would lose _FORTIFY_SOURCE's check of a buffer of {size} bytes"


def _has_idle_loop(ir: bytes, target: Target) -> bool:
    def count_after(loop_pass: str) -> int:
        with Module(ir) as module:
            module.run(f"always-inline,function(sroa,instsimplify,loop({loop_pass}))", target)
            return module.instruction_count()

    return count_after("loop-deletion") != count_after("no-op-loop")
