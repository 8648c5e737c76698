"""Recipes of passes, inlining decisions and options, built by LLVM and clang."""

import contextlib
import dataclasses
import functools
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from cachetools import LRUCache

from cgray.base.errors import CompileError
from cgray.base.files import digest
from cgray.base.isolation import Child, ChildDied
from cgray.compilers.artifact import Artifact
from cgray.compilers.compiler import Commands, Compiler, Screened, Space
from cgray.compilers.llvm import codegen, features, function_choices, options, profiling, replay
from cgray.compilers.llvm.screening import LinkedSize, Screener
from cgray.compilers.parameters import Parameter, require_within
from cgray.compilers.profiles import Profile
from cgray.compilers.recipe import Recipe
from cgray.llvm.functions import instruction_counts, open_calls
from cgray.llvm.module import Module
from cgray.observations.probes import Cache, ObservedModule
from cgray.programs.benchmark import Benchmark
from cgray.toolchain import clang
from cgray.toolchain.objects import function_shares

_REMEMBERED_BUILDS = 3
_REMEMBERED_MEASUREMENTS = 1000


class LlvmCompiler(Compiler):
    quickest_metric = "instructions"

    def __init__(self, benchmark: Benchmark, linked_size: LinkedSize | None = None) -> None:
        """With `linked_size`, screening gives that in the place of the object's size."""
        super().__init__(benchmark)
        self._linked_size = linked_size
        # A candidate that was screened by a clean build is often checked next.
        self._optimise = functools.lru_cache(_REMEMBERED_BUILDS)(self._optimise_afresh)
        self._generate = functools.lru_cache(_REMEMBERED_BUILDS)(self._generate_afresh)
        self._screeners: dict[str, Screener] = {}
        self._measurements: Cache = LRUCache(_REMEMBERED_MEASUREMENTS)

    @functools.cached_property
    def parameters(self) -> Mapping[str, Parameter]:
        return options.offered(self.benchmark)

    def parameter(self, name: str) -> Parameter:
        return options.widest(self.benchmark, name)

    def space(self, *, is_run: bool) -> Space:
        benchmark = self.benchmark
        with Module(benchmark.bitcode) as module:
            calls, counts = tuple(open_calls(module)), instruction_counts(module)
            described = features.features(module, counts)
        triple, flags = benchmark.target.triple, benchmark.flags
        available = codegen.available(
            triple, flags, benchmark.engine, benchmark.level, checked=is_run
        )
        return Space(
            has_passes=True,
            functions=counts,
            calls=calls,
            codegen=available,
            function_parameters=tuple(x for x in options.for_functions() if x in self.parameters),
            function_codegen=function_choices.offered(triple),
            readers=options.readers(),
            features=described,
        )

    def build(self, recipe: Recipe) -> Artifact:
        self._require_parameters(recipe)
        return self._generate(recipe)

    def screen(self, recipe: Recipe, metric: str) -> Screened:
        self._require_parameters(recipe)
        by_size = metric == "size"
        if recipe._purpose == "trial":  # A user's own options stay out of this process.
            known = {x: y for x, y in recipe.parameters.items() if options.is_catalogued(x)}
            recipe = dataclasses.replace(recipe, parameters=known)
        if not (_has_own_options(recipe) or recipe.profile):
            return self._screener(metric).screen(recipe, self.offset)
        bitcode, count = self._optimise(replay.ir_part(recipe))
        cost = self._generate(recipe).metrics["size"] if by_size else count
        if self._linked_size:
            cost = self._linked_size(self._generate(recipe).code)
        state = digest(bitcode, recipe.codegen, *recipe.parameters.items())[:16]
        if not recipe.itemised:
            return Screened(cost, state)
        with Module(bitcode) as module:
            counts = instruction_counts(module)
        shares = function_shares(self._generate(recipe).code, counts) if by_size else {}
        return Screened(cost, state, shares or counts)

    def observe(self, recipe: Recipe, metric: str, names: Sequence[str]) -> dict[str, Any]:
        # Only a process that observes pays for importing numpy and Gymnasium.
        from cgray.observations.catalogue import observe

        if _has_own_options(recipe) or recipe.profile:
            module = Module(self._optimise(replay.ir_part(recipe))[0], local_names=False)
        else:
            module = self._screener(metric).optimised(recipe)
        with module:
            return observe(ObservedModule(self.benchmark, module, self._measurements), names)

    def profile(self) -> Profile:
        return profiling.collect(self.benchmark, self.benchmark.link)

    def unoptimised(self) -> bytes:
        return clang.to_object(self.benchmark.bitcode, self.benchmark.flags, "O0")

    def flags(self, recipe: Recipe) -> tuple[str, ...] | None:
        has_more = recipe.inlining or recipe.functions or replay.ir_part(recipe).codegen
        if has_more or recipe.profile or recipe.actions != self.baseline.actions:
            return None
        return (f"-{self.benchmark.level}", *replay.generator_flags(recipe))

    def commands(self, recipe: Recipe, stem: str) -> Commands:
        if not recipe.is_pipeline:
            return Commands({})
        benchmark, pipeline = self.benchmark, self.benchmark.pipeline(recipe.actions)
        flags = [f"--target={benchmark.target.triple}", *benchmark.flags, f"-{benchmark.level}"]
        generate = shlex.join(
            [*flags, "-w", "-Qunused-arguments", "-Xclang", "-disable-llvm-passes"]
        )
        # Without the model, opt makes no relative lookup tables, and so differs from clang.
        model = f"-relocation-model={benchmark.target.relocation}"
        opt = shlex.join([model, *benchmark.target.options, f"-passes={pipeline}"])
        major, suffix = benchmark.engine.partition("-")[2] or "22", benchmark.target.object_suffix
        script = f"""\
#!/bin/sh
# Makes winner.bc and winner{suffix} in the current folder, with stock LLVM.
set -e
"${{OPT:-opt-{major}}}" {opt} "$(dirname "$0")/input.bc" -o winner.bc
"${{CLANG:-clang-{major}}}" {generate} -c winner.bc -o winner{suffix}
"""
        return Commands({".sh": script.encode()}, pipeline)

    def _screener(self, metric: str) -> Screener:
        if metric not in self._screeners:
            self._screeners[metric] = Screener(
                self.benchmark, by_size=metric == "size", linked_size=self._linked_size
            )
        return self._screeners[metric]

    def _require_parameters(self, recipe: Recipe) -> None:
        for name, value in recipe.parameters.items():
            require_within(name, value, self.parameter(name))

    def _optimise_afresh(self, recipe: Recipe) -> tuple[bytes, int]:
        if not _has_own_options(recipe):
            return _optimised(None, self.benchmark, recipe)
        # LLVM reads a few options once in a process, so a user's own gets a process to itself.
        with contextlib.closing(Child(object)) as child:
            try:
                return child.call(_optimised, self.benchmark, recipe, timeout=float("inf"))
            except ChildDied as death:
                raise CompileError(str(death)) from None

    def _generate_afresh(self, recipe: Recipe) -> Artifact:
        return replay.generate(self.benchmark, recipe, *self._optimise(replay.ir_part(recipe)))


def _has_own_options(recipe: Recipe) -> bool:
    return not all(map(options.is_catalogued, recipe.parameters))


def _optimised(_: object, benchmark: Benchmark, recipe: Recipe) -> tuple[bytes, int]:
    with replay.optimise(benchmark, recipe) as module:
        return module.bitcode(), module.instruction_count()
