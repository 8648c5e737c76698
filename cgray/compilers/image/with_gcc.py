"""An image from its own GCC, with one set of flags for every unit that may change."""

import contextlib
import functools
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from cachetools import LRUCache

from cgray.base.errors import UsageError
from cgray.compilers.gcc.compiler import GccCompiler
from cgray.compilers.image.linking import NAMES, Layout, Linker
from cgray.compilers.image.route import Made, Route
from cgray.compilers.parameters import Parameter, Value, require_within
from cgray.compilers.recipe import Recipe
from cgray.programs.gcc import GccBenchmark
from cgray.programs.image import ImageBenchmark, ImageUnit
from cgray.toolchain.execution import Execution

ACTION = "gcc"

_REMEMBERED_BYTES = 128 << 20
_REMEMBERED_IMAGES = 4
_WHOLE = ("-flto", "-flto-partition=one")


class GccRoute(Route):
    def __init__(self, benchmark: ImageBenchmark, linker: Linker, jobs: int = 1) -> None:
        super().__init__(benchmark, linker, jobs)
        self.baseline = Recipe((ACTION,))
        self._units = [unit for unit in self._image.units if unit.gcc]
        self._compilers = {unit.place: unit_compiler(benchmark, unit) for unit in self._units}
        self._objects: LRUCache[object, bytes] = LRUCache(_REMEMBERED_BYTES, getsizeof=len)
        self._lock = threading.Lock()
        # A candidate that takes the lead is built just after it is screened.
        self._remembered = functools.lru_cache(_REMEMBERED_IMAGES)(self._make)

    @functools.cached_property
    def parameters(self) -> Mapping[str, Parameter]:
        offered = [compiler.parameters for compiler in self._compilers.values()]
        return {name: x for each in reversed(offered) for name, x in each.items()} | dict(
            super().parameters
        )

    def parameter(self, name: str) -> Parameter:
        if name in NAMES or not self._units:
            return super().parameter(name)
        *others, last = self._compilers.values()
        for compiler in others:
            with contextlib.suppress(UsageError):
                return compiler.parameter(name)
        return last.parameter(name)

    def make(self, recipe: Recipe) -> Made:
        return self._remembered(recipe)

    def separately(
        self, units: Sequence[ImageUnit], layout: Layout, values: Mapping[str, Value]
    ) -> dict[str, bytes]:
        """By place, objects that take no part in LTO."""
        each = functools.partial(self._object, layout._replace(lto=False), values)
        return dict(zip((x.place for x in units), self._each(each, units), strict=True))

    def _make(self, recipe: Recipe) -> Made:
        if recipe.actions != (ACTION,) or recipe.inlining or recipe.functions or recipe.codegen:
            raise UsageError(f"A recipe for GCC has the one action {ACTION}, and parameters.")
        layout, values = self.defaults.changed(recipe.parameters)
        for name, value in values.items():
            require_within(name, value, self.parameter(name))
        joined = [x for x in self._units if layout.lto and x.role == "joined"]
        alone = self.separately([x for x in self._units if x not in joined], layout, values)
        added = self._each(functools.partial(self._object, layout, values), joined)
        flags = [*self._image.lto_flags, *self._chosen_flags(values), *_WHOLE, "-frandom-seed=0"]
        flags += layout.section_flags
        # LTO hides the calls of printf and its like, so the linker would learn of these too late.
        flags += [f"-Wl,-u,{name}" for name in self._image.promises.callbacks]
        flags += [x for unit in joined[:1] if layout.debug and unit.gcc for x in unit.gcc.debug]
        replaced = {**alone, **dict.fromkeys(unit.place for unit in joined)}
        linked = self._linker.link(layout, replaced, added, flags * bool(joined))
        return Made(linked, {x.place: alone[x.place] for x in self._units if x.role == "apart"})

    def _chosen_flags(self, values: Mapping[str, Value]) -> tuple[str, ...]:
        """As the first joined unit gets them."""
        first = min(self._units, key=lambda unit: unit.role != "joined")
        return self._compilers[first.place].unit_flags(self._for_unit(first, values))

    def _for_unit(self, unit: ImageUnit, values: Mapping[str, Value]) -> Recipe:
        """Without the parameters that the unit's own flags or code rule out."""
        compiler, usable = self._compilers[unit.place], {}
        for name, value in values.items():
            with contextlib.suppress(UsageError):
                if value in compiler.parameter(name):
                    usable[name] = value
        return Recipe(compiler.baseline.actions, parameters=usable)

    def _object(self, layout: Layout, values: Mapping[str, Value], unit: ImageUnit) -> bytes:
        assert unit.gcc
        # Other names for the sections of a unit that is apart might change where they go.
        added = [*layout.section_flags] * (unit.role == "joined")
        if unit.is_small and not (layout.lto or values) and {*added} <= {*unit.gcc.read.flags}:
            return self._image.object(unit.place)
        added += ["-flto", "-fno-fat-lto-objects"] * layout.lto
        added += [f"-frandom-seed={self._units.index(unit)}", *unit.gcc.debug * layout.debug]
        recipe = self._for_unit(unit, values)
        with self._lock:
            code = self._objects.get(key := (unit.place, recipe, *added))
        if code is None:
            code = self._compilers[unit.place].outputs(recipe, added, Path("/"))[".o"]
            with self._lock, contextlib.suppress(ValueError):  # It is too large to remember.
                self._objects[key] = code
        return code


def unit_compiler(benchmark: ImageBenchmark, unit: ImageUnit) -> GccCompiler:
    assert unit.gcc and unit.gcc.read.language
    return GccCompiler(
        GccBenchmark(
            *(unit.name, b"", unit.gcc.read.flags, "Oz", benchmark.target, {}, False, Execution()),
            gcc=benchmark.image.link.gcc,
            language=unit.gcc.read.language,
            source=unit.gcc.read.data,
        )
    )
