import io
import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from elftools.elf.elffile import ELFFile

FLAGS = ("-O2", "-Iinclude", "-c")


def text_of(code):
    return ELFFile(io.BytesIO(code)).get_section_by_name(".text").data()


def winner(tuned, name):
    results = pd.read_parquet(tuned.run / "results.parquet")
    stored = results[results["benchmark"].str.endswith(name)]["object_file"].item()
    return (tuned.run / stored).read_bytes()


def edited(tuned, shop, **changes):
    fields = json.loads((tuned.run / "recipes.json").read_text())
    fields["units"] = [unit | changes for unit in fields["units"]]
    (shop.root / "edited.json").write_text(json.dumps(fields))
    return "edited.json"


def test_it_makes_the_winners_code_in_another_checkout(tuned, shop):
    # pack.c has an assert, so its __FILE__ differs here.
    (shop.root / "src/calc.c").write_text((shop.root / "src/calc.c").read_text() + "\n// Note.\n")
    done = shop.sh(
        "cgray-cc", *FLAGS, "-Wall", "src/calc.c", "src/pack.c", "src/sum.c", run=tuned.run
    )
    assert not done.stderr
    for name in ("calc", "pack"):
        assert text_of((shop.root / f"{name}.o").read_bytes()) == text_of(
            winner(tuned, f"{name}.c")
        )
    assert b"GCC" in (shop.root / "sum.o").read_bytes()


def test_a_run_folders_own_object_is_what_a_replay_makes(tuned, shop, command):
    command("export", tuned.run, "-o", "r.json")
    args = ["-O2", f"-I{tuned.root}/include", "-c", tuned.root / "src/pack.c"]
    for run in (tuned.run, "r.json"):
        shop.sh("cgray-cc", *args, run=run)
        assert (shop.root / "pack.o").read_bytes() == winner(tuned, "pack.c")
        (shop.root / "pack.o").unlink()


def test_a_unit_is_left_alone_if_debug_information_would_change_its_code(tuned, shop):
    # Only a module with debug information gets this pass's counters.
    run = edited(tuned, shop, recipe={"version": 1, "actions": ["module(insert-gcov-profiling)"]})
    assert not shop.sh("cgray-cc", *FLAGS, "src/calc.c", "-o", "plain.o", run=run).stderr
    done = shop.sh("cgray-cc", *FLAGS, "-g", "src/calc.c", run=run)
    assert "is compiled normally, as -g would change its tuned code" in done.stderr
    assert b"GCC" in (shop.root / "calc.o").read_bytes()


def test_debug_information_names_the_source_and_leaves_the_size(tuned, shop):
    (shop.root / "args").write_text("-O2 -g -Iinclude")
    assert not shop.sh("cgray-cc", "env", "gcc", "@args", "-c", "src/calc.c", run=tuned.run).stderr
    assert shop.size("calc.o") == tuned.units()["calc.c"]["size"]
    unit = next(
        ELFFile(io.BytesIO((shop.root / "calc.o").read_bytes())).get_dwarf_info().iter_CUs()
    )
    names = [
        x.attributes["DW_AT_name"].value for x in unit.iter_DIEs() if "DW_AT_name" in x.attributes
    ]
    assert names[0] == b"src/calc.c" and {b"calculate", b"parser"} < set(names)


@pytest.mark.parametrize(
    ("flags", "file", "target"),
    [(["-MMD"], "calc.d", "calc.o"), (["-Wp,-MD,x.d", "-MT", "all"], "x.d", "all")],
)
def test_dependency_files_list_the_headers_and_the_recipes(tuned, shop, flags, file, target):
    shop.sh("cgray-cc", *FLAGS, *flags, "src/calc.c", run=tuned.run)
    rule = (shop.root / file).read_text().replace("\\\n", "").splitlines()[0]
    assert rule.startswith(f"{target}: src/calc.c") and " include/kit.h" in rule
    assert rule.endswith(str(tuned.run / "recipes.json").replace(" ", "\\ "))


