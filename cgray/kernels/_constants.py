"""Arrays, and descriptions of their shapes, as constants."""

import json
import struct
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import ArrayLike, DTypeLike, NDArray

from cgray.base.errors import UsageError
from cgray.kernels._types import I8, Shape, as_dtype, as_shape, ir_type

MAX_CONSTANT_BYTES = 16 << 20


def array_constant(array: ArrayLike) -> ir.Constant:
    """A constant with exactly the array's bits, NaN payloads included."""
    array = np.asarray(array)
    kind = ir_type(array.dtype, array.shape)
    if array.nbytes > MAX_CONSTANT_BYTES:
        raise UsageError(
            f"A constant holds at most {MAX_CONSTANT_BYTES >> 20} MiB. Pass a larger array as an "
            "argument."
        )
    return ir.FormattedConstant(kind, _literal(array, kind))


def _literal(array: NDArray[Any], kind: ir.Type) -> str:
    if isinstance(kind, ir.ArrayType):
        if not array.size:
            return "zeroinitializer"
        rows = (_literal(array[index, ...], kind.element) for index in range(kind.count))
        return f"[{', '.join(f'{kind.element} {row}' for row in rows)}]"
    if isinstance(kind, ir.LiteralStructType):
        names = array.dtype.names
        parts = [array.real, array.imag] if names is None else [array[name] for name in names]
        pairs = zip(parts, kind.elements, strict=True)
        text = ", ".join(f"{member} {_literal(part, member)}" for part, member in pairs)
        return f"<{{{text}}}>" if kind.packed else f"{{{text}}}"
    if isinstance(kind, ir.IntType):
        return str(array.view(f"i{array.itemsize}").item())
    bits = array.view(f"u{array.itemsize}").item()
    if array.itemsize == 2:
        return f"0x{'H' if isinstance(kind, ir.HalfType) else 'R'}{bits:04X}"
    return f"0x{_widen(bits) if array.itemsize == 4 else bits:016X}"


def _widen(bits: int) -> int:
    """LLVM spells a float as the equal double. The CPU's conversion would change a NaN."""
    if bits >> 23 & 0xFF == 0xFF:
        return bits >> 31 << 63 | 0x7FF << 52 | (bits & 0x7FFFFF) << 29
    return int.from_bytes(struct.pack(">d", *struct.unpack(">f", bits.to_bytes(4))))


def text_constant(module: ir.Module, text: str, name: str) -> ir.GlobalVariable:
    data = bytearray(text.encode() + b"\0")
    variable = ir.GlobalVariable(module, ir.ArrayType(I8, len(data)), module.get_unique_name(name))
    variable.initializer = variable.value_type(data)
    variable.linkage, variable.global_constant, variable.unnamed_addr = "private", True, True
    return variable


def shape_constant(module: ir.Module, dtype: DTypeLike, shape: Shape = ()) -> ir.GlobalVariable:
    """A C string that describes an array, for generated code to pass to its runtime."""
    ir_type(dtype, shape)
    description = {"dtype": _describe(as_dtype(dtype)), "shape": as_shape(shape)}
    return text_constant(module, json.dumps(description, separators=(",", ":")), "shape")


def decode_shape(data: bytes) -> tuple[np.dtype[Any], tuple[int, ...]]:
    """The dtype and shape in the bytes of a `shape_constant`."""
    try:
        description = json.loads(data.removesuffix(b"\0"))
        return _restore(description["dtype"]), as_shape(description["shape"])
    except (ValueError, TypeError, KeyError, RecursionError):
        raise UsageError(f"{data[:60]!r} is not a shape constant.") from None


def _describe(dtype: np.dtype[Any]) -> object:
    # numpy's own `descr` forgets bfloat16 and alignment.
    if dtype.shape:
        return {"dtype": _describe(dtype.base), "shape": dtype.shape}
    if dtype.names is None:
        return dtype.name
    fields = [(name, _describe(dtype[name])) for name in dtype.names]
    return {"fields": fields, "aligned": dtype.isalignedstruct}


def _restore(description: Any) -> np.dtype[Any]:
    if isinstance(description, str):
        return as_dtype(description)
    if "shape" in description:
        return np.dtype((_restore(description["dtype"]), as_shape(description["shape"])))
    fields = [(name, _restore(member)) for name, member in description["fields"]]
    return np.dtype(fields, align=description["aligned"])
