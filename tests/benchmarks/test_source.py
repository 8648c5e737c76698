"""Reading and compiling files: the cache, headers, and files that are wrong."""

import codecs
import pickle
import shutil
from pathlib import Path

import pytest

from cgray.base.errors import BenchmarkInitError, CgrayError
from cgray.datasets import find_sources
from cgray.datasets.user_files import as_benchmark, make_benchmark
from cgray.llvm.module import Module
from cgray.programs import source
from cgray.toolchain import zig

ANSWER = "define i32 @answer() {\n  ret i32 42\n}\n"


def text(benchmark):
    return Module(benchmark.bitcode).text()


def test_bitcode_is_cached_by_content_headers_and_flags(write, tmp_path, monkeypatch):
    monkeypatch.setenv("CGRAY_CACHE", str(tmp_path / "cache"))
    write("a.c", '#include "n.h"\nint f(int x) { return x + N; }')

    def build(header, *copt):
        write("n.h", header)
        return make_benchmark("a.c", copt).bitcode

    first = build("#define N 1")
    (entry,) = (tmp_path / "cache/bitcode").iterdir()
    others = [build("#define N 2"), build("#define N 1", "-fwrapv"), build("", "-DN=3")]
    assert len({first, *others}) == 4
    entry.write_bytes(b"from the cache")
    assert build("#define N 1") == b"from the cache"


def test_a_program_compiles_where_its_files_are_absent(write):
    write("lib/n.h", "#define N 41")
    program = next(find_sources(write("a.c", "int n = N;"))).read(("-Ilib", "-include", "n.h"))
    shutil.rmtree("lib")
    Path("a.c").unlink()
    assert "i32 41" in text(pickle.loads(pickle.dumps(program)).compile())


def test_the_fingerprint_follows_the_code_not_its_place(write):
    def fingerprint(name, code):
        return next(find_sources(write(name, code))).read().fingerprint()

    assert fingerprint("a.c", "int n;") == fingerprint("b/b.c", "int n; // Note")
    assert fingerprint("a.c", "int n;") != fingerprint("a.c", "int m;")
    assert fingerprint("a.c", "int n;") == fingerprint("a.c", "\r\n\tint   n;\r\n")
    assert fingerprint("a.c", 'char s[] = "a b";') != fingerprint("a.c", 'char s[] = "a  b";')


@pytest.mark.parametrize("header", ["zlib.h", "csmith/safe_abbrev.h"])
def test_headers_of_installed_libraries_are_found(write, header):
    if not Path("/usr/include", header).exists():
        pytest.skip(f"{header} is not installed")
    assert "@n" in text(as_benchmark(write("a.c", f"#include <{header}>\nint n;")))


def test_a_missing_file_suggests_its_neighbours(write):
    write("src/parser.c", "int n;")
    for load in (as_benchmark, make_benchmark):
        with pytest.raises(FileNotFoundError, match=r"Did you mean src/parser\.c") as caught:
            load("src/praser.c")
        assert isinstance(caught.value, CgrayError)


@pytest.mark.parametrize(
    ("name", "content", "kind", "message"),
    [
        ("a.c", "", BenchmarkInitError, "a.c is empty"),
        ("a.ll", " \n", BenchmarkInitError, "a.ll is empty"),
        ("a.bc", "", BenchmarkInitError, "a.bc is empty"),
        ("a.c", "\nint f(void) { return x; }", OSError, "a.c:2:22: error: use of undeclared"),
        ("a.c", "#include <nowhere.h>", OSError, "'nowhere.h' file not found"),
        ("a.c", "int n;".encode("utf-16"), OSError, "UTF-16"),
        ("a.ll", ANSWER.encode("utf-16"), BenchmarkInitError, "Could not load a.ll"),
        ("a.ll", "define i32 @f( {", BenchmarkInitError, "a.ll:1:"),
        (
            "a.ll",
            "define i8 @f() {\n%x = add i8 %x, 1\nret i8 %x\n}",
            BenchmarkInitError,
            "invalid",
        ),
        ("a.ll", f'target triple = "moon"\n{ANSWER}', OSError, "moon"),
        ("a.bc", b"BC\xc0\xde" + bytes(range(64)), BenchmarkInitError, "Could not load a.bc"),
        ("a.rs", "fn main() {}", ValueError, "not a .c, .cpp, .ll or .bc file"),
    ],
)
def test_a_bad_file_gets_a_short_error_with_its_cause(write, name, content, kind, message):
    with pytest.raises(kind) as caught:
        as_benchmark(write(name, content))
    assert isinstance(caught.value, CgrayError)
    assert message in str(caught.value)
    assert len(str(caught.value).splitlines()) <= 13


def test_a_file_over_the_limit_is_refused(write, monkeypatch):
    monkeypatch.setattr(source, "MAX_FILE_BYTES", 4)
    with pytest.raises(BenchmarkInitError, match="over the limit"):
        as_benchmark(write("a.c", "int n;"))


def block(kind, *records):
    """A top-level block of LLVM's bitstream, with records of small numbers or characters."""
    fields = []
    for code, values in records:
        fields += [(3, 3), (code, 6), (len(values), 6)]
        fields += [part for value in values for part in ((value & 31 | 32, 6), (value >> 5, 6))]
    bits = "".join(f"{value:0{width}b}" for value, width in reversed([*fields, (0, 3)]))
    words = -(-len(bits) // 32)
    header = 1 | kind << 2 | 3 << 10 | words << 32
    return header.to_bytes(8, "little") + int(bits, 2).to_bytes(4 * words, "little")


def test_bitcode_from_a_newer_llvm_is_named_as_such(write):
    identification = block(13, (1, b"LLVM31.1.0"), (2, [0]))
    module_of_a_new_version = block(8, (1, [9]), (2, b"x86_64-unknown-linux-gnu"))
    with pytest.raises(
        BenchmarkInitError, match="from LLVM 31, which is newer than cgray's LLVM 22"
    ):
        as_benchmark(write("a.bc", b"BC\xc0\xde" + identification + module_of_a_new_version))


@pytest.mark.parametrize(
    ("name", "code"), [("a.c", "int f(void) {\nreturn 42;\n}\n"), ("a.ll", ANSWER)]
)
def test_a_file_saved_on_windows_gives_the_same_module(write, name, code):
    plain = text(as_benchmark(write(name, code)))
    saved = codecs.BOM_UTF8 + code.replace("\n", "\r\n").encode()
    assert text(as_benchmark(write(name, saved))) == plain


def test_an_upper_case_suffix_is_understood(write):
    assert "@answer" in text(as_benchmark(write("A.LL", ANSWER)))


@pytest.mark.parametrize("name", ["-a.c", "@a.c", "é b,[c]=d.c", "musl:3.c"])
def test_odd_file_names_are_taken_as_typed(write, name):
    assert "@n" in text(as_benchmark(write(name, "int n;")))


def test_ir_from_o0_keeps_its_instructions_and_can_be_optimised(write):
    args = ["clang", "-O0", "-g", "-c", "-emit-llvm", "-xc", "-", "-o", "-"]
    given = zig.run(args, doing="compile", stdin=b"int f(int x) { return x + 1; }").stdout
    found = next(find_sources(write("a.bc", given)))
    plain, as_clang = (found.read(as_clang=choice).compile() for choice in (False, True))
    assert Module(plain.bitcode).instruction_count() == Module(given).instruction_count()
    assert not any(word in text(plain) for word in ("optnone", "noinline", "!dbg", "minsize"))
    assert "minsize" in text(as_clang)
