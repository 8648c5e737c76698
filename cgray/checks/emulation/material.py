"""A benchmark's reference, with further builds that give its types and show what is undefined."""

import re
from collections.abc import Callable, Sequence

from cgray.base.choice import using
from cgray.base.errors import CompileError
from cgray.base.files import cached, digest
from cgray.base.isolation import ChildDied, isolated
from cgray.checks.emulation.report import Material, UnfitReference
from cgray.compilers.artifact import Artifact
from cgray.llvm.module import Module
from cgray.programs.benchmark import Benchmark
from cgray.programs.gcc import GccBenchmark
from cgray.programs.image import ImageBenchmark
from cgray.programs.unit import TranslationUnit, unpack
from cgray.toolchain import clang, elf, triples, zig
from cgray.toolchain.front_end import PREPROCESSED
from cgray.toolchain.gcc import Gcc

_Compile = Callable[[Sequence[str]], bytes]
"""Builds the source with further flags."""

_OVERFLOWS = ("signed-integer-overflow", "pointer-overflow")
_UNDEFINED = (
    *("shift-exponent", "integer-divide-by-zero", "float-cast-overflow", "bounds", "vla-bound"),
    *("bool", "enum", "null", "alignment", "builtin", "unreachable", "return"),
    *("nonnull-attribute", "returns-nonnull-attribute"),
)
_WRAPPING = frozenset({"-fwrapv", "-fno-strict-overflow"})
_FAMILIES = re.compile(r"x86_64|thumb|arm|aarch64|riscv")
_STATEMENT_END = re.compile(rb"[;{}]")
_PURE = re.compile(rb"(__attribute__\s*\(\(([^()]*[ ,])?|gnu::)_*(pure|const)_*\s*[],)]")
_CALLED = re.compile(rb"\b(\w+)\s*\)?\s*\(")
_INLINE = re.compile(rb"inline(?:__)?\b([^;{}]{1,400})\{")


def material_of(baseline: Artifact) -> Material:
    """Raises `UnfitReference`."""
    benchmark, own = baseline.benchmark, baseline.benchmark.own_build
    if not (elf.is_elf(baseline.code) and _FAMILIES.match(benchmark.target.triple)):
        family = triples.Triple.parse(benchmark.target.triple).family
        raise UnfitReference(f"the emulator does not run {family} objects of this format")
    try:
        if isinstance(benchmark, ImageBenchmark):
            return _of_image(benchmark, baseline.code)
        source = _source(benchmark)
        if own and own.typed:
            return with_source(own.typed, own.witness, source)
        if source:
            compile = _compiler(benchmark)
            typed = compile((f"-{benchmark.baseline}", "-g", *_plain_places(benchmark)))
            return with_source(typed, witness_for(typed, compile, benchmark.flags, source), source)
    except (CompileError, zig.TookTooLong, ChildDied) as error:
        raise UnfitReference(f"it does not compile with -g ({error})"[:300]) from None
    if not elf.Elf(baseline.code).find(".debug_info"):
        raise UnfitReference("it has no types, as it was given or stored as IR without -g")
    return Material(baseline.code)


def with_source(code: bytes, witness: bytes, source: bytes) -> Material:
    return Material(code, witness=witness, pure=_pure(source), inline=_inline(source))


def witness_for(code: bytes, compile: _Compile, flags: Sequence[str], source: bytes) -> bytes:
    """A build that traps on undefined behaviour, or nothing if the compiler makes none."""
    checks = _UNDEFINED + _OVERFLOWS * _WRAPPING.isdisjoint(flags)
    trapping = (f"-fsanitize={','.join(checks)}", "-fsanitize-undefined-trap-on-error")
    # At -O0 a variable with no value is read from the stack, which shows. But some inline assembly
    # does not compile then, and C's inline functions become calls of external ones.
    for level in ("-O0", "-O1"):
        try:
            witness = compile((level, *trapping))
        except (CompileError, zig.TookTooLong):
            continue
        if _inline(source).isdisjoint(_imports(witness) - _imports(code)):
            return witness
    return b""


def _plain_places(benchmark: Benchmark) -> tuple[str, ...]:
    """Flags that give each local array one place in the debug information."""
    if isinstance(benchmark, GccBenchmark):
        return ()
    with using(benchmark.engine):
        is_tracked = int(clang.version().partition(".")[0]) >= 17
    return ("-Xclang", "-fexperimental-assignment-tracking=disabled") * is_tracked


def _imports(code: bytes) -> set[str]:
    return {x.name for x in elf.Elf(code).symbols if not x.section}


def _units(benchmark: Benchmark) -> tuple[TranslationUnit, ...]:
    return unpack(benchmark._sources) if benchmark._sources else ()


def _source(benchmark: Benchmark) -> bytes:
    if isinstance(benchmark, GccBenchmark):
        return benchmark.source
    return b"\n".join(x.data for x in _units(benchmark))


def _inline(source: bytes) -> frozenset[str]:
    return frozenset(x.decode() for head in _INLINE.findall(source) for x in _CALLED.findall(head))


def _pure(source: bytes) -> frozenset[str]:
    """It also holds other words that a bracket follows, which name no import."""
    marked = (x for x in _STATEMENT_END.split(source) if _PURE.search(x))
    return frozenset(name.decode() for x in marked for name in _CALLED.findall(x))


def _compiler(benchmark: Benchmark) -> _Compile:
    if isinstance(benchmark, GccBenchmark):
        gcc, text = benchmark.gcc, benchmark.source
        return lambda added: _with_gcc(gcc, text, benchmark.language, (*benchmark.flags, *added))

    def with_clang(added: Sequence[str]) -> bytes:
        with using(benchmark.engine):
            several = len(units := _units(benchmark)) > 1
            built = [
                clang.with_flags(x.data, x.language, x.flags, [*added, *["-emit-llvm"] * several])
                for x in units
                if x.language
            ]
            if not several:
                return built[0]
            joined = isolated(_joined, built, timeout=zig.TIMEOUT_SECONDS)
            return clang.to_object(joined, benchmark.flags, "O0")

    key = benchmark.key, _source(benchmark)
    return lambda added: _cached(lambda: with_clang(added), *key, tuple(added))


def _joined(modules: list[bytes]) -> bytes:
    with Module(modules[0], "witness") as module:
        for other in modules[1:]:
            module.link(other)
        return module.bitcode()


def _with_gcc(gcc: Gcc, text: bytes, language: clang.Language, flags: Sequence[str]) -> bytes:
    args = [*flags, "-w", "-fno-lto", "-x", PREPROCESSED[language], "-"]
    return _cached(
        lambda: gcc.outputs(args, doing="compile it", stdin=text)[".o"], str(gcc), args, text
    )


def _cached(compile: Callable[[], bytes], *key: object) -> bytes:
    """Each worker needs the same builds."""
    return cached("typed", f"{digest(*key)}.o", compile).read_bytes()


def _of_image(benchmark: ImageBenchmark, code: bytes) -> Material:
    image = benchmark.image
    units = [(x.place, x.gcc.read) for x in image.units if x.gcc and x.role != "unused"]
    typed = tuple(
        _with_gcc(image.link.gcc, x.data, x.language, (*x.flags, "-O1", "-g"))
        for _, x in units
        if x.language
    )
    own = {x.name for place, _ in units for x in elf.Elf(image.object(place)).symbols if x.section}
    foreign = frozenset(
        x.name for x in elf.Elf(code).symbols if own.isdisjoint((x.name, x.name.partition(".")[0]))
    )
    return Material(code, typed, foreign=foreign)
