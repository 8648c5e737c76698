"""A harness is the `main` of a benchmark that has none. It is never optimised or counted."""

import dataclasses
import tempfile
from collections.abc import Sequence
from pathlib import Path

from cgray.base.choice import BUNDLED, using
from cgray.base.files import cached, digest
from cgray.programs.benchmark import Benchmark
from cgray.programs.program import Program
from cgray.toolchain import clang, headers, triples, zig
from cgray.toolchain.execution import REFERENCE_SECONDS, execute

_MAIN = Path(__file__).with_name("include") / "main.h"
_FLAGS = ("-std=gnu23", "-O2", "-fPIC", "-fno-strict-aliasing", "-w")


def compile_harness(source: Path, generated: str = "", data: bytes = b"") -> bytes:
    """The object for a harness. It finds `generated` in generated.h, and `data` in data.bin."""

    def make() -> bytes:
        with tempfile.TemporaryDirectory(prefix="cgray-") as scratch:
            Path(scratch, "generated.h").write_text(generated, encoding="utf-8")
            Path(scratch, "data.bin").write_bytes(data)
            args = ["clang", f"--target={triples.host()}", *_FLAGS, f"-I{scratch}"]
            args += [f"--embed-dir={scratch}", *headers.include_flags(cxx=False)]
            args += [f"-I{_MAIN.parent}", "-c", str(source), "-o", "-"]
            return zig.run(args, doing="compile a harness").stdout

    sources = (path.read_bytes() for path in (_MAIN, *sorted(source.parent.iterdir())))
    with using(BUNDLED):  # An installed clang may be too old for `#embed`.
        key = digest(source.name, generated, data, *sources, triples.host(), clang.version())
        return cached("harnesses", f"{key}.o", make).read_bytes()


def c_string(text: str) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in text.encode()) + '"'


def with_harness(program: Program, harness: bytes, caveat: str = "") -> Program:
    """Attach a harness, which repeats the program's work until it takes 20 to 40 ms at -O3."""
    execution = dataclasses.replace(program.execution, harness=harness, caveat=caveat, args=())

    def calibrate() -> bytes:
        benchmark = dataclasses.replace(
            program, level="O3", as_clang=False, execution=execution
        ).compile()
        built = benchmark.link(trial_object(benchmark.bitcode, "ir", [*benchmark.flags, "-O3"]))
        run = execute(built, dataclasses.replace(execution, args=("calibrate",)), REFERENCE_SECONDS)
        # If -O3 breaks the program, the check that runs it reports that later.
        return run.last_line.encode() if run.status == 0 and run.last_line.isdecimal() else b"0"

    # The count of rounds is cached, so that all runs on a machine time the same work.
    key = digest(program.fingerprint(), program.units[0].flags, harness)
    rounds = cached("harnesses", f"{key}.rounds", calibrate).read_text()
    return dataclasses.replace(program, execution=dataclasses.replace(execution, args=(rounds,)))


def trial_object(text: bytes, language: str, flags: Sequence[str]) -> bytes:
    """An object from plain clang, which runs whatever passes the flags ask for."""
    args = [clang.program(), f"--target={triples.host()}", *flags, "-w", "-Qunused-arguments"]
    args += ["-c", "-x", language, "-", "-o", "-"]
    return zig.run(args, doing="generate code", stdin=text).stdout


def is_for_host(benchmark: Benchmark) -> bool:
    return triples.Triple.parse(benchmark.target.triple).is_host
