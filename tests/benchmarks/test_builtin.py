"""Each built-in program runs, and the `Oz` action gives it exactly what clang -Oz does."""

import functools
import shutil
import subprocess

import pytest

from cgray.checks.run import Reference, Verdict
from cgray.datasets import builtin, find_sources
from cgray.datasets.user_files import as_benchmark
from cgray.llvm.module import Module
from cgray.toolchain import headers, triples, zig
from cgray.toolchain.objects import sizes

each_program = pytest.mark.parametrize("name", builtin.manifest())


@functools.cache
def at_oz(name):
    benchmark = as_benchmark(name)
    with Module(benchmark.bitcode) as module:
        module.run(benchmark.pipeline(["Oz"]), benchmark.target)
        return benchmark, module.instruction_count(), benchmark.to_object(module.bitcode())


def clang_oz(command, name, *flags):
    (file,) = next(find_sources(name)).files
    includes = headers.include_flags(cxx=file.path.suffix == ".cpp")
    args = [f"--target={triples.host()}", *includes, "-Oz", "-c", *flags, file.path]
    return subprocess.check_output([*command, *args, "-o", "-"], cwd=file.directory)


@each_program
def test_it_runs_and_passes_the_check_at_oz(name):
    benchmark, _, code = at_oz(name)
    assert Reference(benchmark).check(code) == Verdict("passed")


@each_program
def test_the_oz_action_matches_the_bundled_clang(name):
    _, instructions, code = at_oz(name)
    clang = [zig.home() / "zig", "clang"]
    assert instructions == Module(clang_oz(clang, name, "-emit-llvm")).instruction_count()
    assert sizes(code) == sizes(clang_oz(clang, name))


@pytest.mark.skipif(
    not (shutil.which("clang-22") and shutil.which("opt-22")), reason="needs clang-22 and opt-22"
)
@each_program
def test_the_oz_action_matches_stock_clang_and_opt(name):
    benchmark, instructions, code = at_oz(name)
    command = ["opt-22", f"-passes={benchmark.pipeline(['Oz'])}"]
    optimised = subprocess.check_output(command, input=benchmark.bitcode)
    assert instructions == Module(optimised).instruction_count()
    assert sizes(code) == sizes(clang_oz(["clang-22"], name))


def test_the_programs_range_from_small_to_large():
    counts = [Module(at_oz(name)[0].bitcode).instruction_count() for name in builtin.manifest()]
    assert len(counts) >= 12
    assert min(counts) < 1000 < 10_000 < max(counts)
