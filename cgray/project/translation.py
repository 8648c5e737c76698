"""Flags with which cgray's clang makes objects that link with those of a project's compiler.

GCC's defaults show in no command line. On Cortex-M its enums are one byte and its `int32_t` is
`long`, and mixing those with clang's would break the ABI silently.
"""

import functools
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from cgray.benchmarks.source import SourceFile
from cgray.errors import CgrayError, CompileError
from cgray.files import cached, digest
from cgray.project import compiler
from cgray.project.command import Command, Language, parse
from cgray.project.compiler import Defaults
from cgray.toolchain import clang, headers

# Clang ignores some of these, and the rest need passes, files or libraries that a recipe lacks.
_UNTUNABLE = re.compile(
    r"--?coverage|-pg?|-f(sanitize|profile-|test-coverage|coverage-mapping|instrument-func|openmp"
    r"(?!-simd)|openacc|modules|module-|plugin|single-precision-constant|call-(saved|used)-).*"
)
# Of the options that clang refuses, GCC's other -f ones only steer its own optimiser.
_MEANINGFUL = re.compile(
    r"-f(fixed-|plan9|sso-struct|.*-charset|leading-underscore|abi-version|harden|strub|gnu-tm"
    r"|stack-|cf-protection|zero-|trivial-|pack-|short-|vtable-verify|concepts|contracts"
    r"|non-call-exceptions|no-weak|no-gnu-unique|(un)?signed-|split-stack).*"
)
_HARMLESS = re.compile(
    r"-f.*|-m(no-)?(thumb-interwork|sched-prolog|slow-flash-data|accumulate-outgoing-args"
    r"|push-args|avx256-split-.*|inline-stringops.*|shorten-memrefs|branch-cost=.*)"
)
# How projects stop their own memcpy from being compiled into a call of memcpy.
_NO_IDIOMS = [f"-fno-builtin-{name}" for name in ("memcpy", "memmove", "memset", "strlen")]
_INTEGER_MACRO = re.compile(r"__(U?INT\w+|WINT|WCHAR|SIG_ATOMIC)_((TYPE|MAX|MIN|WIDTH)__|C\(c\))")
_ABI_MACRO = re.compile(
    r"__SIZEOF_(SHORT|INT|LONG|LONG_LONG|POINTER|DOUBLE|LONG_DOUBLE|WCHAR_T|SIZE_T)__"
    r"|__(BYTE_ORDER|CHAR_UNSIGNED|LDBL_MANT_DIG|thumb)__|__ARM_(ARCH|PCS_VFP|SIZEOF_MINIMAL_ENUM)"
    r"|__riscv_(xlen|abi_rve|float_abi_\w+)"
)
_STANDARDS = {
    "c": ("__STDC_VERSION__", "gnu", {0: 89, 199901: 99, 201112: 11, 201710: 17, 202000: 23}),
    "c++": ("__cplusplus", "gnu++", {0: 98, 201103: 11, 201402: 14, 201703: 17, 202002: 20}),
}
_HARDENING = {
    "__SSP__": "-fstack-protector",
    "__SSP_STRONG__": "-fstack-protector-strong",
    "__SSP_ALL__": "-fstack-protector-all",
}


class Untunable(CgrayError):
    """A unit that must be left to the project's compiler. The message says why."""


def source_file(
    command: Command, path: str, language: Language, own: str | None, copt: Sequence[str] = ()
) -> SourceFile:
    """`own` is the project's compiler, or None for cgray's headers. Read the file with `copt`."""
    options = [x.words for x in command.arguments if x.kind == "code"]
    if refused := next((x[0] for x in options if _UNTUNABLE.fullmatch(x[0])), None):
        raise Untunable(f"it is built with {refused}")
    theirs, system = None, list(command.words("system"))
    if own:
        flags = command.words("system", "code")
        theirs = compiler.defaults(own, language, flags, command.directory)
        system = list(_headers(theirs))
    question = options, language, theirs, parse(copt, Path()).words("code")
    key = digest(question, clang.version(), Path(__file__).read_bytes())
    made = cached("flags", key, lambda: json.dumps(_flags(*question)).encode())
    return SourceFile(
        Path(path),
        # The project's compiler accepts this code, and clang makes errors of some warnings.
        (*json.loads(made.read_bytes()), "-Wno-everything"),
        system_includes=not own,
        directory=command.directory,
        language=language,
        preprocessing=(*_macros(theirs), *command.words("search"), *system),
    )


