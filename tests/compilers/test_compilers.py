"""What `Compiler` promises, held against each compiler and target."""

import dataclasses
import inspect
import random
import shutil
import subprocess

import pytest

import cgray
from cgray.base.errors import UsageError
from cgray.compilers.compiler import Compiler
from cgray.compilers.parameters import Integer
from cgray.compilers.recipe import Recipe
from cgray.compilers.registry import compiler_for, stored_benchmark
from cgray.programs import gcc as gcc_programs
from cgray.programs.source import Source, SourceFile
from cgray.toolchain import gcc
from cgray.toolchain.objects import sizes
from search.techniques import moves

PROGRAM = """
int note(int);
static int step(int x) { return x % 7 ? note(x) * 3 + note(x + 1) : note(x / 5) - 2; }
int walk(int *p, int n) {
    int sum = 0;
    for (int i = 0; i < n; i++) sum += p[i] > 3 ? step(p[i]) : step(sum) ^ p[i] * n;
    return sum;
}
int pick(int x, int y) {
    switch (x) { case 1: return note(y); case 2: return y * y; case 3: return step(y) + 1;
                 case 4: return y / 9; case 5: return note(-y); default: return x < y ? x : 0; }
}
"""
RV32 = ("-march=rv32imac", "-mabi=ilp32")
SETUPS = {
    "clang": ("clang", "c", ()),
    "clang for RV32": ("clang", "c", ("--target=riscv32-unknown-elf", "-march=rv32imac")),
    "gcc": ("gcc", "c", ()),
    "gcc for C++": ("gcc", "cpp", ()),
    "gcc for Cortex-M0": ("arm-none-eabi-gcc", "c", ("-mcpu=cortex-m0", "-mthumb")),
    "gcc for RV32": ("riscv64-unknown-elf-gcc", "c", RV32),
}


def make(folder, name, suffix, flags):
    (path := folder / f"unit.{suffix}").write_text(PROGRAM)
    if name == "clang":
        return compiler_for(cgray.make_benchmark(path, list(flags)))
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    source = Source("unit", (SourceFile(path),))
    return compiler_for(gcc_programs.read(source, gcc.find(name), flags, "Oz").compile())


@pytest.fixture(scope="module", params=SETUPS)
def compiler(request, tmp_path_factory):
    return make(tmp_path_factory.mktemp("compiler"), *SETUPS[request.param])


