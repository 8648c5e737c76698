import json
import os
import shutil
import subprocess
from dataclasses import dataclass

import pandas as pd
import pytest

from cgray.datasets.user_files import as_benchmark, make_benchmark
from cgray.evaluation.evaluator import Evaluator
from cgray.evaluation.goal import Goal
from cgray.evaluation.task import Task
from cgray.llvm.module import Module
from search import Algorithm, Recipe
from search.sweep import sweep

THROWS = """
extern "C" int puts(const char *);
struct Greeter { Greeter() { puts("constructed"); } } greeter;
__attribute__((noinline)) void risky(int n) { if (n) throw n; }
int main(int argc, char **) {
    try { risky(argc); } catch (int) { puts("caught"); puts("and handled"); }
}
"""


@dataclass(kw_only=True)
class Scripted(Algorithm):
    script: tuple = ()

    def start(self, problem, rng):
        self.left = iter(self.script)

    def ask(self):
        return Recipe(actions) if (actions := next(self.left, None)) else None


def search(tmp_path, benchmark, algorithm, **options):
    options = {"workers": 0, "evaluations": 50, "progress": False} | options
    folder = sweep(benchmark, algorithm, out=tmp_path / "run", **options)
    results = pd.read_parquet(folder / "results.parquet")
    return folder, pd.read_parquet(folder / "evaluations"), results


@pytest.mark.parametrize("algorithm", ["random", "greedy", "evolutionary"])
def test_each_algorithm_beats_clang_on_qsort(tmp_path, algorithm):
    _, log, results = search(tmp_path, "qsort", algorithm, evaluations=130)
    (row,) = results.itertuples()
    assert row.ratio == row.baseline_cost / row.best_cost > 1
    assert (row.validation, row.evaluations) == ("passed", 130)
    assert list(log["index"]) == list(range(130))
    assert (list(log.actions[0]), log.cost[0]) == (["Oz"], row.baseline_cost)
    assert log.cost.min() == row.best_cost
    leads = log.cost < log.cost.cummin().ffill().shift()
    assert log.checked[leads].all()
    evaluator, actions = (
        Evaluator(Task(as_benchmark("qsort"), Goal.of("instructions"))),
        list(row.actions),
    )
    for place in range(len(actions)):
        shorter = Recipe(actions[:place] + actions[place + 1 :])
        assert evaluator.screen(shorter).cost != row.best_cost


@pytest.mark.skipif(not shutil.which("opt-22"), reason="needs Debian's llvm-22 and clang-22")
def test_stock_llvm_makes_the_winner_of_every_built_in(tmp_path):
    actions = ("Oz", "gvn-hoist", "iroutliner", "simplifycfg-late", "instcombine", "mergefunc")
    steps = Scripted(script=(actions,))
    folder, _, results = search(tmp_path, "builtin", steps)
    assert len(results) >= 12
    assert set(results.validation) == {"passed"}
    assert (results.ratio > 1).mean() > 0.5
    for row in results.itertuples():
        opt = ["opt-22", f"-passes={row.pipeline}", folder / row.input_file]
        with Module(subprocess.check_output(opt)) as module:
            assert module.instruction_count() == row.best_cost, row.benchmark
    for row in results.nsmallest(3, "initial_cost").itertuples():
        subprocess.run(["sh", folder / row.command_file], cwd=tmp_path, check=True)
        for code in (tmp_path / "winner.o", folder / row.object_file):
            text, data = subprocess.check_output(["llvm-size-22", code]).split()[6:8]
            assert int(text) + int(data) == row.best_bytes


@pytest.mark.parametrize("workers", [0, 1])
def test_an_abort_a_hang_and_a_miscompile_leave_a_correct_winner(tmp_path, workers):
    (tmp_path / "throws.cpp").write_text(THROWS)
    os.mkfifo(tmp_path / "fifo")
    script = (
        ("module(trigger-crash-module)",),
        (f"memprof-use<profile-filename={tmp_path}/fifo>",),
        ("lower-invoke", "Oz"),
        ("lower-invoke", "Oz", "dce"),
        ("Oz", "dce"),
    )
    source, algorithm = tmp_path / "throws.cpp", Scripted(script=script)
    folder, log, results = search(tmp_path, source, algorithm, limit_seconds=4, workers=workers)
    assert list(log.status) == ["ok", "crash", "timeout", "miscompile", "miscompile", "ok"]
    assert list(log.cost.isna()) == list(log.error.notna()) == list(log.status != "ok")
    (row,) = results.itertuples()
    assert (list(row.actions), row.ratio, row.validation) == (["Oz"], 1, "passed")
    program = tmp_path / "program"
    program.write_bytes(as_benchmark(source).link((folder / row.object_file).read_bytes()))
    program.chmod(0o700)
    assert subprocess.check_output(program) == b"constructed\ncaught\nand handled\n"


def test_a_program_whose_output_varies_is_unchecked(tmp_path):
    source = tmp_path / "pid.c"
    source.write_text('#include <stdio.h>\n#include <unistd.h>\nint main(){printf("%d",getpid());}')
    _, _, results = search(tmp_path, source, "random", evaluations=3)
    assert results.validation[0] == "unchecked"
    assert "standard output varies between runs" in results.validation_note[0]


def test_a_module_with_no_code_has_a_ratio_of_one(tmp_path):
    (tmp_path / "none.c").write_text("extern int elsewhere;")
    _, _, results = search(tmp_path, tmp_path / "none.c", "greedy", evaluations=5)
    assert (results.best_cost[0], results.ratio[0]) == (0, 1)


def test_ir_is_given_the_attributes_of_clangs_baseline(tmp_path):
    (tmp_path / "f.ll").write_text("define i32 @f(i32 %x) {\n ret i32 %x\n}")
    made = make_benchmark(tmp_path / "f.ll", name="made")
    folder, _, results = search(tmp_path, [tmp_path / "f.ll", made], "random", evaluations=1)
    assert len(results) == 2
    for name in results.input_file:
        with Module((folder / name).read_bytes()) as module:
            assert "minsize" in module.text()


def test_a_time_budget_ends_a_search_that_hangs(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    hangs = Scripted(script=((f"memprof-use<profile-filename={tmp_path}/fifo>",),) * 9)
    _, log, results = search(
        tmp_path, "crc32", hangs, evaluations=None, seconds=1, limit_seconds=900
    )
    assert list(log.status) == ["ok"]
    assert results.ratio[0] == 1


def test_a_benchmark_that_does_not_compile_is_recorded_and_skipped(tmp_path):
    (tmp_path / "sources").mkdir()
    texts = {"good": "int f(int x) { return x; }", "bad": "int f(", "lost": '#include "no.h"'}
    for name, text in texts.items():
        (tmp_path / "sources" / f"{name}.c").write_text(text)
    folder, _, results = search(tmp_path, tmp_path / "sources", "random", evaluations=3)
    errors = pd.read_parquet(folder / "benchmarks.parquet").sort_values("benchmark").error
    assert [os.path.basename(name) for name in results.benchmark] == ["good.c"]  # noqa: PTH119
    assert list(errors.isna()) == [False, True, False]
    assert "no.h" in errors.iloc[2]
    manifest = json.loads((folder / "run.json").read_text())
    assert manifest["format"] == 1
    assert manifest["versions"]["llvm"].startswith("22.")
    assert manifest["hardware"]["cores"] == os.cpu_count()
