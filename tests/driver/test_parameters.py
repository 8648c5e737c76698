"""Searches of a compiler's options, with GCC and with clang."""

import json
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from cgray.toolchain.objects import sizes
from search import Recipe
from search.evaluate import evaluate

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="needs GCC")

STORED = Path(__file__).parents[1] / "results/stored"
PROGRAM = """
#include <stdio.h>
static int step(int x) { return x % 7 ? x * 3 + puts("a") : x / 5 - 2; }
int walk(int n) { int s = 0; for (int i = 0; i < n; i++) s += i > 3 ? step(i) : step(s); return s; }
int main(int count, char **words) { printf("%d %d\\n", walk(count + 6), walk(count)); }
"""


@pytest.fixture
def search(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.c").write_text(PROGRAM)

    def run(algorithm, *keys, status=0):
        given = dict(x.split("=", 1) for x in keys)
        usual = {"benchmark": "a.c", "objective": "size", "compiler": "gcc", "workers": 0}
        usual |= {"budget.evaluations": 12, "out": "run"}
        done = command("search", algorithm, *(f"{x}={y}" for x, y in (usual | given).items()))
        assert done.returncode == status, done.stderr
        return done

    return run


def result(run="run"):
    (row,) = pd.read_parquet(f"{run}/results.parquet").itertuples()
    return row


def tried(run="run"):
    recipes = pd.read_parquet(f"{run}/evaluations")["recipe"].dropna()
    return [Recipe.from_json(text).parameters for text in recipes]


def by_gcc(*flags, source="a.c", name="gcc"):
    subprocess.run([name, *flags, "-c", source, "-o", "by-gcc.o"], check=True)
    return sizes(Path("by-gcc.o").read_bytes()).total


def gcc_that(body):
    """The path of a script that runs `body`, and then GCC."""
    (script := Path("odd-gcc").absolute()).write_text(f'#!/bin/sh\n{body}\nexec gcc "$@"\n')
    script.chmod(0o700)
    return script


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    "algorithm", ["random", "greedy", "evolutionary", "auto", "optuna", "nevergrad"]
)
def test_every_algorithm_keeps_to_the_parameters_that_are_named(search, algorithm, compiler):
    flag, number = {
        "gcc": ("tree-ter", "max-unroll-times"),
        "clang": ("enable-pre", "inline-threshold"),
    }[compiler]
    keys = [f"compiler={compiler}", f"parameters={flag},{number}:2..4", "passes=sroa"]
    evaluations = 60 if algorithm == "auto" else 24
    search(algorithm, *keys[: 2 + (compiler == "clang")], f"budget.evaluations={evaluations}")
    values = {setting for found in tried() for setting in found.items()}
    assert {name for name, _ in values} == {flag, number}
    assert {x for name, x in values if name == number} <= {2, 3, 4}
    assert result().validation == "passed"


def test_auto_beats_gcc_and_its_run_resumes_replays_and_reports(search, command, assert_same_run):
    search("auto", "benchmark=crc32", "budget.evaluations=60", "out=whole", "workers=2")
    for evaluations in (25, 60):
        search("auto", "benchmark=crc32", f"budget.evaluations={evaluations}", "resume=true")
    assert_same_run(Path("run"), Path("whole"), ignore=["best_file", "object_file", "command_file"])
    row = result()
    assert (row.compiler, row.baseline, row.validation) == ("gcc", "Os", "passed")
    assert row.ratio > 1.01
    subprocess.run(["sh", f"run/{row.command_file}"], check=True)
    assert sizes(Path("winner.o").read_bytes()).total == row.best_cost
    assert command("validate", "run", "--workers=1").returncode == 0
    assert command("report", "run").returncode == 0
    assert "gcc -Os" in Path("run/report.html").read_text()
    Path("pairs.jsonl").write_text(
        json.dumps({"id": 0, "benchmark": "crc32", "recipe": row.recipe})
    )
    assert command("evaluate", "pairs.jsonl", "compiler=gcc", "workers=0").returncode == 0
    (score,) = pd.read_parquet("pairs-scores.parquet").itertuples()
    assert (score.cost, score.validation) == (row.best_cost, "passed")