@pytest.fixture(scope="module")
def recipes(compiler):
    rng, space = random.Random(0), compiler.parameters
    changes = (moves.random_moves(rng, {}, space, len(space) // 2) for _ in range(4))
    return [compiler.baseline, *(moves.applied(compiler.baseline, space, x) for x in changes)]


def concrete(base):
    found = {x for child in base.__subclasses__() for x in concrete(child)}
    return found if inspect.isabstract(base) else found | {base}


def test_no_compiler_is_left_out(tmp_path, image_benchmark):
    tested = {type(make(tmp_path, *SETUPS[name])) for name in ("clang", "gcc")}
    image = compiler_for(image_benchmark)
    tested |= {type(x) for x in (image, image.route(image.baseline), *image.alternatives)}
    assert tested == concrete(Compiler)


def assert_order_changes_nothing(compiler, recipes):
    def results(one, order):
        return {x: (one.screen(x, "size"), one.build(x).code) for x in order}

    benchmark = compiler.benchmark
    restored = compiler_for(stored_benchmark(benchmark.to_json(), benchmark.input_file[1]))
    found = results(compiler, recipes)
    assert found == results(restored, recipes[::-1])
    assert len({code for _, code in found.values()}) > 2
    for screened, code in found.values():
        assert screened.cost == pytest.approx(sizes(code).total, rel=0.05)


def test_what_a_recipe_gives_depends_on_no_earlier_one(compiler, recipes):
    assert_order_changes_nothing(compiler, recipes)


def test_spelling_out_the_defaults_changes_nothing(compiler):
    defaults = {n: x.default for n, x in compiler.parameters.items() if x.default in x}
    spelt = dataclasses.replace(compiler.baseline, parameters=defaults)
    assert len(defaults) > 20
    assert compiler.build(spelt).code == compiler.build(compiler.baseline).code


def test_each_end_of_every_range_builds(compiler):
    for end in (0, -1):
        values = {name: x.values[end] for name, x in compiler.parameters.items()}
        assert compiler.build(dataclasses.replace(compiler.baseline, parameters=values)).code


def test_a_recipe_that_makes_no_sense_is_refused(compiler):
    number = next(name for name, x in compiler.parameters.items() if isinstance(x, Integer))
    for wrong in ({"no-such-option": 1}, {number: 2**40}, {number: "many"}, {number: True}):
        with pytest.raises(UsageError, match=min(wrong)):
            compiler.build(dataclasses.replace(compiler.baseline, parameters=wrong))


def test_what_a_recipe_gives_an_image_depends_on_no_earlier_one(image_benchmark):
    image, rng = compiler_for(image_benchmark), random.Random(0)
    recipes = [image.baseline]
    for route in image.alternatives:
        changes = moves.random_moves(rng, {}, route.parameters, 20)
        recipes += route.baseline, moves.applied(route.baseline, route.parameters, changes)
    assert_order_changes_nothing(image, recipes)


def test_a_recipe_that_makes_no_sense_for_an_image_is_refused(image_benchmark):
    image = compiler_for(image_benchmark)
    for start in image.baseline, *(route.baseline for route in image.alternatives):
        for wrong in {"no-such-option": 1}, {"gc-sections": "many"}:
            with pytest.raises(UsageError, match=min(wrong)):
                image.build(dataclasses.replace(start, parameters=wrong))


def test_the_script_makes_the_same_object(compiler, recipes, tmp_path):
    recipe = recipes[1]
    if compiler.space(is_run=False).has_passes:
        if not shutil.which("opt-22"):
            pytest.skip("It needs an installed LLVM.")
        recipe = Recipe(["sroa", "Oz", "reg2mem"])
    name, data = compiler.benchmark.input_file
    (tmp_path / name).write_bytes(data)
    for suffix, content in compiler.commands(recipe, "best").files.items():
        (tmp_path / f"best{suffix}").write_bytes(content)
    subprocess.run(["sh", "best.sh"], cwd=tmp_path, check=True)
    assert sizes((tmp_path / "winner.o").read_bytes()) == sizes(compiler.build(recipe).code)


def test_the_unoptimised_object_is_larger(compiler):
    assert sizes(compiler.unoptimised()).total > compiler.build(compiler.baseline).metrics["size"]


@pytest.mark.parametrize("name", ["clang for RV32", "gcc for RV32"])
def test_save_restore_is_a_parameter_of_risc_v(name, tmp_path):
    compiler = make(tmp_path, *SETUPS[name])
    recipe = dataclasses.replace(compiler.baseline, parameters={"save-restore": True})
    assert "-msave-restore" in compiler.flags(recipe)
    assert b"__riscv_save" in compiler.build(recipe).code
    assert b"__riscv_save" not in compiler.build(compiler.baseline).code


@pytest.mark.parametrize(
    ("name", "flags", "fixed"),
    [
        ("gcc", ["-fno-tree-ter", "-fweb"], ["tree-ter", "web"]),
        ("gcc", ["--param", "max-combine-insns=3"], ["max-combine-insns"]),
        ("gcc", ["-fno-jump-tables"], ["jump-tables"]),
        ("gcc", ["-ffreestanding"], ["tree-loop-distribute-patterns"]),
        ("clang", ["-mllvm", "-inline-threshold=7"], ["inline-threshold"]),
    ],
)
def test_the_programs_own_flags_are_never_reversed(name, flags, fixed, tmp_path):
    free, given = (make(tmp_path, name, "c", tuple(x)) for x in ([], flags))
    for option in fixed:
        assert option in free.parameters and option not in given.parameters
        values = {option: free.parameters[option].values[0]}
        with pytest.raises(UsageError, match="own flags"):
            given.build(dataclasses.replace(given.baseline, parameters=values))


def test_gcc_offers_nothing_that_bears_on_meaning_or_hardening(tmp_path):
    compiler = make(tmp_path, *SETUPS["gcc"])
    for name in ("strict-aliasing", "wrapv", "finite-math-only", "ssp-buffer-size", "red-zone"):
        with pytest.raises(UsageError, match="not known to leave meaning"):
            compiler.parameter(name)


def test_gccs_flags_for_one_function_touch_no_other(tmp_path):
    compiler = make(tmp_path, *SETUPS["gcc"])
    plain = Recipe(compiler.baseline.actions, itemised=True)
    own = dataclasses.replace(plain, functions={"walk": ["tree-ch=false", "peephole2=false"]})
    before, after = (compiler.screen(x, "size").function_costs for x in (plain, own))
    assert [name for name in before if before[name] != after[name]] == ["walk"]
    assert compiler.flags(own) is None
