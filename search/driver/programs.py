"""From `benchmark=` and the keys that shape a build, to programs that can go to any worker."""

import dataclasses
import functools
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from cgray.base import choice
from cgray.base.errors import UsageError
from cgray.base.terminal import encodable
from cgray.datasets import count_sources, find_sources
from cgray.evaluation.goal import Input
from cgray.programs.benchmark import Benchmark
from cgray.programs.gcc import GccBenchmark
from cgray.programs.gcc import read as read_with_gcc
from cgray.programs.program import Program
from cgray.programs.source import LANGUAGES, Source, read_file
from cgray.programs.unit import TranslationUnit
from cgray.programs.weak_baselines import require_level
from cgray.toolchain import cross, gcc, installations
from cgray.toolchain.clang import Level
from cgray.toolchain.command_line import parse
from cgray.toolchain.execution import Execution
from cgray.toolchain.gcc import Gcc
from search.store.keys import COMPILER_CHOICES

_STAND_IN_HEADERS = (
    "cgray: this target has no C library here, so musl's headers stand in. Sizes are a fair guide, "
    "but give sysroot= before you link the objects into firmware."
)

# Flags whose instrumentation clang's pipeline adds. A recipe would win by leaving it out.
_INSTRUMENTING = re.compile(
    r"--?coverage|-f(sanitize(-coverage)?=|(cs-)?profile-(instr-)?generate|profile-arcs"
    r"|instrument-functions|memory-profile).*"
)


@dataclass(frozen=True)
class Compiling:
    """The keys that shape how a program is built and run, as the user typed them."""

    copt: str = ""
    args: str = ""
    stdin: str = ""
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    target: str = ""
    cpu: str = ""
    sysroot: str = ""
    engine: str = choice.BUNDLED
    compiler: str = "clang"

    def __post_init__(self) -> None:
        _refuse_instrumenting(_split("copt", self.copt))
        _split("program.args", self.args)

    @functools.cached_property
    def _execution(self) -> dict[str, object]:
        given = read_input("program", self.args, self.stdin, self.inputs)._asdict()
        given["outputs"] = self.outputs
        return {name: value for name, value in given.items() if value}

    @functools.cached_property
    def gcc(self) -> Gcc | None:
        """The one that `compiler` names, if it does."""
        return None if self.compiler in COMPILER_CHOICES else gcc.find(self.compiler)

    @functools.cached_property
    def cross_flags(self) -> tuple[str, ...]:
        """`target`, `cpu` and `sysroot`, as the compiler takes them."""
        if self.gcc:
            sysroot = cross.flags(sysroot=self.sysroot)
            return gcc.cross_flags(self.gcc, self.target, self.cpu, sysroot)
        with self.using_engine():
            return cross.flags(self.target, self.cpu, self.sysroot)

    @property
    def flags(self) -> list[str]:
        """All that these keys add to the compiler's command line."""
        return [*self.cross_flags, *_split("copt", self.copt)]

    @functools.cached_property
    def llvm_options(self) -> set[str]:
        """Those of `copt`, among its other words."""
        return {word.removeprefix("-mllvm=") for word in _split("copt", self.copt)}

    @property
    def own_level(self) -> str:
        """The -O flag in `copt`, which says how the user's build compiles the files."""
        return parse(_split("copt", self.copt), Path()).level

    def using_engine(self) -> AbstractContextManager[None]:
        return choice.using(installations.pin(self.engine))

    def check_files(self) -> None:
        """Refuse a wrong target or a missing input now, and not at the first program."""
        self._execution, self.cross_flags  # noqa: B018

    def read(self, source: Source | Benchmark, level: Level) -> Program:
        with self.using_engine():
            return self._read(source, level)

    def execution(self, own: Execution) -> Execution:
        """With the `program.*` keys."""
        return dataclasses.replace(own, **self._execution)  # type: ignore[arg-type]

    def with_execution(self, program: Program) -> Program:
        return dataclasses.replace(program, execution=self.execution(program.execution))

    def _read(self, source: Source | Benchmark, level: Level) -> Program:
        if isinstance(source, Benchmark):
            if self.cross_flags:
                raise UsageError(
                    f"{source} is already compiled, so target, cpu and sysroot can't apply. "
                    "Give its source, or give make_benchmark the flags."
                )
            _refuse_instrumenting(source.flags)
            program = self._of_benchmark(source, level)
        elif self.gcc:
            program = read_with_gcc(source, self.gcc, self.flags, level)
        else:
            program = source.read(tuple(self.flags), level, as_clang=True)
            if any(cross.stand_in_headers(unit.data, unit.flags) for unit in program.units):
                _warn_once(_STAND_IN_HEADERS)
        # LLVM needs each unit's name to be valid UTF-8.
        units = tuple(dataclasses.replace(x, name=encodable(x.name)) for x in program.units)
        return self.with_execution(dataclasses.replace(program, units=units))

    def _of_benchmark(self, benchmark: Benchmark, level: Level) -> Program:
        if isinstance(benchmark, GccBenchmark):
            if benchmark.level != level:
                raise UsageError(f"{benchmark} was preprocessed for -{benchmark.baseline}.")
            return benchmark.program()
        if self.gcc:
            raise UsageError(f"{benchmark} is LLVM IR, which {self.compiler} can't compile.")
        require_level(benchmark, level)
        unit = TranslationUnit(benchmark.name, None, benchmark.bitcode, benchmark.flags)
        execution, sources = benchmark.execution, benchmark._sources
        return Program(benchmark.name, (unit,), level, True, execution, sources=sources)


