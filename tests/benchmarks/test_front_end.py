"""What the front end takes in: odd names, IR from elsewhere, and sources that are too much."""

import os
import pickle
import subprocess
import warnings
from pathlib import Path

import pytest

from cgray import ClangInvocation
from cgray.base.errors import BenchmarkInitError
from cgray.checks.run import Reference, Verdict
from cgray.datasets.user_files import make_benchmark
from cgray.llvm.module import Module
from cgray.programs.source import Source, SourceFile
from cgray.toolchain import clang, front_end, zig
from cgray.toolchain.triples import Triple
from cgray.udf import compile_udf
from search.evaluate import evaluate

CALLS = "static int one(void) { return 1; }\nint main(void) { return one() - 1; }\n"


def doubling(first, times):
    lines = [f"#define A{n + 1} A{n} A{n}" for n in range(times)]
    return "\n".join([f"#define A0 {first}", *lines, ""])


def to_ir(write, *flags):
    args = ["clang", *flags, "-emit-llvm", "-c", write("a.c", CALLS), "-o", "-"]
    return write("a.bc", zig.run(args, doing="compile").stdout)


@pytest.mark.parametrize("name", ["@x.c", "sub/@x.c", "-x.c", '@x.c $"\\\n.c', "@sub/x.c"])
def test_a_name_is_never_a_flag_or_a_response_file(write, name):
    for decoy in ("x.c", 'x.c $"\\\n.c', "sub/x.c"):
        write(decoy, "--not-a-flag --nor-this")
    write(Path(name).with_name("near.h"), "#define NAME found\n")
    write(name, '#include "near.h"\nint NAME(void) { return __INCLUDE_LEVEL__; }')
    for given in (name, ClangInvocation.from_c_file(name)):
        with Module(make_benchmark(given).bitcode) as module:
            assert module.exported_symbols() == {"found"}
            assert "ret i32 0" in module.text()
    text = clang.preprocess(Path(name), "c", [], "Oz")
    with Module(clang.to_bitcode(name, text, "c", [], "Oz", debug=["-g"])) as module:
        assert "DICompileUnit" in module.text()


def test_a_udf_whose_name_starts_with_at(write):
    write("x.cpp", "--not-a-flag --nor-this")
    compiled = compile_udf(write("@x.cpp", "int twice(int x) { return 2 * x; }"))
    assert [signature.name for signature in compiled.signatures] == ["twice"]
    assert compiled.gpu.is_file()


@pytest.mark.parametrize(("name", "limit"), [("a.c", 64), ("a.cpp", 64), ("a.ll", 128)])
def test_a_huge_file_is_refused_unread(write, name, limit):
    os.truncate(write(name, ""), 200_000_000)
    with pytest.raises(BenchmarkInitError, match=f"{name} is over the limit of {limit} MiB"):
        make_benchmark(name)


def test_a_source_that_expands_hugely_is_refused(write):
    write("big.h", f'"{"x" * 1_000_000}"\n')
    write("macros.c", doubling(f'"{"x" * 10_000}"', 40) + "char *s = A40;")
    write("includes.c", "char *s =\n" + '#include "big.h"\n' * 1000 + ";")
    for name in ("macros.c", "includes.c"):
        with pytest.raises(BenchmarkInitError, match="expanded, it is over the limit of 64 MiB"):
            make_benchmark(name)


def test_the_preprocessors_time_is_limited(write, monkeypatch):
    monkeypatch.setattr(front_end, "PREPROCESS_SECONDS", 0.3)
    with pytest.raises(subprocess.TimeoutExpired, match=r"compile a\.c within 0\.3 s"):
        make_benchmark(write("a.c", doubling("", 60) + "A60 int n;"))


def test_a_program_takes_its_memory_limit_to_the_worker(write):
    path = Path(write("a.c", "int table[1 << 28] = {[0 ... (1 << 28) - 1] = 1};"))
    with front_end.using_limits(front_end.FrontEndLimits(memory=200 << 20)):
        program = Source("a.c", (SourceFile(path),)).read()
    with pytest.raises(BenchmarkInitError, match="memory went over the limit of 200 MiB"):
        pickle.loads(pickle.dumps(program)).compile()
    (score,) = evaluate([(0, path, "Oz")], limit_memory_mb=600, workers=0)
    assert (score.status, "limit of 600 MiB" in score.error) == ("invalid", True)


def test_a_generated_table_of_ten_megabytes_compiles(write):
    rows = f'"{"x" * 997}"\n' * 10_000
    assert len(make_benchmark(write("a.c", f"char table[] = {rows};")).bitcode) > 5_000_000


@pytest.mark.parametrize(
    ("text", "environment"),
    [
        ("x86_64-unknown-linux6.1.0-gnu2.36.0", "gnu"),
        ("x86_64-linux-gnu.2.17", "gnu"),
        ("x86_64-unknown-linux5.10.0", "gnu"),
        ("x86_64-unknown-linux6.1.0-musl", "musl"),
        ("x86_64-linux-gnux32", "gnux32"),
        ("arm-unknown-linux6.1.0-gnueabihf2.31.0", "gnueabihf"),
    ],
)
def test_versions_in_a_triple_do_not_change_its_target(text, environment):
    assert Triple.parse(text)[1:] == ("linux", environment)


def test_bitcode_for_zigs_name_of_this_machine_is_run(write):
    triple = f"{os.uname().machine}-unknown-linux6.1.0-gnu2.36.0"
    benchmark = make_benchmark(to_ir(write, f"--target={triple}", "-O1"))
    assert benchmark.target.triple == triple
    assert Reference(benchmark).check(benchmark.to_object(benchmark.bitcode)) == Verdict("passed")


def test_ir_that_can_never_be_inlined_gets_a_warning(write, cgray):
    name = to_ir(write, "-O0", "-Xclang", "-disable-O0-optnone")
    with pytest.warns(UserWarning, match=r"a\.bc has noinline on every function"):
        make_benchmark(name)
    keys = [f"benchmark={name}", "workers=0", "budget.evaluations=1", "out=run"]
    done = subprocess.run([*cgray, "search", "random", *keys], capture_output=True, text=True)
    assert (done.returncode, "a.bc has noinline" in done.stderr) == (0, True)


@pytest.mark.parametrize("flags", [["-O0"], ["-Oz", "-Xclang", "-disable-llvm-passes"]])
def test_other_ir_gets_none(write, flags):
    with warnings.catch_warnings(record=True, action="always") as caught:
        make_benchmark(to_ir(write, *flags))
    assert caught == []
