"""Quick costs. They are nearly always exact, but only a clean build is to be trusted."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence

from cachetools import LRUCache

from cgray.base.errors import CompileError
from cgray.base.files import digest
from cgray.base.isolation import Child, ChildDied
from cgray.compilers.compiler import Screened
from cgray.compilers.llvm import codegen, options, replay
from cgray.compilers.llvm.states import (
    AddFeatures,
    DropMinsize,
    Isolate,
    Mark,
    States,
    Step,
    WithOptions,
)
from cgray.compilers.recipe import Recipe
from cgray.llvm.functions import instruction_counts
from cgray.llvm.module import Module
from cgray.programs.benchmark import Benchmark
from cgray.toolchain.objects import function_shares, sizes

_REMEMBERED_SIZES = 50_000

LinkedSize = Callable[[bytes], int]
"""The size of the image that an object is linked into."""


class _Emitter:
    """LLVM keeps a target machine for each set of options, so each set gets its own process."""

    def __init__(self, benchmark: Benchmark, flags: tuple[str, ...]) -> None:
        added = [option for flag, option in itertools.pairwise(flags) if flag == "-mllvm"]
        target = replay.with_options(benchmark.target, added)
        self._benchmark = dataclasses.replace(benchmark, target=target)

    def size(self, bitcode: bytes) -> int:
        return _quick_size(self._benchmark, bitcode)


def _quick_size(benchmark: Benchmark, bitcode: bytes) -> int:
    with Module(bitcode, local_names=False) as module:
        return sizes(benchmark.screening_object(module)).total


class Screener:
    """For recipes that treat at most one function by itself."""

    def __init__(
        self, benchmark: Benchmark, *, by_size: bool, linked_size: LinkedSize | None = None
    ) -> None:
        self._benchmark, self._by_size = benchmark, by_size
        self._is_linked = bool(linked_size)
        self._size_of = linked_size or (lambda code: sizes(code).total)
        self._states = States(benchmark)
        self._sizes: LRUCache[tuple[object, ...], int] = LRUCache(_REMEMBERED_SIZES)
        self._emitter: tuple[tuple[str, ...], Child[_Emitter]] | None = None

    def screen(self, recipe: Recipe, offset: float) -> Screened:
        """`offset` is added to a size that is not clang's own."""
        steps: list[Step] = [Mark(recipe.inlining)] if recipe.inlining else []
        steps += _steps(recipe.actions, recipe)
        last: list[Step] = []
        if is_generated := self._by_size and (
            recipe.codegen or options.for_generator(recipe.parameters)
        ):
            last += [DropMinsize()] * (codegen.NO_MINSIZE in recipe.codegen)
            last += [AddFeatures(x) for x in [options.features(recipe.parameters)] if x]
        flags = replay.generator_flags(recipe) if is_generated else ()
        key, parts = self._states.follow(steps).key, None
        if recipe.itemised:
            cost, parts = self._itemise([*steps, *last], recipe)
        elif is_generated or self._is_linked:
            measure = functools.partial(self._real_size, recipe)
            cost = self._cost([*steps, *last], measure, flags, "clang")
        else:
            cost = self._cost(steps, self._quick, ()) + offset
        for name, actions in recipe.functions:
            # Only this function changes, so only it needs code generated.
            replay.require_function_actions(recipe)
            before = [*steps, Isolate(name)]
            after = [*before, *_steps(actions, recipe)]
            measure = functools.partial(self._quick, flags=flags)
            cost += self._cost([*after, *last], measure, flags)
            cost -= self._cost([*before, *last], measure, flags)
            if (changed := self._states.follow(after)) != self._states.follow(before):
                key = digest(key, changed.key)[:16]
        if is_generated:
            key = digest(key, recipe.codegen, *options.for_generator(recipe.parameters).items())[
                :16
            ]
        return Screened(cost, key, parts)

    def _cost(self, steps: Sequence[Step], measure: Callable[[bytes], int], *how: object) -> float:
        state = self._states.follow(steps)
        if not self._by_size:
            return state.instructions
        if (size := self._sizes.get((state.key, *how))) is None:
            self._sizes[state.key, *how] = size = measure(self._states.bitcode(steps))
        return size

    def _itemise(self, steps: Sequence[Step], recipe: Recipe) -> tuple[float, Mapping[str, int]]:
        bitcode = self._states.bitcode(steps)
        with Module(bitcode) as module:
            counts = instruction_counts(module)
            if not self._by_size:
                return module.instruction_count(), counts
        code = replay.to_object(self._benchmark, recipe, bitcode)
        known = self._states.follow(steps).key, replay.generator_flags(recipe), "clang"
        self._sizes[known] = size = self._size_of(code)
        return size, function_shares(code, counts) or counts

    def _real_size(self, recipe: Recipe, bitcode: bytes) -> int:
        return self._size_of(replay.to_object(self._benchmark, recipe, bitcode))

    def _quick(self, bitcode: bytes, flags: tuple[str, ...] = ()) -> int:
        if not flags:
            return _quick_size(self._benchmark, bitcode)
        if not (self._emitter and self._emitter[0] == flags and self._emitter[1].alive):
            self._emitter = flags, Child(_Emitter, self._benchmark, flags)
        try:
            # The supervisor keeps the time.
            return self._emitter[1].call(_Emitter.size, bitcode, timeout=float("inf"))
        except ChildDied as death:
            raise CompileError(str(death)) from None


def _steps(actions: Sequence[str], recipe: Recipe) -> list[Step]:
    added = replay.optimiser_options(recipe)
    return [WithOptions(action, added) if added else action for action in actions]