def read_input(family: str, args: str, stdin: str, inputs: Iterable[str]) -> Input:
    """From the keys of these names under `family`."""
    files = [Path(name).expanduser() for name in inputs]
    if len({file.name for file in files}) < len(files):
        raise UsageError(f"Two of {family}.inputs have the same base name.")
    text = read_file(Path(stdin).expanduser()) if stdin else b""
    return Input(_split(f"{family}.args", args), text, {x.name: read_file(x) for x in files})


class _Named(Protocol):
    @property
    def name(self) -> str: ...


_N = TypeVar("_N", bound=_Named)


class Listed(NamedTuple):
    """A program that has not been read yet."""

    name: str
    read: Callable[[], Program]
    share: float = 1.0
    """The program's budget, as a multiple of the run's."""


def count_programs(specs: Iterable[str | Benchmark]) -> int:
    """It raises for a name or path that stands for no program."""
    total = 0
    for spec in dict.fromkeys(specs):
        count = count_sources(spec) if isinstance(spec, str) else 1
        if count is None:
            raise UsageError(f"{spec} never ends. Take its first few, as in {spec}:100.")
        total += count
    return total


def sources_in(spec: str | Benchmark) -> Iterable[Source | Benchmark]:
    return find_sources(spec) if isinstance(spec, str) else [spec]


def list_sources(
    specs: Iterable[str | Benchmark], find: Callable[[str | Benchmark], Iterable[_N]]
) -> Iterator[_N]:
    """All that `find` gives for the specs, lazily and with each name once."""
    seen: set[str] = set()
    for spec in dict.fromkeys(specs):
        for found in find(spec):
            if found.name not in seen:
                seen.add(found.name)
                yield found


def list_programs(
    specs: Iterable[str | Benchmark], compiling: Compiling, level: Level
) -> Iterator[Listed]:
    for source in list_sources(specs, sources_in):
        yield Listed(source.name, functools.partial(compiling.read, source, level))


def own_file(source: Source | Benchmark) -> Path | None:
    """The path of a source that is one C or C++ file of the user's, and not a dataset's."""
    if type(source) is not Source or len(source.files) != 1 or source.files[0].generate:
        return None
    path = source.files[0].path
    is_own = Path(encodable(str(path))) == Path(source.name) and LANGUAGES.get(path.suffix)
    return path.resolve() if is_own else None


@functools.cache
def _warn_once(message: str) -> None:
    print(message, file=sys.stderr)


def _refuse_instrumenting(flags: Iterable[str]) -> None:
    for flag in filter(_INSTRUMENTING.fullmatch, flags):
        raise UsageError(
            f"Code built with {flag} can't be tuned, as a search would win by dropping the "
            "instrumentation. Leave that flag out."
        )


def _split(key: str, text: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(text))
    except ValueError as error:
        raise UsageError(f"Could not split {key} as a shell would: {error}.") from None
