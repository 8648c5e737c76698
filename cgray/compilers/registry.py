"""Which compiler builds a benchmark."""

import json

from cgray.compilers.compiler import Compiler
from cgray.compilers.gcc.compiler import GccCompiler
from cgray.compilers.image.compiler import ImageCompiler
from cgray.compilers.llvm.compiler import LlvmCompiler
from cgray.programs.benchmark import Benchmark
from cgray.programs.gcc import GccBenchmark
from cgray.programs.image import ImageBenchmark


def compiler_for(benchmark: Benchmark) -> Compiler:
    if isinstance(benchmark, ImageBenchmark):
        return ImageCompiler(benchmark)
    return (
        GccCompiler(benchmark) if isinstance(benchmark, GccBenchmark) else LlvmCompiler(benchmark)
    )


def stored_benchmark(settings: str, data: bytes) -> Benchmark:
    """From its `to_json` and its input file."""
    fields = json.loads(settings)
    kind = ImageBenchmark if "image" in fields else GccBenchmark if "gcc" in fields else Benchmark
    return kind.from_json(settings, data)
