"""What a project's compiler promises without being asked, as flags that make another keep it."""

from collections.abc import Iterator, Sequence

from cgray.cc import compiler, flags
from cgray.cc.compilation import Compilation
from cgray.toolchain.command_line import Command

SMALL = ("-Os", "-Oz")

_UNOPTIMISED = ("", "-O0")
# At these levels GCC draws no conclusions from types or from null pointers, and fuses nothing.
_CAUTIOUS = (*_UNOPTIMISED, "-O", "-O1", "-Og")
# `translation` already takes these defaults from the compiler's macros and options.
_TRANSLATED = (
    *("-fstack-protector", "-fcf-protection", "-fPI", "-fpi", "-march=", "-mcpu=", "-mtune="),
    *("-mfpu=", "-mfloat-abi=", "-mabi=", "-mcmodel=", "-mthumb", "-marm", "-mlittle-endian"),
    *("-mtls-dialect=", "-m32", "-m64"),
)
_FUSING = ("-ffp-contract=fast", "-ffast-math", "-funsafe-math-optimizations", "-Ofast")


def unstated(own: Compilation) -> list[str]:
    """Options that a distribution, a specs file or a script adds to every command."""
    command = own.command
    bare = compiler.defaults(own.compiler, own.language, command.words("system"), command.directory)
    added = (x for x in bare.passed_on if x in own.defaults.passed_on)
    stated = {x.replace("no-", "", 1).partition("=")[0] for x in command.words("code")}
    return [
        option
        for option in dict.fromkeys(added)
        if not option.startswith(_TRANSLATED)
        and option.replace("no-", "", 1).partition("=")[0] not in stated
    ]


def may_fuse(command: Command, harmless: Sequence[str]) -> bool:
    """Whether the project lets a compiler round `a * b + c` once or twice, as it likes."""
    given = command.words("code", "level")
    return any(x in given for x in _FUSING) or flags.is_declared(_FUSING[0], harmless)


def for_clang(own: Compilation, harmless: Sequence[str]) -> list[str]:
    """The flags that clang is given after the project's own."""
    command = own.command
    wanted = _of_level(own)
    if own.defaults.is_gcc:
        wanted += _as_gcc(own, harmless)
    wanted += without_libraries(command)
    if "-fstack-usage" in command.words("report") and "__x86_64__" in own.defaults.macros:
        # Clang's figures leave out the red zone, and arguments that are pushed.
        wanted += ["-mno-red-zone", "-mllvm", "-no-x86-call-frame-opt"]
    return _not_overridden(wanted, command)


def without_libraries(command: Command) -> list[str]:
    """The flags that tell the contract what the project's link lacks."""
    return [x for x in command.words("link") if x in ("-nostdlib", "-nodefaultlibs")]


def may_shrink(command: Command) -> bool:
    """Whether -Os is worth trying. GCC ignores `-falign-functions` under it."""
    return command.level not in SMALL and not command.values("-falign-functions=")


def for_smaller(own: Compilation, text: bytes) -> list[str]:
    """What the project's compiler is given beside -Os, when it is not searched."""
    has_handlers = own.defaults.is_gcc and (b"interrupt" in text or b"naked" in text)
    # Folding makes one handler call its twin.
    return for_other_level(own) + _not_overridden(["-fno-ipa-icf"] * has_handlers, own.command)


def for_other_level(own: Compilation) -> list[str]:
    """What keeps the project's compiler to the promises of its own level, when given another."""
    command, wanted = own.command, _of_level(own)
    if wanted:
        wanted += ["-ffp-contract=off"] * (not may_fuse(command, ()))
        if own.defaults.is_gcc:
            wanted += [
                "-fno-tree-loop-distribute-patterns",
                "-fno-isolate-erroneous-paths-dereference",
            ]
            wanted += ["-fno-finite-loops"] * (int(own.defaults.macros["__GNUC__"]) >= 10)
    return _not_overridden(wanted, command)


def _of_level(own: Compilation) -> list[str]:
    """What a low level of optimisation does not assume."""
    command = own.command
    if command.level not in (_CAUTIOUS if own.defaults.is_gcc else _UNOPTIMISED):
        return []
    wraps = command.level in _UNOPTIMISED and not command.setting("-ftrapv")
    return ["-fno-strict-aliasing", "-fno-delete-null-pointer-checks", *["-fwrapv"] * wraps]


def _not_overridden(wanted: Sequence[str], command: Command) -> list[str]:
    """The project's own choice of a flag, either way, stands."""
    return [flag for flag in wanted if command.setting(flag.replace("no-", "", 1)) is None]


def _as_gcc(own: Compilation, harmless: Sequence[str]) -> Iterator[str]:
    command, macros = own.command, own.defaults.macros
    yield from (x for x in unstated(own) if flags.meaning(x) in ("same", "protection"))
    if "-fno-hosted" in command.words("code") and macros.get("__STDC_HOSTED__") == "0":
        yield "-ffreestanding"
    yield "-fno-finite-loops"  # GCC keeps a loop that never ends.
    yield "-ffp-contract=fast" if may_fuse(command, harmless) else "-ffp-contract=off"
    if own.language == "c++" and int(macros["__GNUC__"]) < 14:
        yield "-fclang-abi-compat=17"  # Later ones mangle some templates as only GCC 14 does.
    is_library = "__PIC__" in macros and "__PIE__" not in macros
    if is_library and command.setting("-fsemantic-interposition") is not False:
        yield "-fsemantic-interposition"
        if own.language == "c++":  # With that flag, clang's aliases of destructors are invalid IR.
            yield from ("-Xclang", "-mno-constructor-aliases")
    if command.setting("-fisolate-erroneous-paths-dereference") is False:
        yield "-fno-delete-null-pointer-checks"
    if command.setting("-ftree-switch-conversion") is False:
        yield "-fno-jump-tables"  # It is given to keep code from reading tables in flash.
    is_arm, is_riscv = "__arm__" in macros, "__riscv" in macros
    if command.setting("-fdata-sections") and (is_arm or is_riscv or "__aarch64__" in macros):
        yield "-mno-global-merge"
    if is_arm and "linux" not in own.defaults.triple:
        yield from ("-meabi", "gnu")  # Or clang calls __aeabi_memclr4 where GCC calls memset.
    if is_arm and "__ARM_FEATURE_UNALIGNED" not in macros:
        yield "-mno-unaligned-access"
    if is_riscv and "__PIC__" not in macros and not command.values("-msmall-data-limit"):
        yield "-msmall-data-limit=8"
