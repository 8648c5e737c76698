"""A unit under both compilers, and the experiments that show whether something touches it."""

import functools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cgray.base.errors import CompileError
from cgray.cc.compilation import REPEATABLE, Compilation
from cgray.cc.translation import Translation
from cgray.programs.unit import TranslationUnit
from cgray.toolchain import clang, elf, headers, triples, zig
from cgray.toolchain.front_end import PREPROCESSED
from cgray.toolchain.preprocessed import regions

_SEARCH_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
_WARNING = re.compile(r"^(.*?):\d+:\d+: warning: (.*) \[-W[\w-]+\]$", re.MULTILINE)


@dataclass(frozen=True)
class Subject:
    own: Compilation
    translation: Translation
    unit: TranslationUnit
    """As clang preprocessed it."""
    level: clang.Level
    harmless: Sequence[str]

    @functools.cached_property
    def own_text(self) -> str:
        return self.own.preprocess(*REPEATABLE)

    def is_untouched(self, experiment: Callable[[], bytes]) -> bool:
        """Whether the project's compiler makes the same object in an experiment as without it."""
        try:
            return _essence(experiment()) == self._own_essence
        except CompileError:
            return False

    def is_system(self, file: str) -> bool:
        """Whether a header comes with a compiler or its C library, which suit both compilers."""
        return os.path.realpath(self.own.command.directory / file).startswith(self._system_folders)

    def project_code(self, text: str) -> Iterator[str]:
        return (code for file, code in regions(text) if not self.is_system(file))

    def clang(self, *args: str) -> tuple[bytes, str]:
        """What clang prints for the preprocessed unit: its output, and its warnings."""
        flags = [f"--target={triples.host()}", *self.unit.flags, f"-{self.level}", *args]
        source = ["-Qunused-arguments", "-x", PREPROCESSED[self.own.language], "-", "-o", "-"]
        command = [clang.program(), *flags, *source]
        done = zig.run(command, doing=f"compile {self.unit.name}", stdin=self.unit.data)
        return done.stdout, done.stderr.decode(errors="replace")

    @property
    def ir(self) -> str:
        """Unoptimised, with the names of values, and with each loop assumed to end."""
        return self._front_end[0]

    @property
    def ignored_by_clang(self) -> list[str]:
        """Its warnings about the attributes and pragmas in the project's code."""
        found = _WARNING.findall(self._front_end[1])
        return [message for file, message in found if not self.is_system(file)]

    @functools.cached_property
    def _front_end(self) -> tuple[str, str]:
        warnings = ("-Wunknown-attributes", "-Wignored-attributes", "-Wignored-pragmas")
        shown = ("-Wsystem-headers", "-fno-caret-diagnostics", "-fno-discard-value-names")
        unoptimised = ("-ffinite-loops", "-Xclang", "-disable-llvm-passes", "-S", "-emit-llvm")
        ir, log = self.clang(*warnings, *shown, *unoptimised)
        return ir.decode(errors="replace"), log

    @functools.cached_property
    def _own_essence(self) -> object:
        return _essence(self.own.object(*REPEATABLE))

    @functools.cached_property
    def _system_folders(self) -> tuple[str, ...]:
        """A folder that the project names, even with `-isystem`, is not among them."""
        named = {x for name in _SEARCH_VARIABLES for x in os.environ.get(name, "").split(":")}
        theirs = [folder for folder in self.own.defaults.folders if folder not in named]
        ours = [
            str(zig.home()),
            headers.include_flags(cxx=False, system=False)[-1][len("-isystem") :],
        ]
        made = [folder for folder in self.translation.folders if folder not in named]
        return tuple(f"{Path(x).resolve()}/" for x in (*theirs, *ours, *made))


def _essence(code: bytes) -> object:
    """All that reaches the linked program."""
    if not elf.is_elf(code):
        return code
    file = elf.Elf(code)

    def place(symbol: elf.Symbol) -> tuple[object, ...]:
        # A compiler numbers its local names in the order in which it meets declarations.
        name = symbol.name if symbol.binding else ""
        return name, *symbol[1:4], symbol.section and symbol.section.number, symbol.offset

    return (
        [section[1:6] for section in file.sections if section.flags & elf.ALLOCATED],
        [re.sub(r"\.\d+$", "", x.name) for x in file.sections if x.flags & elf.ALLOCATED],
        [place(symbol) for symbol in file.symbols if symbol.binding],
        [(x.section.number, x.offset, x.kind, place(x.symbol), x.addend) for x in file.relocations],
    )
