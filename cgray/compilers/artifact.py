"""What a recipe builds."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cgray.compilers import replay
from cgray.compilers.recipe import Recipe
from cgray.programs.benchmark import Benchmark
from cgray.toolchain.objects import sizes


@dataclass(frozen=True)
class Artifact:
    """A built candidate, as objectives and checks see it."""

    benchmark: Benchmark
    recipe: Recipe
    bitcode: bytes = field(repr=False)
    """The optimised module."""
    code: bytes = field(repr=False)
    """The object file that clang generates from the module."""
    metrics: Mapping[str, float]
    """`instructions`, `size`, and whatever the `measure` command gave."""

    def link(self) -> bytes:
        """An executable for this machine. Raises `CompileError` if the object does not link."""
        return self.benchmark.link(self.code)


def generate(benchmark: Benchmark, recipe: Recipe, bitcode: bytes, instructions: int) -> Artifact:
    """Generate code for a module that `recipe` has already optimised, and measure its size."""
    code = replay.to_object(benchmark, recipe, bitcode)
    metrics = {"instructions": instructions, "size": sizes(code).total}
    return Artifact(benchmark, recipe, bitcode, code, metrics)


def build(benchmark: Benchmark, recipe: Recipe) -> Artifact:
    """Apply a recipe to clean input. Whatever is checked, reported or shipped is made here."""
    with replay.optimise(benchmark, recipe) as module:
        return generate(benchmark, recipe, module.bitcode(), module.instruction_count())
