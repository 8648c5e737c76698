"""Arithmetic on one dtype, so that a built-in kernel is written once for them all."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from cgray.kernels._constants import array_constant
from cgray.kernels._memory import element_pointer
from cgray.kernels._types import BFLOAT16, ir_type


def working_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype to compute in. 16-bit floats are widened, as their sums lose too many digits."""
    return np.dtype(np.float32) if dtype in (np.float16, BFLOAT16) else dtype


class Numbers:
    """Emits loads, stores and arithmetic for one dtype. Integers wrap, as in numpy."""

    def __init__(self, builder: ir.IRBuilder, dtype: np.dtype[Any]) -> None:
        self._builder, self._dtype = builder, dtype
        self.type = ir_type(working_dtype(dtype))

    def constant(self, value: float) -> ir.Constant:
        return array_constant(np.array(value, working_dtype(self._dtype)))

    def load(self, buffer: ir.Value, index: Sequence[ir.Value], shape: Sequence[int]) -> ir.Value:
        pointer = element_pointer(self._builder, buffer, self._dtype, index, shape)
        # llvmlite skips a cast to the type that a value already has.
        return self._builder.fpext(self._builder.load(pointer), self.type)

    def store(
        self, value: ir.Value, buffer: ir.Value, index: Sequence[ir.Value], shape: Sequence[int]
    ) -> None:
        pointer = element_pointer(self._builder, buffer, self._dtype, index, shape)
        self._builder.store(self._builder.fptrunc(value, ir_type(self._dtype)), pointer)

    def add(self, a: ir.Value, b: ir.Value) -> ir.Value:
        if self._dtype.kind == "c":
            return self._complex(*map(self._builder.fadd, self._parts(a), self._parts(b)))
        return (self._builder.add if self._dtype.kind in "iu" else self._builder.fadd)(a, b)

    def subtract(self, a: ir.Value, b: ir.Value) -> ir.Value:
        if self._dtype.kind == "c":
            return self._complex(*map(self._builder.fsub, self._parts(a), self._parts(b)))
        return (self._builder.sub if self._dtype.kind in "iu" else self._builder.fsub)(a, b)

    def multiply(self, a: ir.Value, b: ir.Value) -> ir.Value:
        builder = self._builder
        if self._dtype.kind != "c":
            return (builder.mul if self._dtype.kind in "iu" else builder.fmul)(a, b)
        (p, q), (r, s) = self._parts(a), self._parts(b)
        real = builder.fsub(builder.fmul(p, r), builder.fmul(q, s))
        return self._complex(real, builder.fadd(builder.fmul(p, s), builder.fmul(q, r)))

    def _parts(self, value: ir.Value) -> list[ir.Value]:
        return [self._builder.extract_value(value, index) for index in (0, 1)]

    def _complex(self, real: ir.Value, imaginary: ir.Value) -> ir.Value:
        half_made = self._builder.insert_value(self.constant(0), real, 0)
        return self._builder.insert_value(half_made, imaginary, 1)