def _flags(
    options: Sequence[tuple[str, ...]],
    language: Language,
    theirs: Defaults | None,
    copt: Sequence[str],
) -> list[str]:
    given = [word for option in options for word in option]
    implied = list(_implied(theirs, language, given)) if theirs else []
    if "-fno-tree-loop-distribute-patterns" in given:
        implied += _NO_IDIOMS
    kept = list(options)
    while True:
        flags = [*implied, *(word for option in kept for word in option)]
        try:
            text = clang.preprocess(
                Path("flags"), language, [*flags, *copt, "-dM"], "Oz", text=b"\n"
            )
            break
        except CompileError as error:
            kept = _without_refused(kept, str(error))
    ours = compiler.read_macros(text.decode(errors="replace"))
    for name in filter(_ABI_MACRO.fullmatch, sorted({*ours, *theirs.macros}) if theirs else ()):
        assert theirs
        if (mine := ours.get(name)) != (wanted := theirs.macros.get(name)):
            raise Untunable(f"clang can't match its ABI: {name} is {wanted}, and {mine} in clang")
    return flags


def _without_refused(options: list[tuple[str, ...]], message: str) -> list[tuple[str, ...]]:
    refused = {x for x in options if f"'{x[0]}'" in message}
    needed = [x[0] for x in refused if _MEANINGFUL.fullmatch(x[0]) or not _HARMLESS.fullmatch(x[0])]
    if needed:
        raise Untunable(f"clang has no {min(needed)}, which may change what the code does")
    if not refused:
        raise Untunable(f"clang refuses its flags: {message.splitlines()[1].split('error: ')[-1]}")
    return [option for option in options if option not in refused]


def _implied(theirs: Defaults, language: Language, given: Sequence[str]) -> Iterator[str]:
    """These come before the project's own flags, which override them."""
    macros = theirs.macros
    yield f"--target={theirs.triple}"
    macro, prefix, years = _STANDARDS[language]
    version = int(macros.get(macro, "0").rstrip("L"))
    yield f"-std={prefix}{years[max(year for year in years if year <= version)]}"
    yield "-funsigned-char" if "__CHAR_UNSIGNED__" in macros else "-fsigned-char"
    yield "-fPIE" if "__PIE__" in macros else "-fPIC" if "__PIC__" in macros else "-fno-pic"
    yield from (flag for name, flag in _HARDENING.items() if name in macros)
    if "__CET__" in macros:
        yield "-fcf-protection"
    if not theirs.is_gcc:
        return
    if int(macros.get("__GNUC__", "10")) < 10:
        yield "-fcommon"
    if not any(flag.startswith("-mcpu=") for flag in given):
        yield from (x for x in theirs.options if x.startswith(("-march=", "-mcpu=", "-mfpu=")))
    if "__riscv" in macros:
        yield from (x for x in theirs.options if x.startswith(("-mabi=", "-mcmodel=")))
    if "__aarch64__" not in macros:
        yield "-fomit-frame-pointer"
    if "__arm__" in macros:
        yield from _implied_for_arm(theirs, given)


def _implied_for_arm(theirs: Defaults, given: Sequence[str]) -> Iterator[str]:
    macros = theirs.macros
    yield "-mthumb" if "__thumb__" in macros else "-marm"
    floats = "hard" if "__ARM_PCS_VFP" in macros else "soft" if "__SOFTFP__" in macros else "softfp"
    yield f"-mfloat-abi={floats}"
    if macros.get("__ARM_SIZEOF_MINIMAL_ENUM") == "1":
        yield "-fshort-enums"
    unwinds = "__EXCEPTIONS" in macros or any(re.match(r"-f(?!no-).*unwind", x) for x in given)
    if "linux" not in theirs.triple and not unwinds:
        yield "-fdwarf-exceptions"  # Or each function gets 8 bytes of .ARM.exidx, unlike GCC's.


def _macros(theirs: Defaults | None) -> Iterator[str]:
    for name, value in sorted(theirs.macros.items()) if theirs and theirs.is_gcc else ():
        if _INTEGER_MACRO.fullmatch(name) or name == "_FORTIFY_SOURCE":
            yield f"-D{name}={value}"


def _headers(theirs: Defaults) -> Iterator[str]:
    """Its search path, with clang's stddef.h and intrinsics in the place of its own."""
    for folder in map(Path, theirs.folders):
        if (folder / "varargs.h").exists() and (folder / "stdarg.h").exists():
            if theirs.is_gcc and (folder / "stdint.h").exists():
                yield f"-isystem{_gcc_stdint(folder)}"
            yield headers.include_flags(cxx=False, system=False)[-1]
        elif folder.name != "include-fixed":
            yield f"-isystem{folder}"


def _gcc_stdint(folder: Path) -> Path:
    """A folder with only GCC's stdint.h. Clang's has a narrower `int_fast8_t`, for one."""
    texts = {path.name: path.read_bytes() for path in sorted(folder.glob("stdint*.h"))}
    copies = [
        cached("headers", f"{digest(texts)}/{x}", functools.partial(bytes, texts[x])) for x in texts
    ]
    return copies[0].parent
