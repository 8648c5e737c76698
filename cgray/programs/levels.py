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
