import dataclasses

import numpy as np
import pytest
from llvmlite import ir

from cgray import kernels
from cgray.base.errors import BenchmarkInitError, UsageError
from cgray.checks.run import Reference
from cgray.datasets import Datasets
from cgray.kernels._builtin import _FAMILIES
from cgray.llvm.module import Module
from search.cli.validate import main as validate
from search.results import load
from search.sweep import sweep

QUICK = {"evaluations": 12, "workers": 0, "progress": False}
VALUES = np.float32([0, -0.0, 1.5, -3, np.inf, np.nan, 1e-3])


def doubling(function, dtype="f4", count=7, flaw=None):
    f = function(2)
    with kernels.counted_loop(f.builder, count) as i:
        value = f.load(0, dtype, i)
        f.store((f.builder.add if dtype[0] == "i" else f.builder.fadd)(value, value), 1, dtype, i)
    if flaw:
        flaw(f)
    f.builder.ret_void()
    return f.module


@pytest.mark.parametrize(
    "member",
    [
        "matmul:5x7x3:complex64",
        "reduction:2x3x50:int8",
        "softmax:3x33:bfloat16",
        "stencil:1x9:float16",
        "transpose:3x5:bool",
        "random:7:float64",
    ],
)
def test_each_builtin_passes_its_harness_once_optimised(member):
    benchmark = Datasets().benchmark(f"kernels/{member}")
    assert benchmark.name == f"kernels/{member}"
    once = dataclasses.replace(benchmark.execution, args=())
    reference = Reference(dataclasses.replace(benchmark, execution=once))
    with Module(benchmark.bitcode) as module:
        assert len(module.exported_symbols()) == 1
        module.run(benchmark.pipelines["O3"], benchmark.target)
        found = reference.check(benchmark.to_object(module.bitcode()))
    assert (found.outcome, found.note) == ("passed", "")


@pytest.mark.parametrize("name", _FAMILIES)
def test_builtins_match_numpy_at_random_shapes(name):
    family, random = _FAMILIES[name], np.random.default_rng(0)
    # Those that share their arithmetic share out the dtypes.
    first = {"matmul": 0, "reduction": 1, "stencil": 2, "transpose": 2}.get(name)
    for dtype in family.dtypes if first is None else family.dtypes[first::3]:
        kernel = kernels.builtin_kernel(
            name, random.integers(1, 20, len(family.shape)).tolist(), dtype
        )
        seen, (expected,) = kernel.load()(*kernel.inputs), kernel.expected
        assert (seen.dtype, seen.shape) == (expected.dtype, expected.shape)
        if seen.dtype.kind in "biu":
            np.testing.assert_array_equal(seen, expected)
        else:
            pair = seen.astype("c16"), expected.astype("c16")
            np.testing.assert_allclose(*pair, kernel._rtol, kernel._atol, err_msg=kernel.name)


def test_the_generator_is_philox_and_any_part_can_be_made_alone():
    generate = kernels.builtin_kernel("random", 8).load()
    numbers = generate(np.uint64(0), np.uint64(0))
    # Philox4x32-10's published answer for a zero key and counter.
    assert numbers[:4].tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    assert generate(np.uint64(0), np.uint64(1))[:4].tolist() == numbers[4:].tolist()


def test_softmax_takes_huge_infinite_and_missing_values():
    rows = np.float32([[1000, 1000], [-np.inf, 0], [np.nan, 0]])
    seen = kernels.builtin_kernel("softmax", rows.shape).load()(rows)
    np.testing.assert_array_equal(seen, [[0.5, 0.5], [0, 1], [np.nan, np.nan]])


def test_a_users_kernel_is_tuned_validated_and_called(function, tmp_path):
    kernel = kernels.Kernel(doubling(function), "f", [VALUES], lambda x: x * 2)
    out = sweep(kernel.benchmark(), "random", objective="size", out=tmp_path / "run", **QUICK)
    (row,) = load(out).results.itertuples()
    assert (row.benchmark, row.validation) == ("kernel/f", "passed")
    assert row.best_cost <= row.baseline_cost < 200  # The harness takes thousands.
    assert validate([str(out)]) == 0
    strided = np.arange(14, dtype="f4")[::-2]
    for file in (row.object_file, row.best_file):
        assert kernel.load(out / file)(strided).tolist() == (2 * strided).tolist()
    with pytest.raises(UsageError, match=r"takes float32\[7\], not float64\[7\]"):
        kernel.load(out / row.object_file)(np.zeros(7))
    with pytest.raises(UsageError, match="another kernel"):
        kernels.builtin_kernel("stencil").load(out / row.object_file)


