import io
import json
import subprocess
import sys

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


def test_debug_information_gives_way_if_it_would_change_the_code(tuned, shop):
    # Only a module with debug information gets this pass's counters.
    run = edited(tuned, shop, recipe={"version": 1, "actions": ["module(insert-gcov-profiling)"]})
    assert not shop.sh("cgray-cc", *FLAGS, "src/calc.c", "-o", "plain.o", run=run).stderr
    done = shop.sh("cgray-cc", *FLAGS, "-g", "src/calc.c", run=run)
    assert "has no debug information, as -g would change its code" in done.stderr
    assert shop.size("calc.o") == shop.size("plain.o")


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
    code = "import sys, cgray.project.wrapper, cgray.project.applying; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"ray", "hydra", "pandas", "numpy", "pyarrow", "elftools", "search"} & set(loaded)
