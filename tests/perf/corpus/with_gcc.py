"""The corpus as an installed GCC builds it, for this machine or for bare metal."""

import dataclasses
from collections.abc import Iterable, Iterator

from cgray.base.errors import CompileError
from cgray.base.files import cached, digest
from cgray.datasets import find_sources
from cgray.programs.gcc import GccBenchmark, read
from cgray.programs.source import Source
from cgray.toolchain import gcc
from cgray.toolchain.execution import Execution

from . import DRIVERS, ENTRIES, names, source_file

TARGETS = {
    "x86-64": ("gcc", ()),
    "cortex-m4": (
        "arm-none-eabi-gcc",
        ("-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"),
    ),
    "rv32": (
        "riscv64-unknown-elf-gcc",
        ("-march=rv32imac", "-mabi=ilp32", "--specs=picolibc.specs"),
    ),
}


def programs(split: str, target: str, only: Iterable[str] | None = None) -> Iterator[GccBenchmark]:
    """A program whose headers the target lacks is left out, with a notice."""
    name, flags = TARGETS[target]
    compiler = gcc.find(name)
    for program in only or names(split):
        source = (
            Source(program, (source_file(program),))
            if program in ENTRIES
            else next(iter(find_sources(program)))
        )
        try:
            benchmark = read(source, compiler, flags, "Oz").compile()
        except CompileError as error:
            print(f"Leaving out {program} for {target}: {error.reason}")
            continue
        if "driver" in ENTRIES.get(program, {}):
            linked = () if "linux" in benchmark.target.triple else ("--specs=nosys.specs",)
            run = Execution(harness=_driver(program, benchmark), link_flags=linked)
            benchmark = dataclasses.replace(benchmark, execution=run)
        yield benchmark


def _driver(name: str, benchmark: GccBenchmark) -> bytes:
    """The object that runs a program. For bare metal it also holds the system calls."""
    file, path = source_file(name), DRIVERS / ENTRIES[name]["driver"]
    args = [*benchmark.flags, "-O2", "-w", "-fno-exceptions", "-DNDEBUG", f"-I{file.path.parent}"]
    if "linux" not in benchmark.target.triple:
        args += ["-include", str(DRIVERS / "syscalls.h")]
    args += ["-x", benchmark.language, str(path)]

    def make() -> bytes:
        return benchmark.gcc.outputs(args, doing=f"compile {path.name}", cwd=file.directory)[".o"]

    texts = (x.read_bytes() for x in sorted(DRIVERS.iterdir()))
    return cached("harnesses", f"{digest(args, str(benchmark.gcc), *texts)}.o", make).read_bytes()
