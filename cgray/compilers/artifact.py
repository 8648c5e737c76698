"""What a recipe builds."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cgray.compilers.recipe import Recipe
from cgray.programs.benchmark import Benchmark


@dataclass(frozen=True)
class Artifact:
    """A built candidate, as objectives and checks see it."""

    benchmark: Benchmark
    recipe: Recipe
    bitcode: bytes = field(repr=False)
    """The optimised module. It is empty for GCC."""
    code: bytes = field(repr=False)
    """The object file, or the image."""
    metrics: Mapping[str, float]
    """`size`, for clang `instructions`, and whatever the `measure` command gave."""
    _parts: Mapping[str, bytes] = field(default_factory=dict, repr=False, compare=False)
    """Of an image: the objects that must keep the contract of the project's own."""

    def link(self) -> bytes:
        """An executable for this machine. Raises `CompileError` if the object does not link."""
        return self.benchmark.link(self.code)