@pytest.mark.parametrize(
    ("name", "source", "copt"),
    [
        ("gcc", "a.c", "-fPIC"),
        ("g++", "a.cpp", ""),
        ("arm-none-eabi-gcc", "a.c", "-mcpu=cortex-m4"),
    ],
)
def test_the_baseline_and_the_exported_flags_are_gccs_own(search, command, name, source, copt):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    shutil.copy(STORED / "words.c", source)
    keys = [f"compiler={name}", f"benchmark={source}", f"copt={copt}", "algorithm.functions=false"]
    search("auto", *keys)
    row, flags = result(), command("export", "run", "--flags").stdout
    assert row.baseline_cost == by_gcc("-Os", *copt.split(), source=source, name=name)
    added = [*copt.split(), "-O2", *flags.split()]
    assert by_gcc(*added, source=source, name=name) == row.best_cost < row.baseline_cost


PUN = "int pun(int *i, float *f) { *i = 1; *f = 0; return *i; }\n"
LEVELS = {
    "-O1": (PUN, "union { int i; float f; } u; return pun(&u.i, &u.f);"),
    "-O2": (
        "#ifdef __OPTIMIZE_SIZE__\nint small(void) { return 1; }\n"
        "#else\nint small(void) { return 0; }\n#endif\n",
        "return small();",
    ),
    "-Ofast": ("int exact(void) { return !__FINITE_MATH_ONLY__; }\n", "return exact();"),
}


@pytest.mark.parametrize("level", LEVELS)
def test_a_plain_files_flags_keep_the_promises_of_the_level_in_copt(search, command, level):
    unit, body = LEVELS[level]
    Path("a.c").write_text(unit + PROGRAM.replace("main", "other"))
    Path("main.c").write_text(f"int pun(), small(), exact(); int main(void) {{ {body} }}")
    search("auto", f"copt={level} -lm", "budget.evaluations=4")
    flags = command("export", "run", "--flags").stdout.split()
    assert flags and by_gcc(level, "-Werror", *flags) <= result().baseline_cost
    subprocess.run(["gcc", "main.c", "by-gcc.o"], check=True)
    assert subprocess.run(["./a.out"], check=False).returncode == 0


def test_no_flags_are_exported_for_a_level_that_they_might_break(search, command):
    Path("a.c").write_text("void wait(void) { for (int i = 0; i < 9999; i++); }\n")
    assert "Left alone" in search("auto", "copt=-O1").stdout
    search("auto", "copt=-O0", "compiler=clang", "out=clang", "budget.evaluations=1")
    for run, reason in (("run", "left every unit alone"), ("clang", "the -O0 of copt")):
        done = command("export", run, "--flags")
        assert (done.returncode, done.stdout) == (2, "") and reason in done.stderr
    search("auto", "out=unknown", "budget.evaluations=1")
    assert "replace your -O level" in command("export", "unknown", "--flags").stderr


def test_evaluate_reads_gccs_flags(search, command):
    good = ["Os", "-Oz -fno-tree-ter", "-Os --param max-inline-insns-size=90 -fira-region=all"]
    bad = ["-Os -ffast-math", "mem2reg", "-O1"]
    pairs = pd.DataFrame({"id": range(6), "benchmark": "a.c", "passes": good + bad})
    pairs.to_parquet("pairs.parquet")
    assert command("evaluate", "pairs.parquet", "compiler=gcc", "workers=0").returncode == 0
    scores = pd.read_parquet("pairs-scores.parquet")
    assert list(scores["status"]) == ["ok"] * 3 + ["invalid"] * 3
    assert list(scores["cost"][:3]) == [by_gcc(*f"-{x.lstrip('-')}".split()) for x in good]
    pair = (0, "a.c", ["-Oz", "-fno-tree-ter"])
    (score,) = evaluate([pair], objective="size", compiler="gcc", workers=0)
    assert score.cost == scores["cost"][1]