@pytest.mark.parametrize(
    ("flags", "header", "reason"),
    [
        ((), "extern int more;\n", "source, headers or -D flags have changed"),
        (("-fwrapv",), "", "-fwrapv is new"),
        (("-O0",), "", "-O2 is now -O0"),
    ],
)
def test_a_changed_unit_is_compiled_normally(tuned, shop, flags, header, reason):
    with (shop.root / "include/kit.h").open("a") as file:
        file.write(header)
    done = shop.sh("cgray-cc", *FLAGS, *flags, "src/calc.c", run=tuned.run)
    assert "warning: src/calc.c is compiled normally" in done.stderr
    assert reason in done.stderr
    shop.sh("gcc", *FLAGS, *flags, "src/calc.c", "-o", "plain.o")
    assert (shop.root / "calc.o").read_bytes() == (shop.root / "plain.o").read_bytes()


def test_a_recipe_that_aborts_llvm_does_not_stop_the_build(tuned, shop):
    run = edited(tuned, shop, recipe={"version": 1, "actions": ["module(trigger-crash-module)"]})
    assert "LLVM stopped" in shop.sh("cgray-cc", *FLAGS, "src/calc.c", run=run).stderr
    assert b"GCC" in (shop.root / "calc.o").read_bytes()


def test_other_commands_pass_through(tuned, shop):
    for args in (["--version"], ["-E", "-O2", "-Iinclude", "src/calc.c"]):
        assert shop.sh("cgray-cc", *args, run=tuned.run).stdout == shop.sh("gcc", *args).stdout
    (shop.root / "bad.c").write_text("int f(void) { return missing; }")
    assert "undeclared" in shop.sh("cgray-cc", "-c", "bad.c", run=tuned.run, ok=False).stderr


def test_recipes_that_cannot_be_read_are_an_error(tuned, shop):
    (shop.root / "new.json").write_text('{"format": 99}')
    cases = {"nowhere": "does not exist", "src": "not a run", "Makefile": "damaged"}
    for run, message in (cases | {"new.json": "Upgrade cgray"}).items():
        done = shop.sh("cgray-cc", *FLAGS, "src/calc.c", run=run, ok=False)
        assert message in done.stderr and "Traceback" not in done.stderr


def test_export_overwrites_only_an_export(tuned, shop, command):
    before = (shop.root / "Makefile").read_text()
    assert "is not an export" in command("export", tuned.run, "-o", "Makefile").stderr
    assert (shop.root / "Makefile").read_text() == before
    for _ in range(2):
        assert "2 of 2 units" in command("export", tuned.run, "-o", "r.json").stdout


def test_it_imports_nothing_heavy():
    code = "import sys, cgray.cc.wrapper, cgray.cc.application; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"ray", "hydra", "pandas", "numpy", "pyarrow", "elftools", "search"} & set(loaded)


def test_warnings_and_errors_are_those_of_the_plain_build(tuned, shop):
    args = [*FLAGS, "-Wtraditional", "src/calc.c"]
    warned = shop.sh("cgray-cc", *args, run=tuned.run).stderr
    assert b"clang" in (shop.root / "calc.o").read_bytes()
    assert "warning" in warned and warned == shop.sh("gcc", *args).stderr
    (shop.root / "calc.o").unlink()
    assert "-Werror=" in shop.sh("cgray-cc", "-Werror", *args, run=tuned.run, ok=False).stderr
    assert not (shop.root / "calc.o").exists()


def test_a_strict_build_fails_on_a_stale_recipe_and_leaves_no_object(tuned, shop, monkeypatch):
    monkeypatch.setenv("CGRAY_STRICT", "1")
    shop.sh("cgray-cc", *FLAGS, "src/calc.c", "src/sum.c", run=tuned.run)
    # Only GCC sees this edit.
    with (shop.root / "src/calc.c").open("a") as file:
        file.write("#ifndef __clang__\nint added(void) { return 1; }\n#endif\n")
    done = shop.sh("cgray-cc", *FLAGS, "src/calc.c", run=tuned.run, ok=False)
    assert "CGRAY_STRICT is set, and src/calc.c" in done.stderr and "differently" in done.stderr
    assert not (shop.root / "calc.o").exists()


