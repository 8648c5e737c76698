"""Each function's cost under choices of its own, many of them from one compilation.

A function is measured as if it were alone, so it shares no outlined code or merged variables. Its
cost does not depend on which others are compiled with it, and one measured before is left out.
"""

import math
from collections.abc import Collection, Hashable, Mapping
from typing import NamedTuple

from cachetools import LRUCache

from cgray.compilers.llvm import codegen, replay
from cgray.compilers.llvm.states import States, steps_of
from cgray.compilers.recipe import Recipe
from cgray.llvm.fingerprints import Fingerprints, fingerprints
from cgray.llvm.functions import instruction_counts
from cgray.llvm.module import Module
from cgray.llvm.separating import keep_only, separate
from cgray.programs.benchmark import Benchmark
from cgray.toolchain.objects import separate_sizes, sizes

_REMEMBERED_COSTS = 400_000
_REMEMBERED_MODULES = 4
_PART_BYTES = 32 << 20
_WITHIN_FUNCTIONS = ("-enable-ipra=false", "-enable-global-merge=false")
_NO_OUTLINING = "-enable-machine-outliner=never"
_LARGE = 150


class _Separated(NamedTuple):
    key: str
    bitcode: bytes
    prints: Fingerprints


class Trials:
    def __init__(self, benchmark: Benchmark, states: States, *, by_size: bool) -> None:
        self._benchmark, self._states, self._by_size = benchmark, states, by_size
        self._modules: LRUCache[str, _Separated] = LRUCache(_REMEMBERED_MODULES)
        self._parts: LRUCache[Hashable, bytes] = LRUCache(_PART_BYTES, getsizeof=len)
        self._costs: LRUCache[Hashable, int] = LRUCache(_REMEMBERED_COSTS)
        """By a function before its choices and those choices, or by the function after them."""

    def costs(self, recipe: Recipe) -> dict[str, int]:
        """Of the functions that the recipe names, or of all if it names none."""
        whole = self._separated(recipe)
        named = dict(recipe.functions) or dict.fromkeys(whole.prints.bodies, ())
        chosen = {name: x for name, x in named.items() if name in whole.prints.bodies}
        unit = recipe.codegen, recipe.parameters
        keys = {name: (whole.prints.bodies[name], x, *unit) for name, x in chosen.items()}
        found = self._known(keys)
        if missing := keys.keys() - found.keys():
            with Module(self._part(whole, chosen), local_names=False) as module:
                keep_only(module, missing, self._benchmark.target)
                replay.finish(self._benchmark, module, recipe)
                module.verify()
                found |= self._measured(module, recipe, whole.prints)
            self._costs.update({keys[name]: found[name] for name in missing})
        return {name: found[name] for name in chosen}

    def _separated(self, recipe: Recipe) -> _Separated:
        steps, target = steps_of(recipe), self._benchmark.target
        if (key := self._states.follow(steps).key) not in self._modules:
            with Module(self._states.bitcode(steps), local_names=False) as module:
                separate(module, target)
                prints = fingerprints(module)
                if self._by_size and not module.engine.assembles(target.triple):
                    for name in prints.with_assembly:
                        del prints.bodies[name]
                self._modules[key] = _Separated(key, module.bitcode(), prints)
        return self._modules[key]

    def _part(self, whole: _Separated, names: Collection[str]) -> bytes:
        """A search names the same few functions again and again, and need not parse the rest."""
        if (part := self._parts.get(key := (whole.key, frozenset(names)))) is None:
            with Module(whole.bitcode, local_names=False) as module:
                keep_only(module, names, self._benchmark.target)
                part = module.bitcode()
            if len(part) <= _PART_BYTES:
                self._parts[key] = part
        return part

    def _measured(self, module: Module, recipe: Recipe, before: Fingerprints) -> dict[str, int]:
        if not self._by_size:
            return instruction_counts(module)
        target, after = self._benchmark.target, fingerprints(module, before.headers).bodies
        # Only ELF tells functions apart. And what a large one repeats of itself may be outlined.
        outlines = codegen.outlines(recipe.codegen, target.triple)
        least = 0 if not target.is_elf else _LARGE if outlines else math.inf
        alone = {name for name in after if before.lines[name] >= least}
        # Most choices leave a function as it was, or as some other choices did.
        added = (*replay.generator_options(recipe), *_WITHIN_FUNCTIONS)
        keys = {name: (x, added, name in alone) for name, x in after.items()}
        found = self._known(keys)
        missing, bitcode = keys.keys() - found.keys(), b""
        for name in missing & alone:
            with Module(bitcode := bitcode or module.bitcode(), local_names=False) as copy:
                found[name] = sizes(self._object(copy, {name}, added)).total
        if together := missing - alone:
            measured = separate_sizes(self._object(module, together, (*added, _NO_OUTLINING)))
            found |= {name: measured.get(name, 0) for name in together}
        self._costs.update({keys[name]: found[name] for name in missing})
        return found

    def _object(self, module: Module, names: Collection[str], added: tuple[str, ...]) -> bytes:
        keep_only(module, names, self._benchmark.target)
        return module.emit_object(self._benchmark.target.with_options(added))

    def _known(self, keys: Mapping[str, Hashable]) -> dict[str, int]:
        return {name: self._costs[key] for name, key in keys.items() if key in self._costs}
