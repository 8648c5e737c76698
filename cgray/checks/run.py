"""Whether an optimised build still behaves like the unoptimised program."""

from cachetools import LRUCache

from cgray.base.errors import CompileError
from cgray.base.files import digest
from cgray.base.scratch import NoRoom
from cgray.checks import behaviour
from cgray.checks.behaviour import Expectation, LinkedProgram
from cgray.checks.check import Check, Verdict
from cgray.compilers.artifact import Artifact
from cgray.compilers.registry import compiler_for
from cgray.programs.benchmark import Benchmark
from cgray.toolchain import elf, triples
from cgray.toolchain.execution import REFERENCE_SECONDS

_CLOCKS = frozenset({"time", "gettimeofday", "clock_gettime", "timespec_get"})
_REMEMBERED_VERDICTS = 4096


class RunCheck(Check):
    def start(self, baseline: Artifact) -> None:
        self._reference = Reference(baseline.benchmark)
        self.can_run = self._reference.can_run
        self._reference.trust_baseline(baseline.code)

    def check(self, candidate: Artifact) -> Verdict:
        return self._reference.check(candidate.code)


class Reference:
    """The unoptimised program's behaviour. It calls LLVM, so make it in a child process."""

    def __init__(self, benchmark: Benchmark) -> None:
        self._benchmark = benchmark
        self._verdicts: LRUCache[str, Verdict] = LRUCache(_REMEMBERED_VERDICTS)
        self._expected: Expectation | None = None
        self._doubt = self._observe()
        self.can_run = not self._doubt

    def trust_baseline(self, code: bytes) -> None:
        """Where the baseline differs too, the program is at fault, and not the candidate."""
        if (verdict := self.check(code)).failed:
            benchmark = self._benchmark
            self._verdicts.clear()
            self._expected = None
            self._doubt = (
                f"{benchmark.compiler} -{benchmark.baseline} also changes what it does, which "
                f"suggests undefined behaviour: {verdict.note}"
            )

    def check(self, code: bytes) -> Verdict:
        """Link and run an object, and compare what it does."""
        if not (expected := self._expected):
            return Verdict("unchecked", self._doubt)
        if (key := digest(code)) not in self._verdicts:
            self._verdicts[key] = self._compare(code, expected)
        if (verdict := self._verdicts[key]).failed or not expected.varying:
            return verdict
        varying = behaviour.listed(expected.varying)
        return Verdict("unchecked", f"its own {varying} varies between runs")

    def _observe(self) -> str:
        """Run the unoptimised program. Returns why it can't serve as a reference, if it can't."""
        benchmark = self._benchmark
        if not triples.Triple.parse(benchmark.target.triple).is_host:
            return f"this machine can't run code for {benchmark.target.triple}"
        try:
            code = compiler_for(benchmark).unoptimised()
            if not benchmark.has_main(code):
                return benchmark.execution.caveat or "it has no main function"
            self._program = LinkedProgram(benchmark.link(code), benchmark.execution)
        except CompileError as error:
            return f"it does not link alone: {error.reason}"
        if problem := behaviour.why_not_run(first := self._program.run(REFERENCE_SECONDS)):
            return f"the unoptimised program {problem}"
        self._expected = Expectation("the original", first)
        if _reads_clock(code):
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
            program = LinkedProgram(self._benchmark.link(code), self._benchmark.execution)
        except CompileError as error:
            return Verdict("miscompile", f"it no longer links: {error.reason}")
        seen = program.run(3 + 5 * expected.first.seconds)
        if difference := expected.difference(seen, self._run_again):
            return Verdict("miscompile", difference)
        if expected.first.status:
            return Verdict("passed", f"both {seen.ending}, so the check may cover little")
        return Verdict("passed", self._benchmark.execution.caveat)


def _reads_clock(code: bytes) -> bool:
    if not elf.is_elf(code):
        return any(name.encode() in code for name in _CLOCKS)
    return any(x.name in _CLOCKS and not x.section for x in elf.Elf(code).symbols)
