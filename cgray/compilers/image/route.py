"""What the ways to build an image have in common."""

import dataclasses
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, TypeVar

from cgray.base import threads
from cgray.base.errors import UsageError
from cgray.compilers.artifact import Artifact
from cgray.compilers.compiler import Commands, Compiler, Screened, Space
from cgray.compilers.image.linking import COLLECT, NAMES, SORT, Layout, Linker
from cgray.compilers.parameters import Parameter
from cgray.compilers.recipe import Recipe
from cgray.programs.image import AS_BUILT, ImageBenchmark
from cgray.toolchain import footprint
from cgray.toolchain.link_map import Linked
from cgray.toolchain.objects import sizes

T = TypeVar("T")
R = TypeVar("R")


class Made(NamedTuple):
    linked: Linked
    parts: Mapping[str, bytes] = {}
    """By place, the objects of the units that were built apart."""
    bitcode: bytes = b""


class Route(Compiler):
    """One way to build an image."""

    benchmark: ImageBenchmark
    defaults = Layout()
    family = ""
    """The name of its part of a profile."""

    def __init__(self, benchmark: ImageBenchmark, linker: Linker, jobs: int = 1) -> None:
        """`jobs` is how many units may be compiled at once."""
        super().__init__(benchmark)
        self._image, self._linker, self._jobs = benchmark.image, linker, jobs

    @abstractmethod
    def make(self, recipe: Recipe) -> Made: ...

    def build(self, recipe: Recipe) -> Artifact:
        linked, parts, bitcode = self.make(recipe)
        metrics = footprint.metrics(linked.image, self._image.link.gcc.tool("objdump"))
        made = bitcode, linked.image, metrics, parts, linked.relink
        return Artifact(self.benchmark, recipe, *made)

    def screen(self, recipe: Recipe, metric: str) -> Screened:
        linked = self.make(recipe).linked
        return Screened(sizes(linked.image).total, linked.content[:16])

    def space(self, *, is_run: bool) -> Space:
        return Space()

    def unoptimised(self) -> bytes:
        return self._linker.as_built().image

    def flags(self, recipe: Recipe) -> tuple[str, ...] | None:
        return None

    def commands(self, recipe: Recipe, stem: str) -> Commands:
        return Commands({})

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        return {name: self.defaults.flag(name) for name in self._linker.options}

    def parameter(self, name: str) -> Parameter:
        if name not in NAMES:
            raise UsageError(f"The project's own objects can't have the parameter {name}.")
        return self.defaults.flag(name)

    def _each(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        return threads.each(function, items, self._jobs)


class AsBuilt(Route):
    """The project's own objects. Only the linker's options may change."""

    defaults = Layout(gc_sections=False)

    def make(self, recipe: Recipe) -> Made:
        others = recipe.parameters.keys() - {COLLECT, SORT, "debug"}
        if others or not _has_no_passes(recipe):
            given = min(others, default="passes")
            raise UsageError(f"The action {AS_BUILT} takes {COLLECT} and {SORT}, and not {given}.")
        layout = self.defaults.changed(recipe.parameters)[0]._replace(debug=False)
        is_plain = layout == self.defaults
        return Made(self._linker.as_built() if is_plain else self._linker.link(layout, {}))


def _has_no_passes(recipe: Recipe) -> bool:
    return len(recipe.actions) < 2 and dataclasses.replace(recipe, parameters={}).is_pipeline
