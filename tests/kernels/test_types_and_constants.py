import ctypes

import numpy as np
import pytest
from llvmlite import ir

from cgray import kernels
from cgray.base.errors import UsageError

SCALARS = ["bool", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "bfloat16", "f4", "f8"]
MEMBERS = [("a", "i1"), ("b", "f8", (2, 3)), ("c", [("d", "bfloat16"), ("e", "c8")]), ("f", "?")]
DTYPES = [*map(np.dtype, [*SCALARS, "c8", "c16", MEMBERS]), np.dtype(MEMBERS, align=True)]
I64 = ir.IntType(64)


def export(module, name, constant):
    ir.GlobalVariable(module, constant.type, name).initializer = constant


def read(library, name, like):
    data = (ctypes.c_char * like.nbytes).in_dll(library, name)
    return np.frombuffer(data, like.dtype).reshape(like.shape)


def leaves(array):
    if array.dtype.names is None:
        return [array.tobytes()]
    return [leaf for name in array.dtype.names for leaf in leaves(array[name])]


def test_constants_hold_any_bits():
    random, module, arrays = np.random.default_rng(0), ir.Module(), []
    for dtype in DTYPES:
        for shape in [(), (700,), (2, 3, 4)]:
            data = random.bytes(int(np.prod(shape)) * dtype.itemsize)
            arrays.append(np.frombuffer(data, dtype).reshape(shape))
    edges = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-45, 6e-8]
    arrays += [np.array(edges, dtype) for dtype in ("f2", "bfloat16", "f4", "f8", "c8")]
    arrays += [np.uint32([0x7F800001, 0xFFC12345]).view("f4"), np.arange(6).reshape(2, 3).T]
    for index, array in enumerate(arrays):
        export(module, f"c{index}", kernels.array_constant(array))
    export(module, "empty", kernels.array_constant(np.zeros((2, 0))))
    library = kernels.load_module(module)
    for index, array in enumerate(arrays):
        assert leaves(read(library, f"c{index}", array)) == leaves(array), array.dtype


def test_types_are_as_large_as_numpys(function):
    f = function(1)
    for index, dtype in enumerate(DTYPES):
        kind = kernels.ir_type(dtype, (3, 5))
        end = f.builder.gep(ir.PointerType()(None), [I64(1)], source_etype=kind)
        f.store(f.builder.ptrtoint(end, I64), 0, "i8", index)
    sizes = np.zeros(len(DTYPES), "i8")
    f.compile()(sizes)
    assert sizes.tolist() == [15 * dtype.itemsize for dtype in DTYPES]
    assert sizes.tolist() == [kernels.byte_size(dtype, (3, 5), "e-i64:64") for dtype in DTYPES]


def test_sizes_depend_on_the_layout_but_bits_do_not():
    pair = np.dtype("i1,i8", align=True)
    assert kernels.byte_size(pair, 2, "e-i64:64") == 32
    assert kernels.byte_size(pair, 2, "e-i64:32") == 24
    assert kernels.size_in_bits(kernels.ir_type(pair, 2)) == 144
    assert kernels.size_in_bits(ir.VectorType(ir.IntType(1), 4)) == 4
    for dtype in DTYPES[:-1]:
        assert kernels.size_in_bits(kernels.ir_type(dtype, (2, 3))) == 48 * dtype.itemsize


@pytest.mark.parametrize("dtype", ["f2", "bfloat16"])
def test_small_floats_add_and_round_as_in_numpy(elementwise, dtype):
    random = np.random.default_rng(1)
    a, b = (np.frombuffer(random.bytes(4000), dtype) for _ in range(2))
    kind = kernels.ir_type(dtype)
    (seen,) = elementwise(lambda x, p, q: [x.fadd(x.fadd(p, q), kind(1.5))], [a, b], [dtype])
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(seen.astype("f4"), (a + b + a.dtype.type(1.5)).astype("f4"))


def test_a_double_is_rounded_to_bfloat_once(elementwise):
    tie = 1 + 2.0**-8
    values = np.array([tie, tie + 2.0**-40, -tie - 2.0**-40, tie + 2.0**-7 - 2.0**-40, 1e300, -0.0])
    kind = kernels.ir_type("bfloat16")
    (seen,) = elementwise(lambda builder, x: [builder.fptrunc(x, kind)], [values], ["bfloat16"])
    assert seen.view("u2").tolist() == [0x3F80, 0x3F81, 0xBF81, 0x3F81, 0x7F80, 0x8000]


def test_a_shape_constant_is_decoded_at_run_time(function):
    f, cases = function(1), [(dtype, (2, 0, 7)[: i % 4]) for i, dtype in enumerate(DTYPES)]
    for index, case in enumerate(cases):
        f.store(f.builder.ptrtoint(kernels.shape_constant(f.module, *case), I64), 0, "i8", index)
    addresses = np.zeros(len(cases), "i8")
    f.compile()(addresses)
    assert [kernels.decode_shape(ctypes.string_at(x)) for x in addresses.tolist()] == cases


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kernels.ir_type("U3"), "no LLVM type"),
        (lambda: kernels.ir_type("float33"), "not a numpy dtype"),
        (lambda: kernels.ir_type(">f4"), "byte order"),
        (lambda: kernels.ir_type("f4", (2, -1)), "negative"),
        (lambda: kernels.ir_type("f4", (1,) * 65), "at most 64"),
        (lambda: kernels.ir_type("f4", (1 << 40, 1 << 40)), "over 2"),
        (lambda: kernels.ir_type({"names": ["a"], "formats": ["i1"], "offsets": [3]}), "offsets"),
        (lambda: kernels.size_in_bits(ir.PointerType()), "no size"),
        (lambda: kernels.byte_size("f4", 1, "nonsense"), "not a data layout"),
        (lambda: kernels.array_constant(np.zeros(17 << 20, "i1")), "16 MiB"),
        (lambda: kernels.decode_shape(b'{"dtype":"float32"}'), "not a shape constant"),
        (lambda: kernels.decode_shape(b"[" * 100_000), "not a shape constant"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(UsageError, match=message):
        call()
