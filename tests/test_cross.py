import json
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cgray.base.errors import UsageError
from cgray.compilers.recipe import Recipe
from cgray.evaluation.evaluator import Evaluator
from cgray.evaluation.goal import Goal
from cgray.evaluation.supervisor import Supervisor
from cgray.evaluation.task import Task
from cgray.toolchain import clang, cross, triples
from cgray.toolchain.objects import sizes
from search.driver.programs import Compiling, list_programs

SOURCE = """
#include <stdint.h>
#include <string.h>
int zeros[50], data[5] = {1};
const char *name(void) { return "constant"; }
uint32_t sum(const char *text) {
    uint32_t total = 0;
    for (size_t i = 0; i < strlen(text); i++) total = total * 31 + text[i] + data[i % 4];
    return total;
}"""


@pytest.fixture
def compiled(tmp_path):
    def make(text, suffix=".c", **keys):
        (path := tmp_path / f"a{suffix}").write_text(text)
        return next(list_programs([str(path)], Compiling(**keys), "Oz")).read().compile()

    return make


@pytest.mark.parametrize(
    ("target", "cpu", "kind"),
    [
        ("thumbv7em-none-eabi", "cortex-m4", "elf32-littlearm"),
        ("arm-none-eabi", "cortex-m0plus", "elf32-littlearm"),
        ("riscv32-none-elf", "rv32imac", "elf32-littleriscv"),
        ("riscv64-linux-gnu", "sifive-u74", "elf64-littleriscv"),
        ("aarch64-linux-musl", "cortex-a53", "elf64-littleaarch64"),
        ("wasm32-wasi", "", "wasm"),
        ("wasm32-unknown-unknown", "mvp", "wasm"),
        ("arm64-apple-macosx14", "", "mach-o arm64"),
    ],
)
def test_the_size_is_that_of_the_targets_object(compiled, tmp_path, target, cpu, kind):
    if not shutil.which("llvm-size-22"):
        pytest.skip("needs llvm-size-22")
    benchmark = compiled(SOURCE, target=target, cpu=cpu)
    build = Evaluator(Task(benchmark, Goal.of("size"))).build(Recipe(("Oz",)))
    expected = ("compared", "") if "elf" in kind else ("unchecked", "this machine can't run")
    assert (build.validation, build.note[:22]) == expected
    (path := tmp_path / "a.o").write_bytes(build.code)
    assert kind in subprocess.check_output(["llvm-readobj-22", path], text=True).lower()
    printed = subprocess.check_output(["llvm-size-22", path], text=True).splitlines()[1].split()
    zeros = 200 if "apple" in target else 0  # For Mach-O, llvm-size counts them as data.
    assert sizes(build.code) == (int(printed[0]), int(printed[1]) - zeros)
    assert build.evaluation.cost == sizes(build.code).total


@pytest.mark.parametrize(
    ("target", "width"),
    [("thumbv7m-none-eabi", 2), ("riscv32-none-elf", 2), ("aarch64-none-elf", 4)],
)
@pytest.mark.parametrize("template", ["void f(void) {{ {}; }}", "{};"], ids=["inline", "file"])
def test_assembly_is_counted_in_screening(compiled, target, width, template):
    def screened(count):
        text = template.format(f'__asm__(".rept {count}\\n nop\\n .endr")')
        return (
            Evaluator(Task(compiled(text, target=target), Goal.of("size")))
            .screen(Recipe(("Oz",)))
            .cost
        )

    assert screened(41) - screened(1) == 40 * width


def test_wrong_assembly_is_reported_before_a_search(compiled):
    benchmark = compiled('void f(void) { __asm__("frob"); }', target="thumbv7m-none-eabi")
    with Supervisor() as supervisor, pytest.raises(OSError, match="invalid instruction"):
        supervisor.survey(Task(benchmark, Goal.of("size")))


def test_the_cpu_shapes_the_code(compiled):
    def code(cpu):
        benchmark = compiled(
            "int f(int a, int b) { return a / b; }", target="arm-none-eabi", cpu=cpu
        )
        return benchmark.to_object(benchmark.bitcode)

    assert b"__aeabi_idiv" in code("cortex-m0")
    assert b"__aeabi_idiv" not in code("cortex-m4")


def test_native_is_named_so_that_all_nodes_agree():
    (flag,) = cross.flags(cpu="native")
    assert flag.partition("=")[2] in clang.processors(())


