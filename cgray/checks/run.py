"""Whether an optimised build still behaves like the unoptimised program."""

import time
from dataclasses import dataclass
from typing import Literal

from cgray.base.errors import CompileError
from cgray.base.files import digest
from cgray.base.scratch import NoRoom
from cgray.llvm.module import Module
from cgray.programs.benchmark import Benchmark
from cgray.toolchain import clang, triples
from cgray.toolchain.execution import Behaviour, execute

REFERENCE_SECONDS = 20.0
_CLOCKS = frozenset({"time", "gettimeofday", "clock_gettime", "timespec_get"})
_REMEMBERED_VERDICTS = 4096
# What the shell and the loader return for a scratch folder mounted noexec, or a missing library.
_NOT_STARTED = (126, 127)


@dataclass(frozen=True)
class Verdict:
    outcome: Literal["passed", "unchecked", "miscompile"]
    note: str = ""
    """What differed, why it could not be checked, or why the check is weak."""


class Reference:
    """The unoptimised program's behaviour. It calls LLVM, so make it in a child process."""

    def __init__(self, benchmark: Benchmark) -> None:
        self._benchmark = benchmark
        self._verdicts: dict[str, Verdict] = {}
        self._varying: set[str] = set()
        self._doubt = ""
        self._expected: Behaviour | None = None
        with Module(benchmark.bitcode) as module:
            self.exported = module.exported_symbols()
            self._observe(reads_clock=bool(module.imported_functions() & _CLOCKS))

    def trust_baseline(self, code: bytes) -> None:
        """Where clang's own build differs too, the program is at fault, not the candidate."""
        verdict = self.check(code)
        if verdict.outcome == "miscompile":
            self._verdicts.clear()
            self._expected = None
            self._doubt = (
                f"clang -{self._benchmark.level} also changes what it does, which suggests "
                f"undefined behaviour: {verdict.note}"
            )

    def check(self, code: bytes) -> Verdict:
        """Link and run one of clang's objects, and compare what it does."""
        key = digest(code)
        if key not in self._verdicts:
            if len(self._verdicts) >= _REMEMBERED_VERDICTS:
                self._verdicts.clear()
            self._verdicts[key] = self._compare(code)
        verdict = self._verdicts[key]
        if verdict.outcome == "passed" and self._doubt:
            return Verdict("unchecked", self._doubt)
        return verdict

    def _observe(self, *, reads_clock: bool) -> None:
        benchmark = self._benchmark
        if not triples.Triple.parse(benchmark.target.triple).is_host:
            self._doubt = f"this machine can't run code for {benchmark.target.triple}"
        elif "main" not in self.exported and not benchmark.execution.harness:
            self._doubt = benchmark.execution.caveat or "it has no main function"
        else:
            try:
                code = clang.to_object(benchmark.bitcode, benchmark.flags, "O0")
                self._program = benchmark.link(code)
            except CompileError as error:
                self._doubt = f"it does not link alone: {str(error).splitlines()[1]}"
                return
            first = execute(self._program, benchmark.execution, REFERENCE_SECONDS)
            if not first.finished:
                self._doubt = f"the unoptimised program {first.ending}"
                return
            if first.status in _NOT_STARTED:
                self._doubt = f"the unoptimised program {first.ending}, as if it could not start"
                return
            self._expected = first
            if reads_clock:
                time.sleep(1.02 - time.time() % 1)  # So that a time in whole seconds shows.
            self._run_again(first)

    def _run_again(self, first: Behaviour) -> None:
        again = execute(self._program, self._benchmark.execution, 2 * REFERENCE_SECONDS)
        if again.failed_write:  # The first run had room, so the disk has filled since.
            raise NoRoom
        self._varying |= first.differences(again)
        if self._varying:
            self._doubt = f"its own {' and '.join(sorted(self._varying))} varies between runs"

    def _compare(self, code: bytes) -> Verdict:
        if (expected := self._expected) is None:
            return Verdict("unchecked", self._doubt)
        try:
            program = self._benchmark.link(code)
        except CompileError as error:
            return Verdict("miscompile", f"it no longer links: {str(error).splitlines()[1]}")
        seen = execute(program, self._benchmark.execution, 3 + 5 * expected.seconds)
        if expected.differences(seen) - self._varying:
            self._run_again(expected)  # The program may vary only now and then.
        if seen.failed_write:
            return Verdict("miscompile", f"it {seen.ending}")
        # What is steady in a varying program still catches miscompiles.
        changed = expected.differences(seen) - self._varying
        if "exit status" in changed:
            return Verdict("miscompile", f"it {seen.ending}, but the original {expected.ending}")
        if changed:
            return Verdict("miscompile", f"its {' and '.join(sorted(changed))} changed")
        if expected.status:
            return Verdict("passed", f"both {expected.ending}, so the check may cover little")
        return Verdict("passed", self._benchmark.execution.caveat)
