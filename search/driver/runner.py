"""Taking runs through their steps. Those that can share a cluster do, and overlap on it."""

import contextlib
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

from cgray.base.places import Place
from search.driver.progress import display
from search.driver.run import Begun, Run
from search.driver.service import Needs, Service
from search.driver.settings import Settings
from search.driver.sources import ProgramSource, SourceFactory
from search.driver.submitter import Submitter

_TICK_SECONDS = 0.25
# Each open run holds a few files, and writes to them every few seconds.
_MOST_OPEN = 128


def run(
    settings: Settings,
    make_source: SourceFactory = ProgramSource,
    *,
    progress: bool = True,
    begun: Begun = lambda *_: None,
) -> Place:
    """Returns where the run is. `begun` is called once there is something to resume."""
    ended: list[Place] = []
    run_all([settings], make_source, progress=progress, begun=begun, ended=ended.append)
    return ended[0]


def run_all(
    runs: Sequence[Settings],
    make_source: SourceFactory,
    *,
    progress: bool,
    begun: Begun,
    ended: Callable[[Place], object],
) -> None:
    """They must have one engine. After an error, those under way finish, and no other begins."""
    groups = defaultdict[Needs, list[Settings]](list)
    for settings in runs:
        groups[Needs.of(settings)].append(settings)
    with runs[0].compiling.using_engine():
        for group in groups.values():
            _Group(group, make_source, begun, ended).run(progress)


@dataclass(eq=False)
class _OpenRun:
    run: Run
    steps: Generator[Submitter | None, None, Place]
    submitter: Submitter = field(init=False)
    done: Future[None] = field(init=False)

    @property
    def is_alone(self) -> bool:
        """Two runs can't build in the user's one folder, and an idle one has no cluster."""
        settings = self.run.settings
        return bool(settings.build or settings.project_check or self.run.source.is_idle)


class _Group:
    """All but the searches happens on the caller's thread, for one run at a time."""

    def __init__(
        self,
        runs: Sequence[Settings],
        make_source: SourceFactory,
        begun: Begun,
        ended: Callable[[Place], object],
    ) -> None:
        self._make_source, self._begun, self._ended = make_source, begun, ended
        self._service, self._queue, self._is_several = Service(runs), deque(runs), len(runs) > 1
        self._open: list[_OpenRun] = []
        self._errors: list[tuple[Place | None, Exception]] = []

    def run(self, progress: bool) -> None:
        try:
            while self._open or self._queue:
                if self._can_begin():
                    self._begin()
                else:
                    self._wait(progress)
                for each in [x for x in self._open if x.done.done()]:
                    self._advance(each, each.done.exception())
        except BaseException as stop:
            self._service.close()
            with contextlib.ExitStack() as stack:
                for each in self._open:
                    stack.callback(_interrupt, each.steps, stop)
            raise
        self._service.close()
        if not self._errors:
            return
        (name, first), *others = self._errors
        if self._is_several:
            for other, error in others:
                print(f"cgray: {other} failed too: {error}", file=sys.stderr)
            print(f"cgray: {name} failed, so no further run was begun.", file=sys.stderr)
        raise first

    def _can_begin(self) -> bool:
        """A run begins once the workers have room for more than the earlier ones have left."""
        if not (self._queue and self._open):
            return bool(self._queue)
        is_drained = all(x.submitter.has_listed_all and not x.is_alone for x in self._open)
        return is_drained and self._service.has_room and len(self._open) < _MOST_OPEN

    def _begin(self) -> None:
        settings = self._queue.popleft()
        try:
            made = Run(settings, self._make_source)
        except Exception as error:
            self._fail(settings, error)
            return
        self._open.append(each := _OpenRun(made, made.steps(self._begun)))
        self._advance(each, None)

    def _advance(self, each: _OpenRun, error: BaseException | None) -> None:
        try:
            while not (submitter := each.steps.throw(error) if error else next(each.steps)):
                if len(self._open) == 1 and (each.run.source.is_idle or not self._queue):
                    self._service.close()  # Shipping may take minutes, and needs no workers.
        except StopIteration as end:
            self._open.remove(each)
            self._ended(end.value)
        except Exception as failure:
            self._open.remove(each)
            self._fail(each.run.settings, failure)
        else:
            source, each.submitter = each.run.source, submitter
            compilers = list(source.compilers)
            for other in self._open:  # Only the newest speaks for those that have not begun.
                other.submitter.reporter.later_runs = len(self._queue) * (other is self._open[-1])
            each.done = self._service.submit(submitter.run, compilers, is_idle=source.is_idle)

    def _fail(self, settings: Settings, error: Exception) -> None:
        self._errors.append((settings.out, error))
        self._queue.clear()

    def _wait(self, progress: bool) -> None:
        futures, first = [x.done for x in self._open], self._open[0]
        with display(progress) as show:
            while not (any(x.done() for x in futures) or self._can_begin()):
                share, line = first.submitter.reporter.line
                others = f"{len(self._open) - 1} more under way, {len(self._queue)} to come"
                name = first.run.settings.out and first.run.settings.out.name
                show(share, f"run {name}: {line} ({others})" if self._is_several else line)
                self._service.wait(futures, _TICK_SECONDS)


def _interrupt(steps: Generator[Submitter | None, None, Place], stop: BaseException) -> None:
    try:
        steps.throw(stop)
    except BaseException as error:
        if error is not stop:
            raise