def test_a_builtin_is_searched_by_name_for_speed(tmp_path):
    settings = QUICK | {"evaluations": 3, "objective": "runtime", "out": tmp_path / "run"}
    out = sweep("kernels/matmul:8x4x2:float64", "random", **settings)
    (row,) = load(out).results.itertuples()
    assert row.validation == "passed"
    a, b = np.arange(32.0).reshape(8, 4), np.arange(8.0).reshape(2, 4).T
    tuned = kernels.builtin_kernel("matmul", (8, 4, 2), "f8").load(out / row.object_file)
    assert tuned(a, b).tolist() == (a @ b).tolist()


def test_a_candidate_that_strays_from_the_reference_is_a_miscompile(function):
    benchmark = kernels.Kernel(doubling(function), "f", [VALUES], lambda x: x * 2).benchmark()
    with Module(benchmark.bitcode) as module:
        wrong = module.text().replace("fadd", "fmul").encode()
    assert Reference(benchmark).check(benchmark.to_object(wrong)).outcome == "miscompile"


@pytest.mark.parametrize(
    ("dtype", "count", "flaw", "reference", "message"),
    [
        ("f4", 7, None, lambda x: x * 2.001, r"value 2 of output 0 is 3, not 3\.00"),
        ("f2", 7, None, lambda x: np.nan_to_num(x * 2, posinf=np.inf), "value 5 .* is nan, not 0"),
        ("i4", 6, None, lambda x: x * 2, "value 6 of output 0 is 0xa5a5a5a5, not 0xc"),
        ("i4", 8, None, lambda x: x * 2, "writes outside output 0"),
        ("i4", 7, lambda f: f.store(ir.IntType(32)(9), 0, "i4"), lambda x: x * 2, "to input 0"),
    ],
)
def test_a_wrong_kernel_is_refused(function, dtype, count, flaw, reference, message):
    values = (np.arange(7) if dtype == "i4" else VALUES).astype(dtype)
    kernel = kernels.Kernel(doubling(function, dtype, count, flaw), "f", [values], reference)
    with pytest.raises(BenchmarkInitError, match=message):
        kernel.benchmark()


def test_a_kernel_may_have_several_outputs_and_its_own_tolerance(function):
    f = function(3)
    for buffer, half in enumerate(kernels.split_i64(f.builder, f.load(0, "i8")), 1):
        f.store(f.builder.uitofp(half, ir.DoubleType()), buffer, "f8")
    f.builder.ret_void()
    kernel = kernels.Kernel(f.module, "f", [2**32 + 5], lambda x: (x % 2**32 + 0.25, 1.0), atol=0.3)
    assert kernel.benchmark().execution.harness
    assert kernel.load()(3 << 32) == (0, 3)


def test_mistakes_in_a_kernel_are_named(function):
    module = doubling(function)
    for args, message in [
        (("g", [VALUES], abs), "Unknown function 'g'"),
        (("f", [VALUES, VALUES], np.add), r"must be void \(ptr, ptr, ptr\)"),
        (("f", VALUES, abs), "list of arrays"),
        (("f", [VALUES], lambda x: None), "object has no LLVM type"),
        (("f", [np.zeros(65 << 20, "i1")], abs), "64 MiB"),
    ]:
        with pytest.raises(UsageError, match=message):
            kernels.Kernel(module, *args)
    module.functions[0].blocks[-1].instructions.pop()
    with pytest.raises(BenchmarkInitError, match="Could not load kernel/f"):
        kernels.Kernel(module, "f", [VALUES], abs).benchmark()


def test_the_dataset_lists_every_kernel():
    dataset = Datasets()["kernels"]
    assert list(dataset.benchmark_uris()) == [f"benchmark://kernels/{x}" for x in _FAMILIES]
    assert dataset._source("matmul:64x64x64:f4").name == "kernels/matmul"


@pytest.mark.parametrize(
    ("member", "message"),
    [
        ("matmull", "Did you mean matmul"),
        ("matmul:4x4", "3 positive sizes"),
        ("reduction:0", "positive sizes"),
        ("matmul:float32:4x4x4", "NAME:SHAPE:DTYPE"),
        ("softmax:int32", "does not take int32"),
        ("matmul:flaot32", "not a numpy dtype"),
        ("matmul:1024x1024x1024", r"2\*\*28"),
        ("transpose:99999999x99999999", "64 MiB"),
    ],
)
def test_mistakes_in_a_name_are_named(member, message):
    with pytest.raises(UsageError, match=message):
        Datasets().benchmark(f"kernels/{member}")