@pytest.mark.parametrize(
    ("target", "long_bytes", "library"),
    [
        ("arm-linux-gnueabihf", 4, "defined __GLIBC__"),
        ("aarch64-linux-gnu", 8, "defined __GLIBC__"),
        ("riscv32-linux-musl", 4, "!defined __GLIBC__"),
        ("riscv64-none-elf", 8, "!defined __GLIBC__"),
    ],
)
def test_headers_are_the_targets_own(compiled, target, long_bytes, library):
    text = f"""#include <errno.h>\n#include <stdint.h>\n#include <stdio.h>
        #if {library}\nint found;\n#endif
        _Static_assert(sizeof(intptr_t) == {long_bytes} && sizeof(int64_t) == 8, "");"""
    assert b"found" in compiled(text, target=target).bitcode


def test_stand_in_headers_are_noticed_only_where_they_matter():
    def noticed(text, target):
        flags = cross.flags(target)
        return cross.stand_in_headers(
            clang.preprocess(Path("a.c"), "c", flags, "Oz", text=text), flags
        )

    assert noticed(b"#include <stdio.h>", "thumbv7m-none-eabi") == ["stdio.h"]
    assert noticed(SOURCE.encode(), "thumbv7m-none-eabi") == []
    assert noticed(b"#include <stdio.h>", "arm-linux-musleabi") == []


def test_a_sysroot_replaces_the_bundled_headers(compiled, tmp_path):
    (root := tmp_path / "sdk, é 1").joinpath("include").mkdir(parents=True)
    (root / "include/stdio.h").write_text("#include <stddef.h>\nsize_t from_the_sysroot;")
    keys = {"target": "thumbv7em-none-eabi", "sysroot": str(root)}
    assert b"from_the_sysroot" in compiled("#include <stdio.h>", **keys).bitcode
    with pytest.raises(OSError, match=r"'stdlib\.h' file not found"):
        compiled("#include <stdlib.h>", **keys)


def test_ir_for_one_target_is_not_built_for_another(compiled):
    with pytest.raises(OSError, match="IR for x86_64"):
        compiled('target triple = "x86_64-pc-linux-gnu"', ".ll", target="riscv32-none-elf")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"target": "aarch64-linx-gnu"}, "Did you mean aarch64-linux-gnu"),
        ({"target": "thumbv7ex-none-eabi"}, "Did you mean thumbv7"),
        ({"target": "cortex-m4"}, "a core as cpu="),
        ({"target": "x86_64-pc-windows-msvc"}, "Unknown target"),
        ({"target": "arm-none-eabi", "cpu": "cortex-m44"}, "Did you mean cortex-m4"),
        ({"target": "wasm32-wasi", "cpu": "cortex-m4"}, "Unknown cpu"),
        ({"target": "riscv32-none-elf", "cpu": "sifive-u74"}, "does not suit"),
        ({"target": "riscv32-none-elf", "cpu": "rv32oops"}, "does not suit"),
        ({"target": "riscv32-none-elf", "cpu": "native"}, "means this machine"),
        ({"cpu": "cortex-m4"}, "needs target="),
        ({"sysroot": "/no/such/folder"}, "is not a folder"),
        ({"sysroot": str(Path(__file__).parent)}, "has no include"),
        ({"target": "x" * 2000}, "at most"),
    ],
)
def test_a_mistake_is_named(keys, cause):
    with pytest.raises(UsageError, match=cause):
        cross.flags(**keys)


@given(st.lists(st.tuples(st.sampled_from(cross.EXAMPLES), st.booleans()), min_size=1))
def test_the_last_target_wins_however_it_is_spelt(targets):
    flags = []
    for target, joined in targets:
        flags += [f"--target={target}", "-DA"] if joined else ["-target", target]
    assert triples.chosen(flags) == triples.Triple.parse(targets[-1][0])
    assert triples.chosen(flags).family


def test_a_run_keeps_its_target(command, tmp_path):
    (path := tmp_path / "a.c").write_text(SOURCE)
    out, target = tmp_path / "run", ["target=thumbv7em-none-eabi", "cpu=cortex-m4"]
    keys = [f"benchmark={path}", "objective=size", "workers=0", f"out={out}"]
    assert command("search", "greedy", *keys, *target, "budget.evaluations=5").returncode == 0
    assert set(target) <= set(json.loads((out / "run.json").read_text())["command"])
    resume = ["sweep", "resume=true", f"out={out}", "workers=0"]
    assert "cpu was 'cortex-m4'" in command(*resume, "cpu=cortex-m3").stderr
    assert command(*resume, "budget.evaluations=9").returncode == 0
    (row,) = pd.read_parquet(out / "results.parquet").to_dict("records")
    assert (row["validation"], row["evaluations"]) == ("compared", 9)
    assert sizes((out / row["object_file"]).read_bytes()).total == row["best_bytes"]
