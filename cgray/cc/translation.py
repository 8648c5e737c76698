"""Flags with which cgray's clang makes objects that link with those of a project's compiler.

GCC's defaults show in no command line. On Cortex-M its enums are one byte and its `int32_t` is
`long`, and mixing those with clang's would break the ABI silently.
"""

import functools
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cgray.base.errors import CgrayError, CompileError
from cgray.base.files import cached, digest
from cgray.cc import compiler, flags, recipes
from cgray.cc.compiler import Defaults
from cgray.programs.source import SourceFile
from cgray.toolchain import clang, headers
from cgray.toolchain.command_line import Command, Language, parse

# How projects stop their own memcpy from being compiled into a call of memcpy.
_NO_IDIOMS = [f"-fno-builtin-{name}" for name in ("memcpy", "memmove", "memset", "strlen")]
_INTEGER_MACRO = re.compile(r"__(U?INT\w+|WINT|WCHAR|SIG_ATOMIC)_((TYPE|MAX|MIN|WIDTH)__|C\(c\))")
_STANDARDS = {
    "c": ("__STDC_VERSION__", "gnu", {0: 89, 199901: 99, 201112: 11, 201710: 17, 202000: 23}),
    "c++": ("__cplusplus", "gnu++", {0: 98, 201103: 11, 201402: 14, 201703: 17, 202002: 20}),
}
_HARDENING = {
    "__SSP__": "-fstack-protector",
    "__SSP_STRONG__": "-fstack-protector-strong",
    "__SSP_ALL__": "-fstack-protector-all",
}
# newlib's own <stdatomic.h>, which GCC's hides and clang's includes, forgets to include this.
_ATOMICS = b"""\
#if __has_include(<newlib.h>)
#include <stdint.h>
#endif
#include_next <stdatomic.h>
"""


class Untunable(CgrayError):
    """A unit that must be left to the project's compiler. The message says why."""


class Translation(NamedTuple):
    file: SourceFile
    """Read it with `copt`."""
    identity: list[str]
    """The flags by which a recipe knows the unit."""
    refused: list[str]
    """The project's options that clang does not get."""
    folders: list[str]
    """Where clang finds system headers, if they are the project's compiler's."""


def translate(
    command: Command,
    path: str,
    language: Language,
    own: str | None,
    copt: Sequence[str] = (),
    carried: Sequence[str] = (),
) -> Translation:
    """`own` is the compiler whose headers and defaults are used, or None for cgray's."""
    options = [x.words for x in command.arguments if x.kind == "code"]
    theirs, system = None, list(command.words("system"))
    if own:
        theirs = compiler.defaults(
            own, language, command.words("system", "code"), command.directory
        )
        system = list(_headers(theirs))
    question = options, language, theirs, parse(copt, Path()).words("code")
    key = digest(question, clang.version(), Path(__file__).read_bytes())
    made = cached("flags", key, lambda: json.dumps(_flags(*question)).encode())
    accepted, refused = json.loads(made.read_bytes())
    file = SourceFile(
        Path(path),
        # The project's compiler gives the warnings, and clang makes errors of some of its own.
        (*accepted, *carried, "-Wno-everything"),
        system_includes=not own,
        directory=command.directory,
        language=language,
        preprocessing=(*_macros(theirs), *command.words("search"), *system),
    )
    folders = [x.removeprefix("-isystem") for x in system if own]
    return Translation(file, recipes.shaping([*accepted, *copt]), refused, folders)


def _flags(
    options: Sequence[tuple[str, ...]],
    language: Language,
    theirs: Defaults | None,
    copt: Sequence[str],
) -> tuple[list[str], list[str]]:
    given = [word for option in options for word in option]
    implied = list(_implied(theirs, language, given)) if theirs else []
    if "-fno-tree-loop-distribute-patterns" in given:
        implied += _NO_IDIOMS
    kept = [x for x in options if flags.meaning(" ".join(x), of_clang=True) != "instrumenting"]
    while True:
        accepted = [*implied, *(word for option in kept for word in option)]
        try:
            clang.preprocess(Path("flags"), language, [*accepted, *copt], "Oz", text=b"\n")
            return accepted, [" ".join(option) for option in options if option not in kept]
        except CompileError as error:
            kept = _without_refused(kept, error)


def _without_refused(options: list[tuple[str, ...]], error: CompileError) -> list[tuple[str, ...]]:
    message = str(error)
    quoted = set(re.findall(r"'([^']*)'", message))

    def is_named(option: tuple[str, ...]) -> bool:
        """A message may quote an option apart from its value."""
        name, value = re.split(r"(?<=[=,])|$", option[0], maxsplit=1)
        is_split = name in quoted and (value in quoted or "for target" in message)
        return option[0] in quoted or " ".join(option) in quoted or is_split

    if (kept := [option for option in options if not is_named(option)]) == options:
        raise Untunable(f"clang refuses its flags: {error.reason}")
    return kept


def _implied(theirs: Defaults, language: Language, given: Sequence[str]) -> Iterator[str]:
    """The compiler's defaults, as flags. The project's own flags follow, and override them."""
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
            yield f"-isystem{_folder_of({'stdatomic.h': _ATOMICS})}"
            yield headers.include_flags(cxx=False, system=False)[-1]
        elif folder.name != "include-fixed":
            yield f"-isystem{folder}"


def _gcc_stdint(folder: Path) -> Path:
    """A folder with only GCC's stdint.h. Clang's has a narrower `int_fast8_t`, for one."""
    return _folder_of({path.name: path.read_bytes() for path in sorted(folder.glob("stdint*.h"))})


def _folder_of(texts: dict[str, bytes]) -> Path:
    copies = [
        cached("headers", f"{digest(texts)}/{x}", functools.partial(bytes, texts[x])) for x in texts
    ]
    return copies[0].parent
