"""An image whose units are joined into one module of LLVM IR. GCC builds those that can't be."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

from cgray.base.files import cached, digest
from cgray.compilers import profiles
from cgray.compilers.compiler import Screened, Space
from cgray.compilers.image.linking import NAMES, Layout, Linker
from cgray.compilers.image.route import Made, Route
from cgray.compilers.image.with_gcc import GccRoute
from cgray.compilers.llvm import profiling, replay
from cgray.compilers.llvm.compiler import LlvmCompiler
from cgray.compilers.parameters import Parameter
from cgray.compilers.profiles import Profile
from cgray.compilers.recipe import Recipe
from cgray.llvm import joining
from cgray.llvm.system import substitutes
from cgray.programs.benchmark import Benchmark
from cgray.programs.image import ImageBenchmark, UnitText
from cgray.toolchain import clang
from cgray.toolchain.link_map import Linked
from cgray.toolchain.objects import sizes, with_stack_note_of

_REMEMBERED_LAYOUTS = 3


class LlvmRoute(Route):
    family = "clang"
    # Nothing is left for the linker to collect, and one section lets variables share an address.
    defaults = Layout(function_sections=False, data_sections=False)

    def __init__(
        self, benchmark: ImageBenchmark, linker: Linker, gcc: GccRoute, jobs: int = 1
    ) -> None:
        super().__init__(benchmark, linker, jobs)
        self.baseline, self._gcc = Recipe((benchmark.level,)), gcc
        self._units = [unit for unit in self._image.units if unit.clang]
        self._texts = [unit.clang for unit in self._units if unit.clang]
        self._whole = functools.lru_cache(_REMEMBERED_LAYOUTS)(self._compiler_for)
        self._joined = functools.cache(self._join)

    @functools.cached_property
    def parameters(self) -> Mapping[str, Parameter]:
        return {**self._settings.parameters, **super().parameters}

    def parameter(self, name: str) -> Parameter:
        return super().parameter(name) if name in NAMES else self._settings.parameter(name)

    def space(self, *, is_run: bool) -> Space:
        return self._whole(self.defaults).space(is_run=is_run)

    def make(self, recipe: Recipe) -> Made:
        layout, inner = self._split(recipe)
        if not layout.lto:
            units = self._bitcodes(self._texts, layout.debug)
            codes = [
                replay.build(self._benchmark(bitcode, text.read.flags, layout), inner).code
                for bitcode, text in zip(units, self._texts, strict=True)
            ]
            return Made(self._link(layout, codes), self._apart(layout))
        built = self._whole(layout).build(inner)
        return Made(self._link(layout, [built.code]), self._apart(layout), built.bitcode)

    def screen(self, recipe: Recipe, metric: str) -> Screened:
        layout, inner = self._split(recipe)
        if not layout.lto:
            is_trial = recipe._purpose == "trial"  # Only a joined module has them.
            return Screened(None, "", {}) if is_trial else super().screen(recipe, metric)
        cost, state, parts = self._whole(layout).screen(inner, "size")
        return Screened(cost, digest(state, layout)[:16], parts)

    def profile(self) -> Profile:
        def link(code: bytes) -> bytes:
            return self._linker.instrumented(*self._for_link(self.defaults, [code]), ())

        return profiling.collect(self.module(), link)

    def module(self) -> Benchmark:
        """The joined units, before any pass."""
        return self._whole(self.defaults).benchmark

    def _split(self, recipe: Recipe) -> tuple[Layout, Recipe]:
        layout, values = self.defaults.changed(recipe.parameters)
        # The profile is of the joined module, and would fit no unit alone.
        profile = profiles.part(recipe.profile, self.family) * layout.lto
        return layout, dataclasses.replace(recipe, parameters=values, profile=profile)

    def _compiler_for(self, layout: Layout) -> LlvmCompiler:
        def linked_size(code: bytes) -> int:
            """An object's own size leaves out library helpers, padding and relaxation."""
            return sizes(self._link(layout, [code]).image).total

        benchmark = self._benchmark(self._joined(layout.debug), self._flags, layout)
        return LlvmCompiler(benchmark, linked_size)

    @functools.cached_property
    def _settings(self) -> LlvmCompiler:
        """With no module, for the questions that any process may ask."""
        return LlvmCompiler(self._benchmark(b"", self._flags, self.defaults))

    @functools.cached_property
    def _flags(self) -> tuple[str, ...]:
        """A unit that throws needs the target's own unwind tables, so its flags serve for all."""
        return min((x.read.flags for x in self._texts), key=lambda x: "-fdwarf-exceptions" in x)

    def _benchmark(self, bitcode: bytes, flags: Sequence[str], layout: Layout) -> Benchmark:
        kept = (x for x in flags if layout.data_sections or x != "-mno-global-merge")
        flags = (*kept, *layout.section_flags)
        pipelines = {**clang.pipelines(flags), **substitutes(clang.version())}
        level, engine = self.benchmark.level, self.benchmark.engine
        described = clang.target(flags, level), pipelines, False, self.benchmark.execution, engine
        return Benchmark(self.benchmark.name, bitcode, flags, level, *described)

    def _bitcodes(self, texts: Sequence[UnitText], debug: bool) -> list[bytes]:
        return self._each(lambda text: _bitcode(text, self.benchmark.level, debug=debug), texts)

    def _join(self, debug: bool) -> bytes:
        units = self._bitcodes(self._texts, debug)
        if not debug:
            # Any debug information makes LLVM describe all frames, which hinders its outliner.
            # An empty unit brings that about, so the search sees the sizes that will be shipped.
            described = [text for text in self._texts if text.debug]
            units += self._bitcodes([_emptied(text) for text in described[:1]], debug=True)
        exported = frozenset(self._image.promises.exported)
        return joining.joined(units, exported, self._settings.benchmark.target)

    def _beside(self, layout: Layout) -> dict[str, bytes]:
        others = [unit for unit in self._image.units if unit.gcc and not unit.clang]
        return self._gcc.separately(others, Layout(debug=layout.debug), self._gcc.baseline)

    def _apart(self, layout: Layout) -> dict[str, bytes]:
        apart = {unit.place for unit in self._image.units if unit.role == "apart"}
        return {place: code for place, code in self._beside(layout).items() if place in apart}

    def _link(self, layout: Layout, codes: Sequence[bytes]) -> Linked:
        return self._linker.link(layout, *self._for_link(layout, codes))

    def _for_link(
        self, layout: Layout, codes: Sequence[bytes]
    ) -> tuple[dict[str, bytes | None], list[bytes]]:
        """The objects to replace, and those to add."""
        first = self._units[0]
        added = [with_stack_note_of(self._image.object(first.place), code) for code in codes]
        return {**self._beside(layout), **dict.fromkeys(x.place for x in self._units)}, added


def _emptied(text: UnitText) -> UnitText:
    return dataclasses.replace(text, read=dataclasses.replace(text.read, data=b""))


def _bitcode(text: UnitText, level: clang.Level, *, debug: bool) -> bytes:
    unit, asked = text.read, text.debug * debug
    language = unit.language or "c"
    key = digest(
        unit.name, unit.data, language, unit.flags, level, asked, clang.program(), clang.version()
    )
    return cached(
        "bitcode",
        f"{key}.bc",
        lambda: clang.to_bitcode(unit.name, unit.data, language, unit.flags, level, debug=asked),
    ).read_bytes()
