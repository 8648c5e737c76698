"""Spotting IR that would make clang's baseline falsely weak, and so overstate a search's gain."""

import contextlib
import re
import warnings

from cgray.base.errors import UsageError
from cgray.base.isolation import ChildDied, isolated
from cgray.llvm.engine import LlvmError
from cgray.llvm.functions import definitions
from cgray.llvm.module import Module
from cgray.programs.benchmark import Benchmark
from cgray.toolchain import clang, front_end, zig

_MINSIZE = re.compile(r"^attributes #\d+ = .* minsize ", re.MULTILINE)
_CLANG = re.compile(r'^!\d+ = !\{!"[^"]*clang version', re.MULTILINE)


def require_level(benchmark: Benchmark, level: clang.Level) -> None:
    """Refuse IR made for the other level. Headers and clang's output also depend on the level."""
    if benchmark.level == level:
        return
    if isolated(_is_made_for, benchmark.bitcode, benchmark.level, timeout=zig.TIMEOUT_SECONDS):
        raise UsageError(
            f"{benchmark} was compiled for -{benchmark.level}, so its -{level} baseline would be "
            f'falsely weak. Give its name or path instead, or use make_benchmark(level="{level}").'
        )


def _is_made_for(bitcode: bytes, level: clang.Level) -> bool:
    """Whether clang made the IR for `level`. Generated IR, such as a kernel's, suits both."""
    with Module(bitcode) as module:
        return bool((_MINSIZE if level == "Oz" else _CLANG).search(module.text()))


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
