"""Build IR with `llvmlite.ir` and numpy's types, tune it as a benchmark, and call the result."""

from cgray.kernels._arithmetic import (
    call_intrinsic,
    compare,
    float_max,
    float_min,
    multiply_low_high,
    rotate_right,
    split_i64,
)
from cgray.kernels._builtin import builtin_kernel
from cgray.kernels._constants import array_constant, decode_shape, shape_constant
from cgray.kernels._control import (
    block_before,
    counted_loop,
    if_else,
    if_then,
    position_first,
    position_last,
    return_block,
    return_if,
)
from cgray.kernels._functions import (
    Options,
    advance_random_state,
    cpu_function,
    fast_math_flags,
    log_i64,
    random_state,
)
from cgray.kernels._kernel import Kernel
from cgray.kernels._loading import load_module
from cgray.kernels._memory import element_pointer, entry_alloca, global_address_space, shared_tile
from cgray.kernels._metadata import annotate_load, merge_aliasing
from cgray.kernels._names import dump, ir_name, sanitise_function_name, write_dump
from cgray.kernels._types import byte_size, ir_type, size_in_bits

__all__ = [
    "Kernel",
    "Options",
    "advance_random_state",
    "annotate_load",
    "array_constant",
    "block_before",
    "builtin_kernel",
    "byte_size",
    "call_intrinsic",
    "compare",
    "counted_loop",
    "cpu_function",
    "decode_shape",
    "dump",
    "element_pointer",
    "entry_alloca",
    "fast_math_flags",
    "float_max",
    "float_min",
    "global_address_space",
    "if_else",
    "if_then",
    "ir_name",
    "ir_type",
    "load_module",
    "log_i64",
    "merge_aliasing",
    "multiply_low_high",
    "position_first",
    "position_last",
    "random_state",
    "return_block",
    "return_if",
    "rotate_right",
    "sanitise_function_name",
    "shape_constant",
    "shared_tile",
    "size_in_bits",
    "split_i64",
    "write_dump",
]
