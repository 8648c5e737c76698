"""Refusing a benchmark that was compiled for one baseline, in a search against the other."""

import re

from cgray.base.errors import UsageError
from cgray.base.isolation import isolated
from cgray.llvm.module import Module
from cgray.programs.benchmark import Benchmark
from cgray.toolchain import clang, zig

_MINSIZE = re.compile(r"^attributes #\d+ = .* minsize ", re.MULTILINE)
_CLANG = re.compile(r'^!\d+ = !\{!"[^"]*clang version', re.MULTILINE)


def require_level(benchmark: Benchmark, level: clang.Level) -> None:
    """Changing its attributes would not do: the level also sways libc's headers, and clang."""
    if benchmark.level == level:
        return
    if isolated(_is_shaped, benchmark.bitcode, benchmark.level, timeout=zig.TIMEOUT_SECONDS):
        raise UsageError(
            f"{benchmark} was compiled for -{benchmark.level}, so its -{level} baseline would be "
            f'falsely weak. Give its name or path instead, or use make_benchmark(level="{level}").'
        )


def _is_shaped(bitcode: bytes, level: clang.Level) -> bool:
    """IR that was built directly, such as a kernel's, suits either level."""
    with Module(bitcode) as module:
        return bool((_MINSIZE if level == "Oz" else _CLANG).search(module.text()))
