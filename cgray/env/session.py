"""The backend: one episode's module, in whichever process runs LLVM.

It imports neither numpy nor Gymnasium, as a small process starts and forks faster.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from cachetools import LRUCache

from cgray.base.choice import using
from cgray.base.errors import CompileError
from cgray.base.files import digest
from cgray.checks.behaviour import LinkedProgram
from cgray.checks.built_in import BuiltInChecks
from cgray.checks.check import Verdict
from cgray.compilers import artifact
from cgray.compilers.artifact import Artifact
from cgray.compilers.recipe import Recipe
from cgray.llvm import walker
from cgray.llvm.engine import LlvmError
from cgray.llvm.loading import engine
from cgray.llvm.module import Module
from cgray.programs.benchmark import Benchmark
from cgray.toolchain import machine_lock, triples
from cgray.toolchain.objects import sizes

T = TypeVar("T")
Probe = tuple[Any, ...]
"""A function that takes the session, then its other arguments."""

RUN_SECONDS = 60.0
_REMEMBERED_FACTS = 20_000
_REMEMBERED_CHECKS = 16


class Session:
    """Where a method takes a `level`, None means the module now and "O0" means at the start."""

    benchmark: Benchmark
    module: Module
    actions: list[str]

    def __init__(self) -> None:
        self._facts: LRUCache[tuple[Any, ...], Any] = LRUCache(_REMEMBERED_FACTS)
        self._checks: LRUCache[str, BuiltInChecks] = LRUCache(_REMEMBERED_CHECKS)

    def reset(self, benchmark: Benchmark | None, probes: Sequence[Probe]) -> list[Any]:
        """Start again, on the same benchmark if none is given."""
        self.close()
        self.benchmark, self.actions = benchmark or self.benchmark, []
        # Parsed afresh: passes could treat a clone differently, and `opt` would then disagree.
        with using(self.benchmark.engine):
            self.module = Module(self.benchmark.bitcode)
        self._remember(("instructions", "O0"), self.module.instruction_count)
        return self.step((), probes)

    def step(self, actions: Sequence[str], probes: Sequence[Probe]) -> list[Any]:
        """Run passes, then take measurements. With no actions, nothing changes."""
        self.actions += actions
        for action in actions:
            self.module.run(self.benchmark.pipeline([action]), self.benchmark.target)
        with using(self.benchmark.engine):
            return [measure(self, *args) for measure, *args in probes]

    def close(self) -> None:
        if hasattr(self, "module"):
            self.module.close()

    def compiler_version(self) -> str:
        return f"{engine().version} {triples.host()}"

    def ir(self) -> str:
        return self.module.text()

    def bitcode(self, level: str | None = None) -> bytes:
        if level is None:
            return self.module.bitcode()
        with self._standard(level) as module:
            return module.bitcode()

    def counts(self, detailed: bool) -> bytes:
        return walker.count(self.module.engine, self.module.pointer, detailed=detailed)

    def graph(self) -> walker.Graph:
        return walker.graph(self.module.engine, self.module.pointer)

    def instructions(self, level: str | None) -> int:
        if level is None:
            return self.module.instruction_count()

        def count() -> int:
            with self._standard(level) as module:
                return module.instruction_count()

        return self._remember(("instructions", level), count)

    def text_size(self, level: str | None, linked: bool) -> int:
        def measure(bitcode: bytes) -> int:
            code = self.benchmark.to_object(bitcode)
            return sizes(self.benchmark.link(code) if linked else code).text

        if level is not None:
            return self._remember(("size", level, linked), lambda: measure(self.bitcode(level)))
        bitcode = self.bitcode()  # Most steps change nothing, and generating code is slow.
        return self._remember(("size", digest(bitcode), linked), lambda: measure(bitcode))

    def is_buildable(self) -> int:
        def attempt() -> int:
            try:
                self._build(self.benchmark.bitcode)
            except CompileError:
                return 0
            return 1

        return self._remember(("buildable",), attempt)

    def is_runnable(self) -> int:
        """Whether the unoptimised program links and runs to its end on this machine."""

        def attempt() -> int:
            return int(self._build(self.benchmark.bitcode).run(RUN_SECONDS).finished)

        return self.is_buildable() and self._remember(("runnable",), attempt)

    def build_seconds(self) -> list[float]:
        if not self.is_buildable():
            return []
        bitcode, start = self.bitcode(), time.perf_counter()
        self._build(bitcode)
        return [time.perf_counter() - start]

    def run_seconds(self, warmups: int, runs: int) -> list[float]:
        if not self.is_runnable():
            return []
        with machine_lock.compiling():
            program, seconds = self._build(self.bitcode()), []
        with machine_lock.timing():
            for _ in range(warmups + runs):
                if not (run := program.run(RUN_SECONDS)).finished:
                    raise LlvmError(f"The optimised program {run.ending}.")
                seconds.append(run.seconds)
        return seconds[warmups:]

    def verdict(self) -> Verdict:
        """Whether the module passes the checks that a search's candidate must."""
        benchmark = self.benchmark
        if (checks := self._checks.get(benchmark.key)) is None:
            checks = BuiltInChecks(_is_smaller)
            checks.start(artifact.build(benchmark, Recipe((benchmark.level,))))
            self._checks[benchmark.key] = checks
        try:
            self.module.verify()
            count = self.module.instruction_count()
            return checks.check(artifact.generate(benchmark, Recipe(), self.bitcode(), count))
        except (LlvmError, CompileError) as error:
            return Verdict("miscompile", str(error))

    def _standard(self, level: str) -> Module:
        module = Module(self.benchmark.bitcode)
        if level != "O0":
            module.run(self.benchmark.pipeline([level]), self.benchmark.target)
        return module

    def _build(self, bitcode: bytes) -> LinkedProgram:
        return LinkedProgram(self.benchmark, self.benchmark.to_object(bitcode))

    def _remember(self, fact: tuple[Any, ...], compute: Callable[[], T]) -> T:
        key = (self.benchmark.key, *fact)
        if (value := self._facts.get(key)) is None:
            value = self._facts[key] = compute()
        return value


def _is_smaller(candidate: Artifact, baseline: Artifact) -> bool:
    return any(candidate.metrics[name] < baseline.metrics[name] for name in baseline.metrics)
