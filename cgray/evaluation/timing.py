"""Timing objects against the baseline's, in shuffled rounds, checking what each run does."""

import math
import random
import statistics
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache

from cgray.base.errors import BenchmarkInitError, CgrayError, CompileError
from cgray.base.files import digest
from cgray.base.isolation import Child, ChildDied
from cgray.evaluation.outcomes import Status
from cgray.programs.benchmark import Benchmark
from cgray.toolchain import machine_lock
from cgray.toolchain.execution import Behaviour, execute
from cgray.toolchain.triples import Triple

MAX_RUN_SECONDS = 20.0
RUNS_IN_A_BUDGET = 60
"""How many runs of the baseline `budget.seconds` must have room for."""

_CALIBRATING_RUNS, _CALIBRATING_SECONDS = 15, 0.5
_HELD_PROGRAMS = 32
_LONG_SECONDS = 0.2
_NOT_STARTED = (126, 127)


@dataclass(frozen=True)
class Pace:
    """How the baseline runs."""

    code: bytes = field(repr=False)
    """Its object."""
    seconds: float
    elapsed: float
    """What one run takes from a budget."""
    by_cpu: bool
    """Whether it only computes. Its CPU time is then its elapsed time on an idle machine."""
    varying: frozenset[str]
    """The outputs that differ between its own runs."""


@dataclass(frozen=True)
class Heat:
    """Objects to time. Each round runs them all and the baseline, in a random order."""

    pace: Pace
    codes: tuple[bytes, ...] = field(repr=False)
    rounds: int
    seconds: float = math.inf
    """Past this, counting the wait for the machine, only `least` rounds are owed."""
    least: int = 1
    warmups: int = 0
    """Rounds to discard. In any case, so is a program's first run on a worker."""
    bar: float | None = None
    """A gain to beat. An object gets no more rounds once that looks unlikely."""


@dataclass
class Laps:
    """What came of one object in a heat."""

    gains: list[float] = field(default_factory=list)
    """For each round, the logarithm of the baseline's time over this one's."""
    status: Status = "ok"
    error: str = ""


class Stopwatch:
    """Its clock is read in a child process, where no other thread can delay it."""

    def __init__(self) -> None:
        self._child: Child | None = None
        self._closed = False

    def calibrate(self, benchmark: Benchmark, code: bytes, budget: float | None) -> Pace:
        """Time the baseline, or refuse a benchmark that can't be timed in `budget` seconds."""
        return self._call("calibrate", benchmark, code, budget)

    def time(self, benchmark: Benchmark, heat: Heat) -> list[Laps]:
        return self._call("time", benchmark, heat)

    def close(self) -> None:
        self._closed = True
        if self._child:
            self._child.close()

    def _call(self, method: str, *args: Any, tries: int = 2) -> Any:
        try:
            if not (self._child and self._child.alive):
                self._child = Child(_Track)
            # Each link and run has a limit of its own, and waiting for a turn is nobody's fault.
            return self._child.call(method, *args, timeout=math.inf)
        except ChildDied as death:
            if self._closed or tries == 1:
                raise CgrayError(f"The process that times programs ended: {death.cause}.") from None
        return self._call(method, *args, tries=tries - 1)


class _Runner:
    """A linked program."""

    def __init__(self, benchmark: Benchmark, code: bytes) -> None:
        self._program, self._execution = benchmark.link(code), benchmark.execution
        self.first: Behaviour | None = None

    def run(self, timeout: float) -> Behaviour:
        seen = execute(self._program, self._execution, timeout)
        if seen.finished and not self.first:
            self.first = seen
        return seen


