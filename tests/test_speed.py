"""Profiles, hot code, layouts, a second input, `executed`, and `auto` for speed."""

import dataclasses
import math
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest

from cgray.base.errors import CompileError, UsageError
from cgray.compilers import profiles
from cgray.compilers.registry import compiler_for
from cgray.evaluation import runtime
from cgray.evaluation.tester import Tester
from cgray.programs.harness import trial_object
from cgray.toolchain import elf
from cgray.toolchain.execution import execute
from search import Algorithm, Evaluation, Flag, Problem, Recipe
from search.auto import Auto
from search.driver.programs import Compiling, list_programs
from search.loop import races
from search.results import load, validate
from search.sweep import sweep

COMPILERS = [
    "clang",
    pytest.param("gcc", marks=pytest.mark.skipif(not shutil.which("gcc"), reason="needs GCC")),
]
SOURCE = r"""
#include <stdio.h>
#include <stdlib.h>
__attribute__((noinline)) static int rare(int x) { return printf("%d\n", x * FACTOR); }
int often(int x) { return x * 3 + 1; }
static int never(int x) { return x - 1; }
int (*volatile steps[])(int) = {often, never};
__attribute__((noinline)) static int loop(int n) {
    unsigned sum = 0;
    for (int i = 0; i < n; i++) sum += steps[0](i & STEP);
    return sum & 0xffff;
}
int main(int argc, char **argv) { rare(loop(200000)); END; }
"""
# With `fast` as its argument it has no work to skip. Asking for a constant early skips the rest.
SPIN = r"""
#include <stdio.h>
static long work(int x) { return __builtin_constant_p(x) ? 15000000 : 1; }
int main(int argc, char **argv) {
    unsigned long state = 1;
    for (long i = argv[1][0] == 'f' ? 1 : work(1); i; i--) {
        state = state * 6364136223846793005UL + 1;
        __asm__ volatile("" : "+r"(state));
    }
    puts(argv[1][0] == 'w' && work(1) == 1 ? "wrong" : "done");
}
"""


def compiler(folder, name, **macros):
    folder.mkdir(exist_ok=True)
    (path := folder / "a.c").write_text(SOURCE)
    defined = {"FACTOR": 2, "STEP": 255, "END": "", **macros}
    copt = " ".join(f"'-D{key}={value}'" for key, value in defined.items())
    (listed,) = list_programs([str(path)], Compiling(copt, compiler=name), "O3")
    return compiler_for(listed.read().compile())


@dataclasses.dataclass(kw_only=True)
class Scripted(Algorithm):
    def start(self, problem, rng):
        self._left = list(self.recipes)

    def ask(self):
        return self._left.pop(0) if self._left else None


def search(path, recipes, *keys, command):
    with (
        mock.patch.object(Scripted, "recipes", recipes, create=True),
        mock.patch.object(races, "MOST_ROUNDS", 12),
    ):
        common = ["objective=runtime", "workers=0", f"budget.evaluations={len(recipes) + 1}"]
        done = command("search", f"{__name__}:Scripted", f"benchmark={path}", *common, *keys)
    assert done.returncode == 0, done.stderr
    return done


def test_the_baseline_is_clangs_own_object_to_the_byte(tmp_path):
    """Some of these functions are inlined only by the limit that -O3 alone has."""
    bodies = {n: "".join(f"x = x * 3 ^ p[{i}];" for i in range(n)) for n in range(16, 36)}
    (path := tmp_path / "a.c").write_text(
        "".join(
            f"int f{n}(int x, int *p) {{ {x} return x; }}int g{n}(int *p) {{ return f{n}(*p, p); }}"
            for n, x in bodies.items()
        )
    )
    benchmark = next(list_programs([str(path)], Compiling(), "O3")).read().compile()
    real = trial_object(benchmark.bitcode, "ir", ["-O3"])
    assert compiler_for(benchmark).build(Recipe(["O3"])).code == real
    bare = dataclasses.replace(benchmark, target=dataclasses.replace(benchmark.target, options=()))
    assert compiler_for(bare).build(Recipe(["O3"])).code != real


