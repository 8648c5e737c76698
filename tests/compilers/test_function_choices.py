"""Choices for single functions with LLVM, and the trials that measure many of them at once."""

import dataclasses
import random
import re

import pytest

import cgray
from cgray.base import choice
from cgray.base.errors import CgrayError
from cgray.compilers.llvm import codegen, function_choices, replay
from cgray.compilers.llvm.compiler import LlvmCompiler
from cgray.evaluation.evaluator import Evaluator
from cgray.evaluation.goal import Goal
from cgray.evaluation.task import Task
from cgray.llvm import shuffling
from cgray.llvm.fingerprints import fingerprints
from cgray.llvm.functions import definitions
from cgray.llvm.module import Module
from cgray.toolchain import clang, installations
from search import Integer, Recipe

OZ = Recipe(("Oz",))
TARGETS = {
    "x86-64": [],
    "cortex-m4": ["--target=thumbv7em-none-eabi", "-mcpu=cortex-m4"],
    "rv32": ["--target=riscv32-none-elf", "-march=rv32imac"],
    "wasm": ["--target=wasm32-wasi", "-ffreestanding"],
}
STEPS = "".join(f"if (x & {n}) t = t * {n} + show(t); else t ^= x >> {n % 7};" for n in range(40))
SOURCE = f"""
int printf(const char *, ...);
static const short table[] = {{3, 1, 4, 1, 5, 9, 2, 6}};
int count;
__attribute__((noinline)) static int show(int x) {{ count++; return printf("%d\\n", x); }}
int choose(int x, int y) {{
  switch (x) {{
  case 0: return show(y); case 1: return y * 7; case 2: show(1); break; case 3: return show(y + 9);
  case 4: y ^= show(4); break; case 5: return table[y & 7]; case 6: return printf("six\\n");
  }}
  return y + x;
}}
double scaled(double x, int n) {{ while (n--) x = x * 1.25 + table[n & 7]; return x; }}
int twin(int x, int y) __attribute__((alias("choose")));
unsigned large(unsigned x) {{ unsigned t = 1; {STEPS} return t; }}
int main(int n, char **v) {{
  for (int i = 0; i < 9; i++) show(twin(i, n + i) + (int)scaled(n, i) + large(i * 37));
  return count < 9;
}}
"""
FUNCTIONS = ["choose", "large", "main", "scaled", "show"]
PASSES = [
    "gvn",
    "licm",
    "lower-switch",
    "function(reg2mem,sroa)",
    "reg2mem",
    "instcombine",
]


def compiled(folder, flags=(), source=SOURCE):
    (folder / "a.c").write_text(source)
    return cgray.make_benchmark(folder / "a.c", list(flags))


@pytest.fixture(scope="module")
def benchmarks(tmp_path_factory):
    return {name: compiled(tmp_path_factory.mktemp("a"), flags) for name, flags in TARGETS.items()}


def random_choices(rng, benchmark):
    pool = [*PASSES, "enable-pre=false", "bonus-inst-threshold=3"]
    for name, x in function_choices.offered(benchmark.target.triple).items():
        value = rng.randrange(999) if isinstance(x, Integer) else rng.choice(x.alternatives())
        pool.append(f"{name}={str(value).lower()}")
    return rng.sample(pool, rng.randint(0, 4))


def trial(compiler, functions=(), recipe=OZ, metric="size"):
    asked = dataclasses.replace(recipe, functions=functions, _purpose="trial")
    return compiler.screen(asked, metric).function_costs


@pytest.mark.parametrize("metric", ["size", "instructions"])
@pytest.mark.parametrize("target", TARGETS)
def test_a_functions_cost_depends_on_neither_its_company_nor_the_cache(benchmarks, target, metric):
    benchmark, rng = benchmarks[target], random.Random(0)
    warm, seen = LlvmCompiler(benchmark), set()
    assert sorted(trial(warm, metric=metric)) == FUNCTIONS
    for _ in range(5):
        options = ["outline"] * (target == "x86-64" and rng.random() < 0.5)
        base = Recipe(("Oz", *rng.sample(PASSES, rng.randint(0, 1))), codegen=options)
        chosen = {name: random_choices(rng, benchmark) for name in FUNCTIONS}
        together = trial(warm, chosen, base, metric)
        for name in rng.sample(FUNCTIONS, 2):
            alone = trial(LlvmCompiler(benchmark), {name: chosen[name]}, base, metric)
            assert alone == {name: together[name]}
        seen.add(tuple(together.values()))
    assert len(seen) > 2


@pytest.mark.parametrize("choices", ["frame-pointer=true", "jump-tables=false", "reg2mem"])
def test_a_trial_counts_unwind_entries_jump_tables_and_constants(tmp_path, choices):
    compiler = LlvmCompiler(compiled(tmp_path, ["-ffunction-sections"]))
    chosen = {name: [choices] for name in FUNCTIONS}
    expected = sum(trial(compiler, chosen).values()) - sum(trial(compiler).values())
    sizes = [compiler.build(Recipe(("Oz",), functions=x)).metrics["size"] for x in (chosen, {})]
    assert abs(expected) > 8
    assert abs(sizes[0] - sizes[1] - expected) <= 4  # The last unwind entry is padded.