def test_mining_with_gcc_is_refused_before_any_search(search, command):
    done = command("mine", "benchmark=a.c", "compiler=gcc", "out=mined")
    assert done.returncode == 2 and "compiler=clang" in done.stderr and not Path("mined").exists()


def test_clangs_exported_flags_give_the_size_that_is_said(search, command):
    if not shutil.which("clang-22"):
        pytest.skip("It needs an installed LLVM.")
    shutil.copy(STORED / "words.c", "a.c")
    search("auto", "compiler=clang", "engine=system")
    done = command("export", "run", "--flags")
    size = by_gcc(*done.stdout.split(), name="clang-22")
    assert size < result().baseline_cost and f"clang gives {size:,} bytes" in done.stderr


def test_for_runtime_the_baseline_is_o3(search):
    search("random", "objective=runtime", "benchmark=crc32", "budget.evaluations=2")
    assert (result().baseline, result().validation) == ("O3", "passed")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("compiler=no-such-gcc", "no-such-gcc is not installed"),
        ("compiler=true", "true is not a GCC"),
        ("parameters=tree-tre", "tree-ter"),
        ("parameters=max-combine-insns:1..9", "from 2 to 4"),
        ("parameters=max-combine-insns:4..2", "lower end first"),
        ("parameters=tree-ter:0..1", "takes no range"),
        ("parameters=max-unroll-times", "needs a range"),
        ("parameters=strict-aliasing", "not known to leave meaning"),
        ("parameters=tree-ter copt=-fno-tree-ter", "own flags"),
        ("parameters=inline-treshold compiler=clang", "inline-threshold"),
        ("objective=instructions", "objective=size"),
    ],
)
def test_a_mistake_is_refused_before_any_search(search, keys, message):
    assert message in search("random", *keys.split(), status=2).stderr
    assert not Path("run/evaluations").exists()


def test_an_internal_compiler_error_is_a_logged_crash(search):
    fault = 'case "$*" in *-fno-tree-ter*) echo internal compiler error: in f >&2; exit 4; esac'
    search("greedy", f"compiler={gcc_that(fault)}", "parameters=tree-ter,ivopts")
    failed = pd.read_parquet("run/evaluations").dropna(subset="error")
    assert set(failed["status"]) == {"crash"}
    assert all("internal compiler error" in x for x in failed["error"])
    assert result().validation == "passed"


def test_a_node_with_another_gcc_is_refused_by_name(search):
    said = "gcc -v 2>&1 | sed 's/^gcc version [0-9]*/gcc version 99/' >&2"
    script = gcc_that(f'[ "$RAY_RAYLET_PID" -a "$1" = -v ] && {{ {said}; exit; }}')
    done = search("random", f"compiler={script}", "workers=1", status=2)
    assert f"{script} GCC 99." in done.stderr


def test_a_run_that_the_first_release_began_with_auto_goes_on_from_its_best(command, tmp_path):
    for name in ("format-1-auto", "words.c"):
        subprocess.run(["cp", "-r", STORED / name, tmp_path], check=True)
    run = tmp_path / "format-1-auto"
    before, logged = result(run), pd.read_parquet(run / "evaluations", columns=["index", "cost"])
    assert "compiler" not in json.loads((run / "run.json").read_text())["config"]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        for evaluations in (160, 170):
            keys = [f"budget.evaluations={evaluations}", "resume=true", "workers=0", f"out={run}"]
            done = command("search", "auto", *keys)
            assert done.returncode == 0, done.stderr
            assert "went on from its logged best" in done.stderr
    after = pd.read_parquet(run / "evaluations", columns=["index", "cost"])
    assert list(after["index"]) == list(range(170)) and after[: len(logged)].equals(logged)
    assert result(run).best_cost <= before.best_cost < before.baseline_cost
    assert command("validate", run, "--workers=1").returncode == 0
