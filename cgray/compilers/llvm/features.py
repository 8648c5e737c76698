"""A few numbers that describe a program, by which a prior finds programs like it."""

import math
from array import array
from collections.abc import Mapping

from cgray.llvm import walker
from cgray.llvm.functions import LOCAL, definitions, instruction_counts
from cgray.llvm.module import Module

# The opcodes whose share of the instructions makes each feature. A library stores the features of
# its programs, so a change here needs a new version of libraries.
_SHARES = (
    "call invoke",
    "br",
    "switch",
    "getelementptr",
    "store",
    "add sub mul",
    "and or xor shl lshr ashr",
    "fadd fsub fmul fdiv fneg fcmp",
    "zext sext trunc",
    "landingpad",
)


def features_of(bitcode: bytes) -> tuple[float, ...]:
    with Module(bitcode) as module:
        return features(module, instruction_counts(module))


def features(module: Module, counts: Mapping[str, int]) -> tuple[float, ...]:
    """Of unoptimised IR. `counts` has each function's instructions."""
    counted = array("q", walker.count(module.engine, module.pointer, detailed=False))
    tallies = dict(zip(walker.OPCODES, counted, strict=False))
    total, functions = max(1, sum(counts.values())), definitions(module).values()
    local = sum(module.engine.GetLinkage(x) in LOCAL for x in functions)
    amounts = total, len(counts), max(counts.values(), default=0)
    # Roots and logarithms keep one extreme program from setting a feature's scale.
    return (
        *(round(math.log1p(x), 2) for x in amounts),
        round(local / max(1, len(counts)), 2),
        *(round(math.sqrt(sum(tallies[x] for x in y.split()) / total), 2) for y in _SHARES),
    )
