"""The contract of an image's parts. Its link is held to its own as it is made."""

import functools

from cgray.checks.check import Check, Verdict
from cgray.checks.contract import modules, objects
from cgray.checks.contract.check import read_module
from cgray.checks.contract.imports import Link
from cgray.compilers.artifact import Artifact
from cgray.compilers.image.compiler import ImageCompiler
from cgray.compilers.llvm import replay
from cgray.programs.image import ImageBenchmark

LINKED = Link(True, ("*",))
"""The real link shows whether an import is missing."""

_MOST_BREACHES = 3
_NOT_RUN = "only check= can run an image"


class ImageCheck(Check):
    def start(self, baseline: Artifact) -> None:
        assert isinstance(baseline.benchmark, ImageBenchmark)
        self._benchmark = baseline.benchmark

    def use(self, compiler: ImageCompiler) -> None:
        """Start it with a compiler that may already have joined the units."""
        self._compiler, self._benchmark = compiler, compiler.benchmark

    def check(self, candidate: Artifact) -> Verdict:
        image = self._benchmark.image
        names = {unit.place: unit.name for unit in image.units}
        found = [
            f"in {names[place]}, {breach}"
            for place, code in candidate._parts.items()
            for breach in objects.breaches(image.object(place), code, LINKED)
        ]
        if candidate.bitcode:
            duties, not_inlined = read_module(candidate.bitcode)
            found += modules.breaches(self._source, duties, lambda: self._expected[0])
            ignored = sorted(not_inlined and not_inlined - self._expected[1])
            found += (f"it does not inline {name}, which is always_inline" for name in ignored)
        if found:
            return Verdict("invalid", "; ".join(found[:_MOST_BREACHES]))
        return Verdict("unchecked", _NOT_RUN)

    @functools.cached_property
    def _compiler(self) -> ImageCompiler:
        """Made when it is needed, as a started check must pickle."""
        return ImageCompiler(self._benchmark)

    @functools.cached_property
    def _source(self) -> modules.Duties:
        return read_module(self._compiler.llvm.module().bitcode)[0]

    @functools.cached_property
    def _expected(self) -> tuple[modules.Duties, frozenset[str]]:
        llvm = self._compiler.llvm
        with replay.optimise(llvm.module(), llvm.baseline) as module:
            return read_module(module.bitcode())
