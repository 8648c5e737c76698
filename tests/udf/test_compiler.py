import ctypes
import random
import shutil

import pytest

from cgray.base.errors import CgrayError, CompileError, UsageError
from cgray.kernels._loading import load_file
from cgray.llvm.module import Module
from cgray.udf import UdfWarning, compile_udf
from search.cli.udf import main

pytestmark = pytest.mark.filterwarnings("error")

SIMPLE = 'extern "C" int twice(int x) { return 2 * x; }\n'
HEADER = """
#include <stdint.h>
#define DEFINE(name) int name(int x) { return x; }
namespace lib {
struct Box { int size() const; static Box make(int); };
inline int in_header(int x) { return x; }
int declared_in_header(int);
template <class T> T header_template(T x) { return x; }
}
"""
EVERY_KIND = """
#include "lib.h"
DEFINE(from_macro)
int lib::Box::size() const { return header_template(in_header(1)); }
lib::Box lib::Box::make(int) { return {}; }
int lib::declared_in_header(int x) { return x; }
int only_declared(int);
void deleted(int) = delete;
namespace geo::flat {
struct Point {
    Point(double) {}
    Point(const Point &) = default;
    operator bool() const { return true; }
    friend bool operator==(Point, Point) { return true; }
};
double norm(const Point &) { return 0; }
float norm(float x, float y) { return [](float z) { return z; }(x + y); }
template <typename T, bool Big = true, class... More> T scale(T x, More...) { return x; }
template <> char scale<char>(char x) { return x; }
template <class T> struct Cell { T get() const { return {}; } template <class U> U as(); };
template <class T> template <class U> U Cell<T>::as() { return {}; }
template <class T> struct Cell<T *> { int depth() { return 1; } };
}
namespace { int hidden(int x) { return x; } }
extern "C" int32_t plain(int32_t a, const int8_t b) noexcept {
    return geo::flat::scale(a) + hidden(b) + geo::flat::Cell<long>().get();
}
auto trailing(float x) -> int64_t { return x; }
auto deduced(int x) { return x + 1.0; }
int (*chooser(char))(double) { return nullptr; }
__device__ int marked(int values[3], ...) { return values[0]; }
int größe() { return 1; }
"""
EVERY_SIGNATURE = """\
int from_macro(int)
int lib::Box::size() const
lib::Box lib::Box::make(int)
int lib::declared_in_header(int)
geo::flat::Point::Point(double)
geo::flat::Point::operator bool() const
bool geo::flat::operator==(Point, Point)
double geo::flat::norm(const Point &)
float geo::flat::norm(float, float)
template <typename T, bool Big, class... More> T geo::flat::scale(T, More...)
int geo::flat::scale<int, true>(int)
char geo::flat::scale<char, true>(char)
template <class T> T geo::flat::Cell<T>::get() const
long geo::flat::Cell<long>::get() const
template <class T> template <class U> U geo::flat::Cell<T>::as()
template <class T> int geo::flat::Cell<T *>::depth()
int (anonymous namespace)::hidden(int)
int32_t plain(int32_t, const int8_t) noexcept
auto trailing(float) -> int64_t
double deduced(int)
int (*chooser(char))(double)
int marked(int *, ...)
int größe()
"""


def text(path):
    with Module(path.read_bytes()) as module:
        return module.text()


def exported(path):
    with Module(path.read_bytes()) as module:
        return module.exported_symbols()


def test_three_files_hold_optimised_cpp17_for_each_device(source):
    path = source("""
        #if !defined(UDF_COMPILED) || !defined(NO_BOOST) || __cplusplus != 201703L
        #error
        #endif
        static const int table[] = {3, 1, 4, 1};
        extern "C" int plain(int x) { int y = table[x & 3]; return y + OFFSET; }
        extern "C" __device__ int marked(int x) { return plain(x) * 2; }
        extern "C" __host__ __device__ int both(int x) { return x; }
    """)
    compiled = compile_udf(path, options="-DOFFSET='(5 + 5)'", arch="sm_90")
    files = [compiled.cpu, compiled.gpu, compiled.ast]
    assert files == [path.with_name(x) for x in ("udf_cpu.bc", "udf_gpu.bc", "udf.ast")]
    assert exported(compiled.cpu) == {"plain", "marked", "both"} <= exported(compiled.gpu)
    assert 'triple = "nvptx64-nvidia-cuda"' in text(compiled.gpu)
    assert '"target-cpu"="sm_90"' in text(compiled.gpu)
    assert "alloca" not in text(compiled.cpu) + text(compiled.gpu)
    assert load_file(compiled.cpu).marked(ctypes.c_int(2)) == 28


def test_every_kind_of_definition_is_listed_and_none_from_headers(source):
    source(HEADER, "lib.h")
    with pytest.warns(UdfWarning, match="no GPU bitcode"):  # PTX has no name like größe.
        compiled = compile_udf(source(EVERY_KIND))
    assert compiled.ast.read_text(encoding="utf-8") == EVERY_SIGNATURE
    assert [str(x) for x in compiled.signatures] == EVERY_SIGNATURE.splitlines()
    data = {x.name: (x.result, x.parameters, x.symbol) for x in compiled.signatures}
    assert data["plain"] == ("int32_t", ("int32_t", "const int8_t"), "plain")
    assert data["trailing"] == ("int64_t", ("float",), "_Z8trailingf")
    assert data["chooser"][0] == "int (*)(double)"
    assert data["geo::flat::scale"] == ("T", ("T", "More..."), None)
    assert exported(compiled.cpu) <= {x.symbol for x in compiled.signatures}


