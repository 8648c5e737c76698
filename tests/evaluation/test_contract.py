"""Candidates that break the baseline's contract, in code that nothing can run."""

import io

import pytest
from elftools.elf.elffile import ELFFile

from cgray import make_benchmark
from cgray.checks.contract.imports import Link
from cgray.checks.contract.objects import breaches
from cgray.compilers.recipe import Recipe
from cgray.evaluation.evaluator import Evaluator
from cgray.evaluation.goal import Goal
from cgray.evaluation.task import Task
from cgray.toolchain import clang, elf

M4 = "--target=thumbv7em-none-eabi -mcpu=cortex-m4"
RV32 = "--target=riscv32-none-elf -march=rv32imac"
BODY = "{ volatile int *r = (int *)64; r[0] = 1; r[1] = 22; r[2] = 333; r[3] |= 4; r[4] &= 9; }"
FORTIFIED = """
#include <string.h>
char name[32], path[32];
static void set(char *to, const char *s) { strcpy(to, s); }
void both(const char *s) { __builtin___strcpy_chk(name, s, 32); set(path, s); }
"""
BREACHES = {
    "one of two checks": (
        FORTIFIED,
        "-D_FORTIFY_SOURCE=2",
        ["lower-constant-intrinsics", "Oz"],
        "both has lost _FORTIFY_SOURCE's check of a buffer of 32 bytes",
    ),
    "twin handlers": (
        "".join(f"__attribute__((interrupt)) void irq{n}(void) {BODY}" for n in range(2)),
        RV32,
        ["Oz", "mergefunc"],
        "irq1 now calls irq0, which is an interrupt handler",
    ),
    "outlined from RAM": (
        "".join(f'__attribute__((section(".ram"))) void f{n}(void) {BODY}' for n in range(3)),
        M4,
        ["Oz", "iroutliner"],
        "code in .ram now refers to",
    ),
    "a section under .text": (
        "".join(f'__attribute__((section(".text.ram"))) void f{n}(void) {BODY}' for n in range(3)),
        f"{M4} -ffunction-sections",
        ["Oz", "iroutliner"],
        "code in .text.ram now refers to",
    ),
    "a call that the baseline drops": (
        "void absent(void); static int on; static inline void log_(void) { if (on) absent(); }\n"
        f"static void big(void) {BODY}\n"
        + "".join(
            f"__attribute__((flatten)) void f{n}(void) {{ log_(); big(); }}" for n in range(20)
        ),
        M4,
        ["function(sroa,simplifycfg)"],
        "it needs absent, which the link may lack",
    ),
    "a lost symbol": ("int f(void) { return 1; }", "", ["module(internalize)"], "no longer has f"),
}


@pytest.mark.parametrize("name", BREACHES)
def test_a_breach_is_invalid_with_its_reason(name, tmp_path):
    source, flags, actions, reason = BREACHES[name]
    (tmp_path / "a.c").write_text(source)
    evaluator = Evaluator(Task(make_benchmark(tmp_path / "a.c", flags), Goal.of("instructions")))
    told = evaluator.build(Recipe(actions)).evaluation
    assert told.status == "invalid" and reason in told.error
    assert evaluator.build(Recipe(["Oz", "Oz"])).evaluation.status == "ok"


def test_code_is_not_inlined_out_of_its_section(tmp_path):
    (tmp_path / "a.c").write_text(
        f'__attribute__((section(".ram"))) static void erase(void) {BODY}\n'
        "void once(void) { erase(); }\nvoid twice(void) { erase(); erase(); }"
    )
    evaluator = Evaluator(Task(make_benchmark(tmp_path / "a.c", M4), Goal.of("size")))
    recipe = Recipe.from_json(
        '{"version": 1, "actions": ["Oz"], "inlining": '
        '[{"callee": "erase", "inline": true, "caller": "twice", "call": 1}]}'
    )
    assert evaluator.build(recipe).evaluation.error == "erase no longer always runs from .ram"


@pytest.mark.parametrize(
    ("before", "after", "breach"),
    [
        ("__attribute__((weak)) int x;", "int x;", "x is global, not weak"),
        ("int x;", '__attribute__((visibility("hidden"))) int x;', "x is hidden, not default"),
        ("int x[2];", "int x[3];", "x is 12 bytes, not 8 bytes"),
        ("int x = 1;", "int x = 2;", "x starts with another value"),
        ("int x = 1;", "const int x = 1;", "x is in .rodata, not in .data"),
        ("int x;", "int x, y;", "it also exports y"),
        ('asm(".globl _printf_float");', "", "it no longer makes the linker take _printf_float"),
        (
            "__attribute__((weak)) void g(void); void f(void) { g(); }",
            "void g(void); void f(void) { g(); }",
            "its import g is global, not weak",
        ),
        (
            "void *memset(void *p, int c, unsigned n) { return p; }",
            'void *memset(void *p, int c, unsigned n) { memset(p, c, n / 2); asm(""); return p; }',
            "its own memset may now call itself",
        ),
        (
            "void g(char *); void f(void) { char b[9]; g(b); }",
            "void g(char *); __attribute__((no_stack_protector)) void f(void) { char b[9]; g(b); }",
            "f is no longer checked by __stack_chk_fail",
        ),
    ],
)
def test_each_change_to_an_object_is_named(before, after, breach):
    flags = [*M4.split(), "-ffreestanding", "-fstack-protector-strong"]
    reference, candidate = (clang.compile_c(x.encode() + b"\n", flags) for x in (before, after))
    link = Link.of(flags)
    assert breaches(reference, candidate, link) == [breach]
    assert breaches(reference, reference, link) == []


def test_what_a_link_has_follows_from_what_it_needs():
    hosted, bare = Link.of([]), Link.of(M4.split(), ["hal_*"])
    assert hosted.may_lack(["memcpy", "__udivti3", "floor", "_Znwm"], []) == ["_Znwm", "floor"]
    assert hosted.may_lack(["floor", "_Znwm"], ["sqrt", "_ZSt9terminatev"]) == []
    assert Link.of(["-ffreestanding"]).may_lack(["memcpy"], ["strlen"]) == ["memcpy"]
    assert bare.may_lack(["__aeabi_llsl", "hal_init", "memset"], []) == ["__aeabi_llsl", "memset"]
    assert bare.may_lack(["__aeabi_llsl", "__atomic_load_4"], ["__aeabi_idiv"]) == [
        "__atomic_load_4"
    ]


@pytest.mark.parametrize("target", ["x86_64-linux-gnu", "thumbv7em-none-eabi", "aarch64_be-linux"])
def test_objects_are_read_as_pyelftools_reads_them(target):
    code = clang.compile_c(
        b"extern int y; int x = 3; int *f(void) { x++; return &y; }", [f"--target={target}"]
    )
    ours, theirs = elf.Elf(code), ELFFile(io.BytesIO(code))
    sections = list(theirs.iter_sections())
    assert [(x.name, x.size) for x in ours.sections] == [(x.name, x["sh_size"]) for x in sections]
    symbols = list(theirs.get_section_by_name(".symtab").iter_symbols())
    assert [(x.name, x.size) for x in ours.symbols] == [(x.name, x["st_size"]) for x in symbols]
    tables = [x for x in sections if x["sh_type"] in ("SHT_REL", "SHT_RELA")]
    assert [(x.offset, x.kind, x.symbol.name) for x in ours.relocations] == [
        (x["r_offset"], x["r_info_type"], symbols[x["r_info_sym"]].name)
        for table in tables
        for x in table.iter_relocations()
    ]
