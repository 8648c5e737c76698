"""Counting, optimising and inlining the functions of a module individually."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from cgray.llvm.module import FUNCTION_INDEX, Module
from cgray.toolchain.target import Target

EXTERNAL, AVAILABLE_EXTERNALLY, _LINK_ONCE_ODR, _WEAK_ODR = 0, 1, 3, 6
APPENDING, INTERNAL, _PRIVATE = 7, 8, 9
LOCAL = (INTERNAL, _PRIVATE)
# A weak definition may be replaced at link time, so its body is not to be copied.
_EXACT = (EXTERNAL, _LINK_ONCE_ODR, _WEAK_ODR, *LOCAL)
# The programmer, or the ABI, has already decided whether to inline these.
_DECIDED = ("noinline", "alwaysinline", "naked", "returns_twice")


class CallSite(NamedTuple):
    caller: str
    callee: str
    number: int
    """Which of the caller's calls of `callee`, from 0."""


class Run(NamedTuple):
    """Function passes for one function, and further options of LLVM's for them."""

    function: str
    pipeline: str
    options: tuple[str, ...] = ()


def definitions(module: Module) -> dict[str, int]:
    defined = (x for x in module.each("Function") if not module.engine.IsDeclaration(x))
    return {name: function for function in defined if (name := module.name(function))}


def instruction_counts(module: Module) -> dict[str, int]:
    return {
        name: sum(1 for _ in instructions(module, function))
        for name, function in definitions(module).items()
    }


def open_calls(module: Module) -> dict[CallSite, int]:
    """The direct calls that a recipe may choose to inline or not, each with its instruction."""
    llvm, functions = module.engine, definitions(module)
    free = {
        function: name
        for name, function in functions.items()
        if llvm.GetLinkage(function) in _EXACT
        and not any(module.has_attribute(function, x) for x in _DECIDED)
    }
    features = {x: module.string_attribute(x, "target-features") for x in functions.values()}
    calls = {}
    for caller, function in functions.items():
        seen: Counter[str] = Counter()
        for instruction in instructions(module, function):
            if llvm.IsACallInst(instruction) or llvm.IsAInvokeInst(instruction):
                called = llvm.GetCalledValue(instruction)
                if called in free and called != function and features[called] == features[function]:
                    callee = free[called]
                    calls[CallSite(caller, callee, seen[callee])] = instruction
                    seen[callee] += 1
    return calls


def left_to_inline(module: Module) -> frozenset[str]:
    """The `always_inline` functions that are still in use."""
    marked = (x for x in module.each("Function") if module.has_attribute(x, "alwaysinline"))
    return frozenset(module.name(x) for x in marked if module.engine.GetFirstUse(x))


def decide_inlining(module: Module, decisions: Mapping[CallSite, bool]) -> None:
    """Mark calls to be inlined or not. A decision with no caller is the default for its callee."""
    for call, instruction in open_calls(module).items():
        inline = decisions.get(call, decisions.get(CallSite("", call.callee, 0)))
        if inline is not None:
            mark = module.new_attribute("alwaysinline" if inline else "noinline")
            module.engine.AddCallSiteAttribute(instruction, FUNCTION_INDEX, mark)


def run_on_each(module: Module, runs: Iterable[Run], target: Target) -> None:
    """A function that is missing or `optnone` is left out."""
    functions = definitions(module)
    free = {name: x for name, x in functions.items() if not module.has_attribute(x, "optnone")}
    wanted = [(free[x.function], x) for x in runs if x.function in free]
    if module.engine.runs_on_functions:
        for function, run in wanted:
            module.run_on(function, run.pipeline, target, run.options)
        return
    # Pass managers skip what is `optnone`, but they still visit it, so this takes longer.
    defined = (x for x in module.each("Function") if not module.engine.IsDeclaration(x))
    marked = [x for x in defined if not module.has_attribute(x, "optnone")]
    for function in marked:
        module.add_attribute(function, "optnone")
    for function, run in wanted:
        module.remove_attribute(function, "optnone")
        module.run(f"function({run.pipeline})", target.with_options(run.options))
        module.add_attribute(function, "optnone")
    for function in marked:
        module.remove_attribute(function, "optnone")


def add_features(module: Module, function: int, features: Sequence[str]) -> None:
    """The generator goes by each function's own features, and not by clang's flags."""
    own = module.string_attribute_value(function, "target-features")
    module.set_string_attribute(
        function, "target-features", ",".join([*filter(None, [own]), *features])
    )


def has_assembly(module: Module, function: int) -> bool:
    llvm = module.engine
    return any(
        llvm.IsAInlineAsm(llvm.GetCalledValue(x))
        for x in instructions(module, function)
        if llvm.IsACallInst(x) or llvm.IsACallBrInst(x) or llvm.IsAInvokeInst(x)
    )


def blocks(module: Module, function: int) -> Iterator[int]:
    block = module.engine.GetFirstBasicBlock(function)
    while block:
        yield block
        block = module.engine.GetNextBasicBlock(block)


def instructions(module: Module, function: int) -> Iterator[int]:
    llvm = module.engine
    for block in blocks(module, function):
        instruction = llvm.GetFirstInstruction(block)
        while instruction:
            yield instruction
            instruction = llvm.GetNextInstruction(instruction)
