"""numpy's dtypes and shapes as LLVM's types."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

from cgray.base.errors import UsageError

Shape = int | Sequence[int]

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
MAX_NESTING = 64
MAX_BYTES = 1 << 60

I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)


class BFloatType(ir.Type):
    """LLVM's `bfloat`, which llvmlite lacks."""

    null = "0.0"
    intrinsic_name = "bf16"

    def _to_string(self) -> str:
        return "bfloat"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BFloatType)

    def __hash__(self) -> int:
        return hash(BFloatType)

    def format_constant(self, value: float) -> str:
        return f"0xR{np.array(value, BFLOAT16).view(np.uint16).item():04X}"


_FLOATS = {
    "float16": ir.HalfType(),
    "bfloat16": BFloatType(),
    "float32": ir.FloatType(),
    "float64": ir.DoubleType(),
}
_FLOAT_BITS = {kind: 8 * np.dtype(name).itemsize for name, kind in _FLOATS.items()}


def as_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        return np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        raise UsageError(f"{dtype!r} is not a numpy dtype.") from None


def as_shape(shape: Shape) -> tuple[int, ...]:
    sizes = tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
    if any(size < 0 for size in sizes):
        raise UsageError(f"The shape {sizes} has a negative size.")
    if len(sizes) > MAX_NESTING:
        raise UsageError(f"A shape has at most {MAX_NESTING} dimensions, not {len(sizes)}.")
    return sizes


def is_float(kind: ir.Type) -> bool:
    """Whether a type is a float, or a vector of them."""
    return (kind.element if isinstance(kind, ir.VectorType) else kind) in _FLOAT_BITS


def ir_type(dtype: DTypeLike, shape: Shape = ()) -> ir.Type:
    """The type of a C-ordered array as it lies in memory. A structured dtype is a tuple."""
    dtype, shape = as_dtype(dtype), as_shape(shape)
    if dtype.itemsize * math.prod(shape) > MAX_BYTES:
        raise UsageError(f"An array of {dtype} with shape {shape} is over 2**60 bytes.")
    return _array(dtype, shape, 0)


def _array(dtype: np.dtype[Any], shape: tuple[int, ...], depth: int) -> ir.Type:
    shape = (*shape, *dtype.shape)
    if (depth := depth + len(shape)) > MAX_NESTING:
        raise UsageError(f"Dimensions and tuples nest at most {MAX_NESTING} deep.")
    dtype = dtype.base
    if dtype.shape:
        kind = _array(dtype, (), depth)
    else:
        kind = _scalar(dtype) if dtype.names is None else _tuple(dtype, depth + 1)
    for size in reversed(shape):
        kind = ir.ArrayType(kind, size)
    return kind


def _scalar(dtype: np.dtype[Any]) -> ir.Type:
    if not dtype.isnative:
        raise UsageError(f"{dtype.str} has a foreign byte order. Convert it with `astype`.")
    if dtype.kind in "biu":
        return ir.IntType(8 * dtype.itemsize)
    if dtype.name in _FLOATS:
        return _FLOATS[dtype.name]
    if dtype.name in ("complex64", "complex128"):
        return ir.LiteralStructType([_FLOATS[f"float{4 * dtype.itemsize}"]] * 2)
    raise UsageError(
        f"{dtype} has no LLVM type. Use bool, an integer, float16, bfloat16, float32, float64, "
        "complex64 or complex128."
    )


def _tuple(dtype: np.dtype[Any], depth: int) -> ir.Type:
    fields = [(name, dtype[name]) for name in dtype.names or ()]
    members = [_array(member, (), depth) for _, member in fields]
    aligned = dtype.isalignedstruct
    if np.dtype(fields, align=aligned) != dtype:
        raise UsageError(f"{dtype} has offsets of its own. Use a packed dtype, or `align=True`.")
    return ir.LiteralStructType(members, packed=not aligned)


def size_in_bits(kind: ir.Type) -> int:
    """The bits that hold a type's value, without padding."""
    if isinstance(kind, ir.IntType):
        return kind.width
    if isinstance(kind, ir.ArrayType | ir.VectorType):
        return kind.count * size_in_bits(kind.element)
    if isinstance(kind, ir.BaseStructType) and not kind.is_opaque:
        return sum(map(size_in_bits, kind.elements))
    if kind in _FLOAT_BITS:
        return _FLOAT_BITS[kind]
    raise UsageError(f"{kind} has no size of its own, apart from a data layout.")


def byte_size(dtype: DTypeLike, shape: Shape, data_layout: str) -> int:
    """The bytes that an array takes under one of LLVM's data layouts, padding included."""
    from llvmlite import binding

    try:
        # The parser reports a bad layout, where `create_target_data` would end the process.
        binding.parse_assembly(f'target datalayout = "{data_layout}"').close()
    except RuntimeError as error:
        reason = str(error).partition("error: ")[2].partition("\n")[0]
        raise UsageError(f"{data_layout!r} is not a data layout: {reason}") from None
    return ir_type(dtype, shape).get_abi_size(binding.create_target_data(data_layout))
