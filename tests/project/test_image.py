"""`cgray tune build=... image=...`, from the first search to the builds that follow it."""

import functools
import json
import os
import re
import shutil
import signal
import subprocess
import sysconfig
from pathlib import Path

import pandas as pd
import pytest

from cgray.compilers.registry import compiler_for
from cgray.toolchain import elf
from cgray.toolchain.objects import sizes
from search import Recipe
from search.cli.main import main

SMALL = Path(__file__).with_name("image_cases") / "small"
CC = 'CC="cgray-cc arm-none-eabi-gcc"'
BUILD = f"make -sB {CC}"
GCC = "arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb -Os -nostdlib"
CHECK = "check=qemu-arm {}"
NEWER = "newer than its last check"

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("arm-none-eabi-gcc", "qemu-arm", "make"))),
    reason="arm-none-eabi-gcc, qemu-arm or make is not installed",
)


class Firmware:
    def __init__(self, parent):
        self.root = Path(shutil.copytree(SMALL, parent / "my board, é"))
        self.run = parent / "run"

    def keys(self, *keys, evaluations=3, build=BUILD):
        budget = f"budget.evaluations={evaluations}"
        given = [f"build={build}", "image=app.elf", "workers=0", budget, f"out={self.run}"]
        return ["tune", *given, *keys]

    def tune(self, *keys, **options):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(self.root)
            assert main(self.keys(*keys, **options)) == 0
        return self

    def sh(self, command, *, ok=True, **variables):
        path = f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"
        done = subprocess.run(
            ["sh", "-c", command],
            cwd=self.root,
            env={**os.environ, "PATH": path, **{name: str(x) for name, x in variables.items()}},
            capture_output=True,
            text=True,
        )
        assert (done.returncode == 0) == ok, done.stdout + done.stderr
        return done.stdout + done.stderr

    def edit(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        (self.root / name).write_text(text.replace(old, new))

    @property
    def image(self):
        return (self.root / "app.elf").read_bytes()

    @property
    def row(self):
        (row,) = pd.read_parquet(self.run / "results.parquet").to_dict("records")
        return row

    @property
    def shipped(self):
        return (self.run / self.row["object_file"]).read_bytes()

    @property
    def described(self):
        return json.loads((self.run / "image.json").read_text())


def machine_code(image, function):
    file = elf.Elf(image)
    (symbol,) = (x for x in file.symbols if x.name == function)
    start = (symbol.offset & ~1) - symbol.section.address
    return symbol.section.data[start : start + symbol.size]


@pytest.fixture
def firmware(tmp_path, monkeypatch):
    made = Firmware(tmp_path)
    monkeypatch.chdir(made.root)
    return made


@pytest.fixture(scope="module")
def tuned_by(tmp_path_factory):
    @functools.cache
    def tune(compiler):
        made = Firmware(tmp_path_factory.mktemp("image"))
        return made.tune(CHECK, f"compiler={compiler}", evaluations=2)

    return tune


@pytest.fixture(params=["own", "clang"])
def tuned(request, tuned_by):
    return tuned_by(request.param)


def test_the_one_row_compares_the_projects_image_with_the_shipped_one(tuned):
    tuned.sh("make -sB")
    row = tuned.row
    assert row["baseline_cost"] == sizes(tuned.image).total
    assert row["best_cost"] == sizes(tuned.shipped).total < row["baseline_cost"]
    assert row["validation"] == "passed"
    assert {"ram", "stack", "executed"} <= dict(row["metrics"]).keys()


def test_a_file_that_is_built_for_speed_keeps_its_code(tuned):
    tuned.sh("make -sB")
    assert machine_code(tuned.shipped, "mix") == machine_code(tuned.image, "mix")
    (unit,) = (x for x in tuned.described["units"] if x["name"] == "fast.c")
    assert "speed" in unit["reason"]


def test_a_build_with_the_run_gives_the_stored_image_and_its_map(tuned):
    assert tuned.sh(f"{BUILD} -j2", CGRAY_RUN=tuned.run, CGRAY_STRICT=1) == ""
    assert tuned.image == tuned.shipped
    tuned.sh("qemu-arm app.elf")
    listing = (tuned.root / "app.map").read_text()
    (text,) = (x for x in elf.Elf(tuned.image).sections if x.name == ".text")
    assert re.search(rf"^\.text +0x0*{text.address:x} +{len(text.data):#x}$", listing, re.MULTILINE)


def test_debug_information_leads_to_the_source(tuned):
    (symbol,) = (x for x in elf.Elf(tuned.shipped).symbols if x.name.startswith("crc"))
    stored = tuned.run / tuned.row["object_file"]
    told = tuned.sh(f'arm-none-eabi-addr2line -fe "$FILE" {symbol.offset & ~1:#x}', FILE=stored)
    function, place = told.splitlines()
    file, line = re.match(r"(.*):(\d+)", place).groups()
    assert function.startswith("crc")
    assert (tuned.root / file).resolve() == (tuned.root / "checksum.c").resolve()
    assert 1 <= int(line) <= 8


def test_edited_and_new_code_keeps_the_recipe_and_is_said_to_be_unchecked(tuned, firmware):
    firmware.edit("main.c", "  return sum", "  int fault(void);\n  return fault() || sum")
    (firmware.root / "fault.c").write_text("volatile int x = 0;\nint fault(void) { return x; }\n")
    firmware.sh("make -sB")
    plain = sizes(firmware.image).total
    assert NEWER in firmware.sh(BUILD, CGRAY_RUN=tuned.run, CGRAY_STRICT=1)
    firmware.sh("qemu-arm app.elf")
    gain = tuned.row["baseline_cost"] - tuned.row["best_cost"]
    assert plain - sizes(firmware.image).total >= gain / 2

    firmware.edit("fault.c", "= 0", "= 1")
    assert NEWER in firmware.sh(f"make -s {CC}", CGRAY_RUN=tuned.run, CGRAY_STRICT=1)
    firmware.sh("qemu-arm app.elf", ok=False)


@pytest.mark.parametrize("tuned", ["own"], indirect=True)
def test_strict_fails_only_where_the_recipe_cannot_be_applied(tuned, firmware, tmp_path):
    firmware.sh("make -sB")
    plain, link = firmware.image, f"rm -f app.elf; make -s {CC}"
    variables = {"CGRAY_RUN": tuned.run, "CGRAY_CACHE": tmp_path / "cache"}
    assert "Build from clean" in firmware.sh(link, **variables)
    assert firmware.image == plain
    told = firmware.sh(link, ok=False, CGRAY_STRICT=1, **variables)
    assert "CGRAY_STRICT" in told and "Traceback" not in told
    assert not (firmware.root / "app.elf").exists()


def test_an_export_gives_the_same_bytes_in_a_clean_clone(tuned, command, tmp_path):
    clone = Firmware(tmp_path / "somewhere" / "else")
    assert command("export", tuned.run, "-o", clone.root / "recipe.json").returncode == 0
    told = clone.sh(BUILD, CGRAY_RUN="recipe.json", CGRAY_STRICT=1, CGRAY_CACHE=tmp_path / "cache")
    assert told == ""
    assert clone.image == tuned.shipped


@pytest.mark.parametrize("tuned", ["clang"], indirect=True)
def test_a_search_starts_from_an_earlier_one(tuned, firmware):
    """Its one candidate would otherwise be GCC's."""
    firmware.tune(f"from={tuned.run}", evaluations=2)
    assert firmware.row["best_cost"] == tuned.row["best_cost"]
    assert firmware.row["recipe"] == tuned.row["recipe"]


def test_the_summary_leads_with_the_bytes_and_the_tree_is_as_built(firmware, command):
    firmware.sh("make -sB")
    before = {x.name: x.read_bytes() for x in firmware.root.iterdir()}
    done = command(*firmware.keys(CHECK, "exclude=[scale,checksum.c]", evaluations=3))
    assert done.returncode == 0, done.stderr
    assert {x.name: x.read_bytes() for x in firmware.root.iterdir()}.keys() == before.keys()
    assert firmware.image == before["app.elf"]

    first, *rest = done.stdout.splitlines()
    costs = (f"{firmware.row[x]:,.0f}" for x in ("baseline_cost", "best_cost"))
    assert re.match(r"app\.elf: {} bytes before and ({} )?after".format(*costs), first)
    assert rest[0].startswith("Next")
    for words in ("RAM", "stack", "instructions", "with LTO", "fast.c", "scale.c", "checksum.c"):
        assert words in done.stdout
    for function in ("scale", "crc"):
        assert machine_code(firmware.shipped, function) == machine_code(firmware.image, function)


def test_limits_hold_and_a_resumed_search_goes_on(firmware):
    """Clang's -Oz is smaller here, and runs more instructions on a deeper stack."""
    keys = [CHECK, "compiler=clang", *(f"at_most.{x}=1.0" for x in ("ram", "stack", "executed"))]
    for evaluations, more in ((2, []), (3, ["resume=true"])):
        firmware.tune(*keys, *more, evaluations=evaluations)
        before, after = (firmware.described[x] for x in ("before", "after"))
        assert all(after[x] <= before[x] for x in ("size", "ram", "stack", "executed"))
        assert firmware.row["evaluations"] == evaluations
    assert any(x["error"] for x in firmware.described["stock"])


@pytest.mark.parametrize("compiler", ["own", "clang"])
def test_an_image_is_tuned_for_the_instructions_that_it_runs(firmware, capsys, compiler):
    firmware.tune(CHECK, "objective=executed", f"compiler={compiler}", evaluations=7)
    row, printed = firmware.row, capsys.readouterr().out
    before, after = (firmware.described[x]["executed"] for x in ("before", "after"))
    stock = [x["executed"] for x in firmware.described["stock"]]
    assert row["baseline_cost"] == before > min(stock) >= after == row["best_cost"]
    assert printed.startswith(f"app.elf: {before:,.0f} instructions run before and {after:,.0f}")
    assert {x["role"] for x in firmware.described["units"]} <= {"joined", "apart"}

    assert main(["validate", str(firmware.run)]) == 0
    assert main(["report", str(firmware.run)]) == 0
    assert f"{before:,.0f} instructions run before" in (firmware.run / "report.html").read_text()
    assert main(["export", str(firmware.run), "--flags"]) == 2
    assert main(["export", str(firmware.run), "-o", "cgray.json"]) == 0
    tuned = {"CGRAY_RUN": firmware.root / "cgray.json", "CGRAY_STRICT": 1}
    firmware.sh(BUILD, **tuned)
    assert firmware.image == firmware.shipped
    firmware.edit("main.c", "return sum", "return !input || sum")
    assert NEWER in firmware.sh(f"{BUILD} && qemu-arm app.elf", **tuned)


def test_speed_never_changes_which_products_are_fused(firmware):
    """Inlining `square` at -O3 would let GCC fuse it with the sum, and so give a result above 0."""
    (firmware.root / "fused.c").write_text("float fused(float a, float b) { return a * a + b; }\n")
    (firmware.root / "main.c").write_text(
        '__attribute__((section(".data.own"))) volatile float x = 1 + 0x1p-12f;\n'
        "volatile float y = -(1 + 0x1p-11f);\n"
        "float fused(float, float);\n"
        "float square(float a) { x = x; y = y; x = x; y = y; return a * a; }\n"
        "int main(void) { return square(x) + y != 0 || fused(x, y) == 0; }\n"
    )
    firmware.edit("Makefile", "-mthumb", "-mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16")
    firmware.tune(CHECK, "objective=executed", "compiler=own", evaluations=5)
    assert [x["error"] for x in firmware.described["stock"]] == [""] * 4
    units = {x["name"]: x for x in firmware.described["units"]}
    assert units["main.c"]["role"] == "apart"
    assert units["fused.c"]["role"] == "fixed" and "fuses" in units["fused.c"]["reason"]


def test_a_stripped_build_with_lto_is_never_made_larger(firmware):
    firmware.edit("Makefile", "-Os -g", "-Os -flto -s")
    firmware.tune(CHECK, "compiler=own", evaluations=3)
    assert firmware.row["best_cost"] <= firmware.row["baseline_cost"] == sizes(firmware.image).total
    firmware.sh(BUILD, CGRAY_RUN=firmware.run, CGRAY_STRICT=1)
    assert firmware.image == firmware.shipped
    assert b".symtab" not in firmware.image


@pytest.mark.parametrize("flag", ["-DHIGH", "-D HIGH", "-UHIGH"])
def test_a_specs_file_sees_the_macros_of_the_link(firmware, flag):
    rule = "%{" + flag.replace(" ", "")[1:] + ":-Ttext=0x40000}"
    (firmware.root / "board.specs").write_text(f"*link:\n+ {rule}\n")
    firmware.edit("Makefile", "-nostdlib", f"-nostdlib --specs=board.specs {flag}")
    firmware.tune(CHECK, "compiler=own", evaluations=2)
    assert [x.address for x in elf.Elf(firmware.shipped).sections if x.name == ".text"] == [0x40000]


@pytest.mark.skipif(not shutil.which("riscv64-unknown-elf-gcc"), reason="it is not installed")
def test_the_search_sees_what_debug_information_costs_the_outliner(firmware):
    ending = "port = 77777; port = 88888; port = 99999; port = 55555;"
    steps = (f"void step{x}(void) {{ hook(); port = {x}; {ending} }}" for x in range(8))
    table = ", ".join(f"step{x}" for x in range(8))
    start = (
        f"void _start(void) {{ static void (*volatile all[])(void) = {{{table}}}; all[port](); }}"
    )
    lines = ["volatile int port; void (*volatile hook)(void);", *steps]
    (firmware.root / "steps.c").write_text("\n".join(lines))
    declared = "extern volatile int port; void " + table.replace(",", "(void),") + "(void);"
    (firmware.root / "start.c").write_text(declared + start)
    flags = "-march=rv32imac -mabi=ilp32 -Os -g -nostdlib"
    build = f"cgray-cc riscv64-unknown-elf-gcc {flags} start.c steps.c -lgcc -o app.elf"
    firmware.tune("compiler=clang", build=build, evaluations=2)
    log = pd.read_parquet(firmware.run / "evaluations")
    assert list(log["status"]) == ["ok", "ok"]
    assert log["cost"].min() == sizes(firmware.shipped).total


def test_a_check_that_rejects_every_change_leaves_the_projects_image(firmware):
    """One command compiles and links."""
    build = f"cgray-cc {GCC} *.c -o app.elf"
    check = "check=arm-none-eabi-nm {} | grep -q ' T checksum$'"
    firmware.tune(check, "compiler=own", build=build, evaluations=2)
    assert firmware.shipped == firmware.image
    assert firmware.row["best_cost"] == firmware.row["baseline_cost"]


def test_ctrl_c_ships_the_best_so_far(firmware, cgray, wait_until, rows_logged):
    with subprocess.Popen(
        [*cgray, *firmware.keys(CHECK, "compiler=own", evaluations=1_000_000)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            wait_until(lambda: process.poll() is not None or rows_logged(firmware.run) > 2)
            os.killpg(process.pid, signal.SIGINT)
            printed, errors = process.communicate(timeout=120)
        finally:
            process.kill()
    assert "Traceback" not in errors
    assert printed.startswith("app.elf: "), errors
    assert firmware.row["best_cost"] < firmware.row["baseline_cost"]
    assert firmware.row["validation"] == "passed"
    firmware.sh(BUILD, CGRAY_RUN=firmware.run, CGRAY_STRICT=1)
    assert firmware.image == firmware.shipped


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        ("make -sB", "bypasses cgray-cc"),
        (f"cgray-cc {GCC} -c *.c && {GCC} *.o -o app.elf", "app.elf was not linked"),
        (f"{GCC} -O1 -c *.c && cgray-cc {GCC} *.o -o app.elf", "none of the objects"),
        (f"{BUILD} nothing", "No rule to make target"),
        (f"cgray-cc {GCC} *.c -o other.elf", "does not make app.elf. It links other.elf"),
        (f"make -s {CC}", "can't be repeated"),
        (f"cgray-cc {GCC} time/now.c *.c -o app.elf", "can't be repeated"),
    ],
    ids=["bypass", "link", "objects", "fails", "other image", "not from clean", "time"],
)
def test_a_build_that_cannot_be_tuned_is_told_why(firmware, command, monkeypatch, build, expected):
    monkeypatch.delenv("SOURCE_DATE_EPOCH", raising=False)
    (firmware.root / "time").mkdir()
    (firmware.root / "time" / "now.c").write_text("const char now[] = __TIME__;\n")
    done = command(*firmware.keys(build=build))
    assert done.returncode == 2
    assert expected in done.stderr
    assert not (firmware.run / "evaluations").exists()


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("imgae=app.elf", "Did you mean image?"),
        ("compiler=gcc", "compiler=any, own or clang"),
        ("check=true", "{}"),
        ("objective=instructions", "at_most"),
        ("objective=runtime", "objective=executed minimises"),
        ("program.args=1", "only with objective=runtime"),
        ("at_most.stak=1", "Did you mean stack?"),
        ("at_most.executed=1", "needs a check"),
        ("at_most.ram=0.5", "1 or more"),
        ("from=nowhere", "does not exist"),
        ("from=main.c", "cgray export"),
        ("exclude=nothing.c", "matches no file"),
        ("check=false {}", "check fails on the untuned build"),
    ],
)
def test_a_mistaken_key_is_named(firmware, command, key, expected):
    done = command(*firmware.keys(key))
    assert done.returncode == 2
    assert expected in done.stderr


