"""Preprocessed sources and IR, and compiling them into a `Benchmark`."""

import re
from dataclasses import dataclass, field

from cgray.base.choice import chosen, using
from cgray.base.errors import BenchmarkInitError
from cgray.base.files import cached, digest
from cgray.base.isolation import ChildDied, isolated
from cgray.llvm.engine import LlvmError
from cgray.llvm.module import Module
from cgray.llvm.system import substitutes
from cgray.programs.benchmark import Benchmark, OwnBuild
from cgray.programs.unit import TranslationUnit, pack
from cgray.toolchain import clang, front_end, ptx, triples, zig
from cgray.toolchain.execution import Execution
from cgray.toolchain.preprocessed import without_layout

_PRODUCER = re.compile(r"Producer: 'LLVM(\d+)[^']*' Reader: 'LLVM (\d+)")


@dataclass(frozen=True)
class Program:
    """A benchmark's translation units. They are bytes, so a cluster needs no shared file system."""

    name: str
    units: tuple[TranslationUnit, ...]
    level: clang.Level
    as_clang: bool
    """Whether IR input gets the attributes that clang adds at `level`."""
    execution: Execution
    engine: str = field(default_factory=chosen)
    own_build: OwnBuild | None = None
    limits: front_end.FrontEndLimits = field(
        default_factory=front_end.limits, repr=False, compare=False
    )
    sources: bytes = field(default=b"", repr=False, compare=False)
    """The packed units that its IR was compiled from, which the emulator needs."""

    def fingerprint(self) -> str:
        """A hash of the code and its inputs, wherever the headers happen to be installed."""
        code = (without_layout(unit.data) if unit.language else unit.data for unit in self.units)
        return digest(*code, self.execution)

    def compile(self, timeout: float = zig.TIMEOUT_SECONDS) -> Benchmark:
        with using(self.engine), front_end.using_limits(self.limits):
            return self._compile(min(timeout, self.limits.seconds))

    def _compile(self, timeout: float) -> Benchmark:
        modules = [self._compile_unit(unit, timeout) for unit in self.units]
        flags = self.units[0].flags
        if len(modules) == 1 and self.units[0].language:
            # Keep clang's bitcode: rewriting it would reorder uses, which can change -Oz's result.
            bitcode = modules[0]
        else:
            try:
                bitcode, flags = isolated(
                    _combine, self, modules, timeout=timeout, memory=self.limits.memory
                )
            except (LlvmError, ChildDied) as error:
                if isinstance(error, ChildDied) and error.cause == "timeout":
                    raise zig.TookTooLong(f"load {self.name}", timeout) from None
                raise BenchmarkInitError(_explain(self.name, str(error))) from None
        return Benchmark(
            name=self.name,
            bitcode=bitcode,
            flags=flags,
            level=self.level,
            target=clang.target(flags, self.level),
            pipelines={**clang.pipelines(flags), **substitutes(clang.version())},
            # Symbol names are plain text in bitcode, and this is libc++'s namespace.
            libcxx=b"St3__1" in bitcode,
            execution=self.execution,
            engine=self.engine,
            own_build=self.own_build,
            _sources=pack(self.units) if all(x.language for x in self.units) else self.sources,
        )

    def _compile_unit(self, unit: TranslationUnit, timeout: float) -> bytes:
        if not (language := unit.language):
            return unit.data
        key = digest(unit.data, language, unit.flags, self.level, self.engine, clang.version())
        return cached(
            "bitcode",
            f"{key}.bc",
            lambda: clang.to_bitcode(
                unit.name, unit.data, language, unit.flags, self.level, timeout
            ),
        ).read_bytes()


def _combine(program: Program, modules: list[bytes]) -> tuple[bytes, tuple[str, ...]]:
    """Link the modules into one that is ready to optimise. Returns its bitcode and flags."""
    flags = program.units[0].flags
    with Module(modules[0], program.units[0].name) as module:
        if module.triple == ptx.TRIPLE and ptx.NO_TOOLKIT[0] not in flags:
            flags = (*ptx.flags(ptx.arch_of(module.text())), *flags)
        elif module.triple:
            flags = (f"--target={module.triple}", *flags)
            if triples.chosen(flags).family != triples.Triple.parse(module.triple).family:
                raise LlvmError(f"it is IR for {module.triple}, so it can't take another target.")
        module.default_to(clang.target(flags, program.level))
        for other in modules[1:]:
            module.link(other)
        module.allow_optimisation()
        if program.as_clang and program.level == "Oz":
            module.prefer_size()
        module.verify()
        return module.bitcode(), flags


def _explain(name: str, message: str) -> str:
    versions = _PRODUCER.search(message)
    if versions and int(versions[1]) > int(versions[2]):
        return (
            f"{name} is bitcode from LLVM {versions[1]}, which is newer than cgray's LLVM "
            f"{versions[2]}. Give cgray the source, or use clang {versions[2]} or older."
        )
    return f"Could not load {name}: {message}"
