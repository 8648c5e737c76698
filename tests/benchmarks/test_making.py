import pickle
import subprocess
from pathlib import Path

import pytest

from cgray import ClangInvocation
from cgray.base.errors import BenchmarkInitError, CgrayError
from cgray.base.files import digest
from cgray.datasets.user_files import as_benchmark, make_benchmark
from cgray.llvm.module import Module
from cgray.programs.benchmark import Benchmark
from cgray.toolchain.execution import execute

MAIN = "int answer(void); int main(void) { return answer(); }"
ANSWER = "define i32 @answer() {\n  ret i32 42\n}\n"


def run(benchmark):
    return execute(benchmark.link(benchmark.to_object(benchmark.bitcode)), benchmark.execution, 60)


def test_a_list_of_any_kinds_is_linked_into_one_module(write):
    inputs = [
        write("main.c", "int a(), b(), answer(); int main() { return a() + b() + answer(); }"),
        Path(write("a.cpp", 'extern "C" int a() { return sizeof(char16_t); }')),
        ClangInvocation(["-D", "B=10", write("b.c", "int b(void) { return B; }")]),
        write("answer.bc", Module(ANSWER.encode()).bitcode()),
    ]
    assert run(make_benchmark(inputs)).status == 54


def test_text_ir_may_come_first_and_lack_a_target(write):
    assert run(make_benchmark([write("answer.ll", ANSWER), write("main.c", MAIN)])).status == 42


@pytest.mark.parametrize("copt", [["-DN=7", "-include", "a b.h"], "-DN=7 -include 'a b.h'"])
def test_copt_reaches_clang(write, copt):
    write("a b.h", "static int one(void) { return 1; }")
    assert run(make_benchmark(write("a.c", "int main() { return N + one(); }"), copt)).status == 8


def test_an_invocation_may_be_a_whole_build_command(write):
    write("include/n.h", "#define N 3")
    source = write("code.txt", "#include <n.h>\nint main() { return N + sizeof(char16_t); }")
    args = ["-I", "include", "-O2", "-MD", "-MF", "a.d", "-x", "c++", "-c", source, "-o", "a.o"]
    benchmark = make_benchmark(ClangInvocation([*args, "-l", "m"]))
    assert run(benchmark).status == 5
    assert benchmark.execution.link_flags == ("-lm",)
    assert sorted(path.name for path in Path().iterdir()) == ["code.txt", "include"]


def test_system_includes_can_be_left_out(write):
    assert make_benchmark(write("a.c", "#include <stddef.h>\nsize_t n;"), system_includes=False)
    write("b.c", "#include <stdio.h>")
    with pytest.raises(OSError, match=r"'stdio\.h' file not found"):
        make_benchmark("b.c", system_includes=False)
    with pytest.raises(OSError, match=r"'stdio\.h' file not found"):
        make_benchmark(ClangInvocation.from_c_file("b.c", system_includes=False))


def test_a_benchmark_is_made_runnable(write):
    source = """
        #include <math.h>
        #include <stdio.h>
        int main(int argc, char **argv) {
            fprintf(fopen(argv[2], "w"), "%c%c", fgetc(fopen(argv[1], "r")), getchar());
            return cbrt(argc * 9) + 0.5;
        }"""
    options = {"args": "in.txt out.txt", "output_files": ["out.txt"], "link_flags": ["-lm"]}
    write("a.c", source)
    listed = make_benchmark("a.c", stdin="k", input_files=[write("data/in.txt", "o")], **options)
    mapped = make_benchmark(
        "a.c", stdin=Path(write("k", "k")), input_files={"in.txt": b"o"}, **options
    )
    assert listed == mapped
    seen = run(listed)
    assert (seen.status, seen.streams["file out.txt"]) == (3, digest(b"ok"))
    assert Benchmark.from_json(listed.to_json(), listed.bitcode) == listed
    assert pickle.loads(pickle.dumps(listed)) == listed


def test_a_path_names_only_what_it_would_load(write):
    plain = make_benchmark(write("a.c", "int n = 1;"))
    assert as_benchmark(plain.name) == plain == as_benchmark(Path("a.c")) == as_benchmark(plain)
    names = {make_benchmark("a.c", copt).name for copt in ("", "-fPIC", "-fcommon")}
    assert len(names) == 3
    with pytest.raises(LookupError, match="came from make_benchmark"):
        as_benchmark(max(names))
    assert make_benchmark("a.c", name="mine").uri == "mine"


@pytest.mark.parametrize("inputs", [None, 3, b"a.c", [["a.c"]], ClangInvocation("-O2 a.c")])
def test_other_types_are_refused(inputs):
    with pytest.raises(TypeError):
        make_benchmark(inputs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": []}, "at least one input"),
        ({"inputs": ClangInvocation(["-O2"])}, "names no source file"),
        ({"inputs": ClangInvocation(["-xcuda", "a.c"])}, "not 'cuda'"),
        ({"output_files": ["/tmp/out"]}, "relative names"),
        ({"input_files": {"../in": b""}}, "relative names"),
        ({"input_files": ["a/in", "b/in"]}, "share a base name"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        make_benchmark(**{"inputs": "a.c", **options})


def test_symbols_that_clash_are_named(write):
    with pytest.raises(BenchmarkInitError, match=r"'answer'.*multiply defined"):
        make_benchmark([write("a.ll", ANSWER), write("b.ll", ANSWER)])


@pytest.mark.parametrize(
    "make",
    [
        lambda: make_benchmark("slow.c", timeout=0.2),
        lambda: make_benchmark(ClangInvocation(["slow.c"], timeout=0.2)),
    ],
)
def test_an_endless_compilation_times_out(write, make):
    doubling = "".join(f"#define M{n + 1} M{n} M{n}\n" for n in range(60))
    write("slow.c", f"#define M0\n{doubling}M60")
    with pytest.raises(subprocess.TimeoutExpired, match=r"slow\.c within 0\.2 s") as caught:
        make()
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), CgrayError)