class _Track:
    """The child's side."""

    def __init__(self) -> None:
        self._runners: LRUCache[str, _Runner] = LRUCache(_HELD_PROGRAMS)

    def calibrate(self, benchmark: Benchmark, code: bytes, budget: float | None) -> Pace:
        if not Triple.parse(benchmark.target.triple).is_host:
            raise _refusal(benchmark, f"this machine can't run code for {benchmark.target.triple}")
        try:
            with machine_lock.compiling():
                runner = self._runner(benchmark, code)
        except CompileError as error:
            reason = str(error).splitlines()[1]
            if reason.endswith("undefined symbol: main"):
                raise _refusal(benchmark, "it has no main function to run") from None
            raise _refusal(benchmark, f"it does not link: {reason}") from None
        runs: list[Behaviour] = []
        with machine_lock.timing():
            end = time.monotonic() + _CALIBRATING_SECONDS
            while len(runs) < 3 or (len(runs) < _CALIBRATING_RUNS and time.monotonic() < end):
                runs.append(runner.run(MAX_RUN_SECONDS))
                _require_steady(benchmark, runs[0], runs[-1])
                if len(runs) > 1:
                    _require_room(benchmark, runs, budget)
        if b"time" in code:  # It may call `time` or the like, and print whole seconds.
            time.sleep(1.02 - time.time() % 1)
            with machine_lock.timing():
                runs.append(runner.run(MAX_RUN_SECONDS))
            _require_steady(benchmark, runs[0], runs[-1])
        by_cpu = any(map(_only_computed, runs))
        return Pace(
            code,
            seconds=statistics.median(_seconds(run, by_cpu) for run in runs[1:]),
            elapsed=statistics.median(run.seconds for run in runs[1:]),
            by_cpu=by_cpu,
            varying=frozenset().union(*map(runs[0].differences, runs)),
        )

    def time(self, benchmark: Benchmark, heat: Heat) -> list[Laps]:
        end = time.monotonic() + heat.seconds
        results = [Laps() for _ in heat.codes]
        entrants = []
        with machine_lock.compiling():
            baseline = self._runner(benchmark, heat.pace.code)
            for code, laps in zip(heat.codes, results, strict=True):
                try:
                    entrants.append((self._runner(benchmark, code), laps))
                except CompileError as error:
                    laps.status = "miscompile"
                    laps.error = f"it no longer links: {str(error).splitlines()[1]}"
        with machine_lock.timing():
            race = _Race(benchmark, heat.pace, baseline)
            entrants = [x for x in entrants if race.qualifies(*x, hasty=heat.bar is not None)]
            for done in range(-heat.warmups, heat.rounds):
                entrants = [(runner, laps) for runner, laps in entrants if _contends(laps, heat)]
                if not entrants or (done >= heat.least and time.monotonic() >= end):
                    break
                race.round(entrants, counts=done >= 0)
        return results

    def _runner(self, benchmark: Benchmark, code: bytes) -> _Runner:
        if (key := digest(benchmark.key, code)) not in self._runners:
            self._runners[key] = _Runner(benchmark, code)
        return self._runners[key]


