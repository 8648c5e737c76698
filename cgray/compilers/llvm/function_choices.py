"""What a recipe may choose for one function: passes, their parameters, and code generation.

LLVM's options hold for a whole compilation, so code generation is steered through the function's
own IR. Any clang then makes the same object from it. A name keeps its meaning for ever, as stored
recipes rely on it.
"""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from cgray.base.errors import UsageError, unknown
from cgray.compilers.llvm import options
from cgray.compilers.parameters import (
    Choice,
    Flag,
    Integer,
    Parameter,
    Value,
    is_setting,
    read_setting,
    require_within,
)
from cgray.llvm import functions, shuffling
from cgray.llvm.module import Module
from cgray.llvm.passes import is_function_action
from cgray.toolchain.triples import Triple

_SEED = Integer(0, 2**31 - 1)
_SHUFFLES: Mapping[str, Callable[[Module, int, int], None]] = {
    "branch-weights": shuffling.weigh_branches,
    "block-order": shuffling.move_blocks,
    "operand-order": shuffling.swap_operands,
}
# By the start of the name of the processors' family. A default leaves the function as it is.
_SETTINGS: Mapping[str, Mapping[str, Parameter]] = {
    "": {"minsize": Flag(True), "jump-tables": Flag(True), **dict.fromkeys(_SHUFFLES, _SEED)},
    "x86": {"frame-pointer": Flag(False), "tune": Choice(("atom", "k8", "silvermont"))},
    "arm": {"reserve-r9": Flag(False)},
    "riscv": {"tune": Choice(("rocket", "sifive-7-series", "sifive-p450"))},
}
_FEATURES = ("reserve-r9",)
# The code of these is as their author meant it, down to its timing.
_SPECIAL = ("naked", "optnone")
_INTERRUPT_CONVENTION = 83


class Choices(NamedTuple):
    """One function's entries in `Recipe.functions`, by kind."""

    actions: tuple[str, ...] = ()
    parameters: Mapping[str, Value] = {}
    """They hold while its own actions run."""
    settings: Mapping[str, Value] = {}
    shuffles: tuple[tuple[str, int], ...] = ()


@functools.cache
def offered(triple: str) -> Mapping[str, Parameter]:
    """The code generation settings of a target's functions."""
    if triple.startswith(("nvptx", "wasm")):
        return {}
    family = Triple.parse(triple).family
    fitting = (x for start, x in _SETTINGS.items() if family.startswith(start))
    return {name: x for settings in fitting for name, x in settings.items()}


@functools.lru_cache(maxsize=20_000)
def read(function: str, entries: tuple[str, ...], triple: str) -> Choices:
    actions, shuffles = [], []
    parameters: dict[str, Value] = {}
    settings: dict[str, Value] = {}
    known = {**options.for_functions(), **offered(triple)}
    for entry in entries:
        if not is_setting(entry):
            if not is_function_action(entry):
                raise UsageError(f"{entry} works on a whole module, so not on {function} alone.")
            actions.append(entry)
            continue
        name, value = read_setting(entry)
        if name not in known:
            raise unknown(f"setting of a function for {triple}", name, known)
        require_within(name, value, known[name])
        if name in _SHUFFLES:
            shuffles.append((name, int(value)))
        else:
            (settings if name in offered(triple) else parameters)[name] = value
    return Choices(tuple(actions), parameters, settings, tuple(shuffles))


def is_seed(entry: str) -> bool:
    return entry.partition("=")[0] in _SHUFFLES


def apply(
    module: Module,
    function: int,
    settings: Mapping[str, Value],
    shuffles: Iterable[tuple[str, int]] = (),
) -> None:
    if settings.get("minsize") is False:
        module.remove_attribute(function, "minsize")
    if not (settings or shuffles) or any(module.has_attribute(function, x) for x in _SPECIAL):
        return
    for name, seed in shuffles:
        _SHUFFLES[name](module, function, seed)
    if settings.get("jump-tables") is False:
        module.set_string_attribute(function, "no-jump-tables", "true")
    if (tune := settings.get("tune")) and _may_tune(module, function):
        module.set_string_attribute(function, "tune-cpu", str(tune))
    features = [f"+{name}" for name in _FEATURES if settings.get(name)]
    if (features or settings.get("frame-pointer")) and _is_ordinary(module, function):
        if features:
            functions.add_features(module, function, features)
        if settings.get("frame-pointer"):
            module.set_string_attribute(function, "frame-pointer", "all")


def _may_tune(module: Module, function: int) -> bool:
    """With AVX-512, tuning decides which registers pass a vector of 512 bits.

    Clang lists every feature. IR from elsewhere may leave them to the processor's name.
    """
    features = module.string_attribute_value(function, "target-features")
    is_x86 = Triple.parse(module.triple).family.startswith("x86")
    return not is_x86 or ("+cx8" in features and "+avx512" not in features)


def _is_ordinary(module: Module, function: int) -> bool:
    """False for an interrupt handler, and where assembly may rely on a register."""
    return not (
        module.string_attribute(function, "interrupt")
        or module.engine.GetFunctionCallConv(function) == _INTERRUPT_CONVENTION
        or functions.has_assembly(module, function)
    )