def test_an_unchanged_function_is_neither_optimised_nor_compiled_again(benchmarks, monkeypatch):
    compiler, optimised, generated = LlvmCompiler(benchmarks["x86-64"]), [], []
    chosen = {name: ["reg2mem"] for name in FUNCTIONS}
    trial(compiler, chosen)
    run_on, emit = Module.run_on, Module.emit_object
    monkeypatch.setattr(
        Module, "run_on", lambda m, f, *x: (optimised.append(m.name(f)), run_on(m, f, *x))[1]
    )
    monkeypatch.setattr(
        Module, "emit_object", lambda m, x: (generated.extend(definitions(m)), emit(m, x))[1]
    )
    trial(compiler, chosen | {"choose": ["lower-switch"], "scaled": ["reg2mem", "lower-expect"]})
    assert (sorted(optimised), generated) == (["choose", "scaled"], ["choose"])
    # Another sequence for the module changes only the function that has a switch.
    del optimised[:], generated[:]
    trial(compiler, chosen, Recipe(("Oz", "lower-switch")))
    assert optimised == generated == ["choose"]


@pytest.mark.parametrize("target", ["x86-64", "cortex-m4", "rv32"])
def test_options_are_screened_to_the_byte_without_clang(benchmarks, target, monkeypatch):
    benchmark, rng = benchmarks[target], random.Random(1)
    compiler = LlvmCompiler(benchmark)
    options = [*compiler.space(is_run=True).codegen]
    rng.shuffle(options)
    recipes = [Recipe(("Oz",), codegen=options[n : n + 3]) for n in range(0, len(options), 3)]
    chosen = {name: random_choices(rng, benchmark) for name in FUNCTIONS}
    recipes += [OZ, Recipe(("Oz",), functions=chosen, parameters={"jump-is-expensive": True})]
    real = [compiler.build(x).metrics["size"] for x in recipes]
    monkeypatch.delattr(clang, "to_object")
    assert [compiler.screen(x, "size").cost for x in recipes] == real
    assert len(set(real)) > 4


@pytest.mark.parametrize("target", ["x86-64", "cortex-m4", "rv32"])
def test_random_choices_keep_the_programs_meaning(benchmarks, target):
    evaluator, rng = Evaluator(Task(benchmarks[target], Goal.of("size"))), random.Random(2)
    for _ in range(4):
        chosen = {x: random_choices(rng, benchmarks[target]) * 2 for x in FUNCTIONS}
        build = evaluator.build(Recipe(("Oz",), functions=chosen))
        assert build.validation == ("passed" if target == "x86-64" else "compared"), build


@pytest.mark.parametrize("engine", ["llvmlite", "system-19", "system-22"])
def test_a_function_run_alone_is_as_among_skipped_ones(tmp_path, engine, monkeypatch):
    try:
        pinned = installations.pin(engine)
    except CgrayError as error:
        pytest.skip(str(error))
    with choice.using(pinned):
        benchmark, rng = compiled(tmp_path), random.Random(3)
        chosen = {name: [*PASSES, *random_choices(rng, benchmark)] for name in FUNCTIONS[:3]}
        recipe = Recipe(("sroa",), functions=chosen)
        direct = replay.optimise(benchmark, recipe)
        assert set(trial(LlvmCompiler(benchmark), chosen, recipe)) == set(chosen)
        monkeypatch.setattr(direct.engine, "runs_on_functions", False)
        assert replay.optimise(benchmark, recipe).text() == direct.text()


def test_a_parameter_holds_for_its_function_alone(tmp_path):
    body = "(int *restrict a, int *restrict b) { a[0] = b[0] * b[2]; a[1] = b[1] * b[3]; }"
    benchmark = compiled(tmp_path, source=f"void one{body} void two{body}")
    chosen = {"one": ["slp-threshold=-4", "slp-vectorizer"], "two": ["slp-vectorizer"]}
    recipe = Recipe(("sroa", "instcombine"), functions=chosen, parameters={"slp-threshold": 16})
    _, one, two = replay.optimise(benchmark, recipe).text().split("\ndefine ")
    assert ("<2 x i32>" in one, "<2 x i32>" in two) == (True, False)


@pytest.mark.parametrize(
    ("target", "setting", "mark", "handler"),
    [
        ("x86-64", "frame-pointer=true", '"frame-pointer"="all"', "void handler(void *frame) {}"),
        ("cortex-m4", "reserve-r9=true", "+reserve-r9", "void handler(void) {}"),
    ],
)
def test_handlers_and_assembly_keep_their_registers(tmp_path, target, setting, mark, handler):
    source = f'__attribute__((interrupt)) {handler} void own(void) {{ asm("nop"); }} void f() {{}}'
    flags = ["-fomit-frame-pointer", "-mgeneral-regs-only" if target == "x86-64" else "-w"]
    benchmark = compiled(tmp_path, [*TARGETS[target], *flags], source)
    for name in ("handler", "own", "f"):
        text = replay.optimise(benchmark, Recipe(("Oz",), functions={name: [setting]})).text()
        assert (mark in text) == (name == "f")


