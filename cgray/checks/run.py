"""Whether an optimised build still behaves like the unoptimised program."""

from cachetools import LRUCache

from cgray.base.errors import CompileError
from cgray.base.files import digest
from cgray.base.scratch import NoRoom
from cgray.checks import behaviour
from cgray.checks.behaviour import Expectation, LinkedProgram
from cgray.checks.check import Check, Verdict
from cgray.compilers.artifact import Artifact
from cgray.llvm.module import Module
from cgray.programs.benchmark import Benchmark
from cgray.toolchain import clang, triples
from cgray.toolchain.execution import REFERENCE_SECONDS

_CLOCKS = frozenset({"time", "gettimeofday", "clock_gettime", "timespec_get"})
_REMEMBERED_VERDICTS = 4096


class RunCheck(Check):
    def start(self, baseline: Artifact) -> None:
        self._reference = Reference(baseline.benchmark)
        self._reference.trust_baseline(baseline.code)

    def check(self, candidate: Artifact) -> Verdict:
        return self._reference.check(candidate.code)


class Reference:
    """The unoptimised program's behaviour. It calls LLVM, so make it in a child process."""

    def __init__(self, benchmark: Benchmark) -> None:
        self._benchmark = benchmark
        self._verdicts: LRUCache[str, Verdict] = LRUCache(_REMEMBERED_VERDICTS)
        self._expected: Expectation | None = None
        with Module(benchmark.bitcode) as module:
            has_main, imported = "main" in module.exported_symbols(), module.imported_functions()
        self._doubt = self._observe(has_main=has_main, reads_clock=bool(imported & _CLOCKS))

    def trust_baseline(self, code: bytes) -> None:
        """Where clang's own build differs too, the program is at fault, not the candidate."""
        if (verdict := self.check(code)).failed:
            self._verdicts.clear()
            self._expected = None
            self._doubt = (
                f"clang -{self._benchmark.level} also changes what it does, which suggests "
                f"undefined behaviour: {verdict.note}"
            )

    def check(self, code: bytes) -> Verdict:
        """Link and run one of clang's objects, and compare what it does."""
        if not (expected := self._expected):
            return Verdict("unchecked", self._doubt)
        if (key := digest(code)) not in self._verdicts:
            self._verdicts[key] = self._compare(code, expected)
        if (verdict := self._verdicts[key]).failed or not expected.varying:
            return verdict
        varying = behaviour.listed(expected.varying)
        return Verdict("unchecked", f"its own {varying} varies between runs")

    def _observe(self, *, has_main: bool, reads_clock: bool) -> str:
        """Run the unoptimised program. Returns why it can't serve as a reference, if it can't."""
        benchmark = self._benchmark
        if not triples.Triple.parse(benchmark.target.triple).is_host:
            return f"this machine can't run code for {benchmark.target.triple}"
        if not (has_main or benchmark.execution.harness):
            return benchmark.execution.caveat or "it has no main function"
        try:
            code = clang.to_object(benchmark.bitcode, benchmark.flags, "O0")
            self._program = LinkedProgram(benchmark, code)
        except CompileError as error:
            return f"it does not link alone: {error.reason}"
        if problem := behaviour.why_not_run(first := self._program.run(REFERENCE_SECONDS)):
            return f"the unoptimised program {problem}"
        self._expected = Expectation("the original", first)
        if reads_clock:
            behaviour.wait_for_next_second()
        self._run_again()
        return ""

    def _run_again(self) -> None:
        again = self._program.run(2 * REFERENCE_SECONDS)
        if again.failed_write:  # The first run had room, so the disk has filled since.
            raise NoRoom
        assert self._expected
        self._expected.observe(again)

    def _compare(self, code: bytes, expected: Expectation) -> Verdict:
        try:
            seen = LinkedProgram(self._benchmark, code).run(3 + 5 * expected.first.seconds)
        except CompileError as error:
            return Verdict("miscompile", f"it no longer links: {error.reason}")
        if difference := expected.difference(seen, self._run_again):
            return Verdict("miscompile", difference)
        if expected.first.status:
            return Verdict("passed", f"both {seen.ending}, so the check may cover little")
        return Verdict("passed", self._benchmark.execution.caveat)
