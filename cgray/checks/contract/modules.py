"""The part of the contract that shows only in IR: special functions, and the bounds of checks."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from cgray.llvm.functions import definitions, instructions
from cgray.llvm.module import Module

_FUNCTION_INDEX = -1
_INTERRUPT_CONVENTIONS = (69, 83, 84, 85)  # MSP430, x86, and two of AVR's.
_ENTRY_ATTRIBUTES = ("interrupt", "signal", "cmse_nonsecure_entry")
_EXTERNAL, _WEAK, _WEAK_ODR = 0, 5, 6
_UNKNOWN_SIZE = -1
_BOUNDED = re.compile(r"__(?!v?[fd]?w?printf|v?asprintf|v?syslog|fdelt|longjmp|obstack)\w+_chk")
# Which argument of a fortified function is the size of its buffer, where it is not the last.
_BOUND_PLACES = {
    re.compile(r"__v?sprintf_chk"): 2,
    re.compile(r"__(v?s[nw]printf|recv(from)?)_chk"): 3,
    re.compile(r"__(fgetw?s|fread)(_unlocked)?_chk"): 1,
}


class Duties(NamedTuple):
    """What a module's functions do that no pass may undo."""

    exported: frozenset[str]
    special: dict[str, str]
    """What kind of function each interrupt handler or naked function is."""
    ordinary: frozenset[str]
    special_calls: frozenset[tuple[str, str]]
    """Calls of a handler, and calls from a naked function, as caller and callee."""
    bounds: Counter[tuple[str, int | None]]
    """For each entry point and buffer size, the paths that lead to a check against that size."""
    is_fortified: bool


def duties(module: Module) -> Duties:
    functions = definitions(module)
    kinds = {name: _kind(module, function) for name, function in functions.items()}
    special = {name: kind for name, kind in kinds.items() if kind}
    is_fortified = any(map(_BOUNDED.fullmatch, module.imported_functions()))
    calls = {
        name: list(_calls(module, function))
        for name, function in (functions.items() if special or is_fortified else ())
    }
    special_calls = frozenset(
        (caller, callee)
        for caller, made in calls.items()
        for callee, _ in made
        if special.get(callee, "naked") != "naked" or (special.get(caller) == "naked" and callee)
    )
    return Duties(
        module.exported_symbols(),
        special,
        frozenset(kinds.keys() - special.keys()),
        special_calls,
        _bounds(module, functions, calls) if is_fortified else Counter(),
        is_fortified,
    )


def breaches(source: Duties, candidate: Duties, baseline: Callable[[], Duties]) -> Iterator[str]:
    """`source` is the unoptimised module. A buffer's size is known only once it is optimised."""
    for name in sorted(source.exported - candidate.exported):
        yield f"it no longer has {name}"
    for name, kind in source.special.items():
        if name in candidate.ordinary or candidate.special.get(name, kind) != kind:
            yield f"{name} is no longer {kind}"
    for name in sorted(candidate.special.keys() - source.special.keys()):
        yield f"its new function {name} is {candidate.special[name]}"
    called = {callee for _, callee in source.special_calls}
    for caller, callee in sorted(candidate.special_calls - source.special_calls):
        if candidate.special.get(caller) == "naked":
            yield f"{caller} is naked, and now calls {callee}"
        elif callee not in called:
            yield f"{caller} now calls {callee}, which is {candidate.special[callee]}"
    if source.is_fortified:
        for function, size in baseline().bounds - candidate.bounds:
            buffer = "a buffer" if size is None else f"a buffer of {size} bytes"
            yield f"{function} has lost _FORTIFY_SOURCE's check of {buffer}"


def _kind(module: Module, function: int) -> str:
    llvm = module.engine
    if llvm.GetEnumAttributeAtIndex(function, _FUNCTION_INDEX, module.attribute("naked")):
        return "naked"
    is_handler = llvm.GetFunctionCallConv(function) in _INTERRUPT_CONVENTIONS or any(
        module.string_attribute(function, key) for key in _ENTRY_ATTRIBUTES
    )
    return "an interrupt handler" if is_handler else ""


def _calls(module: Module, function: int) -> Iterator[tuple[str, int]]:
    """Each callee's name, which is empty for assembly, and the instruction."""
    llvm = module.engine
    for instruction in instructions(module, function):
        if llvm.IsACallInst(instruction) or llvm.IsAInvokeInst(instruction):
            yield module.name(llvm.GetCalledValue(instruction)), instruction


def _bounds(
    module: Module, functions: dict[str, int], calls: dict[str, list[tuple[str, int]]]
) -> Counter[tuple[str, int | None]]:
    """Inlining and outlining leave the number of paths as it was."""
    paths: dict[str, Counter[int | None]] = {}
    for name in _callees_first(calls):
        total = paths[name] = Counter[int | None]()
        for callee, instruction in calls[name]:
            if callee in functions:
                total.update(paths.get(callee, {}) if callee != name else {})
            elif _BOUNDED.fullmatch(callee):
                total.update({_bound(module, callee, instruction)} - {_UNKNOWN_SIZE})
    called = {callee for caller, made in calls.items() for callee, _ in made if callee != caller}
    return Counter(
        {
            (name, size): count
            for name, function in functions.items()
            if name not in called
            or module.engine.GetLinkage(function) in (_EXTERNAL, _WEAK, _WEAK_ODR)
            for size, count in paths[name].items()
        }
    )


def _bound(module: Module, callee: str, instruction: int) -> int | None:
    """None if it is worked out at run time."""
    llvm = module.engine
    last = llvm.GetNumArgOperands(instruction) - 1
    place = next((n for names, n in _BOUND_PLACES.items() if names.fullmatch(callee)), last)
    if not 0 <= place <= last:
        return _UNKNOWN_SIZE
    size = llvm.GetOperand(instruction, place)
    return llvm.ConstIntGetSExtValue(size) if llvm.IsAConstantInt(size) else None


def _callees_first(calls: dict[str, list[tuple[str, int]]]) -> Iterator[str]:
    seen: set[str] = set()
    pending = [(name, False) for name in sorted(calls)]
    while pending:
        name, is_ready = pending.pop()
        if is_ready:
            yield name
        elif name not in seen:
            seen.add(name)
            pending.append((name, True))
            pending += [(callee, False) for callee, _ in calls[name] if callee in calls]