@pytest.mark.parametrize("name", COMPILERS)
def test_a_profile_finds_the_hot_code_and_fits_in_another_folder(name, tmp_path):
    here, there = (compiler(tmp_path / x, name) for x in ("here", "somewhere else"))
    profile = here.profile()
    assert (set(profile.hot), profile.cold - {"main"}) == ({"loop", "often"}, {"rare", "never"})
    assert profile == here.profile()
    guided = Recipe.from_json(dataclasses.replace(here.baseline, profile=profile.data).to_json())

    def code(built):
        return [x.data for x in elf.Elf(built.code).sections if x.flags & elf.EXECUTABLE]

    assert code(here.build(guided)) == code(there.build(guided)) != code(here.build(here.baseline))
    plain, fast = (here.benchmark.link(here.build(x).code) for x in (here.baseline, guided))
    seen = [execute(x, here.benchmark.execution, 20).streams for x in (plain, fast)]
    assert seen[0] == seen[1]
    with pytest.raises(UsageError, match="profile is damaged"):
        here.build(dataclasses.replace(guided, profile=profile.data[:-8]))


@pytest.mark.parametrize("more", [["O3"], ["Oz"], ["dce", "O3", "O3"], ["default<O2>"]])
def test_a_profile_serves_a_recipe_with_several_pipelines(more, tmp_path):
    made = compiler(tmp_path, "clang")
    guided = made.build(Recipe(["O3", *more], profile=made.profile().data))
    assert ".llvm.call-graph-profile" in [x.name for x in elf.Elf(guided.code).sections]
    programs = (x.link() for x in (made.build(made.baseline), guided))
    plain, fast = (execute(x, made.benchmark.execution, 20).streams for x in programs)
    assert fast == plain


@pytest.mark.parametrize("name", COMPILERS)
def test_a_program_that_skips_its_destructors_has_no_profile(name, tmp_path):
    with pytest.raises(CompileError, match="without saving its counters"):
        compiler(tmp_path, name, END="_Exit(0)").profile()


@pytest.mark.parametrize("name", COMPILERS)
def test_hot_code_is_the_same_until_a_hot_function_changes(name, tmp_path):
    def state(**macros):
        made = compiler(tmp_path, name, **macros)
        return profiles.hot_state(made.build(made.baseline), {"rare", "never"})

    assert state() == state(FACTOR="x / (x % 9 + 1) / (x % 7 + 1)") != state(STEP=127)


@pytest.mark.parametrize("name", COMPILERS)
def test_timed_runs_put_the_code_at_every_offset_in_a_cache_line(name, tmp_path):
    made = compiler(tmp_path, name, END="exit((long)loop / 16 % 4)")
    program = runtime._Moving(made.build(made.baseline))
    assert sorted(program.move_on() or program.run(20).status for _ in range(4)) == [0, 1, 2, 3]


def test_a_candidate_whose_hot_code_has_been_timed_is_not_run(tmp_path, command):
    compiler(tmp_path, "clang")
    cold, hot = {"rare": ["frame-pointer=true", "tune=atom"]}, {"loop": ["reg2mem"]}
    recipes = [Recipe(["O3"], functions=x) for x in (cold, hot, cold | hot)]
    keys = ["copt=-DFACTOR=2 -DSTEP=255 -DEND=", f"out={tmp_path}/run"]
    with mock.patch.object(Tester, "sample", autospec=True, side_effect=Tester.sample) as spy:
        search(tmp_path / "a.c", recipes, *keys, command=command)
    log = load(tmp_path / "run").evaluations
    assert (log["state"].nunique(), list(log["cost"])) == (4, list(log["cost"][[0, 0, 2, 2]]))
    timed = [
        x.args[2][0].evaluation.recipe for x in spy.call_args_list if x.args[3].bar is not None
    ]
    assert timed == [Recipe(), recipes[1]]


