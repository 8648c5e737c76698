"""A GCC or clang command line, with each argument sorted by what it affects."""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from cgray.base.errors import UsageError

Language = Literal["c", "c++"]
Kind = Literal[
    "input", "language", "output", "stage", "dependency", "debug", "level", "search", "system",
    "link", "listing", "report", "code",
]  # fmt: skip

MAX_RESPONSE_FILES = 64
MAX_RESPONSE_BYTES = 8 << 20

_SUFFIXES: dict[str, Language] = {
    ".c": "c",
    **dict.fromkeys((".cpp", ".cc", ".cp", ".cxx", ".c++", ".C", ".CPP", ".CC", ".CXX"), "c++"),
}
_LANGUAGES: dict[str, Language] = {"c": "c", "c++": "c++"}
_LAUNCHER = re.compile(r"(.*/)?(s?ccache|distcc|icecc|buildcache|env|cgray-c(c|\+\+))|\w+=.*")
_TAKES_VALUE = re.compile(
    r"-[oxDUIBLlTuez]|-M[FTQJ]|-i(nclude|macros|system|quote|dirafter|sysroot|prefix|nclude-pch)"
    r"|-iwithprefix(before)?|-X(clang|linker|assembler|preprocessor)|-mllvm|-meabi|-target|-arch"
    r"|--(param|sysroot|specs|serialize-diagnostics)|-specs|-aux-info|-dump(base|base-ext|dir)"
)
# An option, joined to its value by a space, has the first kind that matches it, or else `code`.
_KINDS: dict[Kind, str] = {
    "language": r"-x.*",
    "output": r"-o.*",
    "stage": r"-[cSE]|-MM?|-fsyntax-only|-emit-llvm|-###|-cc1.*|--?(version|help|print-).*"
    r"|-dump(machine|version|fullversion|specs)",
    "dependency": r"-MM?D|-M[PG]|-M[FTQ].*|-Wp,-MM?D,.*",
    "system": r"--sysroot.*|-isysroot.*|--?specs.*|-B.*|-no(std|stdlib)inc.*|-stdlib=.*"
    r"|--gcc-(toolchain|install-dir).*",
    # These ask for files that describe the machine code, which only its own compiler can write.
    "listing": r"-Wa,-a[^,]*(,-a[^,]*)*|-Xassembler -a.*|--?save-temps.*|-gsplit-dwarf.*"
    r"|-f(callgraph-info|dump-(?!ada-|go-|lang-|macro)|opt-info|save-optimization-record).*",
    "debug": r"-g.*|-fdebug-(prefix-map|compilation-dir).*",
    "level": r"-O.*",
    "search": r"-[DUI].*|-i.*|(-Wp,|-Xpreprocessor )(?!-[fm]).*"
    r"|-f(file|macro)-prefix-map=.*|-undef",
    "link": r"-[lLT].*|-[uez] .*|-Wl,.*|-Xlinker .*|-(shared|static.*|rdynamic|(no-)?pie|s|r)"
    r"|-no(stdlib.*|startfiles|defaultlibs)|-fuse-ld=.*",
    "report": r"-W(?![ap],).*|-[wvH]|-pipe|--?pedantic.*|-Q.*|-MJ.*|-dump.*"
    r"|-aux-info.*|--serialize-diagnostics.*|-f(no-)?(diagnostics|color-diagnostics|ansi-escape"
    r"|message-length|max-errors|error-limit|stack-usage|cyclomatic-complexity|dump-|analyzer"
    r"|random-seed|time-trace|pch-).*|-Xclang -fno-pch-timestamp",
}
_KIND = re.compile("|".join(f"(?P<{kind}>{rule})" for kind, rule in _KINDS.items()), re.DOTALL)


class Argument(NamedTuple):
    kind: Kind
    words: tuple[str, ...]


class Input(NamedTuple):
    place: int
    """The input's index in `Command.arguments`."""
    path: str
    language: Language | None
    """None for anything but C and C++."""


