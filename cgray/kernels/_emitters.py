"""The IR of the built-in kernels. It is plain loops, which leaves the optimising to the search."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir

from cgray.kernels._arithmetic import call_intrinsic, float_max, multiply_low_high, split_i64
from cgray.kernels._control import counted_loop, if_then
from cgray.kernels._memory import element_pointer, entry_alloca
from cgray.kernels._numbers import Numbers
from cgray.kernels._types import I32, I64, ir_type

Sizes = tuple[int, ...]
DType = np.dtype[Any]

# Philox4x32-10, from Salmon and others, "Parallel random numbers: as easy as 1, 2, 3" (2011).
PHILOX_ROUNDS = 10
PHILOX_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
PHILOX_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)


def matmul(builder: ir.IRBuilder, shape: Sizes, dtype: DType) -> None:
    (m, k, n), (a, b, out) = shape, builder.function.args
    numbers = Numbers(builder, dtype)
    with _grid(builder, m, n) as (row, column):

        def step(total: ir.Value, inner: ir.Value) -> ir.Value:
            x, y = numbers.load(a, [row, inner], (m, k)), numbers.load(b, [inner, column], (k, n))
            return numbers.add(total, numbers.multiply(x, y))

        numbers.store(_fold(builder, k, numbers.constant(0), step), out, [row, column], (m, n))


def reduction(builder: ir.IRBuilder, shape: Sizes, dtype: DType) -> None:
    (rows, columns), (values, out) = _as_matrix(shape), builder.function.args
    numbers = Numbers(builder, dtype)
    with counted_loop(builder, rows, name="row") as row:

        def step(total: ir.Value, column: ir.Value) -> ir.Value:
            return numbers.add(total, numbers.load(values, [row, column], (rows, columns)))

        numbers.store(_fold(builder, columns, numbers.constant(0), step), out, [row], [rows])


def softmax(builder: ir.IRBuilder, shape: Sizes, dtype: DType) -> None:
    rows, columns = shape = _as_matrix(shape)
    values, out = builder.function.args
    numbers = Numbers(builder, dtype)
    with counted_loop(builder, rows, name="row") as row:

        def larger(best: ir.Value, column: ir.Value) -> ir.Value:
            return float_max(builder, best, numbers.load(values, [row, column], shape))

        def weight(column: ir.Value) -> ir.Value:
            shifted = builder.fsub(numbers.load(values, [row, column], shape), peak)
            return call_intrinsic(builder, "exp", [shifted])

        peak = _fold(builder, columns, numbers.constant(-math.inf), larger)
        total = _fold(
            builder, columns, numbers.constant(0), lambda x, i: builder.fadd(x, weight(i))
        )
        with counted_loop(builder, columns, name="column") as column:
            numbers.store(builder.fdiv(weight(column), total), out, [row, column], shape)


def stencil(builder: ir.IRBuilder, shape: Sizes, dtype: DType) -> None:
    values, out = builder.function.args
    numbers = Numbers(builder, dtype)
    total = entry_alloca(builder, numbers.type, name="total")
    with _grid(builder, *shape) as here:
        centre = numbers.load(values, here, shape)
        builder.store(numbers.multiply(numbers.constant(4), centre), total)
        for axis, offset in ((0, -1), (0, 1), (1, -1), (1, 1)):
            near = list(here)
            near[axis] = builder.add(here[axis], I64(offset))
            # An unsigned comparison covers both edges at once.
            with if_then(builder, builder.icmp_unsigned("<", near[axis], I64(shape[axis]))):
                neighbour = numbers.load(values, near, shape)
                builder.store(numbers.subtract(builder.load(total), neighbour), total)
        numbers.store(builder.load(total), out, here, shape)


def transpose(builder: ir.IRBuilder, shape: Sizes, dtype: DType) -> None:
    values, out = builder.function.args
    bits = np.dtype(np.uint16) if dtype.itemsize == 2 else dtype  # A CPU may widen such a float.
    with _grid(builder, *shape) as here:
        value = builder.load(element_pointer(builder, values, bits, here, shape))
        builder.store(value, element_pointer(builder, out, bits, here[::-1], shape[::-1]))


def random(builder: ir.IRBuilder, shape: Sizes, dtype: DType) -> None:
    seed, first, out = builder.function.args
    count, lanes = math.prod(shape), 16 // dtype.itemsize
    key = split_i64(builder, builder.load(seed, typ=I64))
    with counted_loop(builder, math.ceil(count / lanes), name="block") as block:
        counter = split_i64(builder, builder.add(builder.load(first, typ=I64), block))
        words = _philox(builder, [*counter, I32(0), I32(0)], key)
        if lanes == 2:
            wide = [builder.zext(word, I64) for word in words]
            words = [builder.or_(wide[i], builder.shl(wide[i + 1], I64(32))) for i in (0, 2)]
        for lane, word in enumerate(words):
            index = builder.add(builder.mul(block, I64(lanes)), I64(lane))
            with if_then(builder, builder.icmp_unsigned("<", index, I64(count))):
                value = _unit_interval(builder, word, dtype) if dtype.kind == "f" else word
                builder.store(value, element_pointer(builder, out, dtype, index))


def _philox(builder: ir.IRBuilder, x: list[ir.Value], key: tuple[ir.Value, ...]) -> list[ir.Value]:
    for _ in range(PHILOX_ROUNDS):
        low0, high0 = multiply_low_high(builder, x[0], I32(PHILOX_MULTIPLIERS[0]))
        low2, high2 = multiply_low_high(builder, x[2], I32(PHILOX_MULTIPLIERS[1]))
        mixed0 = builder.xor(builder.xor(high2, x[1]), key[0])
        x = [mixed0, low2, builder.xor(builder.xor(high0, x[3]), key[1]), low0]
        key = tuple(map(builder.add, key, map(I32, PHILOX_KEY_STEPS)))
    return x


def _unit_interval(builder: ir.IRBuilder, word: ir.Value, dtype: DType) -> ir.Value:
    """As many of the top bits as the float holds exactly, scaled into [0, 1)."""
    digits, kind = np.finfo(dtype).nmant + 1, ir_type(dtype)
    top = builder.lshr(word, word.type(word.type.width - digits))
    return builder.fmul(builder.uitofp(top, kind), kind(2.0**-digits))


def _as_matrix(shape: Sizes) -> Sizes:
    return math.prod(shape[:-1]), shape[-1]


@contextlib.contextmanager
def _grid(builder: ir.IRBuilder, rows: int, columns: int) -> Iterator[list[ir.Value]]:
    with (
        counted_loop(builder, rows, name="row") as row,
        counted_loop(builder, columns, name="column") as column,
    ):
        yield [row, column]


def _fold(
    builder: ir.IRBuilder,
    count: int,
    initial: ir.Value,
    step: Callable[[ir.Value, ir.Value], ir.Value],
) -> ir.Value:
    slot = entry_alloca(builder, initial.type, name="total")
    builder.store(initial, slot)
    with counted_loop(builder, count, name="fold") as index:
        builder.store(step(builder.load(slot), index), slot)
    return builder.load(slot)
