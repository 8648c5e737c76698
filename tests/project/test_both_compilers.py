"""Tuning a project with its own GCC beside clang, and exporting the result as plain flags."""

import json
import shutil
import types

import pandas as pd
import pytest

from search.tune.budgets import Budgets

GCC = ["gcc", "-O2", "-Iinclude"]
NESTED = "int nested(int x) { int h(void) { return x; } return h() * h() / 7; }\n"


def tune(command, *keys, evaluations=12):
    keys = [f"budget.evaluations={evaluations}", "workers=0", "out=run", *keys]
    done = command("tune", "compile_commands.json", *keys)
    assert done.returncode == 0, done.stderr
    return done.stdout, pd.read_parquet("run/units.parquet").set_index("benchmark")


def test_each_unit_ships_from_the_compiler_that_makes_it_smaller(shop, command):
    with (shop.root / "src/sum.c").open("a") as file:
        file.write(NESTED)
    shop.describe(GCC, ["src/calc.c", "src/sum.c"])
    said, units = tune(command, evaluations=20)
    assert "Searched only with their own compiler, 1 of 2" in said
    results = pd.read_parquet("run/results.parquet").set_index("benchmark")
    assert dict(results["compiler"]) == {
        "src/calc.c": "clang",
        "src/calc.c@gcc": "gcc",
        "src/sum.c@gcc": "gcc",
    }
    assert abs(results["evaluations"].sum() - 2 * 20) <= 2
    smallest = units[["best_bytes", "compiler_tuned_bytes"]].min(axis=1)
    for flags in ([], ["-g"]):
        assert not shop.sh("cgray-cc", *GCC, *flags, "-c", *units.index, run="run").stderr
        assert [shop.size("calc.o"), shop.size("sum.o")] == list(smallest)
    assert list(units["shipped_bytes"]) == list(smallest)
    assert units["compiler_tuned_bytes"]["src/calc.c"] < units["compiler_os_bytes"]["src/calc.c"]


def test_own_keeps_to_the_projects_compiler_and_its_export_applies(shop, command):
    shop.need("make")
    shop.describe([*GCC[:2], "-Wall", "-Werror", GCC[2]], ["src/calc.c"])
    _, units = tune(command, "compiler=own", "check=make -B CC=cgray-cc test")
    (unit,) = units.itertuples()
    assert (unit.shipped, unit.checked, pd.isna(unit.best_bytes)) == ("compiler, tuned", True, True)
    assert command("export", "run", "-o", "r.json").returncode == 0
    assert not shop.sh("cgray-cc", *GCC, "-c", "src/calc.c", run="r.json").stderr
    assert shop.size("calc.o") == unit.shipped_bytes < unit.compiler_os_bytes
    assert b"clang" not in (shop.root / "calc.o").read_bytes()

    with (shop.root / "src/calc.c").open("a") as file:
        file.write("int more;\n")
    assert "compiled normally" in shop.sh("cgray-cc", *GCC, "-c", "src/calc.c", run="run").stderr


def test_if_a_winner_fails_the_check_the_other_compilers_is_tried(shop, command):
    shop.describe(GCC, ["src/calc.c"])
    first = tune(command)[1]["shipped"].item()
    wanted = "! " * (first == "recipe") + "grep -q clang calc.o"
    plain = f"{' '.join(GCC)} -c src/calc.c"
    check = f"{plain} -o plain.o && cgray-cc {plain} && (cmp calc.o plain.o || {wanted})"
    (unit,) = tune(command, "resume=true", f"check={check}")[1].itertuples()
    assert {first, unit.shipped} == {"recipe", "compiler, tuned"} and unit.checked


