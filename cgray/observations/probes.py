"""The half of each observation that reads the module, in whichever process runs LLVM.

This file imports neither numpy nor Gymnasium, as a small process starts and forks faster.
"""

import time
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from cachetools import LRUCache

from cgray.base.errors import CompileError
from cgray.base.files import digest
from cgray.llvm import walker
from cgray.llvm.engine import LlvmError
from cgray.llvm.module import Module
from cgray.programs.benchmark import Benchmark
from cgray.toolchain import machine_lock
from cgray.toolchain.execution import Behaviour, execute
from cgray.toolchain.objects import sizes

T = TypeVar("T")
Probe = tuple[Any, ...]
"""A function whose first argument is an `ObservedModule`, followed by its other arguments."""
Cache = LRUCache[tuple[str, Hashable], Any]
"""Measurements that outlast an episode, by the benchmark's key and the measurement's name."""

RUN_SECONDS = 60.0


class ObservedModule:
    """A module, with the benchmark that it came from. Its methods are the built-in probes.

    A `level` chooses what is measured: None is the module as it is now, "O0" is the benchmark's
    input, and "Oz" or "O3" is that input after clang's pipeline.
    """

    def __init__(self, benchmark: Benchmark, module: Module, cache: Cache) -> None:
        self.benchmark, self.module, self._cache = benchmark, module, cache

    def ir(self) -> str:
        return self.module.text()

    def bitcode(self) -> bytes:
        return self.module.bitcode()

    def counts(self, detailed: bool) -> bytes:
        return walker.count(self.module.engine, self.module.pointer, detailed=detailed)

    def graph(self) -> walker.Graph:
        return walker.graph(self.module.engine, self.module.pointer)

    def instructions(self, level: str | None) -> int:
        if level is None:
            return self.module.instruction_count()
        return self.cached(
            ("instructions", level), lambda: self._at(level, Module.instruction_count)
        )

    def text_size(self, level: str | None, linked: bool) -> int:
        def measure(bitcode: bytes) -> int:
            return sizes(self._link(bitcode) if linked else self.benchmark.to_object(bitcode)).text

        if level is not None:
            return self.cached(
                ("size", level, linked), lambda: measure(self._at(level, Module.bitcode))
            )
        bitcode = self.bitcode()  # Most steps change nothing, and generating code is slow.
        return self.cached(("size", digest(bitcode), linked), lambda: measure(bitcode))

    def is_buildable(self) -> int:
        """Whether the unoptimised program links for this machine."""

        def attempt() -> int:
            try:
                self._link(self.benchmark.bitcode)
            except CompileError:
                return 0
            return 1

        return self.cached("buildable", attempt)

    def is_runnable(self) -> int:
        """Whether the unoptimised program links and runs to its end on this machine."""
        return self.is_buildable() and self.cached(
            "runnable", lambda: int(self._run(self._link(self.benchmark.bitcode)).finished)
        )

    def build_seconds(self) -> list[float]:
        if not self.is_buildable():
            return []
        bitcode, start = self.bitcode(), time.perf_counter()
        self._link(bitcode)
        return [time.perf_counter() - start]

    def run_seconds(self, warmups: int, runs: int) -> list[float]:
        if not self.is_runnable():
            return []
        with machine_lock.compiling():
            program, seconds = self._link(self.bitcode()), []
        with machine_lock.timing():
            for _ in range(warmups + runs):
                if not (run := self._run(program)).finished:
                    raise LlvmError(f"The optimised program {run.ending}.")
                seconds.append(run.seconds)
        return seconds[warmups:]

    def cached(self, name: Hashable, measure: Callable[[], T]) -> T:
        """A measurement that is taken once for each benchmark."""
        key = self.benchmark.key, name
        if (value := self._cache.get(key)) is None:
            value = self._cache[key] = measure()
        return value

    def _at(self, level: str, read: Callable[[Module], T]) -> T:
        with Module(self.benchmark.bitcode) as module:
            if level != "O0":
                module.run(self.benchmark.pipeline([level]), self.benchmark.target)
            return read(module)

    def _link(self, bitcode: bytes) -> bytes:
        return self.benchmark.link(self.benchmark.to_object(bitcode))

    def _run(self, program: bytes) -> Behaviour:
        return execute(program, self.benchmark.execution, RUN_SECONDS)
