"""An image from its own GCC, with flags for the whole and for single functions."""

import contextlib
import dataclasses
import functools
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from cachetools import LRUCache

from cgray.base import scratch
from cgray.base.errors import UsageError
from cgray.compilers import profiles
from cgray.compilers.compiler import Screened, Space
from cgray.compilers.gcc import functions, profiling
from cgray.compilers.gcc.compiler import GccCompiler
from cgray.compilers.image.linking import NAMES, Layout, Linker
from cgray.compilers.image.route import Made, Route
from cgray.compilers.parameters import Parameter, read_setting, require_within
from cgray.compilers.profiles import Profile
from cgray.compilers.recipe import Recipe
from cgray.programs.gcc import GccBenchmark
from cgray.programs.image import ImageBenchmark, ImageUnit
from cgray.toolchain.execution import Execution

ACTION = "gcc"

_REMEMBERED_BYTES = 128 << 20
_REMEMBERED_IMAGES = 4
# A smaller function may be inlined somewhere, which flags of its own would stop.
_NOT_INLINED = 32
_WHOLE = ("-flto", "-flto-partition=one")


class GccRoute(Route):
    family = "gcc"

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

    def space(self, *, is_run: bool) -> Space:
        compilers = self._compilers.values()
        names = (name for compiler in compilers for name in compiler.open_functions)
        local = (name for compiler in compilers for name in compiler.function_parameters)
        return Space(
            functions=dict.fromkeys(names, 0), function_parameters=(*dict.fromkeys(local),)
        )

    def screen(self, recipe: Recipe, metric: str) -> Screened:
        screened = super().screen(recipe, metric)
        if not recipe.itemised:
            return screened
        found = functions.sizes(self.make(recipe).linked.image)
        return screened._replace(
            function_costs={x: n for x, n in found.items() if n >= _NOT_INLINED}
        )

    def make(self, recipe: Recipe) -> Made:
        return self._remembered(dataclasses.replace(recipe, itemised=False))

    def profile(self) -> Profile:
        with scratch.folder() as top:

            def instrument(unit: ImageUnit) -> profiling.Instrumented:
                (folder := top / str(self._units.index(unit))).mkdir()
                return self._compilers[unit.place].instrumented(folder)

            places = (unit.place for unit in self._units)
            units = dict(zip(places, self._each(instrument, self._units), strict=True))
            codes = {place: unit.code for place, unit in units.items()}
            program = self._linker.instrumented(codes, (), [profiling.LIBRARY])
            profiles.train(self.benchmark, program)
            if not (saved := {place: y for place, x in units.items() if (y := x.counted())}):
                raise profiles.no_counters()
        files = {self._profile_names[x]: profiles.packed(y.file) for x, y in saved.items()}
        counts = Counter[str]()
        for unit in saved.values():
            counts.update(unit.counts)
        calls = (call for unit in saved.values() for call in unit.calls)
        return Profile.of(profiles.bundle(files), counts, calls)

    def separately(
        self, units: Sequence[ImageUnit], layout: Layout, recipe: Recipe
    ) -> dict[str, bytes]:
        """By place, objects that take no part in LTO."""
        each = functools.partial(self._object, layout._replace(lto=False), recipe)
        return dict(zip((x.place for x in units), self._each(each, units), strict=True))

    def _make(self, recipe: Recipe) -> Made:
        if recipe.actions != (ACTION,) or recipe.inlining or recipe.codegen:
            raise UsageError(f"A recipe for GCC has the one action {ACTION}, and parameters.")
        layout, values = self.defaults.changed(recipe.parameters)
        for name, value in values.items():
            require_within(name, value, self.parameter(name))
        recipe = dataclasses.replace(recipe, parameters=values)
        joined = [x for x in self._units if layout.lto and x.role == "joined"]
        alone = self.separately([x for x in self._units if x not in joined], layout, recipe)
        added = self._each(functools.partial(self._object, layout, recipe), joined)
        flags = [*self._image.lto_flags, *self._chosen_flags(recipe), *_WHOLE, "-frandom-seed=0"]
        flags += layout.section_flags
        # LTO hides the calls of printf and its like, so the linker would learn of these too late.
        flags += [f"-Wl,-u,{name}" for name in self._image.promises.callbacks]
        flags += [x for unit in joined[:1] if layout.debug and unit.gcc for x in unit.gcc.debug]
        replaced = {**alone, **dict.fromkeys(unit.place for unit in joined)}
        linked = self._linker.link(layout, replaced, added, flags * bool(joined))
        return Made(linked, {x.place: alone[x.place] for x in self._units if x.role == "apart"})

    @functools.cached_property
    def _profile_names(self) -> dict[str, str]:
        """By place, a name that a unit keeps in any build folder."""
        seen, names = Counter[str](), {}
        for unit in self._image.units:
            seen[name := Path(unit.name).name] += 1
            names[unit.place] = f"{name}#{seen[name]}"
        return names

    def _chosen_flags(self, recipe: Recipe) -> tuple[str, ...]:
        """As the first joined unit gets them."""
        first = min(self._units, key=lambda unit: unit.role != "joined")
        unguided = self._for_unit(first, dataclasses.replace(recipe, profile=""))
        guided = [profiling.AT_LINK] * bool(recipe.profile)
        return (*guided, *self._compilers[first.place].unit_flags(unguided))

    def _for_unit(self, unit: ImageUnit, recipe: Recipe) -> Recipe:
        """Without the functions that it lacks, and the parameters that it rules out."""
        compiler, usable = self._compilers[unit.place], {}
        text, local = compiler.benchmark.source, compiler.function_parameters
        own = [
            (name, tuple(x for x in settings if read_setting(x)[0] in local))
            for name, settings in recipe.functions
            # The text is the quicker test, as the other takes a run of GCC.
            if (name.startswith("_Z") or name.encode() in text) and name in compiler.open_functions
        ]
        for name, value in recipe.parameters.items():
            with contextlib.suppress(UsageError):
                if value in compiler.parameter(name):
                    usable[name] = value
        whole, actions = profiles.part(recipe.profile, self.family), compiler.baseline.actions
        profile = profiles.part(whole, self._profile_names[unit.place])
        return Recipe(actions, parameters=usable, functions=tuple(own), profile=profile)

    def _object(self, layout: Layout, whole: Recipe, unit: ImageUnit) -> bytes:
        assert unit.gcc
        # Other names for the sections of a unit that is apart might change where they go.
        added = [*layout.section_flags] * (unit.role == "joined")
        recipe = self._for_unit(unit, whole)
        if (
            unit.is_small
            and recipe.is_pipeline
            and not layout.lto
            and {*added} <= {*unit.gcc.read.flags}
        ):
            return self._image.object(unit.place)
        added += ["-flto", "-fno-fat-lto-objects"] * layout.lto
        added += [f"-frandom-seed={self._units.index(unit)}", *unit.gcc.debug * layout.debug]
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
            *(unit.name, b"", unit.gcc.read.flags, benchmark.level, benchmark.target),
            *({}, False, Execution()),
            gcc=benchmark.image.link.gcc,
            language=unit.gcc.read.language,
            source=unit.gcc.read.data,
        )
    )
