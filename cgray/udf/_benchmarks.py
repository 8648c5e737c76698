"""A file of UDFs as a benchmark: `udf:FILE` for the CPU, and `udf:sm_80:FILE` for a GPU."""

import dataclasses
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cgray.base.errors import BenchmarkInitError, CompileError, UsageError
from cgray.base.isolation import isolated
from cgray.llvm.module import Module
from cgray.programs.harness import is_for_host, with_harness
from cgray.programs.program import Program
from cgray.programs.source import Source, SourceFile, read_file, require_file
from cgray.programs.unit import TranslationUnit
from cgray.toolchain import clang, ptx
from cgray.toolchain.command_line import split_link_flags
from cgray.toolchain.execution import Execution
from cgray.udf import _calls, _clang
from cgray.udf._calls import ScalarFunction
from cgray.udf._signatures import Definitions, read_definitions

_SPEC = re.compile(r"udf:(?:(cpu|gpu|sm_\w*):)?(.*)", re.DOTALL)
_CUDA_PATH = "--cuda-path="
_NAMES_SHOWN = 5


def udf_source(spec: str) -> Source:
    found = _SPEC.fullmatch(spec)
    if not found or not found[2]:
        raise UsageError(
            "Write udf:FILE.cpp for the CPU, or udf:gpu:FILE.cpp or udf:sm_80:FILE.cpp."
        )
    device, path = found[1] or "cpu", Path(os.path.expanduser(found[2]))  # noqa: PTH111
    _clang.require_suffix(require_file(path))
    if device == "cpu":
        return _CpuSource(f"udf:{path}", (SourceFile(path, _clang.CPU_FLAGS, language="c++"),))
    arch = ptx.require_arch(ptx.DEFAULT_ARCH if device == "gpu" else device)
    return _GpuSource(f"udf:{arch}:{path}", (SourceFile(path),), arch=arch)


@dataclass(frozen=True)
class _CpuSource(Source):
    def _program(self, copt: tuple[str, ...], level: clang.Level, timeout: float) -> Program:
        program = super()._program(copt, level, timeout)
        benchmark = program.compile(timeout)
        exported = isolated(_exported, self.name, benchmark.bitcode, timeout=timeout)
        if "main" in exported or not is_for_host(benchmark):
            return program
        path, unit = self.files[0].path, program.units[0]
        with read_definitions(_clang.Clang.of_engine(timeout), path, unit.flags) as definitions:
            names = {x.signature.symbol: x.signature.name for x in definitions}
            functions = list(_scalar_functions(definitions, exported))
        if not (calls := _calls.generate_calls(functions, read_file(path))):
            return _unchecked(program, "it exports no function with a scalar signature")
        try:
            calls = _calls.well_defined(calls, unit, benchmark)
        except CompileError as error:
            return _unchecked(program, f"it can't be run alone: {error.reason}")
        if not calls:
            return _unchecked(program, "no generated call returned without undefined behaviour")
        missed = exported - {call.function.symbol for call in calls}
        left = [name for symbol, name in names.items() if symbol in missed]
        return with_harness(program, _calls.harness(calls), _not_called(left))


@dataclass(frozen=True, kw_only=True)
class _GpuSource(Source):
    arch: str
    _is_compiled_at_level = True

    def _program(self, copt: tuple[str, ...], level: clang.Level, timeout: float) -> Program:
        options, libdevice = [], None
        for flag in split_link_flags(copt)[0]:
            if flag.startswith(_CUDA_PATH):
                libdevice = _clang.find_libdevice(flag.removeprefix(_CUDA_PATH))
            else:
                options.append(flag)
        options += [f"-{level}", "-g0", "-Xclang", "-disable-llvm-passes"]
        path = self.files[0].path
        bitcode = _clang.Clang.of_engine(timeout).gpu_bitcode(path, options, self.arch, libdevice)
        isolated(_exported, self.name, bitcode, timeout=timeout)
        pairs = (pair for pair in itertools.pairwise(options) if pair[0] == "-mllvm")
        unit = TranslationUnit(
            str(path), None, bitcode, (*ptx.flags(self.arch), *itertools.chain(*pairs))
        )
        return Program(self.name, (unit,), level, False, Execution())


def _exported(name: str, bitcode: bytes) -> frozenset[str]:
    with Module(bitcode) as module:
        if not module.instruction_count():
            raise BenchmarkInitError(
                f"{name} has no code to tune. Unused static or inline functions make none."
            )
        return module.exported_symbols()


def _scalar_functions(
    definitions: Definitions, exported: frozenset[str]
) -> Iterator[ScalarFunction]:
    for signature, types in definitions:
        if types is None or signature.symbol is None or signature.symbol not in exported:
            continue
        parameters = tuple(map(_unqualified, types))
        if _calls.SCALARS.issuperset(parameters):
            result = _unqualified(signature.result)
            if result not in _calls.SCALARS:
                result = _unqualified(definitions.without_typedef(result))
            if result in _calls.SCALARS:
                yield ScalarFunction(signature.text, signature.symbol, result, parameters)


def _unqualified(kind: str) -> str:
    return kind.removeprefix("const ").removeprefix("volatile ")


def _unchecked(program: Program, reason: str) -> Program:
    execution = dataclasses.replace(program.execution, caveat=reason)
    return dataclasses.replace(program, execution=execution)


def _not_called(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" * (len(names) > _NAMES_SHOWN)
    return f"the check does not call {', '.join(names[:_NAMES_SHOWN])}{more}" if names else ""
