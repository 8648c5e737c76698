"""Intrinsics, and the operations that take more than one instruction."""

from collections.abc import Sequence

from llvmlite import ir

from cgray.base.errors import UsageError
from cgray.kernels._types import I8, I32, I64, is_float


def call_intrinsic(
    builder: ir.IRBuilder,
    name: str,
    args: Sequence[ir.Value],
    *,
    overloads: Sequence[ir.Type] | None = None,
    result: ir.Type | None = None,
    flags: Sequence[str] = (),
) -> ir.Value:
    """Call `llvm.NAME`. Its result and its one overloaded type default to the first argument's."""
    types = [arg.type for arg in args]
    if result is None and not types:
        raise UsageError(f"{name} has no arguments, so give its `result` type.")
    suffixes = map(_mangle, types[:1] if overloads is None else overloads)
    full_name = ".".join(["llvm", name.removeprefix("llvm."), *suffixes])
    signature = ir.FunctionType(types[0] if result is None else result, types)
    function = builder.module.declare_intrinsic(full_name, fnty=signature)
    return builder.call(function, args, fastmath=flags)


def _mangle(kind: ir.Type) -> str:
    """A type's suffix in an intrinsic's name. llvmlite's is wrong for vectors and pointers."""
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{_mangle(kind.element)}"
    return f"p{kind.addrspace}" if kind.is_pointer else kind.intrinsic_name


def float_max(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, *, fast: bool = False) -> ir.Value:
    """The larger, or NaN if either is. 0.0 beats -0.0. `fast` is just `a if a > b else b`."""
    if fast:
        return builder.select(builder.fcmp_ordered(">", a, b), a, b)
    return call_intrinsic(builder, "maximum", [a, b])


def float_min(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, *, fast: bool = False) -> ir.Value:
    """The smaller, or NaN if either is. -0.0 beats 0.0. `fast` is just `a if a < b else b`."""
    if fast:
        return builder.select(builder.fcmp_ordered("<", a, b), a, b)
    return call_intrinsic(builder, "minimum", [a, b])


def compare(
    builder: ir.IRBuilder, operator: str, a: ir.Value, b: ir.Value, *, signed: bool = True
) -> ir.Value:
    """A comparison such as `<=` as an i8, which is how numpy stores a bool."""
    if is_float(a.type):
        emit = builder.fcmp_unordered if operator == "!=" else builder.fcmp_ordered
    else:
        emit = builder.icmp_signed if signed else builder.icmp_unsigned
    kind = ir.VectorType(I8, a.type.count) if isinstance(a.type, ir.VectorType) else I8
    return builder.zext(emit(operator, a, b), kind)


def rotate_right(builder: ir.IRBuilder, value: ir.Value, bits: ir.Value | int) -> ir.Value:
    """Rotate by any amount, modulo the width."""
    if not isinstance(bits, ir.Value):
        bits = value.type(int(bits) % getattr(value.type, "element", value.type).width)
    return call_intrinsic(builder, "fshr", [value, value, bits])


def multiply_low_high(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> tuple[ir.Value, ir.Value]:
    """The two halves of the unsigned product of two i32s."""
    if a.type != I32 or b.type != I32:
        raise UsageError(f"multiply_low_high takes two i32s, not {a.type} and {b.type}.")
    return split_i64(builder, builder.mul(builder.zext(a, I64), builder.zext(b, I64)))


def split_i64(builder: ir.IRBuilder, value: ir.Value) -> tuple[ir.Value, ir.Value]:
    """The low and the high half of an i64, as i32s."""
    if value.type != I64:
        raise UsageError(f"split_i64 takes an i64, not {value.type}.")
    return builder.trunc(value, I32), builder.trunc(builder.lshr(value, I64(32)), I32)