@dataclass(frozen=True)
class Command:
    arguments: tuple[Argument, ...]
    directory: Path

    def words(self, *kinds: Kind) -> tuple[str, ...]:
        return tuple(word for x in self.arguments if x.kind in kinds for word in x.words)

    def options(self, *kinds: Kind) -> list[str]:
        """The options of these kinds, each joined to its value by a space."""
        return [" ".join(x.words) for x in self.arguments if x.kind in kinds]

    def values(self, option: str) -> list[str]:
        """The values given to an option, whether as `-o x` or as `-ox`."""
        found = (x.words for x in self.arguments if x.words[0].startswith(option))
        return ["".join(words).removeprefix(option) for words in found]

    @property
    def level(self) -> str:
        return ("", *self.words("level"))[-1]

    def setting(self, option: str) -> bool | None:
        """True if `-fname` comes last, False if `-fno-name` does, and None if neither is given."""
        forms = {option: True, f"{option[:2]}no-{option[2:]}": False}
        return next((forms[x] for x in reversed(self.words("code")) if x in forms), None)

    def without(self, unwanted: Callable[[Argument], object]) -> "Command":
        return Command(tuple(x for x in self.arguments if not unwanted(x)), self.directory)

    def inputs(self) -> Iterator[Input]:
        chosen = "none"
        for place, (kind, words) in enumerate(self.arguments):
            if kind == "language":
                chosen = "".join(words).removeprefix("-x")
            elif kind == "input":
                by_suffix = _SUFFIXES.get(Path(words[0]).suffix)
                language = by_suffix if chosen == "none" else _LANGUAGES.get(chosen)
                yield Input(place, words[0], language)

    def language(self, source: Input, compiler: str) -> Language | None:
        """The language in which `compiler` reads a source. A C++ driver takes a .c file for C++."""
        promoted = "++" in Path(compiler).name and not self.words("language")
        return "c++" if source.language and promoted else source.language


def split_launchers(words: Sequence[str]) -> tuple[str, list[str]]:
    """The compiler and its arguments, after launchers such as ccache. The default is `cc`."""
    rest, default = list(words), "cc"
    while rest and _LAUNCHER.fullmatch(rest[0]):
        default = "c++" if rest.pop(0).endswith("++") else default
        if rest and not could_be_compiler(rest[0]):
            return default, rest
    return (rest[0], rest[1:]) if rest else (default, [])


def could_be_compiler(word: str) -> bool:
    is_input = re.search(r"\.([oaisS]|obj|ii|lo|asm|so[.\d]*)$", word)
    return not (word.startswith(("-", "@")) or is_input or Path(word).suffix in _SUFFIXES)


def parse(args: Sequence[str], directory: Path) -> Command:
    """Sort a compiler's arguments, after reading the `@file`s among them from `directory`."""
    return Command(tuple(_classify(_expand(args, directory))), directory)


def split_link_flags(flags: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The flags for the compiler, and the -l, -L and -Wl flags for the linker."""
    compiling: list[str] = []
    linking: list[str] = []
    for _, words in _classify(flags):
        if (flag := "".join(words)).startswith("-L"):  # A worker links in another folder.
            linking.append(f"-L{Path(flag[2:]).absolute()}")
        elif flag.startswith(("-l", "-Wl,")):
            linking.append(flag)
        else:
            compiling += words
    return tuple(compiling), tuple(linking)


def _classify(args: Sequence[str]) -> Iterator[Argument]:
    words = iter(args)
    for word in words:
        option: tuple[str, ...] = (word,)
        if _TAKES_VALUE.fullmatch(word):
            option += (next(words, ""),)
        kind: Kind = "input"
        if option[0] == "-Xclang" and option[1] in ("-include", "-include-pch"):
            # CMake's precompiled headers. It names the header too, which any clang can read.
            kind = "search" if option[1] == "-include" else "report"
            option += (next(words, ""), next(words, ""))
        elif word.startswith("-") and word != "-":
            match = _KIND.fullmatch(" ".join(option))
            kind = match.lastgroup if match else "code"  # type: ignore[assignment]
        yield Argument(kind, option)


def _expand(args: Sequence[str], directory: Path) -> list[str]:
    done, pending, opened = [], list(reversed(args)), 0
    while pending:
        word = pending.pop()
        if not word.startswith("@") or _is_source(directory, word):
            done.append(word)
        elif (opened := opened + 1) > MAX_RESPONSE_FILES:
            raise UsageError(f"{word} leads to over {MAX_RESPONSE_FILES} response files.")
        else:
            pending += reversed(_read_response_file(directory / word[1:]))
    return done


def _is_source(directory: Path, word: str) -> bool:
    """Whether `@x.c` names a source. It does if there is no `x.c` to read arguments from."""
    return os.path.isfile(directory / word) and not os.path.exists(directory / word[1:])  # noqa: PTH110, PTH113  Path's methods may raise.


def _read_response_file(path: Path) -> list[str]:
    try:
        if path.stat().st_size > MAX_RESPONSE_BYTES:
            raise ValueError(f"it is over the limit of {MAX_RESPONSE_BYTES >> 20} MiB")
        return shlex.split(os.fsdecode(path.read_bytes()))
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise UsageError(f"Could not read the response file {path}: {reason}.") from None
