"""The built-in kernels, as `kernels/NAME`, with an optional `:SHAPE` and `:DTYPE`."""

import dataclasses
import re
from dataclasses import dataclass

from cgray.base.errors import UsageError
from cgray.datasets.dataset import Dataset
from cgray.programs.program import Program
from cgray.programs.source import Source
from cgray.toolchain import clang

# Named here too, so that listing the datasets need not import numpy and llvmlite.
_NAMES = ("matmul", "reduction", "softmax", "stencil", "transpose", "random")
_MEMBER = re.compile(r"([^:]*)(?::(\d{1,18}(?:x\d{1,18})*))?(?::([a-z]+\d*))?")


@dataclass(frozen=True, kw_only=True)
class _KernelSource(Source):
    parameters: tuple[str, tuple[int, ...], str]

    def _program(self, copt: tuple[str, ...], level: clang.Level, timeout: float) -> Program:
        from cgray.kernels import builtin_kernel

        program = builtin_kernel(*self.parameters)._program(copt)
        return dataclasses.replace(program, level=level)


class Kernels(Dataset):
    name = "benchmark://kernels"
    description = "Array kernels built as IR, at any shape and dtype; checked against numpy"

    def _members(self) -> tuple[str, ...]:
        return _NAMES

    def _has(self, member: str) -> bool:
        return member.partition(":")[0] in _NAMES

    def _source(self, member: str) -> Source:
        from cgray.kernels._builtin import benchmark_name, parameters

        if not (found := _MEMBER.fullmatch(member)):
            raise UsageError(
                f"Write kernels/{member} as kernels/NAME:SHAPE:DTYPE, such as "
                "kernels/matmul:32x64x16:float64. The shape and the dtype are optional."
            )
        name, sizes, dtype = found.groups()
        shape, kind = parameters(name, list(map(int, sizes.split("x"))) if sizes else None, dtype)
        full_name = benchmark_name(name, shape, kind)
        return _KernelSource(full_name, (), parameters=(name, shape, kind.name))
