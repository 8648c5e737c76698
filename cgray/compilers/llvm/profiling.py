"""Profile-guided optimisation with LLVM, at the point of -O3's pipeline where clang does it.

The passes before that point never get a recipe's options, so the profile always fits the module.
"""

import dataclasses
import functools
import struct
from collections.abc import Callable
from pathlib import Path

from cgray.base import scratch
from cgray.base.errors import UsageError
from cgray.compilers import profiles
from cgray.compilers.llvm import profile_file
from cgray.compilers.profiles import Profile
from cgray.llvm import functions
from cgray.llvm.module import Module
from cgray.programs.benchmark import Benchmark
from cgray.programs.harness import c_string
from cgray.toolchain import clang

# A static function is known by its file's name too, which would differ in another build folder.
_SOURCE = b"unit"
_INLINER = ",always-inline,require<globals-aa>,"
# Small functions are inlined first, so that each copy gets counts of its own.
_EARLY_INLINING = (
    "cgscc(inline<only-mandatory>,inline,function(sroa<modify-cfg>,early-cse,"
    "simplifycfg<switch-range-to-icmp>,instcombine<no-verify-fixpoint>)),globaldce"
)
_EARLY_OPTIONS = ("-inlinedefault-threshold=75",)
_COUNTING = "pgo-instr-gen,function(loop(loop-rotate)),instrprof"
_COUNTING_OPTIONS = ("-enable-name-compression=false", "-vp-static-alloc=false")
_READING = "pgo-instr-use,require<profile-summary>,pgo-icall-prom"
_CALL_GRAPH = ",cg-profile,"


def collect(benchmark: Benchmark, link: Callable[[bytes], bytes]) -> Profile:
    """`link` makes a program of the instrumented object."""
    with scratch.folder() as folder, _simplified(benchmark) as module:
        calls = [(x.caller, x.callee) for x in functions.open_calls(module)]
        module.rename_source(_SOURCE)
        module.run(_COUNTING, benchmark.target.with_options(_COUNTING_OPTIONS))
        path = f"#define PATH {c_string(str(folder / 'counters'))}\n".encode()
        runtime = path + Path(__file__).with_name("counters.c").read_bytes()
        flags = [f"--target={benchmark.target.triple}", "-fPIC"]
        module.link(clang.source_to_bitcode(runtime, flags))
        profiles.train(benchmark, link(benchmark.to_object(module.bitcode())))
        try:
            counted = profile_file.read_counters((folder / "counters").read_bytes())
        except (OSError, ValueError, KeyError, struct.error):
            raise profiles.no_counters() from None
    counts = {x.name.rpartition(b";")[2].decode(errors="replace"): sum(x.counts) for x in counted}
    return Profile.of(profile_file.indexed(counted), counts, calls)


@functools.lru_cache(maxsize=2)
def annotated(benchmark: Benchmark, profile: str) -> Benchmark:
    """The benchmark with the profile in its module, and with what is left of -O3 as its `O3`."""
    with scratch.folder() as folder, _simplified(benchmark) as module:
        (path := folder / "profile").write_bytes(profiles.unpacked(profile))
        source = module.rename_source(_SOURCE)
        module.run(_READING, benchmark.target.with_options([f"-pgo-test-profile-file={path}"]))
        module.rename_source(source)
        pipelines = {**benchmark.pipelines, "O3": _halves(benchmark)[1]}
        return dataclasses.replace(benchmark, bitcode=module.bitcode(), pipelines=pipelines)


def with_one_call_graph(passes: str) -> str:
    """Each -O pipeline records the counts of calls in a module flag, and a second is invalid IR."""
    hides_one = "default<" in passes
    return passes.replace(_CALL_GRAPH, ",", passes.count(_CALL_GRAPH) - (not hides_one))


def _simplified(benchmark: Benchmark) -> Module:
    module, target = Module(benchmark.bitcode), benchmark.target.with_options(_EARLY_OPTIONS)
    module.run(f"{_halves(benchmark)[0]},{_EARLY_INLINING}", target)
    return module


def _halves(benchmark: Benchmark) -> tuple[str, str]:
    early, found, late = benchmark.pipelines["O3"].partition(_INLINER)
    if not (found and benchmark.level == "O3"):
        raise UsageError("A profile needs the pipeline of -O3, and a benchmark compiled for that.")
    return early, found[1:] + late
