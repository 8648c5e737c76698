"""Seeded changes to a function that leave its meaning alone, and sway the code generator.

Block placement, scheduling and register allocation are heuristics, so some seeds give smaller code.
A seed keeps its effect for ever, as stored recipes rely on it. So only `Random.random` is used,
whose sequence Python promises to keep.
"""

from collections.abc import Iterator, Sequence
from ctypes import c_void_p
from random import Random
from typing import TypeVar

from cgray.llvm.functions import blocks, instructions
from cgray.llvm.module import Module

T = TypeVar("T")

_BRANCH, _SWITCH = 2, 3
# Integer add, mul, and, or and xor. Floating point is left out, as order picks between NaNs.
_COMMUTATIVE = (8, 12, 23, 24, 25)
_PROFILE = 2
_WEIGHTS = (1, 3, 10, 40)


def weigh_branches(module: Module, function: int, seed: int) -> None:
    """Give some branches made-up odds."""
    llvm, rng = module.engine, Random(seed)
    context = llvm.GetModuleContext(module.pointer)
    title = llvm.MDStringInContext(context, b"branch_weights", len("branch_weights"))
    whole = llvm.Int32TypeInContext(context)
    ends = (llvm.GetBasicBlockTerminator(x) for x in blocks(module, function))
    branches = [
        x
        for x in ends
        if llvm.GetInstructionOpcode(x) in (_BRANCH, _SWITCH) and llvm.GetNumSuccessors(x) > 1
    ]
    for branch in _some(rng, branches):
        odds = (_one(rng, _WEIGHTS) for _ in range(llvm.GetNumSuccessors(branch)))
        parts = [title, *(llvm.ConstInt(whole, x, False) for x in odds)]
        node = llvm.MDNodeInContext(context, (c_void_p * len(parts))(*parts), len(parts))
        llvm.SetMetadata(branch, _PROFILE, node)


def move_blocks(module: Module, function: int, seed: int) -> None:
    """The entry block stays first."""
    rng, every = Random(seed), list(blocks(module, function))
    for block in _some(rng, every[1:]):
        if (before := _one(rng, every)) != block:
            module.engine.MoveBasicBlockAfter(block, before)


def swap_operands(module: Module, function: int, seed: int) -> None:
    llvm = module.engine
    found = [
        x
        for x in instructions(module, function)
        if llvm.GetInstructionOpcode(x) in _COMMUTATIVE
        and not llvm.IsAConstant(llvm.GetOperand(x, 1))
    ]
    for instruction in _some(Random(seed), found):
        left, right = llvm.GetOperand(instruction, 0), llvm.GetOperand(instruction, 1)
        llvm.SetOperand(instruction, 0, right)
        llvm.SetOperand(instruction, 1, left)


def _some(rng: Random, items: Sequence[T]) -> Iterator[T]:
    """From about one of the items to about half of them, with small shares the likelier."""
    draw = rng.random()
    share = min(0.6, (1 + draw * draw * draw * len(items) / 2) / max(1, len(items)))
    return (item for item in items if rng.random() < share)


def _one(rng: Random, items: Sequence[T]) -> T:
    return items[int(rng.random() * len(items))]
