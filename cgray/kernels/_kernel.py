"""A function over arrays, with a numpy reference that it must agree with."""

import ctypes
import dataclasses
import itertools
import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from llvmlite import ir
from numpy.typing import ArrayLike, NDArray

from cgray.base.errors import BenchmarkInitError, UsageError, unknown
from cgray.kernels._loading import HARNESS, as_program, load_file, load_text, module_text
from cgray.kernels._names import write_dump
from cgray.kernels._types import ir_type
from cgray.programs.benchmark import Benchmark
from cgray.programs.harness import c_string, compile_harness, is_for_host, with_harness
from cgray.programs.program import Program
from cgray.toolchain import clang
from cgray.toolchain.command_line import split_link_flags
from cgray.toolchain.execution import REFERENCE_SECONDS, Execution, execute

Array = NDArray[Any]

MAX_DATA_BYTES = 64 << 20
_ROLES = {"float16": "HALF", "bfloat16": "BFLOAT", "float32": "FLOAT", "float64": "DOUBLE"}


class Kernel:
    """`void function(input*..., output*...)` in a module, over C-ordered arrays of fixed shapes.

    `reference(*inputs)` returns the output, or a tuple of them, in the kernel's own dtypes.
    Floats may differ from it by `atol + rtol * abs(expected)`. Integers must be equal.
    """

    def __init__(
        self,
        module: ir.Module,
        function: str,
        inputs: Sequence[ArrayLike],
        reference: Callable[..., Any],
        *,
        rtol: float | None = None,
        atol: float | None = None,
        name: str | None = None,
    ) -> None:
        if isinstance(inputs, np.ndarray):
            raise UsageError("`inputs` is a list of arrays. Put a single one in a list.")
        if not all(0 <= each < math.inf for each in (rtol or 0, atol or 0)):
            raise UsageError(f"Tolerances are finite and not negative, unlike {rtol=}, {atol=}.")
        self.name = name or f"kernel/{function}"
        self.inputs = tuple(map(_snapshot, inputs))
        require_room(sum(array.nbytes for array in self.inputs))
        results = reference(*(array.copy() for array in self.inputs))
        self._single = not isinstance(results, tuple)
        self.expected = tuple(map(_snapshot, [results] if self._single else results))
        require_room(sum(array.nbytes for array in (*self.inputs, *self.expected)))
        if not self.expected or any(array.dtype.names for array in self.expected):
            raise UsageError("The reference must return an array of numbers, or a tuple of them.")
        _require_signature(module, function, len(self.inputs), len(self.expected))
        self._text, self._function = module_text(module), function
        self._rtol, self._atol = rtol, atol

    def __repr__(self) -> str:
        return f"Kernel({self.name!r})"

    def benchmark(self) -> Benchmark:
        """The kernel, for a search or an environment. Raises unless it matches the reference."""
        return self._program(()).compile()

    def load(self, winner: str | os.PathLike[str] | None = None) -> Callable[..., Any]:
        """A function on arrays, from a search's `object_file` or `best_file`, or else at -O3."""
        if winner is None:
            library = load_text(self.name, self._text, optimise=True)
        else:
            library = load_file(Path(winner).expanduser())
        try:
            function = library[self._function]
        except AttributeError:
            raise UsageError(f"{winner} is another kernel: it lacks {self._function}.") from None

        def call(*arrays: ArrayLike) -> Any:
            outputs = tuple(np.zeros(each.shape, each.dtype) for each in self.expected)
            buffers = (*self._arguments(arrays), *outputs)
            function(*(ctypes.c_void_p(buffer.ctypes.data) for buffer in buffers))
            return outputs[0] if self._single else outputs

        return call

    def _arguments(self, arrays: Sequence[ArrayLike]) -> list[Array]:
        given = [np.require(array, requirements=["C", "A", "E"]) for array in arrays]
        if _describe(given) != _describe(self.inputs):
            raise UsageError(f"{self.name} takes {_describe(self.inputs)}, not {_describe(given)}.")
        return given

    def _program(self, copt: tuple[str, ...]) -> Program:
        write_dump(self._text, self.name)
        flags, link_flags = split_link_flags(copt)
        program = as_program(self.name, self._text.encode(), flags)
        program = dataclasses.replace(program, execution=Execution(link_flags=link_flags))
        plain = program.compile()
        if not is_for_host(plain):
            return program
        harness = self._harness()
        execution = dataclasses.replace(plain.execution, harness=harness)
        code = clang.to_object(plain.bitcode, plain.flags, "O0")
        built = dataclasses.replace(plain, execution=execution).link(code)
        if (run := execute(built, execution, REFERENCE_SECONDS)).status != 0:
            raise BenchmarkInitError(
                f"{self.name} does not match its reference, which returns "
                f"{_describe(self.expected)}: {run.last_line or f'it {run.ending}'}."
            )
        return with_harness(program, harness)

    def _harness(self) -> bytes:
        arrays = (*self.inputs, *self.expected)
        blocks = [array.tobytes() + bytes(-array.nbytes % 16) for array in arrays]
        offsets = itertools.accumulate(map(len, blocks), initial=0)
        rows = [
            f'{{"input {i}", INPUT, {next(offsets)}, {x.nbytes}, 1}}'
            for i, x in enumerate(self.inputs)
        ]
        rows += [self._output_row(i, x, next(offsets)) for i, x in enumerate(self.expected)]
        generated = f"""
            static const struct array arrays[] = {{{", ".join(rows)}}};
            void kernel({", ".join(["void *"] * len(arrays))}) __asm__({c_string(self._function)});
            static void call(unsigned char **buffers) {{
                kernel({", ".join(f"buffers[{i}]" for i in range(len(arrays)))});
            }}
        """
        return compile_harness(HARNESS / "kernel.c", generated, b"".join(blocks))

    def _output_row(self, index: int, array: Array, offset: int) -> str:
        if array.dtype.kind == "c":
            array = array.reshape(-1).view(array.real.dtype)
        role, rtol, atol = _ROLES.get(array.dtype.name, "INTEGER"), 0.0, 0.0
        if role != "INTEGER":
            # By default two thirds of the digits must agree, relative to the largest value.
            share = float(ml_dtypes.finfo(array.dtype).eps) ** (2 / 3)
            largest = float(np.abs(array[np.isfinite(array)]).max(initial=0))
            rtol = share if self._rtol is None else float(self._rtol)
            atol = rtol * largest if self._atol is None else float(self._atol)
        sizes = f"{offset}, {array.size}, {array.itemsize}"
        return f'{{"output {index}", {role}, {sizes}, {rtol!r}, {atol!r}}}'


