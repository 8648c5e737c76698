"""Objections to a unit's flags, and to the ABI that they give."""

import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from cgray.base.errors import CompileError
from cgray.cc import carrying, compiler, flags, listing
from cgray.cc.compilation import REPEATABLE
from cgray.cc.vetting.subject import Subject
from cgray.toolchain import clang, triples, zig
from cgray.toolchain.command_line import Command

_ABI_MACRO = re.compile(
    r"__SIZEOF_(SHORT|INT|LONG|LONG_LONG|POINTER|DOUBLE|LONG_DOUBLE|WCHAR_T|SIZE_T)__"
    r"|__(BYTE_ORDER|CHAR_UNSIGNED|LDBL_MANT_DIG|thumb)__|__ARM_(ARCH|PCS_VFP|SIZEOF_MINIMAL_ENUM)"
    r"|__riscv_(xlen|abi_rve|float_abi_\w+)"
)
# Clang may not use instructions that the project's compiler believes the processor to lack.
_FEATURE_MACRO = re.compile(
    r"__ARM_(FP|NEON|FEATURE_(DSP|MVE|IDIV|SVE|ATOMICS))|__(SSE[23]|SSSE3|SSE4_[12]|AVX2?|BMI2?)__"
    r"|__riscv_(mul|div|atomic|compressed|flen|vector)"
)
_HALF_PRECISION = 2


def to_command(command: Command, harmless: Sequence[str]) -> Iterator[str]:
    """Those that hold whatever the unit and its compiler are."""
    switches = [x for x in command.words("code") if re.fullmatch(r"-flto(=.*)?|-fno-lto", x)]
    if switches and switches[-1] != "-fno-lto":
        yield (
            f"it is built with {switches[-1]}, and a tuned object would take no part in link-time "
            "optimisation, which can make the image larger"
        )
    asked = [x for x in command.options("listing") if not flags.is_declared(x, harmless)]
    # The assembler's listing can be made again, unless it goes to the terminal.
    is_made = listing.file(command)
    if listings := [x for x in asked if not (is_made and x.startswith(("-Wa,", "-Xassembler")))]:
        yield f"{_listed(listings)} would describe other code than is shipped"


def unknown(
    options: Sequence[str], refused: Sequence[str], harmless: Sequence[str], of_clang: bool
) -> list[str]:
    """Those that are not known to mean the same in clang."""
    return [
        option
        for option in dict.fromkeys(options)
        if not option.startswith("-flto")
        and not flags.is_declared(option, harmless)
        and (meaning := flags.meaning(option, of_clang=of_clang)) != "advisory"
        and (option in refused or meaning not in ("same", "protection"))
    ]


def objection(options: Sequence[str]) -> list[str]:
    return [f"clang is not known to match {_listed(options)}"] if options else []


def to_flags(subject: Subject) -> list[str]:
    own, harmless = subject.own, subject.harmless
    stated, is_gcc = own.command.options("code"), own.defaults.is_gcc
    options = [*stated, *carrying.unstated(own)]
    found = unknown(options, subject.translation.refused, harmless, of_clang=not is_gcc)
    for option in [x for x in found if x in stated and is_gcc and flags.meaning(x) == "dialect"]:
        if subject.is_untouched(functools.partial(own.without([option]).object, *REPEATABLE)):
            found.remove(option)
    protections = [x for x in options if is_gcc and flags.meaning(x) == "protection"]
    ignored = (x for x in _ignored(subject, protections) if not flags.is_declared(x, harmless))
    return objection([*dict.fromkeys([*found, *ignored])])


def to_abi(subject: Subject) -> Iterator[str]:
    unit, theirs = subject.unit, subject.own.defaults.macros
    text = clang.preprocess(
        Path("abi"), subject.own.language, [*unit.flags, "-dM"], "Oz", text=b"\n"
    )
    ours = compiler.read_macros(text.decode(errors="replace"))
    for name in sorted({*ours, *theirs}):
        mine, wanted = ours.get(name), theirs.get(name)
        if _ABI_MACRO.fullmatch(name) and mine != wanted:
            yield f"clang can't match its ABI: {name} is {wanted}, and {mine} in clang"
        elif _FEATURE_MACRO.fullmatch(name) and _features(name, mine) & ~_features(name, wanted):
            yield f"clang would use more of the processor: {name} is {wanted}, and {mine} in clang"


def _features(macro: str, value: str | None) -> int:
    """GCC says that an Arm FPU converts half floats only if it is told their format."""
    return int(value or "0", 0) & ~(_HALF_PRECISION * (macro == "__ARM_FP"))


def _ignored(subject: Subject, protections: Sequence[str]) -> list[str]:
    if not protections:
        return []
    given = [x for x in subject.unit.flags if x != "-Wno-everything"]
    command = [clang.program(), f"--target={triples.host()}", *given, "-c", "-xc", "-", "-o", "-"]
    try:
        log = zig.run([x for x in command if not x.startswith("-std=")], doing="compile").stderr
    except CompileError:
        return list(protections)
    said = log.decode(errors="replace")
    lacks_strict_maths = "-Wunsupported-floating-point-opt" in said
    return [
        option
        for option in protections
        if f"'{option.partition('=')[0]}" in said
        or (lacks_strict_maths and option.endswith("-math"))
    ]


def _listed(options: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(options[:-1]), options[-1]]))
