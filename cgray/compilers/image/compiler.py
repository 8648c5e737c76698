"""Recipes for an image. The first action says who builds it: the project, GCC, or else LLVM."""

import contextlib
import functools
from collections.abc import Mapping, Sequence

from cgray.base.errors import CompileError, UsageError
from cgray.compilers.artifact import Artifact
from cgray.compilers.compiler import Commands, Compiler, Screened, Space
from cgray.compilers.image.linking import (
    COLLECT,
    DATA_SECTIONS,
    FUNCTION_SECTIONS,
    LTO,
    SORT,
    Linker,
)
from cgray.compilers.image.route import AsBuilt, Route
from cgray.compilers.image.with_gcc import ACTION, GccRoute
from cgray.compilers.image.with_llvm import LlvmRoute
from cgray.compilers.parameters import PROFILE, Parameter, Value
from cgray.compilers.profiles import Profile
from cgray.compilers.recipe import Recipe
from cgray.programs.image import AS_BUILT, ImageBenchmark

_Stock = tuple[str, bool, str, Mapping[str, Value]]
"""A build's name, whether the image can have it, its action and its parameters."""


def uses_clang(recipe: Recipe) -> bool:
    return recipe.actions[:1] not in ((), (AS_BUILT,), (ACTION,))


class ImageCompiler(Compiler):
    benchmark: ImageBenchmark

    def __init__(self, benchmark: ImageBenchmark, jobs: int = 1) -> None:
        """`jobs` is how many units may be compiled at once."""
        super().__init__(benchmark)
        self._image, self.linker = benchmark.image, Linker(benchmark.image)
        self._as_built = AsBuilt(benchmark, self.linker)
        self.gcc = GccRoute(benchmark, self.linker, jobs)
        self.llvm = LlvmRoute(benchmark, self.linker, self.gcc, jobs)

    @property
    def alternatives(self) -> Sequence[Route]:
        units, wanted = self._image.units, self._image.compilers
        has_gcc = "gcc" in wanted and any(unit.gcc for unit in units)
        return [*[self.gcc] * has_gcc, *[self.llvm] * any(unit.clang for unit in units)]

    @property
    def starts(self) -> Sequence[Recipe]:
        return [*map(Recipe.from_json, self._image.starts), *self.stock.values()]

    @functools.cached_property
    def stock(self) -> dict[str, Recipe]:
        """The builds that need no search, by name. The likeliest to win come first."""
        has_gcc, has_llvm = (x in self.alternatives for x in (self.gcc, self.llvm))
        builds = self._small if self.benchmark.level == "Oz" else self._fast
        return {
            name: Recipe((action,), parameters=values)
            for name, fits, action, values in builds(has_gcc, has_llvm)
            if fits
        }

    def _fast(self, has_gcc: bool, has_llvm: bool) -> list[_Stock]:
        split = dict.fromkeys((FUNCTION_SECTIONS, DATA_SECTIONS), True)
        is_timed, guided = self._image.is_timed, {PROFILE: True}
        return [
            ("GCC -O3 with LTO and a profile", has_gcc and is_timed, ACTION, guided),
            ("clang -O3 with LTO and a profile", has_llvm and is_timed, "O3", guided),
            ("GCC -O3 with LTO", has_gcc, ACTION, {}),
            ("clang -O3 with LTO", has_llvm, "O3", {}),
            ("GCC -O2 with LTO", has_gcc, ACTION, {"O": "2"}),
            ("clang -O2 with LTO", has_llvm, "default<O2>", {}),
            ("GCC -O3", has_gcc, ACTION, {LTO: False}),
            ("GCC -O2", has_gcc, ACTION, {"O": "2", LTO: False}),
            ("clang -O3", has_llvm, "O3", split | {LTO: False}),
        ]

    def _small(self, has_gcc: bool, has_llvm: bool) -> list[_Stock]:
        has_oz = has_gcc and "O" in self.gcc.parameters
        may_drop = not (self._image.link.collects or self.linker.against_collecting)
        split = dict.fromkeys((FUNCTION_SECTIONS, DATA_SECTIONS), True)
        unsplit = dict.fromkeys(split, False)
        return [
            ("GCC -Os with LTO", has_gcc, ACTION, {}),
            ("clang -Oz with LTO", has_llvm, "Oz", {}),
            ("GCC -Os with LTO, in one section", has_gcc, ACTION, unsplit),
            ("clang -Oz with LTO, a section each", has_llvm, "Oz", split),
            ("GCC -Os", has_gcc, ACTION, {LTO: False}),
            ("clang -Oz", has_llvm, "Oz", split | {LTO: False}),
            ("The same objects, --gc-sections", may_drop, AS_BUILT, {COLLECT: True}),
            (
                "The same objects, --sort-section",
                SORT in self.linker.options,
                AS_BUILT,
                {SORT: True},
            ),
            (
                "GCC -Os with LTO, no --gc-sections",
                has_gcc and may_drop,
                ACTION,
                unsplit | {COLLECT: False},
            ),
            ("clang -Oz with LTO, no --gc-sections", has_llvm and may_drop, "Oz", {COLLECT: False}),
            ("GCC -Oz with LTO", has_oz, ACTION, {"O": "z"}),
        ]

    def route(self, recipe: Recipe) -> Route:
        if recipe.actions[:1] in ((), (AS_BUILT,)):
            return self._as_built
        route = self.llvm if uses_clang(recipe) else self.gcc
        if route not in self.alternatives:
            name = "clang" if uses_clang(recipe) else "GCC"
            raise UsageError(f"It is for {name}, which compiler= or each unit's code rules out.")
        return route

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        return {name: x for each in self.alternatives for name, x in each.parameters.items()}

    def parameter(self, name: str) -> Parameter:
        first, *others = self.alternatives or [self._as_built]
        for route in others:
            with contextlib.suppress(UsageError):
                return route.parameter(name)
        return first.parameter(name)

    def space(self, *, is_run: bool) -> Space:
        return Space()

    def build(self, recipe: Recipe) -> Artifact:
        return self.route(recipe).build(recipe)

    def screen(self, recipe: Recipe, metric: str) -> Screened:
        return self.route(recipe).screen(recipe, metric)

    def profile(self) -> Profile:
        if not self.alternatives:
            raise CompileError.could_not("take a profile", "every unit keeps the project's object")
        return Profile.together({x.family: x.profile() for x in self.alternatives})

    def unoptimised(self) -> bytes:
        return self._as_built.unoptimised()

    def flags(self, recipe: Recipe) -> tuple[str, ...] | None:
        """One line can't do what is done for each unit. `search.tune.image.flags` finds its own."""
        return None

    def commands(self, recipe: Recipe, stem: str) -> Commands:
        return Commands({})
