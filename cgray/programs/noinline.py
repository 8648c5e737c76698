"""Warning of IR in which no pass may inline anything."""

import contextlib
import warnings

from cgray.base.isolation import ChildDied, isolated
from cgray.llvm.engine import LlvmError
from cgray.llvm.functions import definitions
from cgray.llvm.module import Module
from cgray.toolchain import front_end


def warn_if_never_inlined(name: str, data: bytes, timeout: float) -> None:
    """Call this when the IR is read, as nobody sees a warning on the worker that compiles it."""
    seconds, memory = front_end.limits(timeout)
    with contextlib.suppress(LlvmError, ChildDied):  # Compiling it reports what is wrong.
        if isolated(_is_never_inlined, data, timeout=seconds, memory=memory):
            message = (
                f"{name} has noinline on every function, as -O0 -Xclang -disable-O0-optnone "
                "leaves it, so nothing is inlined and the baseline is falsely weak. Give cgray "
                "the source, or make the IR with -Oz -Xclang -disable-llvm-passes."
            )
            warnings.warn(message, stacklevel=1)


def _is_never_inlined(data: bytes) -> bool:
    """Whether all functions are `noinline`. With `optnone` too it is harmless: cgray drops both."""
    with Module(data) as module:
        has = module.has_attribute
        open_to_inline = [x for x in definitions(module).values() if not has(x, "alwaysinline")]
        return any(not has(x, "optnone") for x in open_to_inline) and all(
            has(x, "noinline") for x in open_to_inline
        )
