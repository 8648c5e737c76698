"""The seam for where a run's programs come from."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path

from cgray.datasets import is_collection
from cgray.programs.program import Program
from cgray.toolchain import front_end
from search.driver.programs import Listed, count_programs, list_programs
from search.driver.settings import Settings
from search.store.writer import RunWriter


class ProgramSource:
    """The programs that `benchmark=` names. A subclass may add steps before and after the searches.

    Making one refuses what is wrong with the benchmarks, and writes nothing. The driver then calls
    `only_program`, `begin`, `programs` and `finish`, once each and in that order.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.total = self._count()
        """How many programs there are."""
        self.is_idle = False
        """Whether nothing is to be searched, so that a run with no results is no error."""
        settings.compiling.check_files()

    def only_program(self) -> Program | None:
        """The program, if just one was named. Its failure is a mistake, and is not skipped."""
        specs = self.settings.benchmark
        is_several = self.total > 1 or any(isinstance(x, str) and is_collection(x) for x in specs)
        return None if is_several or self.is_idle else self._read_first()

    def begin(self, folder: Path) -> None:
        """Called once the run folder is locked, before anything is written to it."""

    def programs(self) -> Iterator[Listed]:
        """Lazily, as a dataset may be huge."""
        settings = self.settings
        for listed in list_programs(settings.benchmark, settings.compiling, settings.goal.level):
            yield listed._replace(read=functools.partial(self._within_limits, listed.read))

    def finish(self, writer: RunWriter) -> None:
        """Called once every result is stored, while the folder is still locked."""

    def _within_limits(self, read: Callable[[], Program]) -> Program:
        with front_end.limited(self.settings.limits.seconds, self.settings.limits.memory_mb):
            return read()

    def _count(self) -> int:
        return count_programs(self.settings.benchmark)

    def _read_first(self) -> Program:
        return next(self.programs()).read()


SourceFactory = Callable[[Settings], ProgramSource]
