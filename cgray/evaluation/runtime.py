"""`objective=runtime`: the seconds that a program takes, with what it does checked on each run."""

import random
import time

from cachetools import LRUCache

from cgray.base.errors import BenchmarkInitError, CompileError
from cgray.base.files import digest
from cgray.checks import behaviour
from cgray.checks.behaviour import Expectation, LinkedProgram
from cgray.compilers.artifact import Artifact
from cgray.compilers.recipe import Recipe
from cgray.evaluation.objective import MeasurementError, Objective
from cgray.toolchain import machine_lock
from cgray.toolchain.execution import Behaviour
from cgray.toolchain.triples import Triple

MAX_RUN_SECONDS = 20.0

_FIRST_RUNS, _FIRST_SECONDS = 10, 0.3
_AT_ONCE_SECONDS = 0.01
# Programs stay in the process that linked them, as copies of an objective go to other machines.
_programs: LRUCache[str, "_Moving"] = LRUCache(32)
_ALIGNMENT, _LINE, _PAGE = 16, 64, 4096


class _Moving(LinkedProgram):
    """Where code lies can be worth several percent, and the user's own link will put it elsewhere.

    So each timed run has a new place: the next within a cache line, and any line of a page.
    """

    def __init__(self, built: Artifact) -> None:
        """Raises `CompileError` if it does not link."""
        super().__init__(built._moved(_PAGE), built.benchmark.execution)
        self._built, self._offset = built, random.randrange(0, _LINE, _ALIGNMENT)

    def move_on(self) -> None:
        self._offset = (self._offset + _ALIGNMENT) % _LINE
        self._program = self._built._moved(random.randrange(0, _PAGE, _LINE) + self._offset)


class Runtime(Objective):
    noisy, baseline, unit = True, "O3", "seconds"

    def start(self, baseline: Artifact) -> None:
        self._baseline, triple = baseline, baseline.benchmark.target.triple
        if not Triple.parse(triple).is_host:
            raise self._refusal(f"this machine can't run code for {triple}")
        try:
            with machine_lock.compiling():
                program = _linked(baseline)
        except CompileError as error:
            if error.reason.endswith("undefined symbol: main"):
                raise self._refusal(f"it has no main function to run{_SEE_IMAGE}") from None
            raise self._refusal(f"it does not link: {error.reason}{_SEE_IMAGE}") from None
        with machine_lock.timing():
            end = time.monotonic() + _FIRST_SECONDS
            runs = [program.run(MAX_RUN_SECONDS)]
            self._expected = Expectation("the baseline", runs[0])
            self._require_steady(first := runs[0])
            if first.complaint and (first.cpu_seconds or first.seconds) < _AT_ONCE_SECONDS:
                said = f"it {first.ending} at once, and said {first.complaint!r}"
                raise self._refusal(said + _SEE_PROGRAM)
            while len(runs) < _FIRST_RUNS and time.monotonic() < end:
                runs.append(self._run_baseline())
        if b"time" in baseline.code:  # It may call `time` or the like.
            behaviour.wait_for_next_second()
            self._run_baseline()
        # A program that only computes takes its CPU time on an idle machine, however busy this is.
        self._by_cpu = any(map(_only_computed, runs))
        self.unit = f"seconds of {'CPU' if self._by_cpu else 'elapsed'} time"

    def prepare(self, candidate: Artifact) -> None:
        try:
            _linked(candidate)
        except CompileError as error:
            raise MeasurementError(f"it no longer links: {error.reason}", "miscompile") from None

    def cost(self, candidate: Artifact) -> float:
        is_baseline = candidate.code == self._baseline.code
        _linked(self._baseline if is_baseline else candidate).move_on()
        seen = self._run_baseline() if is_baseline else self._run(candidate)
        return seen.cpu_seconds if self._by_cpu and seen.cpu_seconds else seen.seconds

    def _run(self, candidate: Artifact) -> Behaviour:
        program, usual = _linked(candidate), self._expected.first.seconds
        # One that has finished before is probably late through no fault of its own.
        limit = 2 * MAX_RUN_SECONDS + 10 * usual if program.has_finished else 2 + 5 * usual
        if candidate.recipe == Recipe():  # Unoptimised code may be many times slower.
            limit = max(limit, MAX_RUN_SECONDS)
        if (seen := program.run(limit)).status is None:
            raise MeasurementError(f"it ran for over {limit:.3g} s", "timeout")
        if difference := self._expected.difference(seen, self._run_baseline):
            raise MeasurementError(difference, "miscompile")
        return seen

    def _run_baseline(self) -> Behaviour:
        seen = _linked(self._baseline).run(2 * MAX_RUN_SECONDS + 10 * self._expected.first.seconds)
        self._require_steady(seen)
        self._expected.observe(seen)
        return seen

    def _require_steady(self, seen: Behaviour) -> None:
        if seen.status is None:
            raise self._refusal(f"a run takes over {MAX_RUN_SECONDS:g} s. Give it less input")
        if problem := behaviour.why_not_run(seen):
            advice = "" if seen.finished or seen.failed_write else _SEE_PROGRAM
            raise self._refusal(f"it {problem}{advice}")
        # With no steady result to compare, the fastest candidate is the one that skips the work.
        changed = self._expected.first.differences(seen)
        if "exit status" in changed or set(seen.streams) - {"standard error"} <= changed:
            raise self._refusal(
                f"its {behaviour.listed(changed)} varies between runs, so candidates can't be "
                "checked. Fix its random seeds, and print any timings to standard error"
            )

    def _refusal(self, reason: str) -> BenchmarkInitError:
        name = self._baseline.benchmark
        return BenchmarkInitError(f"objective=runtime can't time {name}: {reason}.")


_SEE_PROGRAM = ". See program.args and program.stdin"
_SEE_IMAGE = ". A program of several files needs cgray tune with build= and image="


def _linked(candidate: Artifact) -> _Moving:
    if (key := digest(candidate.benchmark.key, candidate.code)) not in _programs:
        _programs[key] = _Moving(candidate)
    return _programs[key]


def _only_computed(run: Behaviour) -> bool:
    asleep = run.seconds - run.queued_seconds - run.cpu_seconds
    return bool(run.cpu_seconds) and asleep < 0.05 * run.cpu_seconds + 0.001