def test_a_way_of_building_that_was_left_alone_is_not_stale(shop, monkeypatch):
    ways = (["-O2"], ["-O2", "-flto"])
    entries = [["gcc", *way, "-Iinclude", "-c", "src/sum.c"] for way in ways]
    listed = [{"directory": ".", "file": "src/sum.c", "arguments": x} for x in entries]
    shop.database.write_text(json.dumps(listed))
    assert shop.tune(shop.database, "objective=instructions") == 0
    monkeypatch.setenv("CGRAY_STRICT", "1")
    for words, is_tuned in zip(entries, (True, False), strict=True):
        assert not shop.sh("cgray-cc", *words, run="run").stderr
        assert (b"clang" in (shop.root / "sum.o").read_bytes()) == is_tuned
    shop.sh("cgray-cc", *entries[0], "-fwrapv", run="run", ok=False)


def test_stack_usage_is_that_of_the_shipped_object(shop):
    shop.need("arm-none-eabi-gcc")
    (shop.root / "a.c").write_text(
        "void use(char *);\nint f(void) { char b[100]; use(b); return *b; }"
    )
    gcc = ["arm-none-eabi-gcc", "-Os", "-mcpu=cortex-m4"]
    assert shop.tune(shop.describe(gcc, ["a.c"]), "objective=instructions", evaluations=1) == 0
    assert not shop.sh("cgray-cc", *gcc, "-fstack-usage", "-c", "a.c", run="run").stderr
    code = shop.sh("arm-none-eabi-objdump", "-d", "a.o").stdout
    pushed = re.search(r"push\s+\{(.*)\}", code)[1].split(",")
    used = 4 * len(pushed) + int(re.search(r"sub\s+sp, #(\d+)", code)[1])
    assert b"clang" in (shop.root / "a.o").read_bytes()
    assert (shop.root / "a.su").read_text() == f"a.c:2:5:f\t{used}\tstatic\n"
    done = shop.sh("cgray-cc", *gcc, f"-Wstack-usage={used - 1}", "-c", "a.c", run="run")
    assert f"f would use {used} bytes of stack" in done.stderr


def test_a_command_that_links_keeps_its_side_files(tuned, shop):
    sources = ["src/calc.c", "src/pack.c", "src/sum.c", "tests/main.c"]
    args = ["-O2", "-Iinclude", "-MD", "-fstack-usage", *sources, "-o", "app"]
    before = set(shop.root.iterdir())
    shop.sh("gcc", *args)
    plain = {path: path.read_bytes() for path in set(shop.root.iterdir()) - before}
    for path in plain:
        path.unlink()
    assert not shop.sh("cgray-cc", *args, run=tuned.run).stderr
    assert set(shop.root.iterdir()) - before == plain.keys()
    changed = {x.name.removeprefix("app-") for x in plain if x.read_bytes() != plain[x]}
    assert changed == {"app", "app.d", "calc.su", "pack.su"}
    shop.sh("./app")


def test_an_export_of_format_1_applies_unless_it_is_unfaithful(shop):
    shop.need("arm-none-eabi-gcc")
    old = Path(__file__).with_name("format-1")
    gcc = ["arm-none-eabi-gcc", "-Os", "-std=gnu11", "-mcpu=cortex-m4", "-mthumb", "-c"]
    done = shop.sh("cgray-cc", *gcc, old / "plain.c", old / "spin.c", run=old / "recipes.json")
    (warning,) = done.stderr.splitlines()
    assert "spin.c is compiled normally" in warning and "the attribute optimize" in warning
    assert b"clang" not in (shop.root / "spin.o").read_bytes()
    assert b"clang" in (shop.root / "plain.o").read_bytes()
    assert (
        shop.size("plain.o") == json.loads((old / "recipes.json").read_text())["units"][0]["size"]
    )


def test_a_recipe_that_breaks_the_contract_is_not_applied(tuned, shop):
    run = edited(
        tuned, shop, recipe={"version": 1, "actions": ["module(internalize)"]}, stored=None
    )
    assert "it no longer has calculate" in shop.sh("cgray-cc", *FLAGS, "src/calc.c", run=run).stderr
    assert b"clang" not in (shop.root / "calc.o").read_bytes()