class _Race:
    """The runs of one heat."""

    def __init__(self, benchmark: Benchmark, pace: Pace, baseline: _Runner) -> None:
        self._benchmark, self._pace, self._baseline = benchmark, pace, baseline
        self._varying = set(pace.varying)
        self._patient = 2 * MAX_RUN_SECONDS + 10 * pace.elapsed
        self._expected = baseline.first or self._run_baseline()

    def qualifies(self, runner: _Runner, laps: Laps, *, hasty: bool) -> bool:
        """Warm up a program that is new here. If `hasty`, one long and slow run rules it out."""
        if runner.first:
            return True
        own = _seconds(self._run(runner, laps), self._pace.by_cpu)
        if hasty and laps.status == "ok" and own > max(_LONG_SECONDS, 2 * self._pace.seconds):
            baseline = _seconds(self._run_baseline(), self._pace.by_cpu)
            if own > 2 * baseline:
                laps.gains.append(math.log(baseline / own))
                return False
        return True

    def round(self, entrants: Sequence[tuple[_Runner, Laps]], *, counts: bool) -> None:
        # With a random order, no drift or rhythm of the machine can favour either side.
        order = random.sample([None, *entrants], len(entrants) + 1)
        runs = [self._run(*entrant) if entrant else self._run_baseline() for entrant in order]
        seconds = [_seconds(run, self._pace.by_cpu) for run in runs]
        baseline = seconds[order.index(None)]
        for entrant, own in zip(order, seconds, strict=True):
            if entrant and counts:
                entrant[1].gains.append(math.log(baseline / own))

    def _run(self, runner: _Runner, laps: Laps) -> Behaviour:
        # One that has finished before is probably late through no fault of its own.
        limit = self._patient if runner.first else 2 + 5 * self._pace.elapsed
        seen = runner.run(limit)
        if seen.status is None:
            laps.status, laps.error = "timeout", f"it ran for over {limit:.3g} s"
        elif seen.failed_write:
            self._run_baseline()  # It raises if the disk is full for the baseline too.
            laps.status, laps.error = "miscompile", f"it {seen.ending}"
        elif seen.status != self._expected.status:
            laps.status = "miscompile"
            laps.error = f"it {seen.ending}, but the baseline {self._expected.ending}"
        elif self._changes(seen):
            self._run_baseline()  # The program may vary only now and then.
            if changed := self._changes(seen):
                laps.status, laps.error = "miscompile", f"its {_listed(changed)} changed"
        return seen

    def _run_baseline(self) -> Behaviour:
        seen = self._baseline.run(self._patient)
        first = self._baseline.first or seen
        _require_steady(self._benchmark, first, seen)
        self._varying |= first.differences(seen)
        return seen

    def _changes(self, seen: Behaviour) -> set[str]:
        return self._expected.differences(seen) - self._varying


def _contends(laps: Laps, heat: Heat) -> bool:
    if laps.status != "ok" or heat.bar is None or len(laps.gains) < 2:
        return laps.status == "ok"
    error = statistics.stdev(laps.gains) / math.sqrt(len(laps.gains))
    return statistics.median(laps.gains) + error > heat.bar


def _seconds(run: Behaviour, by_cpu: bool) -> float:
    return run.cpu_seconds if by_cpu and run.cpu_seconds else run.seconds


def _only_computed(run: Behaviour) -> bool:
    asleep = run.seconds - run.queued_seconds - run.cpu_seconds
    return bool(run.cpu_seconds) and asleep < 0.05 * run.cpu_seconds + 0.001


def _require_steady(benchmark: Benchmark, first: Behaviour, seen: Behaviour) -> None:
    if seen.status is None:
        raise _refusal(benchmark, f"a run takes over {MAX_RUN_SECONDS:g} s. Give it less input")
    if seen.failed_write:
        raise _refusal(benchmark, f"it {seen.ending}")
    if not seen.finished:
        raise _refusal(benchmark, f"it {seen.ending}. See program.args and program.stdin")
    if seen.status in _NOT_STARTED:
        raise _refusal(benchmark, f"it {seen.ending}, as if it could not start")
    # With no steady result to compare, the fastest candidate is the one that skips the work.
    results = set(first.streams) - {"standard error"}
    changed = first.differences(seen)
    if "exit status" in changed or results <= changed:
        raise _refusal(
            benchmark,
            f"its {_listed(changed)} varies between runs, so candidates can't be checked. "
            "Fix its random seeds, and print any timings to standard error",
        )


def _require_room(benchmark: Benchmark, runs: Iterable[Behaviour], budget: float | None) -> None:
    each = min(run.seconds - run.queued_seconds for run in runs)
    if budget and budget < RUNS_IN_A_BUDGET * each:
        raise _refusal(
            benchmark,
            f"a run takes {each:.2g} s, so budget.seconds={budget:g} is too short to confirm a "
            f"gain. Give at least {math.ceil(1.25 * RUNS_IN_A_BUDGET * each)}, or less input",
        )


def _refusal(benchmark: Benchmark, reason: str) -> BenchmarkInitError:
    return BenchmarkInitError(f"objective=runtime can't time {benchmark}: {reason}.")


def _listed(names: Iterable[str]) -> str:
    return " and ".join(sorted(names))
