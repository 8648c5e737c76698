"""One unit of an image under each compiler, and what its own code and flags rule out."""

import contextlib
import dataclasses
import functools
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from cgray.base.errors import CgrayError, CompileError
from cgray.base.files import digest
from cgray.cc import carrying, own_gcc, recipes, stack
from cgray.cc.builder import debug_flags
from cgray.cc.clang_builder import debug_flags_for_clang
from cgray.cc.compilation import REPEATABLE, Compilation
from cgray.cc.image import records
from cgray.cc.image.records import Record
from cgray.cc.translation import Untunable, translate
from cgray.cc.vetting import objections
from cgray.cc.vetting.subject import Subject
from cgray.checks.contract import imports, objects
from cgray.checks.contract.images import LINKED
from cgray.checks.contract.outline import Outline, source_name
from cgray.compilers.gcc.compiler import HANDLER, GccCompiler
from cgray.programs.gcc import LEVELS, GccProgram
from cgray.programs.image import UnitText
from cgray.programs.link import is_for_lto
from cgray.programs.source import Source
from cgray.programs.unit import TranslationUnit
from cgray.toolchain import clang
from cgray.toolchain.command_line import parse
from cgray.toolchain.link_map import Linked
from cgray.toolchain.preprocessed import marked_files, regions

Vetted = dict[str, list[str]]
"""What was found of each unit, by a hash of all that it rests on."""
Known = Mapping[str, list[str]]

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_ASSEMBLY = re.compile(rf"\b(?:__)?asm(?:__)?\b[\w\s]*\(\s*((?:{_STRING}\s*)+)")
_LABEL = re.compile(r'[\s"]*[\w$.*]*[\s"]*')
_DEFINES = re.compile(
    r"\.(?:(?:push)?section|globa?l|macro|set|equ|weak|symver|text|data|thumb_func)\b"
    r'|(?:"|\\[nt]|[\s;])[A-Za-z_.][\w.]*:'
)
_USED = re.compile(r"(?:__attribute__\s*\(\((?:[^()]|\([^()]*\))*|gnu::)\b_*(?:used|retain)_*\b")
_STATEMENT = re.compile(r"[^;{}=]+")
_IDENTIFIER = re.compile(r"[A-Za-z_][\w$]*")
_RELATIVE_MARKER = re.compile(rb'^# \d+ "(?![/<])', re.MULTILINE)
_ESCAPE = re.compile(r"\\.")


def _anchored(text: bytes, directory: str, is_joined: bool) -> bytes:
    """With markers from which debug information gets the same paths wherever it is built."""
    folder = re.sub(rb'[\\"]', rb"\\\g<0>", os.fsencode(directory))
    # LTO would make a relative path relative to the folder of the link.
    if is_joined and directory.startswith("/"):
        text = _RELATIVE_MARKER.sub(lambda marker: marker[0] + folder + b"/", text)
    first, _, rest = text.partition(b"\n")
    return b'%b\n# 1 "%b//"\n%b' % (first, folder, rest)


def _last_name(symbol: str) -> str:
    """A mangled name gives the length of each of its parts."""
    name, rest = symbol, symbol * symbol.startswith("_Z")
    while length := re.search(r"\d+", rest):
        end = length.end() + int(length[0])
        name, rest = rest[length.end() : end] or name, rest[end:]
    return name


