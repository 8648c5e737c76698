"""Whole projects: tune, rebuild through cgray-cc, pass the tests, and compare the programs."""

import json
import os
import re

import pandas as pd

from cgray.toolchain.objects import sizes
from search.cli.main import main

SEARCH = ("workers=0", "budget.evaluations=30", "out=run")


def test_a_cmake_project_gets_smaller_than_clang_makes_it(shop, capsys):
    shop.need("cmake", "make")
    configure = ["cmake", "-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    configure.append(f"-DCMAKE_C_COMPILER={shop.clang()}")
    shop.sh(*configure, "-B", "build", "-DCMAKE_C_COMPILER_LAUNCHER=cgray-cc")
    check = "check=cmake --build build && cd build && ctest"
    assert main(["tune", "build", check, "exclude=tests", *SEARCH]) == 0
    said = capsys.readouterr()
    assert "src/mark.S: it is assembly" in said.err
    assert "tests/main.c: it matches exclude=tests" in said.err

    units = pd.read_parquet("run/units.parquet").set_index("benchmark").dropna(subset="best_bytes")
    assert units["checked"].all() and units["shipped"]["src/calc.c"] == "recipe"
    spent = pd.read_parquet("run/results.parquet").set_index("benchmark")["evaluations"]
    assert spent["src/calc.c"] > spent["src/pack.c"] > spent["src/sum.c"] > 1
    assert abs(spent.sum() - 3 * 30) <= 2

    # The trial's objects are out of date now, so this compiles all again.
    built = shop.sh("cmake", "--build", "build", run="run")
    assert "calc.c" in built.stdout and "warning" not in built.stderr
    shop.sh("build/kit-tests")
    for name, size in units["shipped_bytes"].items():
        assert shop.size(f"build/CMakeFiles/kit.dir/{name}.o") == size
    assert "Building" not in shop.sh("cmake", "--build", "build", run="run").stdout
    assert shop.size("build/kit-tests") < shop.size_by_clang("-DNDEBUG")


def test_a_make_project_gets_smaller_in_another_checkout(shop, tmp_path, monkeypatch):
    shop.need("make", "bear")
    monkeypatch.setenv("PATH", f"{shop.clang().parent}:{os.environ['PATH']}")
    shop.sh("bear", "--", "make", "CC=clang", "test")
    assert main(["tune", "compile_commands.json", *SEARCH]) == 0
    assert main(["export", "run", "-o", "recipes.json"]) == 0
    assert str(tmp_path) not in (shop.root / "recipes.json").read_text()

    other = type(shop)(tmp_path / "elsewhere")
    exported = other.root / "recipes.json"
    exported.write_bytes((shop.root / "recipes.json").read_bytes())
    assert "warning" not in other.sh("make", "CC=cgray-cc", "test", run="recipes.json").stderr
    assert other.size("kit-tests") < shop.size_by_clang() < shop.size("kit-tests")
    calc = shop.units()["calc.c"]
    assert calc["recipe"] and other.size("src/calc.o") == calc["size"]
    other.sh("make", "-q", "kit-tests")
    exported.touch()
    other.sh("make", "-q", "kit-tests", ok=False)


def test_gcc_keeps_a_unit_that_it_makes_smaller(shop, capsys):
    # GCC makes one body of these, and -O3 makes that a large one.
    body = "(int *p, int n) { for (int i = 0; i < n; i++) p[i] += i * n / 7 + p[i] % 9; }\n"
    (shop.root / "a.c").write_text(
        "".join(f"__attribute__((noinline)) static void f{n}{body}" for n in range(9))
        + f"void all(int *p, int n) {{ {' '.join(f'f{n}(p++, n);' for n in range(9))} }}\n"
    )
    assert shop.tune(shop.describe(["gcc", "-O3"], ["a.c"]), evaluations=1) == 0
    shop.sh("gcc", "-Os", "-c", "a.c", "-o", "small.o")
    assert re.search(rf"gcc -Os +{shop.size('small.o')}\n", capsys.readouterr().out)
    shop.sh("cgray-cc", "-O3", "-c", "a.c", run="run")
    assert (shop.root / "a.o").read_bytes() == (shop.root / "small.o").read_bytes()


def test_cortex_m_objects_keep_gccs_abi(shop):
    shop.need("arm-none-eabi-gcc", "qemu-arm")
    gcc = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb", "-Os", "-Iinclude", "-DNDEBUG"]
    database = shop.describe([*gcc, "-ffreestanding", "-mthumb-interwork"], ["src/calc.c"])
    assert shop.tune(database, "objective=instructions") == 0
    assert {"-fshort-enums", "-mfloat-abi=soft"} < set(shop.units()["calc.c"]["flags"])
    assert pd.read_parquet("run/results.parquet")["validation"].item() == "compared"

    shop.sh("cgray-cc", *gcc, "-ffreestanding", "-mthumb-interwork", "-c", "src/calc.c", run="run")
    code = (shop.root / "calc.o").read_bytes()
    assert b"clang" in code and b".ARM.exidx" not in code
    assert sizes(code).total == shop.units()["calc.c"]["size"]
    # GCC compiles the caller, which reads a struct of an enum and an int_fast8_t.
    (shop.root / "start.c").write_text(
        "int main(void);\n"
        'void _start(void) { register int status __asm__("r0") = main();\n'
        '  __asm__ volatile("movs r7, #1; svc 0" :: "r"(status)); }\n'
    )
    rest = ["src/pack.c", "src/sum.c", "tests/main.c", "start.c", "calc.o"]
    linked = shop.sh(*gcc, "-nostartfiles", *rest, "-o", "firmware")
    assert "enums" not in linked.stderr
    shop.sh("qemu-arm", "firmware")


def test_cxx_uses_the_projects_standard_library(shop):
    shop.need("g++")
    (shop.root / "a.cc").write_text(
        "#include <exception>\n#include <new>\n"
        "static int seen = 0;\nstruct First { First(); } first;\n"
        "void bump(int &);\nFirst::First() { bump(seen); }\n"
        "int attempt() { try { throw std::bad_alloc(); }\n"
        "  catch (const std::exception &) { return seen + !!std::current_exception(); } }\n"
    )
    (shop.root / "b.cc").write_text(
        "int attempt();\nvoid bump(int &x) { x += 40; }\nint main() { return attempt() - 41; }\n"
    )
    assert shop.tune(shop.describe(["g++", "-O1"], ["a.cc"]), "objective=instructions") == 0
    assert not shop.sh("cgray-c++", "-O1", "a.cc", "b.cc", "-o", "app", run="run").stderr
    assert b"clang version" in (shop.root / "app").read_bytes()
    shop.sh("./app")


def test_any_driver_takes_a_database_and_each_entry_keeps_its_flags(shop, command):
    (shop.root / "v.c").write_text("int f(int x) { return WIDE ? x * x / 7 + x % 9 : x; }\n")
    (shop.root / "n.c").write_text("int g(int x) { int h(void) { return x; } return h(); }\n")
    (shop.root / "t.c").write_text("const char table[4096] = {1};\n")
    (shop.root / "flags.rsp").write_text('"-DWIDE=1" -fconserve-stack --param max-unrolled-insns=3')
    commands = [
        ("v.c", "ccache gcc -DWIDE=0 -c v.c -o one.o"),
        ("v.c", "gcc -DWIDE=0 -DUNUSED -Wall -c v.c -o same.o"),
        ("v.c", "gcc @flags.rsp -c ./v.c -o two.o"),
        ("n.c", "gcc -c n.c"),
        ("t.c", "gcc -c t.c"),
        ("src/sum.c", "gcc -Iinclude -fcall-saved-r10 -c src/sum.c"),
    ]
    entries = [{"directory": ".", "file": file, "command": line} for file, line in commands]
    shop.database.write_text(json.dumps(entries))
    keys = ["objective=size", "workers=0", "budget.evaluations=2", "out=run"]
    assert command("search", "greedy", "benchmark=compile_commands.json", *keys).returncode == 0

    results = pd.read_parquet("run/results.parquet").set_index("benchmark")
    assert dict(results["evaluations"]) == {"v.c": 2, "v.c#3": 2}
    assert results["baseline_bytes"]["v.c#3"] > results["baseline_bytes"]["v.c"]
    errors = pd.read_parquet("run/benchmarks.parquet").set_index("benchmark")["error"].dropna()
    assert "clang can't compile it" in errors["n.c"]
    assert "no code" in errors["t.c"]
    assert "-fcall-saved-r10" in errors["src/sum.c"]


def test_files_are_tuned_with_copt_and_then_built_with_the_same_flags(shop):
    assert shop.tune("src", "copt=-Iinclude -fno-builtin", "exclude=calc.c,pack.c") == 0
    size = shop.units()["sum.c"]["size"]
    for start in (["cgray-cc"], ["cgray-cc", "gcc"]):
        flags = ["-fno-builtin", "-O2", "-I", "include"]
        assert not shop.sh(*start, *flags, "-c", "src/sum.c", run="run").stderr
        assert shop.size("sum.o") == size


def test_mesons_precompiled_header_is_read_from_its_source(shop, monkeypatch):
    shop.need("meson", "ninja")
    (shop.root / "pch").mkdir()
    (shop.root / "pch/all.h").write_text("#include <stdio.h>\n#define ANSWER 42\n")
    (shop.root / "app.c").write_text('int main(void) { printf("%d", ANSWER); }\n')
    (shop.root / "meson.build").write_text(
        "project('app', 'c', default_options: ['buildtype=minsize'])\n"
        "executable('app', 'app.c', c_pch: 'pch/all.h')\n"
    )
    monkeypatch.setenv("CC", "cgray-cc gcc")
    shop.sh("meson", "setup", "build")
    assert shop.tune("build", "objective=instructions") == 0
    monkeypatch.setenv("CGRAY_STRICT", "1")
    shop.sh("ninja", "-C", "build", run=shop.run)
    assert b"clang version" in (shop.root / "build/app").read_bytes()
    assert shop.sh("build/app").stdout == "42"


def test_a_run_with_nothing_to_tune_passes_everything_through(shop, command):
    database = shop.describe(["gcc", "-O2", "-flto", "-Iinclude"], ["src/sum.c", "src/mark.S"])
    done = command("tune", database, "out=run")
    assert done.returncode == 0 and "Nothing was tuned" in done.stdout
    assert "src/sum.c: it is built with -flto" in done.stdout
    assert "0 of 0 units" in command("export", "run", "-o", "r.json").stdout
    for run in ("run", "r.json"):
        assert not shop.sh(
            "cgray-cc", "-O2", "-flto", "-Iinclude", "-c", "src/sum.c", run=run
        ).stderr
        assert b".gnu.lto_" in (shop.root / "sum.o").read_bytes()


def test_a_plain_file_is_not_shipped_if_it_means_something_else_to_cc(shop, capsys):
    (shop.root / "a.c").write_text(
        'struct __attribute__((scalar_storage_order("big-endian"))) s { short x; };\n'
        "int get(struct s *p) { return p->x; }\n"
    )
    assert shop.tune("a.c") == 0
    assert "fallback a.c: clang is not known to match the attribute" in capsys.readouterr().out
    assert pd.read_parquet("run/units.parquet")["shipped"].item() == "compiler"


def test_odd_file_names_stay_names(shop, capsys):
    names = [os.fsdecode(b"caf\xe9.c"), "@x.c", "a\x1b[31m.c"]
    for number, name in enumerate(names):
        (shop.root / name).write_text(f"int f{number}(int x) {{ return x * x / 7; }}\n")
    entries = [{"directory": ".", "file": x, "arguments": ["gcc", "-O2", "-c", x]} for x in names]
    shop.database.write_bytes(os.fsencode(json.dumps(entries, ensure_ascii=False)))
    assert shop.tune(shop.database, "objective=instructions", evaluations=1) == 0
    assert "\x1b" not in "".join(capsys.readouterr())
    for name in names:
        assert not shop.sh("cgray-cc", "gcc", "-O2", "-c", name, "-o", "a.o", run="run").stderr
        assert b"clang" in (shop.root / "a.o").read_bytes()
    stale = shop.sh("cgray-cc", "gcc", "-O1", "-c", names[2], run="run").stderr
    assert r"a\x1b[31m.c is compiled normally" in stale
