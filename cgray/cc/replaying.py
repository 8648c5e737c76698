"""Making a recipe's object within a build, which nothing that LLVM does may stop."""

import dataclasses
import os
import pickle
import resource
import signal
import tempfile
from collections.abc import Sequence
from pathlib import Path

from cgray.base.errors import CgrayError
from cgray.base.files import cached, digest
from cgray.cc import stack
from cgray.cc.builder import Made
from cgray.checks.contract import modules
from cgray.compilers.llvm import replay
from cgray.compilers.recipe import Recipe
from cgray.llvm.loading import engine
from cgray.llvm.module import Module
from cgray.programs.benchmark import Benchmark
from cgray.programs.program import Program
from cgray.toolchain import clang, zig


def build(program: Program, recipe: Recipe, debug: Sequence[str], *, with_stack: bool) -> Made:
    """Raises `CgrayError` if the recipe fails, or breaks the contract of the IR."""
    read = program.units[0]
    assert read.language
    bitcode = clang.to_bitcode(
        read.name, read.data, read.language, read.flags, program.level, debug=debug
    )
    benchmark = Benchmark.from_json(_settings(program), bitcode)
    engine()  # Once, for all the forks.
    reading, writing = os.pipe()
    # LLVM may abort, and a fork is far quicker than a new Python.
    if not (child := os.fork()):
        try:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # LLVM's remarks are not the build's.
            signal.alarm(int(zig.TIMEOUT_SECONDS))
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            with os.fdopen(writing, "wb") as pipe:
                try:
                    pickle.dump(_build(benchmark, recipe, with_stack), pipe)
                except CgrayError as error:
                    pickle.dump(str(error), pipe)
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading, "rb") as answer:
        data = answer.read()
    made = pickle.loads(data) if data and not os.waitpid(child, 0)[1] else "LLVM stopped"
    if isinstance(made, str):
        raise CgrayError(made)
    return made


def _build(benchmark: Benchmark, recipe: Recipe, with_stack: bool) -> Made:
    def duties_of_baseline() -> modules.Duties:
        return modules.duties(replay.optimise(benchmark, Recipe((benchmark.level,))))

    module, source = replay.optimise(benchmark, recipe), modules.duties(Module(benchmark.bitcode))
    if breach := next(modules.breaches(source, modules.duties(module), duties_of_baseline), ""):
        raise CgrayError(breach)
    if not with_stack:
        return Made(replay.to_object(benchmark, recipe, module.bitcode()))
    with tempfile.NamedTemporaryFile(prefix="cgray-") as figures:
        flags = (*benchmark.flags, "-Xclang", "-stack-usage-file", "-Xclang", figures.name)
        code = replay.to_object(
            dataclasses.replace(benchmark, flags=flags), recipe, module.bitcode()
        )
        return Made(code, stack.from_clang(Path(figures.name).read_bytes(), code))


def _settings(program: Program) -> str:
    """A benchmark's fields besides its code. Cached, as they take three runs of clang to learn."""
    empty = dataclasses.replace(program.units[0], name="", data=b"")
    blank = dataclasses.replace(program, name="", units=(empty,))
    key = digest(empty.flags, blank, clang.version(), Path(__file__).stat().st_mtime_ns)
    return cached("settings", key, lambda: blank.compile().to_json().encode()).read_text()