@pytest.mark.parametrize(("lead", "parts"), [(1.0, (0.5, 0.5)), (1.2, (0.8, 0.2))])
def test_a_units_budget_goes_to_the_compiler_that_leads(tmp_path, lead, parts):
    unit = types.SimpleNamespace(name="a.c")
    unit.active = [types.SimpleNamespace(name=x, unit=unit) for x in ("a.c", "a.c@gcc")]
    Budgets(tmp_path, resume=False).split([unit], {"a.c": 1000, "a.c@gcc": 1000 * lead})
    resumed = Budgets(tmp_path, resume=True)
    resumed.split([unit], {"a.c": 1000, "a.c@gcc": 500})
    assert tuple(map(resumed.of, unit.active)) == pytest.approx(parts)


def test_exported_flags_build_with_make_and_cmake_alone(shop, command):
    shop.need("make", "cmake")
    shop.describe(GCC, ["src/calc.c", "src/pack.c"])
    _, units = tune(command, "compiler=own", "algorithm.functions=false")
    several = command("export", "run", "--flags")
    assert (several.returncode, several.stdout) == (2, "") and "-o flags.mk" in several.stderr
    for name in ("flags.mk", "flags.cmake"):
        assert command("export", "run", "--flags", "-o", name).returncode == 0

    shop.sh("make", "-f", "Makefile", "-f", "flags.mk", "CC=gcc", "test")
    with (shop.root / "CMakeLists.txt").open("a") as file:
        file.write("include(flags.cmake)\n")
        file.write("set_source_files_properties(src/calc.c PROPERTIES COMPILE_OPTIONS -O2)\n")
    shop.sh("cmake", "-B", "build", "-DCMAKE_C_COMPILER=gcc", "-DCMAKE_C_FLAGS=-O2")
    shop.sh("cmake", "--build", "build")
    shop.sh("build/kit-tests")
    sizes = list(units["shipped_bytes"])
    assert [shop.size("src/calc.o"), shop.size("src/pack.o")] == sizes
    assert shop.size("build/CMakeFiles/kit.dir/src/calc.c.o") == sizes[0]
    shop.sh(*GCC, "-c", "src/sum.c")
    assert shop.size("src/sum.o") == shop.size("sum.o")


def test_exported_flags_tell_namesakes_apart_in_any_checkout(shop, command, tmp_path_factory):
    shop.need("make", "cmake")
    shutil.copy(shop.root / "src/calc.c", shop.root / "calc.c")
    shop.describe(GCC, ["calc.c", "src/calc.c"])
    _, units = tune(command, "compiler=own", "algorithm.functions=false", "exclude=src")
    for name in ("flags.mk", "flags.cmake"):
        assert command("export", "run", "--flags", "-o", name).returncode == 0
    copy = shutil.copytree(shop.root, tmp_path_factory.mktemp("other") / "copy")
    (copy / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.19)\nproject(two C)\ninclude(flags.cmake)\n"
        "include_directories(include)\nadd_library(two calc.c src/calc.c)\n"
    )
    shop.sh("make", "-C", copy, "-f", "flags.mk", "CFLAGS=-O2 -Iinclude", "calc.o", "src/calc.o")
    shop.sh("cmake", "-S", copy, "-B", copy / "b", "-DCMAKE_C_FLAGS=-O2")
    shop.sh("cmake", "--build", copy / "b")
    expected = [units["shipped_bytes"]["calc.c"], units["compiler_bytes"]["calc.c"]]
    for pattern in ("{}.o", "b/CMakeFiles/two.dir/{}.c.o"):
        assert [shop.size(copy / pattern.format(x)) for x in ("calc", "src/calc")] == expected

    (shop.run / "units.parquet").unlink()
    assert "needs resume=true" in command("export", "run", "--flags").stderr


def test_a_file_that_is_no_export_is_not_overwritten(shop, command):
    shop.describe(GCC, ["src/sum.c"])
    tune(command, "compiler=own", evaluations=2)
    (shop.root / "mine.mk").write_text("all:\n")
    assert "is not an export" in command("export", "run", "--flags", "-o", "mine.mk").stderr
    assert (shop.root / "mine.mk").read_text() == "all:\n"
    assert json.loads((shop.run / "run.json").read_text())["config"]["compiler"] == "own"
