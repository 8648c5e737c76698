"""The built-in kernels at any shape and dtype, with example inputs and tolerances."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike, NDArray

from cgray.base.errors import UsageError, unknown
from cgray.kernels import _emitters, _references
from cgray.kernels._emitters import DType, Sizes
from cgray.kernels._functions import cpu_function
from cgray.kernels._kernel import Kernel, require_room
from cgray.kernels._numbers import working_dtype
from cgray.kernels._types import Shape, as_dtype, as_shape

MAX_MULTIPLICATIONS = 1 << 28

_FLOATS = ("float32", "float64", "float16", "bfloat16")
_INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
_NUMBERS = (*_FLOATS, *_INTEGERS, "complex64", "complex128")


class _Family(NamedTuple):
    emit: Callable[[ir.IRBuilder, Sizes, DType], None]
    reference: Callable[..., Any]
    shape: Sizes
    any_rank: bool
    dtypes: tuple[str, ...]
    """The dtypes that the kernel takes. The first is the default."""


_FAMILIES = {
    "matmul": _Family(_emitters.matmul, _references.matmul, (64, 64, 64), False, _NUMBERS),
    "reduction": _Family(_emitters.reduction, _references.reduction, (64, 1024), True, _NUMBERS),
    "softmax": _Family(_emitters.softmax, _references.softmax, (64, 256), True, _FLOATS),
    "stencil": _Family(_emitters.stencil, _references.stencil, (128, 128), False, _NUMBERS),
    "transpose": _Family(_emitters.transpose, np.transpose, (96, 160), False, (*_NUMBERS, "bool")),
    "random": _Family(
        _emitters.random,
        _references.random,
        (16384,),
        True,
        ("uint32", "uint64", "int32", "int64", "float32", "float64"),
    ),
}


def builtin_kernel(name: str, shape: Shape | None = None, dtype: DTypeLike | None = None) -> Kernel:
    """The kernel of `benchmark=kernels/NAME:SHAPE:DTYPE`."""
    sizes, kind = parameters(name, shape, dtype)
    family = _FAMILIES[name]
    inputs = _inputs(name, sizes, kind)
    # The symbol holds the parameters, so that a winner for other ones can't be loaded.
    words = [name, "x".join(map(str, sizes)), kind.name]
    module = ir.Module("_".join(words))
    builder = cpu_function(module, module.name, [ir.PointerType()] * (len(inputs) + 1))
    for buffer in builder.function.args:
        buffer.add_attribute("noalias")
    family.emit(builder, sizes, kind)
    builder.ret_void()
    reference = family.reference
    if name == "random":
        reference = functools.partial(reference, shape=sizes, dtype=kind)
    rtol, atol = _tolerances(name, sizes, kind)
    full_name = benchmark_name(name, sizes, kind)
    return Kernel(module, module.name, inputs, reference, rtol=rtol, atol=atol, name=full_name)


def parameters(name: str, shape: Shape | None, dtype: DTypeLike | None) -> tuple[Sizes, DType]:
    """Check a kernel's shape and dtype, and return them with the defaults filled in."""
    if (family := _FAMILIES.get(name)) is None:
        raise unknown("kernel", name, _FAMILIES, f"There are {', '.join(_FAMILIES)}.")
    sizes = family.shape if shape is None else as_shape(shape)
    kind = as_dtype(family.dtypes[0] if dtype is None else dtype)
    if kind.name not in family.dtypes or not kind.isnative:
        raise UsageError(f"{name} does not take {kind}. Use one of {', '.join(family.dtypes)}.")
    if not sizes or 0 in sizes or not (family.any_rank or len(sizes) == len(family.shape)):
        count = "one or more" if family.any_rank else len(family.shape)
        raise UsageError(f"The shape of {name} is {count} positive sizes, unlike {sizes}.")
    cells = math.prod(sizes)
    if name == "matmul":
        if cells > MAX_MULTIPLICATIONS:
            raise UsageError(f"The product of matmul's sizes is limited to 2**28, unlike {sizes}.")
        cells = sum(cells // size for size in sizes)
    elif name != "random":
        cells += cells // sizes[-1] if name == "reduction" else cells
    require_room(cells * kind.itemsize)
    return sizes, kind


def benchmark_name(name: str, sizes: Sizes, dtype: DType) -> str:
    family, words = _FAMILIES[name], [f"kernels/{name}"]
    words += ["x".join(map(str, sizes))] * (sizes != family.shape)
    return ":".join(words + [dtype.name] * (dtype.name != family.dtypes[0]))


def _inputs(name: str, sizes: Sizes, dtype: DType) -> list[NDArray[Any]]:
    # Unlike a Generator's, a RandomState's numbers are the same in every version of numpy.
    random = np.random.RandomState(0)
    if name == "random":
        # A counter that is about to carry into its upper half.
        return [np.array(value, np.uint64) for value in (0x0123456789ABCDEF, (1 << 32) - 2)]
    shapes = [sizes[:2], sizes[1:]] if name == "matmul" else [sizes]
    return [_example(random, shape, dtype, 8 if name == "softmax" else 1) for shape in shapes]


def _example(random: np.random.RandomState, shape: Sizes, dtype: DType, scale: int) -> NDArray[Any]:
    if dtype.kind in "iu":
        return np.frombuffer(random.bytes(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)
    values = random.uniform(-scale, scale, shape)
    if dtype.kind == "c":
        return (values + 1j * random.uniform(-scale, scale, shape)).astype(dtype)
    return values > 0 if dtype.kind == "b" else values.astype(dtype)


def _tolerances(name: str, sizes: Sizes, dtype: DType) -> tuple[float, float]:
    """`rtol` and `atol`, which allow one rounding of the result and one for each summed term."""
    if dtype.kind in "iu" or name in ("transpose", "random"):
        return 0.0, 0.0
    stored = ml_dtypes.finfo(dtype)
    terms = {"matmul": sizes[1:2], "stencil": (4,)}.get(name, sizes)[-1]
    drift = 2 * (terms + 4) * float(np.finfo(working_dtype(dtype)).eps)
    if name == "softmax":
        return float(stored.eps) + drift, float(stored.smallest_subnormal)
    return float(stored.eps), drift
