"""Pointers into buffers, the stack and a GPU's memories."""

from collections.abc import Sequence

from llvmlite import ir
from numpy.typing import DTypeLike

from cgray.base.errors import UsageError
from cgray.kernels._types import I64, Shape, as_dtype, as_shape, ir_type

_GPUS = ("nvptx", "amdgcn")
_GLOBAL, _SHARED = 1, 3


def element_pointer(
    builder: ir.IRBuilder,
    buffer: ir.Value,
    dtype: DTypeLike,
    index: ir.Value | int | Sequence[ir.Value | int],
    shape: Shape | None = None,
) -> ir.Value:
    """`&buffer[index]`. Give the `shape` of a C-ordered array to index several dimensions."""
    indices = list(index) if isinstance(index, Sequence) else [index]
    sizes = None if shape is None else as_shape(shape)
    if len(indices) != (rank := 1 if sizes is None else len(sizes)):
        raise UsageError(f"A buffer of {rank} dimensions can't take {len(indices)} indices.")
    for position, size in zip(indices, sizes or (), strict=False):
        if not isinstance(position, ir.Value) and not 0 <= position < size:
            raise UsageError(f"The index {position} is outside the shape {sizes}.")
    values = [each if isinstance(each, ir.Value) else I64(int(each)) for each in indices]
    row = ir_type(dtype, sizes[1:] if sizes else ())
    pointer = builder.gep(buffer, values or [I64(0)], inbounds=True, source_etype=row)
    # llvmlite gives the pointer the buffer's type, but `load` and `store` need the element's.
    pointer.type = ir_type(dtype).as_pointer(buffer.type.addrspace)
    return pointer


def entry_alloca(
    builder: ir.IRBuilder,
    kind: ir.Type,
    count: ir.Value | int | None = None,
    *,
    align: int | None = None,
    name: str = "",
) -> ir.AllocaInstr:
    """Stack space that is reserved once, even in a loop. The builder stays where it is."""
    if isinstance(count, ir.Instruction):
        raise UsageError("At a function's entry, a count must be a constant or an argument.")
    if isinstance(count, int) and count < 0:
        raise UsageError(f"An alloca can't have a count of {count}.")
    if align is not None:
        require_alignment(align)
    entry = builder.function.entry_basic_block
    top = ir.IRBuilder()
    top.position_at_start(entry)
    slot = top.alloca(kind, I64(count) if isinstance(count, int) else count, name)
    slot.align = align
    if builder.block is entry:
        builder._anchor += 1  # The builder's position is an index, which the alloca has shifted.
    return slot


def shared_tile(
    module: ir.Module, dtype: DTypeLike, shape: Shape, name: str = "tile"
) -> ir.GlobalVariable:
    """An uninitialised array that the threads of one GPU block share."""
    tile = ir.GlobalVariable(module, ir_type(dtype, shape), module.get_unique_name(name), _SHARED)
    tile.linkage, tile.align = "internal", as_dtype(dtype).alignment
    return tile


def global_address_space(module: ir.Module) -> int:
    """Where a kernel's buffers are on the module's target."""
    return _GLOBAL if module.triple.startswith(_GPUS) else 0


def require_alignment(align: int) -> None:
    if not 0 < align <= 1 << 32 or align & (align - 1):
        raise UsageError(f"An alignment is a power of two up to 2**32, unlike {align}.")