@pytest.mark.skipif(not shutil.which("cmake"), reason="cmake is not installed")
def test_cmake_with_a_library_is_tuned_on_ray_workers(firmware):
    (firmware.root / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.21)\n"
        "set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)\n"
        "project(app C)\n"
        "add_library(parts checksum.c fast.c scale.c)\n"
        "add_executable(app.elf start.c main.c)\n"
        "target_link_libraries(app.elf parts gcc)\n"
        "set_target_properties(app.elf PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR})\n"
    )
    build = (
        "cmake -B b -DCMAKE_SYSTEM_NAME=Generic -DCMAKE_C_COMPILER=arm-none-eabi-gcc "
        f"-DCMAKE_C_FLAGS='{GCC.partition(' ')[2]}' -DCMAKE_C_COMPILER_LAUNCHER=cgray-cc "
        "-DCMAKE_C_LINKER_LAUNCHER=cgray-cc && cmake --build b --clean-first -j2"
    )
    keys = [x for x in firmware.keys(CHECK, evaluations=4, build=build) if x != "workers=0"]
    assert main([*keys, "workers=2"]) == 0
    assert firmware.row["best_bytes"] < firmware.row["baseline_bytes"]
    assert len(firmware.described["units"]) == 5
    assert NEWER not in firmware.sh(build, CGRAY_RUN=firmware.run, CGRAY_STRICT=1)
    assert firmware.image == firmware.shipped


