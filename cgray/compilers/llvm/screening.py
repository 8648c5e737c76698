"""Quick costs. They are nearly always exact, but only a clean build is to be trusted."""

import dataclasses
import functools
from collections.abc import Callable, Hashable

from cachetools import LRUCache

from cgray.base.files import digest
from cgray.compilers.compiler import Screened
from cgray.compilers.llvm import options, replay
from cgray.compilers.llvm.states import States, steps_of
from cgray.compilers.llvm.trials import Trials
from cgray.compilers.recipe import Recipe
from cgray.llvm.functions import instruction_counts
from cgray.llvm.module import Module
from cgray.programs.benchmark import Benchmark
from cgray.toolchain.objects import function_shares, sizes

_REMEMBERED = 50_000

LinkedSize = Callable[[bytes], int]
"""The size of the image that an object is linked into."""


class Screener:
    def __init__(
        self, benchmark: Benchmark, *, by_size: bool, linked_size: LinkedSize | None = None
    ) -> None:
        self._benchmark, self._by_size, self._linked_size = benchmark, by_size, linked_size
        self._states = States(benchmark)
        self._trials = Trials(benchmark, self._states, by_size=by_size)
        self._known: LRUCache[Hashable, Screened] = LRUCache(_REMEMBERED)

    def screen(self, recipe: Recipe, offset: float) -> Screened:
        """`offset` is added to a size that is not clang's own."""
        if recipe._purpose == "trial":
            return Screened(None, "", self._trials.costs(recipe))
        steps = steps_of(recipe)
        state = self._states.follow(steps)
        generated = recipe.codegen, *options.for_generator(recipe.parameters).items()
        is_generated = self._by_size and generated != ((),)
        if not (self._by_size or recipe.functions or recipe.itemised):
            return Screened(state.instructions, state.key)
        # Without options for the generator, the optimiser's have already done all that they do.
        values = recipe.parameters if is_generated or recipe.functions else {}
        rest = dataclasses.replace(recipe, actions=(), inlining=(), parameters=values, _purpose="")
        # Where the engine's object is not clang's, the difference varies with the options.
        by_clang = bool(self._linked_size or (offset and (is_generated or recipe.itemised)))
        if (screened := self._known.get(key := (state.key, rest, offset))) is None:
            with Module(self._states.bitcode(steps), local_names=False) as module:
                name = state.key
                replay.finish(self._benchmark, module, rest)
                if recipe.functions:
                    module.verify()
                    name = digest(module.bitcode())[:16]
                name = digest(name, *generated)[:16] if is_generated else name
                screened = self._measured(module, rest, name, offset, by_clang=by_clang)
            self._known[key] = screened
        return screened

    def optimised(self, recipe: Recipe) -> Module:
        module = Module(self._states.bitcode(steps_of(recipe)), local_names=False)
        replay.finish(self._benchmark, module, recipe)
        return module

    def _measured(
        self, module: Module, recipe: Recipe, state: str, offset: float, *, by_clang: bool
    ) -> Screened:
        counts = instruction_counts(module) if recipe.itemised else None
        if not self._by_size:
            return Screened(module.instruction_count(), state, counts)
        if by_clang or not self._can_emit:
            code, offset = replay.to_object(self._benchmark, recipe, module.bitcode()), 0
        else:
            target = self._benchmark.target
            code = module.emit_object(target.with_options(replay.generator_options(recipe)))
        size = self._linked_size(code) if self._linked_size else sizes(code).total + offset
        return Screened(size, state, counts and (function_shares(code, counts) or counts))

    @functools.cached_property
    def _can_emit(self) -> bool:
        with Module(self._benchmark.bitcode) as module:
            return module.can_emit(self._benchmark.target)
