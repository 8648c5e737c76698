import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from search.driver.lists import join_list, split_list

QUICK = ["budget.evaluations=2", "workers=0"]
MAIN = "int main(void) { return 0; }\n"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("benchmark=qsrot", "Did you mean qsort"),
        ("benchmrak=qsort", "Did you mean benchmark"),
        ("+benchmrak=qsort", "Did you mean benchmark"),
        ("budget.second=1", "Did you mean budget.seconds"),
        ("budget.seconds=soon", "budget.seconds must be a number, not 'soon'"),
        ("budget.seconds=nan", "finite number above 0"),
        ("budget.evaluations=0", "above 0"),
        ("budget.evaluations=1.5", "whole number"),
        ("budget.evaluations=null", "needs budget"),
        ("seed=-1", "seed must be"),
        ("seed=${oops}", "seed must be"),
        ("seed=0,1", "--multirun"),
        ("seeds=many", "seeds must be"),
        ("workers=-1", "workers must be"),
        ("objective=sise", "Did you mean size"),
        ("passes=mem2rag", "Did you mean mem2reg"),
        ("algorithm.detuor=1", "Did you mean algorithm.detour"),
        ("algorithm.detour=0", "algorithm.detour must be from 1"),
        ("algorithm.detour=far", "must be of type int"),
        ("algorithm=random", "already greedy"),
        ("benchmark=missing.c", "No such file: missing.c"),
        ("benchmark=empty.c", "empty.c is empty"),
        ("benchmark=broken.c", "broken.c:1:"),
        ("benchmark=broken.ll", "broken.ll"),
        ("benchmark=", "can't be empty"),
        ("copt='-DA", "Could not split copt"),
        ("copt=-fnonsense", "-fnonsense"),
        ("program.stdin=nothing.txt", "nothing.txt"),
        ("resume=true", "needs out="),
        ("out=empty.c", "is a file"),
        ("out=old", "already holds a run"),
        ("qsort", "Did you mean benchmark=qsort"),
        ("--seed", "KEY=VALUE"),
    ],
)
def test_a_mistake_is_named_before_ray_starts(command, tmp_path, monkeypatch, argument, message):
    monkeypatch.setattr("ray.init", lambda **_: pytest.fail("Ray was started"))
    files = {"empty.c": "", "broken.c": "int f(", "broken.ll": "define", "old/run.json": "{}"}
    (tmp_path / "old").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    done = command("search", "greedy", argument)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert len(done.stderr.splitlines()) <= 14
    found = {
        str(x.relative_to(tmp_path)): x.read_text() for x in tmp_path.rglob("*") if x.is_file()
    }
    assert found == files


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sweep", "seed=1", "seed=2"], "seed is given twice"),
        (["sweep", "algorithms=greddy"], "Did you mean greedy"),
        (["sweep", "algorithms=nowhere:Mine"], "No module named 'nowhere'"),
        (["sweep", "algorithms=json:loads"], "subclass of search.Algorithm"),
        (["sweep", "algorithms=greedy,greedy"], "given twice"),
        (["serach"], "Did you mean search"),
    ],
)
def test_other_mistakes(command, arguments, message):
    done = command(*arguments)
    assert done.returncode == 2
    assert message in done.stderr


@pytest.mark.parametrize("out", ["1.10", "runs/lr=0.1", "${HOME}", "a b,[c]"])
def test_paths_and_flags_are_taken_as_typed(command, tmp_path, out):
    (tmp_path / "é, $x.c").write_text("#if WANTED != 2\n#error\n#endif\n" + MAIN)
    copt = "copt=-std=c11 '-DWANTED=(1 + 1)'"
    done = command("search", "random", "benchmark=é, $x.c", copt, f"out={out}", *QUICK)
    assert done.returncode == 0
    assert list(pd.read_parquet(tmp_path / out / "results.parquet").benchmark) == ["é, $x.c"]
    assert {x.name for x in tmp_path.iterdir()} == {"é, $x.c", Path(out).parts[0]}


