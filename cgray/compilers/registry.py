"""Which compiler builds a benchmark."""

import json

from cgray.compilers.compiler import Compiler
from cgray.compilers.gcc.compiler import GccCompiler
from cgray.compilers.llvm.compiler import LlvmCompiler
from cgray.programs.benchmark import Benchmark
from cgray.programs.gcc import GccBenchmark


def compiler_for(benchmark: Benchmark) -> Compiler:
    return (
        GccCompiler(benchmark) if isinstance(benchmark, GccBenchmark) else LlvmCompiler(benchmark)
    )


def stored_benchmark(settings: str, data: bytes) -> Benchmark:
    """From its `to_json` and its input file."""
    return (GccBenchmark if "gcc" in json.loads(settings) else Benchmark).from_json(settings, data)
