"""Functions for the CPU, their options, and what they share at run time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from llvmlite import ir

from cgray.base.errors import UsageError
from cgray.kernels._constants import text_constant
from cgray.kernels._names import sanitise_function_name
from cgray.kernels._types import I32, I64

_I128 = ir.IntType(128)
_STATE = "cgray_random_state"
_STANDARD_ERROR = 2


@dataclass(frozen=True, kw_only=True)
class Options:
    """How freely to compile. Each `honour_` keeps one guarantee that `fast_math` would drop."""

    fast_math: bool = False
    honour_nans: bool = False
    honour_infinities: bool = False
    honour_division: bool = False
    honour_functions: bool = False
    flush_denormals: bool = False
    optimise_for_size: bool = False
    cpu: str = ""
    features: str = ""


def fast_math_flags(options: Options) -> tuple[str, ...]:
    """LLVM's fast-math flags, for the `flags` of llvmlite's instructions and `call_intrinsic`."""
    if not options.fast_math:
        return ()
    honoured = {
        "nnan": options.honour_nans,
        "ninf": options.honour_infinities,
        "arcp": options.honour_division,
        "afn": options.honour_functions,
    }
    return ("reassoc", "nsz", "contract", *(flag for flag, kept in honoured.items() if not kept))


def cpu_function(
    module: ir.Module,
    name: str,
    parameters: Sequence[ir.Type],
    result: ir.Type | None = None,
    options: Options | None = None,
) -> ir.IRBuilder:
    """Start a function that C can call, and return a builder at its entry."""
    options, name = options or Options(), sanitise_function_name(name)
    if name in module.globals:
        raise UsageError(f"The module already has a global named {name}.")
    settings = {
        "denormal-fp-math": "preserve-sign" if options.flush_denormals else "",
        "target-cpu": options.cpu,
        "target-features": options.features,
    }
    for value in settings.values():
        if not re.fullmatch(r"[\w.,+-]*", value):
            raise UsageError(f"{value!r} is not a CPU's name, or features such as +avx2,+fma.")
    signature = ir.FunctionType(ir.VoidType() if result is None else result, parameters)
    function = ir.Function(module, signature, name)
    # Unwind tables let a profiler or debugger walk through generated code.
    function.attributes.update(["nounwind", "uwtable"])
    function.attributes.update(["optsize"] if options.optimise_for_size else [])
    # Unlike llvmlite's `add`, `update` takes attributes that it does not know.
    function.attributes.update(f'"{key}"="{value}"' for key, value in settings.items() if value)
    return ir.IRBuilder(function.append_basic_block("entry"))


def random_state(module: ir.Module) -> ir.GlobalVariable:
    """The module's one 128-bit counter. It starts at 0 unless its `initializer` is replaced."""
    if _STATE not in module.globals:
        state = ir.GlobalVariable(module, _I128, _STATE)
        state.linkage, state.initializer = "internal", _I128(0)
    return module.globals[_STATE]


def advance_random_state(builder: ir.IRBuilder, count: ir.Value | int) -> ir.Value:
    """Reserve `count` numbers, and return the counter as it was. This is not atomic."""
    state = random_state(builder.module)
    before = builder.load(state)
    step = builder.zext(count, _I128) if isinstance(count, ir.Value) else _I128(count % (1 << 128))
    builder.store(builder.add(before, step), state)
    return before


def log_i64(builder: ir.IRBuilder, tag: str, value: ir.Value) -> None:
    """Print `TAG: VALUE` to standard error when the code runs on a CPU."""
    if value.type != I64:
        raise UsageError(f"log_i64 takes an i64, not {value.type}.")
    module = builder.module
    signature = ir.FunctionType(I32, [I32, ir.PointerType()], var_arg=True)
    dprintf = module.globals.get("dprintf") or ir.Function(module, signature, "dprintf")
    text = text_constant(module, f"{tag.replace('%', '%%')}: %lld\n", "log")
    builder.call(dprintf, [I32(_STANDARD_ERROR), text, value])