@given(st.lists(st.text("ab,'[]()<> é", min_size=1).filter(lambda x: x == x.strip()), max_size=4))
def test_lists_round_trip(items):
    assert split_list(join_list(items)) == items


def test_both_spellings_of_a_list():
    assert split_list("a,f(b,c)") == split_list("[a, f(b,c)]") == ["a", "f(b,c)"]


@pytest.mark.parametrize(
    ("keys", "budget"),
    [
        ([], {"evaluations": 2000, "seconds": 30}),
        (["budget.seconds=5"], {"evaluations": None, "seconds": 5}),
        (["budget.evaluations=5"], {"evaluations": 5, "seconds": None}),
    ],
)
def test_one_budget_lifts_the_other(command, keys, budget):
    assert (
        yaml.safe_load(command("search", "greedy", "--cfg", "job", *keys).stdout)["budget"]
        == budget
    )


def test_multirun_gives_each_job_a_folder(command, tmp_path):
    keys = ["benchmark=crc32", "objective=instructions,size", "seed=range(1,3)", "out=all"]
    assert command("search", "random", "-m", *keys, *QUICK).returncode == 0
    rows = [pd.read_parquet(tmp_path / f"all/{job}/results.parquet").iloc[0] for job in range(4)]
    expected = [("instructions", 1), ("instructions", 2), ("size", 1), ("size", 2)]
    assert [(row.objective, row.seed) for row in rows] == expected


def test_a_config_file_lies_under_the_command_line(command, tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "defaults:\n  - objective: size\nbenchmark: [crc32]\nout: 1.10\nseed: 4\n"
        "copt: [-DA=b c]\nbudget:\n  evaluations: 9\n"
    )
    assert command("search", "random", "-cn", "mine", *QUICK).returncode == 0
    config = json.loads((tmp_path / "1.10/run.json").read_text())["config"]
    assert (config["objective"], config["seeds"], config["copt"]) == ("size", [4], "'-DA=b c'")
    assert config["budget"]["evaluations"] == 2
    (tmp_path / "mine.yaml").write_text("seed: 1\nseed: 2\n")
    assert "seed twice, the second time on line 2" in command("sweep", "-cn", "mine").stderr


def test_a_program_gets_its_arguments_and_input(command, tmp_path):
    (tmp_path / "in.txt").write_text("7")
    (tmp_path / "a.c").write_text(
        "#include <stdio.h>\nint main(int n, char **v) {"
        "return !(n == 2 && getchar() == '7' && fopen(v[1], \"r\")); }"
    )
    keys = ["program.args=in.txt", "program.stdin=in.txt", "program.inputs=in.txt"]
    assert "exited with status 1" in command("search", "random", "benchmark=a.c", *QUICK).stdout
    assert "check    passed\n" in command("search", "random", "benchmark=a.c", *keys, *QUICK).stdout
    assert len(list((tmp_path / "runs").iterdir())) == 2


def test_the_summary_fits_a_screen(command):
    done = command("search", "greedy", "budget.evaluations=40", "workers=0", "out=run")
    (row,) = pd.read_parquet("run/results.parquet").itertuples()
    lines = done.stdout.splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 100
    sizes = (f"{x:,}" for x in (row.initial_bytes, row.baseline_bytes, row.best_bytes))
    assert ["bytes", *sizes] in [line.split()[:4] for line in lines]
    assert f"winner   {' '.join(row.actions)}" in lines
    assert f"command  run/{row.command_file}" in lines


@pytest.mark.parametrize("module", ["random", "greedy", "evolutionary", "sweep"])
def test_help_is_light_and_lists_the_keys(module):
    line = [sys.executable, "-X", "importtime", "-W", "error", "-m", f"search.{module}", "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    assert all(word in done.stdout for word in ("budget:", "objective", "lookahead", "resume"))
    imported = {row.rpartition("|")[2].strip() for row in done.stderr.splitlines()}
    assert not imported & {"ray", "pandas", "pyarrow", "numpy", "hydra"}
