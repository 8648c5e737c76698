"""A source as an installed GCC preprocessed it, and linking what that GCC makes of it."""

import dataclasses
import functools
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cgray.base import scratch
from cgray.base.errors import CompileError, UsageError
from cgray.base.files import digest
from cgray.programs.benchmark import Benchmark
from cgray.programs.program import Program
from cgray.programs.source import Source, read_source
from cgray.programs.unit import TranslationUnit
from cgray.toolchain import clang, foreign, front_end, triples, zig
from cgray.toolchain.command_line import parse, split_link_flags
from cgray.toolchain.execution import Execution
from cgray.toolchain.gaps import gap
from cgray.toolchain.gcc import Gcc
from cgray.toolchain.target import Target

LEVELS = {"Oz": "Os", "O3": "O3"}
"""GCC's level for each of clang's."""

_PATH_OPTION = re.compile(r"(--?specs|--sysroot|-isysroot|-B)[= ]?(.+)", re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class GccBenchmark(Benchmark):
    """It has a preprocessed source in the place of bitcode, and its flags are GCC's."""

    gcc: Gcc = field(repr=False)
    language: clang.Language = field(repr=False)
    source: bytes = field(repr=False)

    __hash__ = Benchmark.__hash__

    @functools.cached_property
    def key(self) -> str:
        return digest(super().key, self.source, self.language, str(self.gcc))

    @property
    def baseline(self) -> str:
        return LEVELS[self.level]

    @property
    def compiler(self) -> str:
        return Path(self.gcc.name).name

    @property
    def input_file(self) -> tuple[str, bytes]:
        return "input.i" if self.language == "c" else "input.ii", self.source

    def link(self, code: bytes, padding: int = 0, libraries: Sequence[str] = ()) -> bytes:
        run = self.execution
        libraries = [*libraries, *["-lstdc++"] * (self.language == "c++"), "-lm"]
        with scratch.folder() as folder:
            objects = {"harness.o": run.harness, "gap.o": gap(code, padding), "program.o": code}
            if triples.Triple.parse(self.target.triple).system:
                extra = ["-no-pie", "-s", *["-static"] * (not self._is_for_host)]
            else:
                objects["bare.o"] = self._start_up()
                # The start-up code leaves RISC-V's global pointer unset, which relaxing would use.
                extra = ["-nostartfiles", *["-Wl,--no-relax"] * ("riscv" in self.target.triple)]
            if not (run.harness or foreign.entry(code)):
                raise CompileError.could_not("link", "undefined symbol: main")
            files = [folder / name for name, data in objects.items() if data]
            for file in files:
                file.write_bytes(objects[file.name])
            own = [f"-Wl,-rpath,{x[2:]}" for x in run.link_flags if x.startswith("-L")]
            args = [*self.flags, "-w", *extra, *map(str, files), *run.link_flags, *own, *libraries]
            with front_end.using_limits(front_end.FrontEndLimits()):
                self.gcc.run([*args, "-o", folder / "program"], doing="link")
            return (folder / "program").read_bytes()

    def link_for_target(self, code: bytes) -> bytes:
        return self.link(code)

    def prepare_linker(self) -> None:
        """GCC's libraries are already built."""

    def to_json(self) -> str:
        fields = json.loads(Benchmark.to_json(dataclasses.replace(self, source=b"")))
        del fields["source"]
        return json.dumps(fields, indent=1)

    @classmethod
    def _fields(cls, stored: dict[str, Any], data: bytes) -> dict[str, Any]:
        return super()._fields(stored, b"") | {"gcc": Gcc(**stored["gcc"]), "source": data}

    def program(self) -> "GccProgram":
        unit = TranslationUnit(self.name, self.language, self.source, self.flags)
        return GccProgram(self.name, (unit,), self.level, False, self.execution, gcc=self.gcc)

    @property
    def _is_for_host(self) -> bool:
        return triples.Triple.parse(self.target.triple).is_host

    def _start_up(self) -> bytes:
        # Unoptimised, so that its loops do not become calls of the functions that they define.
        args = [*self.flags, "-w", "-O0", "-std=gnu11", "-ffreestanding", "-fno-stack-protector"]
        text = foreign.START_UP.read_bytes()
        return self.gcc.outputs([*args, "-xc", "-"], doing="compile start-up code", stdin=text)[
            ".o"
        ]


@dataclass(frozen=True, kw_only=True)
class GccProgram(Program):
    gcc: Gcc

    def fingerprint(self) -> str:
        return digest(super().fingerprint(), str(self.gcc))

    def compile(self, timeout: float = zig.TIMEOUT_SECONDS) -> GccBenchmark:
        """GCC keeps nothing between its front end and its passes, so this runs no compiler."""
        (unit,) = self.units
        assert unit.language
        return GccBenchmark(
            name=self.name,
            bitcode=b"",
            flags=unit.flags,
            level=self.level,
            target=Target(self.gcc.triple_for(unit.flags)),
            pipelines={},
            libcxx=False,
            execution=self.execution,
            own_build=self.own_build,
            gcc=self.gcc,
            language=unit.language,
            source=unit.data,
        )


def _anchored(option: str, folder: Path) -> str:
    """As one word, and with an absolute path, as candidates are built in other folders."""
    if not (found := _PATH_OPTION.fullmatch(option)):
        return option
    name, path = found.groups()
    whole = f"{(folder / path).absolute()}{'/' * path.endswith('/')}"
    is_here = os.path.exists(whole)  # noqa: PTH110  This never raises.
    return f"{name}{'=' * name.endswith(('specs', '-sysroot'))}{whole if is_here else path}"


def read(source: Source, gcc: Gcc, copt: Sequence[str], level: clang.Level) -> GccProgram:
    if type(source) is not Source or len(source.files) != 1:
        raise UsageError(
            f"GCC takes one C or C++ file for each benchmark, which {source.name} is not."
        )
    (file,) = source.files
    language, text = read_source(file)
    if not language:
        raise UsageError(f"{source.name} is LLVM IR, which {gcc.name} can't compile.")
    flags, for_linker = split_link_flags([*file.flags, *copt])
    # cgray chooses the level and the outputs. With -flto there would be no code to measure.
    given = parse(flags, file.directory or Path()).without(lambda x: x.words[0].startswith("-flto"))
    args = [*file.preprocessing, *given.words("system", "search", "code"), f"-{LEVELS[level]}"]
    args += ["-nostdinc"] * (not file.system_includes)
    # GCC would read the base name of `./@x.c` as a file of arguments.
    args += ["-w", "-dumpbase", "unit", "-E", "-x", language]
    data = gcc.run(
        [*args, "-" if file.generate else clang.as_argument(file.path)],
        doing=f"compile {file.path}",
        stdin=text if file.generate else b"",
        cwd=file.directory,
        output=front_end.MAX_SOURCE_BYTES,
    )[0]
    # The project's own -nostdlib tells the contract check what its link lacks.
    kept = (
        *(_anchored(x, given.directory) for x in given.options("system")),
        *given.words("code"),
        *(x for x in given.words("link") if x.startswith("-no")),
    )
    unit = TranslationUnit(str(file.path), language, data, kept)
    run: Execution = source.execution
    run = dataclasses.replace(run, link_flags=(*run.link_flags, *for_linker))
    return GccProgram(source.name, (unit,), level, False, run, gcc=gcc)