class SourceUnit:
    def __init__(
        self, place: str, record: Record, built: bytes, harmless: Sequence[str], level: clang.Level
    ) -> None:
        self.place, self.record, self._built, self._harmless = place, record, built, harmless
        self._level = level
        self.command = parse(record.args, Path(record.directory))
        own = Compilation(self.command, record.source, record.language, record.compiler)
        self.own = own.with_plain_headers()
        self.vetted: Vetted = {}

    @functools.cached_property
    def code(self) -> bytes:
        """The project's object, or its like without LTO."""
        is_lto = is_for_lto(self._built)
        return self.own.object(*self.command.words("debug")) if is_lto else self._built

    @functools.cached_property
    def outline(self) -> Outline:
        return Outline(self.code)

    def unreadable(self) -> str:
        """Why its source, as it is now, may not be what its object was built from."""
        if self.record.environment != records.environment():
            return "its build sets variables that steer the compiler's search for headers"
        try:
            names = map(os.fsdecode, marked_files(self._program.units[0].data))
        except Untunable as reason:
            return str(reason)
        except CgrayError as error:
            return f"it can't be read again: {getattr(error, 'reason', error)}"
        for path in (self.command.directory / name for name in names):
            with contextlib.suppress(OSError):
                # Moving or linking a file keeps its time of writing, but not this one.
                if self.record.started < max(path.stat().st_ctime, path.lstat().st_ctime):
                    is_same = Linked(self.own.object()).content == Linked(self._built).content
                    return f"{path.name} has changed since it was compiled" * (not is_same)
        return ""

    def defines(self, function: str) -> bool:
        """Or a variable of that name."""
        mangled = re.compile(rf"_Z.*(?<!\d){len(function)}{re.escape(function)}.*")
        symbols = self.outline.defined
        if any(source_name(x) == function or mangled.fullmatch(x) for x in symbols):
            return True
        # A static function that was inlined has no symbol.
        body = rf"\b{re.escape(function)}\s*\((?:[^;{{}}()]|\([^;{{}}()]*\))*\)\s*{{"
        return not self.unreadable() and bool(re.search(body, self.project_code))

    def is_volatile(self, variable: str) -> bool:
        """Or atomic. A C++ name is taken by its last part."""
        name = _last_name(variable)
        declared = rf"\b(volatile|_Atomic|atomic\w*)\b[^;{{}}()=]*\b{re.escape(name)}\b"
        return bool(re.search(declared, self.project_code))

    @property
    def lets_exceptions_pass(self) -> bool:
        """Whether it has unwind tables, though it is built without exceptions."""
        names = (section.name for section in self.outline.file.sections)
        has_tables = any(name.startswith((".eh_frame", ".ARM.exidx")) for name in names)
        return has_tables and "__EXCEPTIONS" not in self.own.defaults.macros

    def marked_used(self) -> set[str]:
        """The symbols that an attribute asks the compiler to keep."""
        if not _USED.search(code := self.project_code):
            return set()
        marked = filter(_USED.search, _STATEMENT.findall(code))
        names = {name for text in marked for name in _IDENTIFIER.findall(text)}
        return names & set(map(source_name, self.outline.defined))

    def limits(self, known: Known) -> tuple[str, str]:
        """Why it must keep its own object, and why it must take no part in LTO."""

        def ask() -> list[str]:
            fixed = "; ".join(self._against_other_flags())
            return [fixed, "" if fixed else next(self._against_joining(), "")]

        fixed, apart = self._remembered(self._stamp, known, ask)
        return fixed, apart

    def breaches_at_level(self) -> str:
        """For a unit that is apart: what its GCC's -Os or -O3 does to its contract."""
        if self.is_small:
            return ""
        compiler = GccCompiler(self._program.compile())
        found = objects.breaches(self.code, compiler.build(compiler.baseline).code, LINKED)
        return f"with -{LEVELS[self._level]}, {found[0]}" if found else ""

    @property
    def is_small(self) -> bool:
        return self.command.level == "-Os" and self._level == "Oz"

    def for_gcc(self, *, is_joined: bool) -> UnitText:
        (read,) = self._program.units
        # More inlining could fuse a product with a sum, which changes how they round.
        may_inline_more = is_joined or self._level == "O3"
        flags = (*read.flags, *["-ffp-contract=off"] * (may_inline_more and self._may_newly_fuse))
        data = _anchored(read.data, self._debug_folder, is_joined) if self._debug else read.data
        return UnitText(dataclasses.replace(read, flags=flags, data=data), self._debug)

    def for_clang(self, known: Known) -> UnitText | str:
        """Or why clang may not have it."""
        own, harmless = self.own, self._harmless
        try:
            carried = carrying.for_clang(own, harmless)
            translation = translate(own.command, own.path, own.language, own.compiler, (), carried)
            (read,) = Source(own.path, (translation.file,)).read(level=self._level).units
            subject = Subject(own, translation, read, self._level, harmless)
            stamp = digest(self._stamp, self._fingerprint(read), read.flags, clang.version())
            reasons = self._remembered(stamp, known, lambda: self._against_clang(subject))
        except Untunable as reason:
            return str(reason)
        except CgrayError as error:
            return objections.failure(error)
        debug = debug_flags_for_clang(debug_flags(own.command), own.defaults.macros, read.flags)
        debug += [f"-fdebug-compilation-dir={self.record.directory}"] * bool(debug)
        return "; ".join(reasons) or UnitText(read, tuple(debug))

    def _remembered(self, stamp: str, known: Known, ask: Callable[[], list[str]]) -> list[str]:
        self.vetted[stamp] = known[stamp] if stamp in known else ask()
        return self.vetted[stamp]

    @functools.cached_property
    def level_macros(self) -> list[str]:
        return own_gcc.level_macros(self.own, self._level)

    @functools.cached_property
    def _program(self) -> GccProgram:
        return own_gcc.read(self.own, self.record.source, self.level_macros, self._level)

    @property
    def _debug(self) -> tuple[str, ...]:
        moved = [x for x in debug_flags(self.command) if x.startswith("-ffile-")]
        return (*self.command.words("debug"), *moved) * bool(debug_flags(self.command))

    @property
    def _debug_folder(self) -> str:
        """The folder of the compilation, as the project's maps of prefixes name it."""
        folder = self.record.directory
        for flag in reversed([x for x in self._debug if "-prefix-map=" in x]):
            old, _, new = flag.partition("=")[2].rpartition("=")
            if folder.startswith(old):
                return new + folder.removeprefix(old) or "."
        return folder

    @functools.cached_property
    def project_code(self) -> str:
        theirs = tuple(f"{os.path.realpath(folder)}/" for folder in self.own.defaults.folders)
        is_theirs = functools.cache(
            lambda file: os.path.realpath(self.command.directory / file).startswith(theirs)
        )
        stretches = regions(os.fsdecode(self._program.units[0].data))
        return "\n".join(code for file, code in stretches if not is_theirs(file))

    @functools.cached_property
    def _stamp(self) -> str:
        command, program = self.command, self._program
        flags = command.options("code"), command.level, list(stack.limits(command))
        return digest(self._fingerprint(program.units[0]), flags, str(program.gcc), *self._harmless)

    def _fingerprint(self, read: TranslationUnit) -> str:
        return recipes.fingerprint(read.data, self.command.words("search"))

    @property
    def _may_newly_fuse(self) -> bool:
        has_fma = any(name.startswith("__FP_FAST_FMA") for name in self.own.defaults.macros)
        return has_fma and not carrying.may_fuse(self.command, self._harmless)

    def _against_other_flags(self) -> Iterator[str]:
        for limit in stack.limits(self.command):
            if limit not in self._harmless:
                yield f"{limit} would not hold for code that is built at the link"
        yield from own_gcc.objections(self.own, self._program, self.level_macros, self._harmless)
        if self._level == "O3":
            yield from self._against_inlining()

    def _against_joining(self) -> Iterator[str]:
        outline, code = self.outline, self.project_code
        if HANDLER.search(os.fsencode(code)):
            yield "it has an interrupt or naked function"
        if self._debug and re.search(r"__builtin_FILE|\bsource_location\b", code):
            yield "it asks the compiler for its file's name"
        for name in outline.exported:
            if imports.C_LIBRARY.fullmatch(name) or imports.HELPER.fullmatch(name):
                yield f"it defines {name}, to which a compiler may add calls"
        symbols = {*outline.defined, *outline.imported}
        for text in (x for x in _ASSEMBLY.findall(code) if not _LABEL.fullmatch(x)):
            if named := symbols.intersection(_IDENTIFIER.findall(_ESCAPE.sub(" ", text))):
                yield f"its assembly names {min(named)}"
            elif _DEFINES.search(text):
                yield "its assembly defines names or sections"
        yield from self._against_inlining()

    def _against_inlining(self) -> Iterator[str]:
        if self._may_newly_fuse and re.search(r"\b(float|double)\b", self.project_code):
            plain, unfused = (self.own.object(*REPEATABLE, *x) for x in ([], ["-ffp-contract=off"]))
            if Linked(plain).content != Linked(unfused).content:
                yield "GCC fuses its products and sums, which inlining would round differently"

    def _against_clang(self, subject: Subject) -> list[str]:
        if reasons := objections.objections(subject):
            return reasons
        try:
            code = subject.clang("-c", "-g0", "-fno-lto")[0]
        except CompileError as error:
            return [objections.failure(error)]
        found = objects.breaches(self.code, code, LINKED, is_joined=True)
        return [f"with clang, {breach}" for breach in found]
