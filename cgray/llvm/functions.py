"""Counting, optimising and inlining the functions of a module individually."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from cgray.llvm.engine import LlvmError
from cgray.llvm.module import FUNCTION_INDEX, Module
from cgray.toolchain.target import Target

_EXTERNAL, _AVAILABLE_EXTERNALLY, _LINK_ONCE_ODR, _WEAK_ODR = 0, 1, 3, 6
_APPENDING, _INTERNAL, _PRIVATE = 7, 8, 9
_LOCAL = (_INTERNAL, _PRIVATE)
# A weak definition may be replaced at link time, so its body is not to be copied.
_EXACT = (_EXTERNAL, _LINK_ONCE_ODR, _WEAK_ODR, *_LOCAL)
# The programmer, or the ABI, has already decided whether to inline these.
_DECIDED = ("noinline", "alwaysinline", "naked", "returns_twice")


class CallSite(NamedTuple):
    caller: str
    callee: str
    number: int
    """Which of the caller's calls of `callee`, from 0."""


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


def run_on_each(module: Module, pipelines: Iterable[tuple[str, str]], target: Target) -> None:
    """Run function passes on named functions only. Pass managers skip what is `optnone`."""
    llvm, functions = module.engine, definitions(module)
    everything = [x for x in module.each("Function") if not llvm.IsDeclaration(x)]
    marked = [x for x in everything if not module.has_attribute(x, "optnone")]
    for function in marked:
        module.add_attribute(function, "optnone")
    for name, pipeline in pipelines:
        if name in functions and functions[name] in marked:
            module.remove_attribute(functions[name], "optnone")
            module.run(pipeline, target)
            module.add_attribute(functions[name], "optnone")
    for function in marked:
        module.remove_attribute(function, "optnone")


def drop_minsize(module: Module) -> None:
    for function in module.each("Function"):
        module.remove_attribute(function, "minsize")


def add_features(module: Module, features: Sequence[str]) -> None:
    """The generator goes by each function's own features, and not by clang's flags."""
    for function in definitions(module).values() if features else ():
        own = module.string_attribute_value(function, "target-features")
        module.set_string_attribute(
            function, "target-features", ",".join([*filter(None, [own]), *features])
        )


def isolate(module: Module, name: str, target: Target) -> None:
    """Cut a module down to one function and the constants that it reads, to be measured alone."""
    llvm = module.engine
    if (kept := definitions(module).get(name)) is None:
        raise LlvmError(f"There is no function {name}.")
    aliased = {llvm.AliasGetAliasee(alias) for alias in module.each("GlobalAlias")}
    variables = [
        x
        for x in module.each("Global")
        if not (llvm.IsGlobalConstant(x) and llvm.GetLinkage(x) in _LOCAL)
    ]
    for value in (*module.each("Function"), *variables):
        if not (llvm.IsDeclaration(value) or llvm.GetLinkage(value) == _APPENDING):
            if value == kept:
                llvm.SetLinkage(value, _EXTERNAL)
            elif value not in aliased:
                llvm.SetComdat(value, None)
                llvm.SetLinkage(value, _AVAILABLE_EXTERNALLY)
    module.run("elim-avail-extern,globaldce", target)


def instructions(module: Module, function: int) -> Iterator[int]:
    llvm = module.engine
    block = llvm.GetFirstBasicBlock(function)
    while block:
        instruction = llvm.GetFirstInstruction(block)
        while instruction:
            yield instruction
            instruction = llvm.GetNextInstruction(instruction)
        block = llvm.GetNextBasicBlock(block)
