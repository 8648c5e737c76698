import itertools
import operator

import numpy as np
import pytest
from llvmlite import ir

from cgray import kernels
from cgray.base.errors import UsageError

FLOATS = [0.0, -0.0, 1.5, -2.0, np.inf, -np.inf, np.nan]
OPERATORS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
I32 = ir.IntType(32)


def pairs(values, dtype):
    return list(np.array(list(itertools.product(values, repeat=2)), dtype).T.copy())


def integers(dtype):
    info = np.iinfo(dtype)
    drawn = np.random.default_rng(0).integers(info.min, info.max, 12, dtype).tolist()
    return [info.min, info.min + 1, 0, 1, info.bits, info.max // 2 + 1, info.max, *drawn]


def spelt(array):
    """So that NaN equals NaN, and the zeros differ."""
    return [str(float(x)) for x in array]


@pytest.mark.parametrize("optimise", [False, True])
@pytest.mark.parametrize("dtype", ["f2", "bfloat16", "f4", "f8"])
def test_min_and_max(elementwise, dtype, optimise):
    def emit(builder, a, b):
        helpers = itertools.product([False, True], [kernels.float_min, kernels.float_max])
        return [helper(builder, a, b, fast=fast) for fast, helper in helpers]

    def exact(choose, x, y):
        return np.nan if x != x or y != y else choose(x, y, key=lambda z: (z, not np.signbit(z)))

    arrays = pairs(FLOATS, dtype)
    low, high, fast_low, fast_high = elementwise(emit, arrays, [dtype] * 4, optimise)
    a, b = (array.astype("f8") for array in arrays)
    assert spelt(low) == spelt(exact(min, x, y) for x, y in zip(a, b, strict=True))
    assert spelt(high) == spelt(exact(max, x, y) for x, y in zip(a, b, strict=True))
    assert spelt(fast_low) == spelt(np.where(a < b, a, b))
    assert spelt(fast_high) == spelt(np.where(a > b, a, b))


@pytest.mark.parametrize("dtype", ["f4", "bfloat16", "i1", "u8"])
def test_comparisons_give_numpys_bools(elementwise, dtype):
    a, b = pairs(integers(dtype) if dtype[0] in "iu" else FLOATS, dtype)

    def emit(builder, x, y):
        return [kernels.compare(builder, op, x, y, signed=dtype[0] != "u") for op in OPERATORS]

    results = elementwise(emit, [a, b], ["?"] * 6)
    with np.errstate(invalid="ignore"):
        expected = [getattr(operator, name)(a, b) for name in OPERATORS.values()]
    assert [x.tobytes() for x in results] == [x.tobytes() for x in expected]


@pytest.mark.parametrize("dtype", ["u1", "u4", "u8"])
def test_rotation_by_any_amount(elementwise, dtype):
    def emit(builder, x, bits):
        return [kernels.rotate_right(builder, x, amount) for amount in (bits, 0, -3, 1000)]

    def rotate(x, bits):
        width = np.iinfo(dtype).bits
        return (x | x << width) >> bits % width & (1 << width) - 1

    a, b = pairs(integers(dtype), dtype)
    variable, *fixed = elementwise(emit, [a, b], [dtype] * 4)
    assert variable.tolist() == list(map(rotate, a.tolist(), b.tolist()))
    for seen, bits in zip(fixed, (0, -3, 1000), strict=True):
        assert seen.tolist() == [rotate(x, bits) for x in a.tolist()]


def test_wide_products_and_halves(elementwise):
    a, b = pairs(integers("u4"), "u4")
    products = a.astype("u8") * b
    halves = [(products % 2**32).tolist(), (products // 2**32).tolist()]
    assert [
        x.tolist() for x in elementwise(kernels.multiply_low_high, [a, b], ["u4"] * 2)
    ] == halves
    assert [x.tolist() for x in elementwise(kernels.split_i64, [products], ["u4"] * 2)] == halves


def test_intrinsics_are_overloaded_on_scalars(elementwise):
    def emit(builder, x):
        clamp = {"overloads": [I32, x.type], "result": I32}
        return [
            kernels.call_intrinsic(builder, "llvm.sqrt", [x]),
            kernels.call_intrinsic(builder, "sqrt", [builder.fptrunc(x, ir.FloatType())]),
            kernels.call_intrinsic(builder, "fptosi.sat", [x], **clamp),
        ]

    values = np.array(FLOATS)
    double, single, whole = elementwise(emit, [values], ["f8", "f4", "i4"])
    with np.errstate(invalid="ignore"):
        assert spelt(double) == spelt(np.sqrt(values))
        assert spelt(single) == spelt(np.sqrt(values.astype("f4")))
    assert whole.tolist() == [0, 0, 1, -2, 2**31 - 1, -(2**31), 0]


def test_intrinsics_are_overloaded_on_vectors_and_pointers(function):
    f = function(2)
    builder, vector = f.builder, ir.VectorType(ir.FloatType(), 4)
    a = builder.load(f.args[0], typ=vector, align=4)
    args = [f.args[1], ir.IntType(8)(9), I32(6), ir.IntType(1)(0)]
    kernels.call_intrinsic(
        builder, "memset", args, overloads=[ir.PointerType(), I32], result=ir.VoidType()
    )
    builder.store(kernels.compare(builder, "!=", a, a), f.args[1], align=1)
    builder.store(kernels.float_max(builder, a, vector(1.0)), f.args[0], align=4)
    values, flags = np.float32([0, 2, np.nan, -np.inf]), np.zeros(7, "u1")
    f.compile()(values, flags)
    assert spelt(values) == ["1.0", "2.0", "nan", "1.0"]
    assert flags.tolist() == [0, 0, 1, 0, 9, 9, 0]


def test_wrong_widths_are_refused(function):
    builder = function(0).builder
    with pytest.raises(UsageError, match="takes an i64"):
        kernels.split_i64(builder, I32(1))
    with pytest.raises(UsageError, match="two i32s"):
        kernels.multiply_low_high(builder, I32(1), ir.IntType(64)(1))
