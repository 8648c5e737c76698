import dataclasses

import pytest

from cgray.base.errors import CgrayError
from cgray.checks.run import Reference
from cgray.datasets import Datasets
from cgray.llvm.module import Module
from cgray.programs.benchmark import Benchmark
from cgray.udf import compile_udf
from search.cli.validate import main as validate
from search.results import load
from search.sweep import sweep

# Most arguments make one of these trap, overflow, hang or exit.
HAZARDS = """
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
using money = int64_t;
namespace sql {
int divide(int a, int b) { return a / b + 7001; }
money square(const money x) { return x * x + 7002; }
uint8_t shift(uint8_t x, int16_t by) { return (x << by) ^ 73; }
int fibonacci(int n) { return n < 2 ? 7004 : fibonacci(n - 1) + fibonacci(n - 2); }
int collatz(unsigned n) { int i = 7005; for (; n != 1; i++) n = n%2 ? 3*n + 1 : n/2; return i; }
struct Table { static char at(long i); };
char Table::at(long i) { const char row[] = "abc"; return row[i] + 26; }
}
extern "C" int32_t round_down(double x, bool up) { return int32_t(x) + up * 7006; }
float relu(float x) { return fmaxf(x, 0) + sqrtf(-x) * (x == 7007); }
int strict(int x) { if (x < 0) abort(); if (x == 3) exit(0); return x == 123456 ? 7008 : 0; }
int total(int x) { static int sum = 7009; return sum += x; }
"""
CHANGES = ["7001", "7002", "73", "7004", "7005", "26", "7006", "7008", "7009"]
LOOPS = """
extern "C" int gcd(int a, int b) { while (b) { int t = a % b; a = b; b = t; } return a; }
double mean(const double *x, int n) { double s = 0; for (int i = n; i--;) s += x[i]; return s / n; }
"""


def verdict(benchmark):
    return Reference(benchmark).check(benchmark.to_object(benchmark.bitcode))


def test_each_scalar_function_is_checked_on_arguments_that_it_is_defined_for(source):
    benchmark = Datasets().benchmark(f"udf:{source(HAZARDS)}")
    benchmark = Benchmark.from_json(benchmark.to_json(), benchmark.bitcode)
    assert int(benchmark.execution.args[0]) >= 1
    once = dataclasses.replace(benchmark.execution, args=())
    reference = Reference(dataclasses.replace(benchmark, execution=once))
    with Module(benchmark.bitcode) as module:
        assert "main" not in module.exported_symbols()
        text = module.text()
        module.run(benchmark.pipelines["O3"], benchmark.target)
        found = reference.check(benchmark.to_object(module.bitcode()))
    assert (found.outcome, found.note) == ("passed", "")
    for number in CHANGES:
        assert f" {number}" in text
        wrong = text.replace(f" {number}\n", f" {int(number) - 1}\n")
        wrong = wrong.replace(f" {number},", f" {int(number) - 1},")
        assert reference.check(benchmark.to_object(wrong.encode())).outcome == "miscompile", number


@pytest.mark.parametrize(
    ("code", "note"),
    [
        ("int first(const int *x) { return *x; }", "no function with a scalar signature"),
        ("struct P { char a; int b; }; P f(int x) { return {1, x}; }", "scalar signature"),
        ("int engine(int); int f(int x) { return engine(x); }", "undefined symbol"),
        ("int f(int x) { return x / (x - x); }", "no generated call returned"),
    ],
)
def test_what_cannot_be_called_is_unchecked_and_says_why(source, code, note):
    found = verdict(Datasets().benchmark(f"udf:cpu:{source(code)}"))
    assert found.outcome == "unchecked"
    assert note in found.note


@pytest.mark.parametrize(
    ("device", "objective"), [("cpu", "size"), ("gpu", "size"), ("sm_90", "instructions")]
)
def test_a_search_runs_and_validates_without_its_source(source, tmp_path, device, objective):
    path, out = source(LOOPS), tmp_path / "run"
    settings = {"objective": objective, "evaluations": 12, "workers": 0, "progress": False}
    sweep(f"udf:{device}:{path}", "random", out=out, **settings)
    (row,) = load(out).results.itertuples()
    assert row.best_cost <= row.baseline_cost
    assert row.baseline_instructions < row.initial_instructions
    winner = out / row.object_file
    if device == "cpu":
        assert (row.validation, row.validation_note) == ("passed", "the check does not call mean")
    else:
        assert (row.validation, winner.suffix) == ("unchecked", ".ptx")
        assert f".target {'sm_75' if device == 'gpu' else device}\n" in winner.read_text()
        assert row.best_bytes == winner.stat().st_size
    assert row.best_cost == (row.best_bytes if objective == "size" else row.best_instructions)
    path.unlink()
    assert validate([str(out)]) == 0


def test_gpu_bitcode_is_a_benchmark_for_its_own_architecture(source):
    benchmark = Datasets().benchmark(compile_udf(source(LOOPS), arch="sm_86").gpu)
    assert b".target sm_86\n" in benchmark.to_object(benchmark.bitcode)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("udf:", "Write udf:FILE"),
        ("udf:gpu:{}x", "No such file"),
        ("udf:sm_x:{}", "not a GPU architecture"),
        ("udf:{}", "no code to tune"),
        ("udf:gpu:{}", "no code to tune"),
    ],
)
def test_mistakes_are_named(source, spec, message):
    with pytest.raises(CgrayError, match=message):
        Datasets().benchmark(spec.format(source("inline int f() { return 1; }")))
