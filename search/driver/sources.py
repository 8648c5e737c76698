"""The seam for where a run's programs come from."""

import functools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from cgray.compilers import selection
from cgray.compilers.compiler import Compiler
from cgray.compilers.registry import compiler_for
from cgray.datasets import is_collection
from cgray.programs.benchmark import Benchmark
from cgray.programs.gcc import GccBenchmark
from cgray.programs.program import Program
from cgray.programs.source import Source, SourceFile
from cgray.toolchain import front_end
from cgray.toolchain.gcc import Gcc
from search.driver.programs import Listed, count_programs, list_programs
from search.driver.settings import Settings
from search.store.writer import RunWriter


class Round(NamedTuple):
    """Programs to search together. A later round may extend their searches."""

    total: int
    programs: Iterable[Listed]
    noun: str = "searches"
    """What the line of progress counts."""


class ProgramSource:
    """The programs that `benchmark=` names. A subclass may add steps before and after the searches.

    Making one refuses what is wrong with the benchmarks, and writes nothing. The driver then calls
    `require_parameters`, `only_program`, `begin`, `rounds` and `finish`, in that order.
    """

    ships_when_stopped = False
    """Whether `finish` is also called after Ctrl-C."""
    reads: tuple[str, ...] = ()
    """The folders of a run in a store, besides its log, that must be fetched to this machine."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.total = self._count()
        """How many programs there are."""
        self.is_idle = False
        """Whether nothing is to be searched, so that a run with no results is no error."""
        settings.compiling.check_files()

    @property
    def compilers(self) -> dict[str, Gcc]:
        """The GCCs that the searches use, by name."""
        given = [x.gcc for x in self.settings.benchmark if isinstance(x, GccBenchmark)]
        return {gcc.name: gcc for gcc in (self.settings.compiling.gcc, *given) if gcc}

    def require_parameters(self) -> None:
        if self.settings.parameters:
            selection.require_known(self._sample_compilers(), self.settings.parameters)

    def only_program(self) -> Program | None:
        """The program, if just one was named. Its failure is a mistake, and is not skipped."""
        specs = self.settings.benchmark
        is_several = self.total > 1 or any(isinstance(x, str) and is_collection(x) for x in specs)
        return None if is_several or self.is_idle else self._read_first()

    def begin(self, folder: Path) -> None:
        """Called once the run folder is locked, before anything is written to it."""

    def rounds(self, folder: Path) -> Iterator[Round]:
        """Each is asked for once the results of the one before are in the run folder."""
        yield Round(self.total, self.programs())

    def programs(self) -> Iterator[Listed]:
        """Lazily, as a dataset may be huge."""
        settings = self.settings
        for listed in list_programs(settings.benchmark, settings.compiling, settings.goal.level):
            yield listed._replace(read=functools.partial(self._within_limits, listed.read))

    def finish(self, writer: RunWriter) -> None:
        """Called once every result is stored, while the folder is still locked."""

    def _sample_compilers(self) -> Iterator[Compiler]:
        """One for each way in which the programs are compiled."""
        settings = self.settings
        yield from (compiler_for(x) for x in settings.benchmark if isinstance(x, Benchmark))
        empty = Source("the flags", (SourceFile(Path("flags.c"), generate=lambda: b"int unused;"),))
        yield compiler_for(settings.compiling.read(empty, settings.goal.level).compile())

    def _within_limits(self, read: Callable[[], Program]) -> Program:
        with front_end.limited(self.settings.limits.seconds, self.settings.limits.memory_mb):
            return read()

    def _count(self) -> int:
        return count_programs(self.settings.benchmark)

    def _read_first(self) -> Program:
        return next(self.programs()).read()


SourceFactory = Callable[[Settings], ProgramSource]