def require_room(size: int) -> None:
    if size > MAX_DATA_BYTES:
        raise UsageError(f"A kernel's arrays are limited to {MAX_DATA_BYTES >> 20} MiB in all.")


def _snapshot(value: ArrayLike) -> Array:
    array = np.array(value, order="C")
    ir_type(array.dtype)
    array.flags.writeable = False
    return array


def _describe(arrays: Sequence[Array]) -> str:
    return ", ".join(f"{array.dtype}{list(array.shape)}" for array in arrays) or "nothing"


def _require_signature(module: ir.Module, name: str, inputs: int, outputs: int) -> None:
    defined = {each.name: each for each in module.functions if not each.is_declaration}
    if (function := defined.get(name)) is None:
        raise unknown("function", name, defined, "The module must define it.")
    if "main" in module.globals:
        raise UsageError("A kernel's module can't have a `main`, as its harness has one.")
    is_external = function.linkage not in ("private", "internal")
    if not is_external or function.calling_convention not in ("", "ccc"):
        raise UsageError(f"{name} must have external linkage and C's calling convention.")
    wanted = ir.FunctionType(ir.VoidType(), [ir.PointerType()] * (inputs + outputs))
    if function.ftype != wanted:
        raise UsageError(
            f"{name} is {function.ftype}. With {inputs} inputs and {outputs} outputs, it must be "
            f"{wanted}."
        )