def test_one_function_of_an_image_can_have_its_own_gcc_flags(image_benchmark):
    compiler, shared = compiler_for(image_benchmark), {"inline-functions-called-once": False}
    plain = compiler.screen(Recipe(["gcc"], parameters=shared, itemised=True), "size")
    name = max(plain.function_costs, key=plain.function_costs.get)
    assert name in compiler.gcc.space(is_run=True).functions
    worse = ["tree-loop-ivcanon=false"]
    own = {name: worse, "not_in_the_image": worse}
    changed = compiler.screen(
        Recipe(["gcc"], parameters=shared, functions=own, itemised=True), "size"
    )
    costs = changed.function_costs
    assert {x for x in costs if costs[x] != plain.function_costs[x]} == {name}


def test_a_link_by_another_linker_is_refused_by_name(firmware, capsys):
    (firmware.root / "empty.c").write_text("int main(void) { return 0; }\n")
    assert main(firmware.keys(build="cgray-cc gcc -fuse-ld=gold empty.c -o app.elf")) != 0
    assert "-fuse-ld=gold" in capsys.readouterr().err


def test_a_stored_export_of_format_2_still_applies(firmware):
    firmware.sh(BUILD)
    plain = sizes(firmware.image).total
    firmware.sh(BUILD, CGRAY_RUN=SMALL.with_name("format2.json"), CGRAY_STRICT=1)
    assert sizes(firmware.image).total < plain
    firmware.sh("qemu-arm app.elf")
