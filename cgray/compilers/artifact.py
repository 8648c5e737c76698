"""What a recipe builds."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cgray.compilers.recipe import Recipe
from cgray.programs.benchmark import Benchmark
from cgray.programs.image import ImageBenchmark
from cgray.toolchain.link_map import Relink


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
    _relink: Relink | None = field(default=None, repr=False, compare=False)
    """Of an image that is timed."""

    def link(self) -> bytes:
        """An executable for this machine. Raises `CompileError` if the object does not link."""
        return self.benchmark.link(self.code)

    def _moved(self, padding: int) -> bytes:
        """As `link`, with its code this many bytes further on."""
        if self._relink and isinstance(self.benchmark, ImageBenchmark):
            return self.benchmark.image.link.moved(self._relink, padding)
        return self.benchmark.link(self.code, padding)

    @property
    def _objects(self) -> list[bytes]:
        """The machine code that its recipe has made."""
        if not self._relink:
            return [self.code]
        return [*filter(None, self._relink.replaced.values()), *self._relink.added]
