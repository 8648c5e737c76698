"""One episode's module, in whichever process runs LLVM.

This file imports neither numpy nor Gymnasium, as a small process starts and forks faster.
"""

from collections.abc import Sequence
from typing import Any

from cachetools import LRUCache

from cgray.base.choice import using
from cgray.base.errors import CompileError
from cgray.checks.built_in import BuiltInChecks
from cgray.checks.check import Verdict
from cgray.compilers.artifact import Artifact
from cgray.compilers.llvm import replay
from cgray.compilers.recipe import Recipe
from cgray.llvm.engine import LlvmError
from cgray.llvm.loading import engine
from cgray.llvm.module import Module
from cgray.observations.probes import Cache, ObservedModule, Probe
from cgray.programs.benchmark import Benchmark
from cgray.toolchain import triples

_CACHED_MEASUREMENTS = 20_000
_CACHED_CHECKS = 16


class Session:
    """Runs passes on the module, probes it and checks it. An `Episode` calls it."""

    benchmark: Benchmark
    module: Module
    actions: list[str]

    def __init__(self) -> None:
        self._measurements: Cache = LRUCache(_CACHED_MEASUREMENTS)
        self._checks: LRUCache[str, BuiltInChecks] = LRUCache(_CACHED_CHECKS)

    def reset(self, benchmark: Benchmark | None, probes: Sequence[Probe]) -> list[Any]:
        """Start again, on the same benchmark if none is given."""
        self.close()
        self.benchmark, self.actions = benchmark or self.benchmark, []
        # Parse afresh: a clone has its uses in another order, so `opt` could then disagree.
        with using(self.benchmark.engine):
            self.module = Module(self.benchmark.bitcode)
        self._observed = ObservedModule(self.benchmark, self.module, self._measurements)
        # Counting the input now saves parsing it again for the first reward.
        self._observed.cached(("instructions", "O0"), self.module.instruction_count)
        return self.step((), probes)

    def step(self, actions: Sequence[str], probes: Sequence[Probe]) -> list[Any]:
        """Run passes, then probes. With no actions, nothing changes."""
        self.actions += actions
        self._bitcode = b""
        for action in actions:
            self.module.run(self.benchmark.pipeline([action]), self.benchmark.target)
        with using(self.benchmark.engine):
            return [probe(self._observed, *args) for probe, *args in probes]

    def compared_step(self, action: str, probes: Sequence[Probe]) -> tuple[list[Any], bool]:
        """Also says whether the bitcode, which has the order of uses, stayed the same."""
        before = self._bitcode or self.module.bitcode()
        values, self._bitcode = self.step([action], probes), self.module.bitcode()
        return values, self._bitcode == before

    def close(self) -> None:
        if hasattr(self, "module"):
            self.module.close()

    def compiler_version(self, engine_name: str) -> str:
        with using(engine_name):
            return f"{engine().version} {triples.host()}"

    def verdict(self) -> Verdict:
        """Whether the module passes the checks that a search's candidate must."""
        benchmark, module = self.benchmark, self.module
        with using(benchmark.engine):
            if (checks := self._checks.get(benchmark.key)) is None:
                checks = BuiltInChecks(is_smaller)
                checks.start(replay.build(benchmark, Recipe((benchmark.level,))))
                self._checks[benchmark.key] = checks
            try:
                module.verify()
                count = module.instruction_count()
                return checks.check(replay.generate(benchmark, Recipe(), module.bitcode(), count))
            except (LlvmError, CompileError) as error:
                return Verdict("miscompile", str(error))


def is_smaller(candidate: Artifact, baseline: Artifact) -> bool:
    return any(candidate.metrics[name] < baseline.metrics[name] for name in baseline.metrics)
