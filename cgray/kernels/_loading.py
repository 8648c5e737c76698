"""Compiling modules for this machine, and loading their code into this process."""

import copy
import ctypes
import os
import tempfile
from pathlib import Path

from llvmlite import ir

from cgray.base.errors import CompileError, UsageError
from cgray.base.isolation import ChildDied, isolated
from cgray.kernels._names import dump, write_dump
from cgray.llvm.module import Module
from cgray.programs.benchmark import Benchmark
from cgray.programs.harness import compile_harness, is_for_host
from cgray.programs.program import Program
from cgray.programs.source import read_file
from cgray.programs.unit import TranslationUnit
from cgray.toolchain import clang, elf, zig
from cgray.toolchain.execution import Execution

HARNESS = Path(__file__).with_name("harness")

_NO_TRIPLE = ir.Module().triple


def module_text(module: ir.Module) -> str:
    """A module's text without llvmlite's placeholder target, for cgray to fill in the real one."""
    if module.triple == _NO_TRIPLE:
        module = copy.copy(module)
        module.triple = ""
    return dump(module)


def as_program(name: str, text: bytes, flags: tuple[str, ...] = ()) -> Program:
    return Program(name, (TranslationUnit(name, None, text, flags),), "O3", False, Execution())


def load_module(module: ir.Module, *, optimise: bool = True) -> ctypes.CDLL:
    """Compile a module, at -O3 or as it stands, and load it. Its functions are attributes."""
    return load_text(module.name or "module", module_text(module), optimise)


def load_text(name: str, text: str, optimise: bool) -> ctypes.CDLL:
    write_dump(text, name)
    benchmark = _compile(name, text.encode())
    if not optimise:
        return _load_object(benchmark.to_object(benchmark.bitcode))
    try:
        optimised = isolated(_optimise, benchmark, timeout=zig.TIMEOUT_SECONDS)
    except ChildDied as error:
        raise CompileError(f"Could not optimise {name}: {error}") from None
    write_dump(optimised, name, optimised=True)
    return _load_object(clang.to_object(optimised.encode(), benchmark.flags, "O3"))


def load_file(path: Path) -> ctypes.CDLL:
    """Load an object file, or a file of IR to which no more passes are applied."""
    code = read_file(path)
    if not elf.is_elf(code):
        benchmark = _compile(str(path), code)
        code = benchmark.to_object(benchmark.bitcode)
    return _load_object(code)


def _compile(name: str, data: bytes) -> Benchmark:
    benchmark = as_program(name, data).compile()
    if not is_for_host(benchmark):
        raise UsageError(f"{name} is for {benchmark.target.triple}, so this process can't load it.")
    return benchmark


def _optimise(benchmark: Benchmark) -> str:
    with Module(benchmark.bitcode) as module:
        module.run(benchmark.pipelines["O3"], benchmark.target)
        return module.text()


def _load_object(code: bytes) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory(prefix="cgray-") as scratch:
        objects = [Path(scratch, "code.o"), Path(scratch, "bfloat.o")]
        objects[0].write_bytes(code)
        objects[1].write_bytes(compile_harness(HARNESS / "bfloat.c"))
        library = Path(scratch, "library.so")
        # Clang's objects are for executables, where nothing else can replace their symbols.
        options = ["-shared", "-Bsymbolic", "--threads=1"]
        zig.run(["ld.lld", *options, *objects, "-o", library], doing="link")
        for needed in ("libm.so.6", "libgcc_s.so.1"):
            ctypes.CDLL(needed, os.RTLD_GLOBAL)
        try:
            return ctypes.CDLL(str(library))
        except OSError as error:
            raise CompileError(f"Could not load the code:{str(error).partition(':')[2]}") from None
