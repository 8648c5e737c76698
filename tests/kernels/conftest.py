import ctypes

import numpy as np
import pytest
from llvmlite import ir

from cgray import kernels
from cgray.kernels._loading import as_program, module_text
from cgray.llvm.module import Module


class Function:
    """`void f(ptr, ...)`, to be filled in through `builder` and then called on arrays."""

    def __init__(self, buffers, options=None):
        self.module = ir.Module("test")
        parameters = [ir.PointerType()] * buffers
        self.builder = kernels.cpu_function(self.module, "f", parameters, options=options)
        self.args = self.builder.function.args

    def pointer(self, buffer, dtype, index=0):
        return kernels.element_pointer(self.builder, self.args[buffer], dtype, index)

    def load(self, buffer, dtype, index=0):
        return self.builder.load(self.pointer(buffer, dtype, index))

    def store(self, value, buffer, dtype, index=0):
        return self.builder.store(value, self.pointer(buffer, dtype, index))

    def compile(self, optimise=True):
        self._finish()
        function = kernels.load_module(self.module, optimise=optimise).f
        return lambda *arrays: function(*(ctypes.c_void_p(x.ctypes.data) for x in arrays))

    def optimised(self, pipeline="default<O3>"):
        self._finish()
        benchmark = as_program("test", module_text(self.module).encode()).compile()
        with Module(benchmark.bitcode) as module:
            module.run(pipeline, benchmark.target)
            return module.text()

    def _finish(self):
        if not self.builder.block.is_terminated:
            self.builder.ret_void()


@pytest.fixture
def function():
    return Function


@pytest.fixture
def elementwise():
    """Applies `emit(builder, *elements)`, which gives a list of values, along some arrays."""

    def apply(emit, arrays, dtypes, optimise=True, options=None):
        f = Function(len(arrays) + len(dtypes), options)
        with kernels.counted_loop(f.builder, len(arrays[0])) as index:
            values = emit(f.builder, *(f.load(i, x.dtype, index) for i, x in enumerate(arrays)))
            for i, (value, dtype) in enumerate(zip(values, dtypes, strict=True), len(arrays)):
                f.store(value, i, dtype, index)
        outputs = [np.zeros(len(arrays[0]), dtype) for dtype in dtypes]
        f.compile(optimise)(*arrays, *outputs)
        return outputs

    return apply
