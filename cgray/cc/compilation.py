"""One source of one command, as the project's own compiler builds it."""

import dataclasses
import functools
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from cgray.base.errors import CompileError
from cgray.cc import compiler
from cgray.cc.compiler import Defaults
from cgray.toolchain.command_line import Argument, Command, Language
from cgray.toolchain.front_end import PREPROCESSED

# With these, two compilations of one source give the same code, wherever and whenever they run.
REPEATABLE = tuple(
    f'-D__{name}__="{value}"'
    for name, value in {
        **dict.fromkeys(("FILE", "BASE_FILE"), "unit"),
        "DATE": "Jan  1 2000",
        "TIME": "00:00:00",
        "TIMESTAMP": "Sat Jan  1 00:00:00 2000",
    }.items()
)
_PRECOMPILED = re.compile(r"-include(?:-pch)? ?(.*?)(\.[gp]ch)?")


@dataclass(frozen=True)
class Compilation:
    command: Command
    path: str
    language: Language
    compiler: str

    @functools.cached_property
    def defaults(self) -> Defaults:
        flags = self.command.words("system", "code")
        return compiler.defaults(self.compiler, self.language, flags, self.command.directory)

    @property
    def flags(self) -> tuple[str, ...]:
        """All that shape its code. They ask for no side file and no warning."""
        return (*self.command.words("system", "search", "code", "level"), "-w", "-fno-lto")

    @property
    def source(self) -> tuple[str, ...]:
        """A name that starts with `-` or `@` stays a file's name."""
        is_plain = not self.path.startswith(("-", "@"))
        is_expanded = Path(self.path).name.startswith("@") and self.defaults.is_gcc
        named = ("-dumpbase", "unit") if is_expanded else ()
        return (*named, "-x", self.language, self.path if is_plain else f"./{self.path}")

    def run(self, *args: str, stdin: str = "") -> str:
        directory, doing = self.command.directory, f"compile {self.path}"
        return compiler.run(self.compiler, [*self.flags, *args], directory, doing, stdin)[0]

    def preprocess(self, *added: str) -> str:
        return self.run(*added, "-E", *self.source)

    def object(self, *added: str) -> bytes:
        return self.outputs(*added, *self.source)[".o"]

    def object_of(self, text: str, *added: str, is_preprocessed: bool = True) -> bytes:
        """From other text in the place of its source."""
        kind = PREPROCESSED[self.language] if is_preprocessed else self.language
        return self.outputs(*added, "-x", kind, "-", stdin=text)[".o"]

    def outputs(self, *args: str, stdin: str = "") -> dict[str, bytes]:
        """The object and its side files, by suffix."""
        with tempfile.TemporaryDirectory(prefix="cgray-") as scratch:
            self.run("-c", *args, "-o", f"{scratch}/unit.o", stdin=stdin)
            return {path.suffix: path.read_bytes() for path in Path(scratch).iterdir()}

    def without(self, options: Sequence[str]) -> Self:
        command = self.command.without(lambda argument: " ".join(argument.words) in options)
        return dataclasses.replace(self, command=command)

    def with_plain_headers(self, known: Mapping[str, Path] | None = None) -> Self:
        """With each precompiled header replaced by its source, which Meson keeps off the path.

        `known` holds the headers that the build precompiles, by their outputs' absolute paths.
        """
        arguments = list(self.command.arguments)
        for place, argument in enumerate(arguments):
            forced = _PRECOMPILED.fullmatch(" ".join(argument.words))
            if forced and (forced[2] or "-fpch-preprocess" in self.command.words("report")):
                header = self._source_of(forced[1], known or {})
                arguments[place] = Argument("search", ("-include", header)) if header else argument
        return dataclasses.replace(self, command=Command(tuple(arguments), self.command.directory))

    def _source_of(self, name: str, known: Mapping[str, Path]) -> str | None:
        for folder in (".", *self.command.values("-I")):
            for suffix in (".gch", ".pch"):
                output = os.path.normpath(self.command.directory / folder / f"{name}{suffix}")
                if output in known:
                    return str(known[output])
        ask = ("-fpch-deps", "-fpch-preprocess") if self.defaults.is_gcc else ()
        try:
            rule = self.run(*ask, "-M", *self.source)
        except CompileError:
            return None
        files = (x.replace("\\ ", " ") for x in re.findall(r"(?:\\ |[^\s\\])+", rule))
        return next((file for file in files if Path(file).name == Path(name).name), None)
