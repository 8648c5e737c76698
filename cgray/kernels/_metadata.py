"""Promises to the optimiser. A promise that is broken at run time is undefined behaviour."""

from llvmlite import ir

from cgray.base.errors import UsageError
from cgray.kernels._memory import require_alignment
from cgray.kernels._names import forget_text
from cgray.kernels._types import I64

_ALIASING = ("alias.scope", "noalias", "tbaa", "invariant.load")


def annotate_load(
    load: ir.LoadInstr,
    *,
    align: int | None = None,
    dereferenceable: int | None = None,
    within: range | None = None,
) -> ir.LoadInstr:
    """Describe what is loaded: a pointer's alignment and readable bytes, or an integer's range."""
    if not isinstance(load, ir.LoadInstr):
        raise UsageError(f"Only a load can be annotated, not {load!r}.")
    if (align is not None or dereferenceable is not None) and not load.type.is_pointer:
        raise UsageError(f"`align` and `dereferenceable` describe a pointer, not {load.type}.")
    nodes = {}
    if align is not None:
        require_alignment(align)
        nodes["align"] = [I64(align)]
    if dereferenceable is not None:
        if not 0 <= dereferenceable < 1 << 63:
            raise UsageError(f"{dereferenceable} is not a number of bytes.")
        nodes["dereferenceable"] = [I64(dereferenceable)]
    if within is not None and (bounds := _bounds(within, load.type)):
        nodes["range"] = bounds
    for kind, operands in nodes.items():
        load.set_metadata(kind, load.module.add_metadata(operands))
    forget_text(load)
    return load


def _bounds(within: range, kind: ir.Type) -> list[ir.Constant]:
    if not isinstance(kind, ir.IntType):
        raise UsageError(f"`within` describes an integer, not {kind}.")
    values = 1 << kind.width
    start, stop = within.start, within.stop
    if within.step != 1 or not -values // 2 <= start < stop <= min(start, 0) + values:
        raise UsageError(f"{within} must hold a value, have a step of 1, and fit {kind}.")
    # LLVM can't spell the full range, which says nothing anyway.
    return [] if stop - start == values else [kind(start % values), kind(stop % values)]


def merge_aliasing(target: ir.Instruction, a: ir.Instruction, b: ir.Instruction) -> None:
    """Give an access that stands for both `a` and `b` the aliasing metadata true of both."""
    merged = {}
    for kind in _ALIASING:
        ours, theirs = a.metadata.get(kind), b.metadata.get(kind)
        if ours is None or theirs is None:
            continue
        if ours == theirs:
            merged[kind] = ours
        elif scopes := _merge_scopes(kind, ours.operands, theirs.operands):
            merged[kind] = target.module.add_metadata(scopes)
    kept = {kind: node for kind, node in target.metadata.items() if kind not in _ALIASING}
    target.metadata = kept | merged
    forget_text(target)


def _merge_scopes(
    kind: str, ours: tuple[ir.MDValue, ...], theirs: tuple[ir.MDValue, ...]
) -> list[ir.MDValue]:
    if kind == "noalias":
        return [scope for scope in ours if scope in theirs]
    if kind == "alias.scope":
        # A domain that only one names would lend its guarantee to the other access.
        shared = {scope.operands[1] for scope in ours} & {scope.operands[1] for scope in theirs}
        return [scope for scope in dict.fromkeys(ours + theirs) if scope.operands[1] in shared]
    return []
