"""A cache of what each step did to each module, so that screening runs no step twice."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from cachetools import LRUCache

from cgray.compilers.llvm.replay import mark_calls, optimiser_options
from cgray.compilers.recipe import Inlining, Recipe
from cgray.llvm.module import Module
from cgray.llvm.passes import action_pipeline
from cgray.programs.benchmark import Benchmark

_BITCODE_BYTES = 96 << 20
_TRANSITIONS = 100_000


class Mark(NamedTuple):
    """The step that marks calls to be inlined or not."""

    inlining: tuple[Inlining, ...]


class WithOptions(NamedTuple):
    """An action that runs under further options of LLVM's."""

    action: str
    options: tuple[str, ...]


Step = str | WithOptions | Mark


def steps_of(recipe: Recipe) -> list[Step]:
    """Those that work on the whole module."""
    added = optimiser_options(recipe)
    marking: list[Step] = [Mark(recipe.inlining)] if recipe.inlining else []
    return [*marking, *(WithOptions(x, added) if added else x for x in recipe.actions)]


class State(NamedTuple):
    key: str
    instructions: int


class States:
    """A graph of modules, with steps as its edges.

    A copy of a module can optimise differently from the original. So every step starts from
    freshly parsed bitcode, and a result never depends on what happened to be cached.
    """

    def __init__(self, benchmark: Benchmark) -> None:
        self._benchmark = benchmark
        self._bitcode: LRUCache[str, bytes] = LRUCache(_BITCODE_BYTES, getsizeof=len)
        self._next: LRUCache[tuple[str, Step], State] = LRUCache(_TRANSITIONS)
        self._verified: LRUCache[str, bool] = LRUCache(_TRANSITIONS)
        with Module(benchmark.bitcode, local_names=False) as module:
            self._input = module.bitcode()
            self._start = State(_key(self._input), module.instruction_count())

    def follow(self, steps: Sequence[Step]) -> State:
        """The state after `steps`. As in a clean build, only the last module is verified."""
        state = self._walk(steps, load=False)[0]
        if not self._verified.get(state.key):
            with Module(self.bitcode(steps), local_names=False) as module:
                self._verify(module, state)
        return state

    def bitcode(self, steps: Sequence[Step]) -> bytes:
        return self._walk(steps, load=True)[1]

    def _walk(self, steps: Sequence[Step], *, load: bool) -> tuple[State, bytes]:
        state, bitcode = self._start, self._input
        behind: list[Step] = []  # The steps from `bitcode` to `state`, whose results were evicted.
        for count, step in enumerate(steps, 1):
            if (known := self._next.get((state.key, step))) is None:
                bitcode = self._catch_up(bitcode, behind)
                after, bitcode = self._run(bitcode, step, verify=count == len(steps))
                self._next[state.key, step] = state = after
            elif known != state:
                state = known
                behind.append(step)
                if (held := self._bitcode.get(state.key)) is not None:
                    bitcode, behind = held, []
        return state, self._catch_up(bitcode, behind) if load else b""

    def _catch_up(self, bitcode: bytes, behind: list[Step]) -> bytes:
        while behind:
            bitcode = self._run(bitcode, behind.pop(0))[1]
        return bitcode

    def _run(self, bitcode: bytes, step: Step, verify: bool = False) -> tuple[State, bytes]:
        benchmark = self._benchmark
        with Module(bitcode, local_names=False) as module:
            if isinstance(step, Mark):
                mark_calls(module, step.inlining)
            else:
                action, added = (step, ()) if isinstance(step, str) else step
                target = benchmark.target.with_options(added)
                module.run(action_pipeline(action, benchmark.pipelines), target)
            after = module.bitcode()
            state = State(_key(after), module.instruction_count())
            if verify and state.key not in self._verified:
                self._verify(module, state)
        if len(after) <= _BITCODE_BYTES:
            self._bitcode[state.key] = after
        return state, after

    def _verify(self, module: Module, state: State) -> None:
        module.verify()
        self._verified[state.key] = True


def _key(bitcode: bytes) -> str:
    return hashlib.sha256(bitcode).hexdigest()[:16]