def test_a_function_with_foreign_assembly_is_left_out_of_trials(tmp_path):
    source = 'asm(".thumb"); void own(void) { asm("wfi"); } int f(int x) { own(); return x * x; }'
    compiler = LlvmCompiler(compiled(tmp_path, [*TARGETS["cortex-m4"], "-fno-inline"], source))
    assert list(trial(compiler)) == ["f"]


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("frame-pionter=true", "frame-pointer"),
        ("reserve-r9=true", "setting of a function for x86_64"),
        ("inline-threshold=5", "setting of a function for x86_64"),
        ("branch-weights=many", "a whole number from 0"),
        ("tune=pentium", "one of atom"),
    ],
)
def test_a_wrong_setting_is_invalid_and_says_why(benchmarks, entry, said):
    evaluator = Evaluator(Task(benchmarks["x86-64"], Goal.of("size")))
    recipe = Recipe(("Oz",), functions={"main": [entry]})
    for told in (evaluator.screen(recipe), evaluator.build(recipe).evaluation):
        assert (told.status, said in told.error) == ("invalid", True), told.error


def test_the_units_setting_gives_way_to_a_functions_own(benchmarks):
    recipe = Recipe(("Oz",), codegen=codegen.SETTINGS, functions={"main": ["minsize=true"]})
    module = replay.optimise(benchmarks["x86-64"], recipe)
    kept = [name for name, x in definitions(module).items() if module.has_attribute(x, "minsize")]
    assert kept == ["main"]


BRANCHES = "".join(
    f"b{n}:\n %v{n} = add i32 %x, %y\n br i1 %c, label %b{n + 1}, label %b6\n" for n in range(6)
)


def test_a_seed_has_the_effect_that_stored_recipes_rely_on():
    module = Module(
        f"define void @f(i1 %c, i32 %x, i32 %y) {{\n{BRANCHES}b6:\n ret void\n}}".encode()
    )
    for shuffle in (shuffling.weigh_branches, shuffling.move_blocks, shuffling.swap_operands):
        shuffle(module, definitions(module)["f"], 2)
    text = module.text()
    assert re.findall(r"^b(\d)", text, re.M) == ["0", "2", "1", "3", "4", "6", "5"]
    assert re.findall(r"%v(\d) = add i32 %y", text) == ["2", "1"]
    assert re.findall(r'weights", i32 (\d+), i32 (\d+)', text) == [
        ("1", "40"),
        ("10", "10"),
        ("1", "3"),
    ]


CALLER = """
@text = private constant [2 x i8] c"#1"
declare void @callee(ptr) #1
define i32 @f(ptr %p) #0 {
  %v = load i32, ptr %p, !range !0
  call void @callee(ptr @text)
  %a = add i32 %v, %v
  ret i32 %a
}
attributes #0 = { minsize }
attributes #1 = { nounwind }
!0 = !{i32 0, i32 9}
"""


def test_a_fingerprint_covers_all_that_a_function_sees_and_nothing_else():
    def of(text):
        return fingerprints(Module(text.encode())).bodies["f"]

    other = "define i32 @other(ptr %p) cold {\n %v = load i32, ptr %p, !range !{i32 1, i32 2}\n"
    assert of(f"{other} ret i32 %v\n}}\n{CALLER}") == of(CALLER)
    changes = [("minsize", "optsize"), ("nounwind", "noreturn"), ("i32 9", "i32 8")]
    changes += [('c"#1"', 'c"#0"'), ("%a\n}", "%a\n uselistorder i32 %v, { 1, 0 }\n}")]
    assert len({of(CALLER), *(of(CALLER.replace(*x)) for x in changes)}) == 1 + len(changes)


VECTORS = """
typedef int V __attribute__((vector_size(64)));
V a, b;
__attribute__((noinline)) static void square(V x) { b = x * x; }
void caller(void) { square(a + a); }
__attribute__((optnone, noinline)) void delay(int n) { while (n--) if (n & 1) n -= 2; }
"""


@pytest.mark.parametrize("tune", ["atom", "k8", "silvermont"])
def test_tuning_never_changes_how_vectors_are_passed_nor_an_optnone_function(tmp_path, tune):
    own = {"delay": [f"tune={tune}", "block-order=3", "branch-weights=5", "jump-tables=false"]}
    for cpu, is_tuned in (("skylake-avx512", False), ("skylake", True)):
        compiler = LlvmCompiler(compiled(tmp_path, [f"-march={cpu}"], VECTORS))
        plain = compiler.build(OZ)
        assert compiler.build(Recipe(["Oz"], functions=own)).code == plain.code
        tuned = compiler.build(Recipe(["Oz"], functions={"caller": [f"tune={tune}"]}))
        with Module(tuned.bitcode) as module:
            assert (f'"tune-cpu"="{tune}"' in module.text()) == is_tuned