def test_random_nestings_and_overloads_are_listed_in_order(source):
    chance, lines, expected = random.Random(0), [], []
    types = ["int", "double", "const char *", "unsigned long", "float &", "void (*)(int)"]
    for index in range(150):
        scopes = chance.choices("abc", k=chance.randrange(4))
        parameters = ", ".join(
            [*chance.choices(types, k=chance.randrange(3)), f"char (&)[{index + 1}]"]
        )
        result = chance.choice(["int", "void *"])
        opening = "".join(f"namespace {scope} {{ " for scope in scopes)
        lines.append(f"{opening}{result} f({parameters}) {{ return 0; }}{'}' * len(scopes)}")
        expected.append(
            f"{result}{' ' * (result == 'int')}{'::'.join([*scopes, 'f'])}({parameters})"
        )
    compiled = compile_udf(source("\n".join(lines)))
    assert [str(x) for x in compiled.signatures] == expected
    assert {x.symbol for x in compiled.signatures} == exported(compiled.gpu)


def test_a_deep_expression_is_listed_but_a_huge_tree_is_refused(source, monkeypatch):
    path = source(f"int sum(int x) {{ return {' + '.join(['x'] * 600)}; }}")
    assert [x.name for x in compile_udf(path).signatures] == ["sum"]
    monkeypatch.setattr("cgray.udf._clang.MAX_OUTPUT_BYTES", 1 << 20)
    with pytest.raises(CompileError, match="over 1 MiB"):
        compile_udf(path)


@pytest.mark.parametrize("clang", [None, "clang-19"])
def test_the_standard_library_compiles_for_the_gpu_with_any_clang(source, clang):
    if clang and not shutil.which(clang):
        pytest.skip(f"{clang} is not installed")
    path = source("""
        #include <new>
        #include <cmath>
        float f(float x) { return std::exp(x) + std::sqrt(x); }
    """)
    compiled = compile_udf(path, clang=clang)
    assert [str(x) for x in compiled.signatures] == ["float f(float)"]
    assert "@__nv_expf(" in text(compiled.gpu)
    assert f"clang version {(clang or '22')[-2:]}" in text(compiled.cpu)


@pytest.mark.parametrize(
    ("code", "arch", "message"),
    [
        ("int count; int next() { return ++count; }", "sm_75", "__host__ variable 'count'"),
        ("#ifdef __CUDA_ARCH__\n#error not here\n#endif\n" + SIMPLE, "sm_75", "not here"),
        (SIMPLE, "sm_999", "sm_999"),
    ],
)
def test_a_gpu_failure_warns_and_leaves_no_stale_file(source, code, arch, message):
    path = source(code)
    stale = source("old", "udf_gpu.bc")
    with pytest.warns(UdfWarning, match=message):
        compiled = compile_udf(path, arch=arch)
    assert compiled.gpu is None
    assert not stale.exists()
    assert exported(compiled.cpu) >= {compiled.signatures[0].symbol}


def test_a_compile_error_keeps_the_earlier_results(source):
    earlier = source("old", "udf_cpu.bc")
    with pytest.raises(CompileError, match=r"udf.cpp:1:\d+: error: .* 'missing'"):
        compile_udf(source("int f() { return missing; }"))
    assert earlier.read_text() == "old"


def test_mistakes_are_named(source, tmp_path):
    path = source(SIMPLE)
    with pytest.raises(FileNotFoundError, match=r"Did you mean .*udf.cpp") as missing:
        compile_udf(tmp_path / "udff.cpp")
    assert isinstance(missing.value, CgrayError)
    for keywords, message in [
        ({"clang": tmp_path}, "is a folder"),
        ({"clang": path}, "not executable"),
        ({"clang": tmp_path / "clang"}, "does not exist"),
        ({"cuda_path": tmp_path}, "not a CUDA toolkit"),
        ({"arch": "75"}, "not a GPU architecture"),
        ({"options": "-D'"}, "Could not split"),
        ({"options": ["-E"]}, "does not write bitcode"),
        ({"out": path}, "Could not write"),
    ]:
        with pytest.raises(UsageError, match=message):
            compile_udf(path, **keywords)
    with pytest.raises(UsageError, match="not a C"):
        compile_udf(source(SIMPLE, "udf.ast"))


@pytest.mark.parametrize(
    ("banner", "message"),
    [
        ("g++ (GCC) 13.2", "is not clang"),
        ("clang version 9.0.1", "is clang 9"),
        ("Ubuntu clang version 23.0.0", "is clang 23"),
        ("clang version 20.1.0", "resource folder"),
    ],
)
def test_another_clang_is_checked(source, banner, message):
    program = source(f"#!/bin/sh\necho '{banner}'\n", "clang")
    program.chmod(0o700)
    with pytest.raises(UsageError, match=message):
        compile_udf(source(SIMPLE), clang=program)


def test_the_command_passes_options_on_and_prints_files_and_warnings(source, tmp_path, capsys):
    path = source("\ufeffint n;\r\nint f() { int idle; return n += N; }\r\n", "-my udf.v2.cpp")
    assert main([str(path), "-o", str(tmp_path / "out"), "--", "-DN=1", "-Wall"]) == 0
    out, err = capsys.readouterr()
    assert out.splitlines() == [f"{tmp_path}/out/-my udf.v2{end}" for end in ("_cpu.bc", ".ast")]
    assert "unused variable 'idle'" in err
    assert "warning: There is no GPU bitcode" in err
    with pytest.raises(SystemExit):
        main([str(path), "-DN=1"])
    assert "clang's options after --" in capsys.readouterr().err