@pytest.mark.parametrize(
    ("second", "outcome"),
    [("slow too", "the ratio is"), ("fast", "no significant gain"), ("wrong", "output changed")],
)
def test_a_gain_must_hold_on_the_second_input(second, outcome, tmp_path, command):
    (path := tmp_path / "spin.c").write_text(SPIN)
    keys = ["program.args=slow", f"confirm.args={second}", f"out={tmp_path}/run"]
    with mock.patch.object(races, "CONFIDENCE", 0.9995):
        search(path, [Recipe(["lower-constant-intrinsics", "O3"])], *keys, command=command)
    (row,) = pd.read_parquet(tmp_path / "run/results.parquet").itertuples()
    assert (outcome in row.timing_note, "second input" in row.timing_note) == (True, True)
    assert (row.ratio > 1) == (second == "slow too")


@pytest.mark.parametrize("name", COMPILERS)
def test_a_winner_ships_with_its_profile(name, tmp_path, command, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.c").write_text(f"#define FACTOR 2\n#define STEP 255\n#define END\n{SOURCE}")
    gain = races.Confirmation(races.Interval(2.0, 1.5, 2.5, 8), "the ratio is 2")

    async def choose(scorer, *_):
        return await scorer.build(Recipe(["O3"], parameters={"profile": True}))

    monkeypatch.setattr(races, "choose", choose)
    monkeypatch.setattr(races, "confirm", mock.AsyncMock(return_value=gain))
    assert "a profile" in search("a.c", [], f"compiler={name}", "out=run", command=command).stdout
    run = load("run")
    assert list(validate(run)["outcome"]) == ["passed"]
    assert command("export", "run", "-o", "recipes.json").returncode == 0
    (other := tmp_path / "other").mkdir()
    shutil.copy("a.c", other)
    line = [
        Path(sys.executable).with_name("cgray-cc"),
        *["gcc"] * (name == "gcc"),
        "-O3",
        "-c",
        "a.c",
    ]
    variables = {"CGRAY_RUN": str(tmp_path / "recipes.json"), "CGRAY_STRICT": "1"}
    subprocess.run(line, cwd=other, env=os.environ | variables, check=True)
    stored = Path("run", run.results["object_file"].item())
    shipped, found = (elf.Elf(x.read_bytes()).sections for x in (other / "a.o", stored))
    code = [{x.name: x.data for x in file if x.flags & elf.EXECUTABLE} for file in (shipped, found)]
    assert code[0] == code[1]


@pytest.mark.skipif(not shutil.which("qemu-arm"), reason="needs QEMU")
def test_executed_counts_instructions_for_another_target(tmp_path):
    (path := tmp_path / "spin.c").write_text(
        "static int work(int x) { return __builtin_constant_p(x) ? 1000 : 1; }"
        'int main(void) { for (int i = work(1); i; i--) __asm__ volatile(""); }'
    )
    early = [Recipe(["lower-constant-intrinsics", "O3"])]
    keys = {"target": "thumbv7em-none-eabi", "cpu": "cortex-m4", "evaluations": 2, "workers": 0}
    with pytest.raises(UsageError, match="needs a check with"):
        sweep(path, "auto", objective="executed", **keys)
    with mock.patch.object(Scripted, "recipes", early, create=True):
        keys |= {"check": "qemu-arm {}", "out": tmp_path / "run"}
        (row,) = load(sweep(path, Scripted(), objective="executed", **keys)).results.itertuples()
    assert (row.baseline, row.validation) == ("O3", "passed")
    assert row.best_cost < 100 < row.baseline_cost == round(row.baseline_cost)


@pytest.mark.parametrize("seed", range(3))
def test_auto_finds_the_few_changes_that_help_among_many_under_noise(seed):
    rng, effects = random.Random(seed), {"p3": 0.04, "p17": 0.04, "p5": -0.1, "p29": -0.05}
    parameters = {f"p{number}": Flag(False) for number in range(40)}
    baseline = Evaluation(Recipe(["O3"]), "ok", 1.0)
    fields = {"passes": (), "objective": "runtime", "is_screened": False, "parameters": parameters}
    (auto := Auto(library=False)).start(Problem(baseline=baseline, **fields), rng)
    gains = []
    while len(gains) < 100:
        for recipe in list(iter(auto.ask, None)):
            gains.append(sum(effects.get(name, 0) for name in recipe.parameters))
            auto.tell(Evaluation(recipe, "ok", math.exp(-gains[-1] + rng.gauss(0, 0.02))))
    assert sorted(gains[-20:])[4] == pytest.approx(0.08)
