"""The emulator as the check of a search, a project, an image and a stored run."""

import dataclasses
import json
import shutil
import tomllib
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import cgray
from cgray.checks.check import Verdict, combined
from cgray.compilers.recipe import Recipe
from cgray.compilers.registry import compiler_for
from cgray.evaluation.evaluator import Evaluator
from cgray.evaluation.goal import Goal
from cgray.evaluation.task import Task
from search.evaluate import evaluate
from search.sweep import sweep
from search.tune import with_clang

LIBRARY = """
int limit;
int clamp(int x) { return x > limit ? limit : x < 0 ? 0 : x; }
unsigned sum(const unsigned char *p, int n) { unsigned s = 0; while (n-- > 0) s += *p++; return s; }
void halt(void) { for (;;) __asm__ volatile(""); }
"""
FAITHFUL = tomllib.loads((Path(__file__).parents[1] / "project/faithful/cases.toml").read_text())
QUICKLY = "objective=size", "budget.evaluations=12", "workers=0", "out=run"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("library.c").write_text(LIBRARY)


def need(tool):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")


def result():
    return pd.read_parquet("run/results.parquet").iloc[0]


def built(benchmark):
    compiler = compiler_for(benchmark)
    return compiler.build(compiler.baseline)


@pytest.mark.parametrize(
    "keys", ["", "target=riscv32-unknown-elf", "compiler=arm-none-eabi-gcc copt=-mcpu=cortex-m4"]
)
def test_a_library_is_compared_in_the_search_and_again_from_the_run(keys, command):
    if "gcc" in keys:
        need("arm-none-eabi-gcc")
    done = command("search", "random", "benchmark=library.c", *QUICKLY, *keys.split())
    row = result()
    assert (row["validation"], row["validation_note"]) == ("compared", "not reached: halt")
    assert 0.7 < row["coverage"] < 1 and f"compared, {row['coverage']:.0%} of blocks" in done.stdout
    Path("library.c").unlink()
    again = command("validate", "run")
    assert again.returncode == 0 and "0 passed, 1 compared in the emulator" in again.stdout
    assert command("validate", "run", "--strict").returncode == 1


def test_it_can_be_switched_off_and_a_run_without_types_says_so(command):
    command("search", "random", "benchmark=library.c", *QUICKLY, "compare=false")
    command("search", "random", "out=run", "resume=true", "workers=0", "budget.evaluations=14")
    assert result()["evaluations"] == 14
    assert result()["validation"] == "unchecked" and pd.isna(result()["coverage"])
    assert "1 compared" in command("validate", "run").stdout
    (stored,) = Path("run").rglob("benchmark.json")
    fields = json.loads(stored.read_text())
    del fields["sources"]
    stored.write_text(json.dumps(fields))
    said = command("validate", "run").stdout
    assert "1 replayed but unchecked" in said and "it has no types" in said


def test_a_target_that_the_emulator_lacks_stays_unchecked():
    benchmark = cgray.make_benchmark("library.c", copt="--target=wasm32")
    build = Evaluator(Task(benchmark, Goal.of("size"))).build(Recipe(("Oz",)))
    assert build.validation == "unchecked" and "the emulator does not run wasm32" in build.note


def test_wrong_code_is_a_miscompile_with_its_input():
    """The bitcode stands for a pass that went wrong."""
    Path("wrong.c").write_text(LIBRARY.replace("x < 0", "x < -1"))
    right, wrong = (cgray.make_benchmark(x) for x in ("library.c", "wrong.c"))
    benchmark = dataclasses.replace(right, bitcode=wrong.bitcode)
    told = Evaluator(Task(benchmark, Goal.of("size"))).build(Recipe(("mem2reg",))).evaluation
    assert told.status == "miscompile" and told.error.startswith("in clamp, given x = -1")
    assert told.error.endswith("the reference returns 0 but the candidate returns -1")


def test_the_public_check_on_a_benchmark_of_two_files():
    Path("more.c").write_text("int clamp(int); int twice(int x) { return clamp(x) & 6; }")
    Path("less.c").write_text("int clamp(int); int twice(int x) { return clamp(x) & 2; }")
    right, wrong = (built(cgray.make_benchmark(["library.c", x])) for x in ("more.c", "less.c"))
    check = cgray.EmulationCheck(quick=True)
    check.start(right)
    assert check.check(wrong).note.startswith("in twice")
    assert check.check(right).outcome == "compared"


def test_a_score_has_its_coverage(command):
    (score,) = evaluate([(1, "library.c", "mem2reg")], workers=0)
    assert score.validation == "compared" and 0.7 < score.coverage < 1


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_score_file_without_coverage_resumes(suffix, command):
    Path("pairs.csv").write_text("id,benchmark,passes\n1,library.c,mem2reg\n")
    words = "evaluate", "pairs.csv", "workers=0", f"out=scores.{suffix}"
    assert command(*words).returncode == 0
    if suffix == "csv":
        pd.read_csv("scores.csv").drop(columns="coverage").to_csv("scores.csv", index=False)
    else:
        pq.write_table(pq.read_table("scores.parquet").drop_columns("coverage"), "scores.parquet")
    Path("pairs.csv").write_text("id,benchmark,passes\n1,library.c,mem2reg\n2,library.c,sroa\n")
    assert command(*words, "resume=true").returncode == 0
    scores = getattr(pd, f"read_{suffix}")(f"scores.{suffix}")
    assert list(scores["coverage"].isna()) == [True, False]


@pytest.mark.parametrize("name", ["byte-order", "compiler-version", "unsigned-bitfields"])
def test_a_change_of_meaning_is_found_without_the_static_rules(name, command, monkeypatch):
    need("gcc")
    monkeypatch.setattr(with_clang.objections, "objections", lambda subject: [])
    monkeypatch.setattr(with_clang.options, "to_command", lambda *given: [])
    case = FAITHFUL[name]
    entry = {"directory": ".", "file": "unit.c", "command": f"{case['cc']} -c unit.c"}
    for file, text in {
        "unit.c": case["unit"],
        "db.json": json.dumps([entry]),
        **case["files"],
    }.items():
        Path(file).write_text(text)
    done = command("tune", "db.json", "compiler=clang", *QUICKLY)
    (unit,) = pd.read_parquet("run/units.parquet").to_dict("records")
    assert "with clang, in " in unit["note"] and "but the candidate returns" in unit["note"], done
    assert unit["shipped"] != "recipe"


def test_an_image_is_compared_on_the_functions_that_both_builds_have(image_benchmark):
    evaluator = Evaluator(Task(image_benchmark, Goal.of("size", image="app.elf")))
    survey = evaluator.survey(())
    builds = [evaluator.build(x) for x in survey.starts]
    assert len({x.code for x in builds}) > 1
    assert {x.validation for x in (survey.baseline, *builds) if x.is_ok} == {"compared"}
    assert "miscompile" not in {x.evaluation.status for x in builds}


def test_the_strongest_verdict_stands():
    passed, compared = Verdict("passed"), Verdict("compared", coverage=0.5)
    unchecked, failed = Verdict("unchecked", "why"), Verdict("miscompile")
    assert combined([compared, unchecked]) == combined([unchecked, compared]) == compared
    assert combined([compared, passed]) == combined([passed, compared]) == passed
    assert combined([compared, failed, passed]) == failed


def test_a_benchmark_that_is_given_as_an_object_is_compared_too():
    keys = {"objective": "size", "evaluations": 3, "workers": 0, "progress": False}
    sweep(cgray.make_benchmark("library.c"), "random", out="run", **keys)
    assert result()["validation"] == "compared"
