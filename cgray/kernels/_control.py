"""Blocks, branches and loops. Unlike llvmlite's, these also work in the middle of a block."""

import contextlib
from collections.abc import Iterator
from contextlib import AbstractContextManager

from llvmlite import ir

from cgray.base.errors import UsageError
from cgray.kernels._names import forget_text, ir_name
from cgray.kernels._types import I64

_Arm = AbstractContextManager[None]


def block_before(block: ir.Block, name: str = "") -> ir.Block:
    """A new, empty block that is listed just before `block`."""
    return block.function.insert_basic_block(block.function.blocks.index(block), name)


def position_first(builder: ir.IRBuilder, block: ir.Block) -> None:
    """Move to the first place in a block where an instruction may go, after any phis."""
    builder.position_at_start(block)
    for instruction in block.instructions:
        if not isinstance(instruction, ir.PhiInstr | ir.LandingPadInstr):
            break
        builder.position_after(instruction)


def position_last(builder: ir.IRBuilder, block: ir.Block) -> None:
    """Move to the last place in a block where an instruction may go, before any terminator."""
    if block.is_terminated:
        builder.position_before(block.terminator)
    else:
        builder.position_at_end(block)


@contextlib.contextmanager
def if_then(builder: ir.IRBuilder, condition: ir.Value, name: str = "if") -> Iterator[None]:
    """Run the code in the `with` block only if an i1 is true."""
    after = _split(builder, ir_name(name, "after"))
    then = block_before(after, ir_name(name, "true"))
    builder.cbranch(condition, then, after)
    with _arm(builder, then, after):
        yield
    position_first(builder, after)


@contextlib.contextmanager
def if_else(
    builder: ir.IRBuilder, condition: ir.Value, name: str = "if"
) -> Iterator[tuple[_Arm, _Arm]]:
    """Gives `(then, otherwise)`, each for a `with` block. Either may go unused."""
    after = _split(builder, ir_name(name, "after"))
    blocks = [block_before(after, ir_name(name, arm)) for arm in ("true", "false")]
    builder.cbranch(condition, *blocks)
    yield _arm(builder, blocks[0], after), _arm(builder, blocks[1], after)
    for block in blocks:
        if not block.is_terminated:
            ir.IRBuilder(block).branch(after)
    position_first(builder, after)


@contextlib.contextmanager
def counted_loop(
    builder: ir.IRBuilder,
    stop: ir.Value | int,
    *,
    start: ir.Value | int = 0,
    step: ir.Value | int = 1,
    name: str = "loop",
) -> Iterator[ir.Value]:
    """`for index in range(start, stop, step)`, signed. A step that is a value must be positive."""
    kind = next((x.type for x in (stop, start, step) if isinstance(x, ir.Value)), I64)
    if step == 0:
        raise UsageError("A loop's step can't be zero.")
    down = not isinstance(step, ir.Value) and step < 0
    first, limit, stride = (_bound(each, kind) for each in (start, stop, step))
    after = _split(builder, ir_name(name, "after"))
    before = builder.block
    header, body = (block_before(after, ir_name(name, part)) for part in ("header", "body"))
    builder.branch(header)
    builder.position_at_end(header)
    index = builder.phi(kind, ir_name(name, "index"))
    index.add_incoming(first, before)
    builder.cbranch(builder.icmp_signed(">" if down else "<", index, limit), body, after)
    builder.position_at_end(body)
    yield index
    if not builder.block.is_terminated:
        following = builder.add(index, stride, flags=["nsw"])
        if step not in (1, -1):
            # A longer step could overflow on its way past the limit.
            left = builder.sub(index, limit) if down else builder.sub(limit, index)
            fits = builder.icmp_unsigned(">", left, builder.neg(stride) if down else stride)
            following = builder.select(fits, following, limit)
        index.add_incoming(following, builder.block)
        forget_text(index)
        builder.branch(header)
    position_first(builder, after)


def return_block(function: ir.Function, value: ir.Value | None = None) -> ir.Block:
    """A new block that only returns."""
    given, wanted = ir.VoidType() if value is None else value.type, function.ftype.return_type
    if given != wanted:
        raise UsageError(f"{function.name} returns {wanted}, not {given}.")
    builder = ir.IRBuilder(function.append_basic_block("return"))
    if value is None:
        builder.ret_void()
    else:
        builder.ret(value)
    return builder.block


def return_if(builder: ir.IRBuilder, condition: ir.Value, value: ir.Value | None = None) -> None:
    """Return early if an i1 is true, and otherwise carry on."""
    leave = return_block(builder.function, value)
    after = _split(builder, "continue")
    builder.cbranch(condition, leave, after)
    position_first(builder, after)


def _bound(value: ir.Value | int, kind: ir.IntType) -> ir.Value:
    if not isinstance(value, ir.Value):
        if not -(half := 1 << kind.width - 1) <= value < half:
            raise UsageError(f"{value} does not fit the loop's signed {kind} index.")
        return kind(int(value))
    if value.type != kind:
        raise UsageError(f"A loop's bounds and step need one type, not {kind} and {value.type}.")
    return value


@contextlib.contextmanager
def _arm(builder: ir.IRBuilder, block: ir.Block, after: ir.Block) -> Iterator[None]:
    builder.position_at_end(block)
    yield
    if not builder.block.is_terminated:
        builder.branch(after)


def _split(builder: ir.IRBuilder, name: str) -> ir.Block:
    """Move what follows the insert point to a new block, leaving this one open."""
    head, function = builder.block, builder.function
    moved = head.instructions[builder._anchor :]
    if head.is_terminated and not moved:
        raise UsageError(f"The builder is past the end of {head.name}. Use `position_last`.")
    tail = function.insert_basic_block(function.blocks.index(head) + 1, name)
    del head.instructions[builder._anchor :]
    tail.instructions, tail.terminator, head.terminator = moved, head.terminator, None
    for instruction in moved:
        instruction.parent = tail
    for block in function.blocks if tail.is_terminated else ():
        for phi in block.instructions:
            if not isinstance(phi, ir.PhiInstr):
                break
            phi.incomings = [(x, tail if source is head else source) for x, source in phi.incomings]
            forget_text(phi)
    return tail
