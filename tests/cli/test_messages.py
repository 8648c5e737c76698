"""What the commands say when a run stops, starts anew, or finds nothing."""

import json
import os
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest
import yaml

from search import Algorithm, Recipe
from search.cli.summary import print_summary
from search.results import load
from search.sweep import sweep

QUICK = ["budget.evaluations=2", "workers=0"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, factor in (("a.c", 3), ("b.c", 5)):
        Path(name).write_text(f"int times(int x) {{ return x * {factor}; }}\n")


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        (["sweep", "benchmark=a.c"], ["sweep"]),
        (["search", "random", "benchmark=a.c", "workers=0"], ["sweep", "workers=0"]),
        (["tune", "a.c", "workers=0"], ["tune", "workers=0"]),
        (
            ["tune", "a.c", "workers=3", "cluster.address=[::1]:6379"],
            ["tune", "workers=3", "cluster.address=[::1]:6379"],
        ),
        (["sweep", "benchmark=a.c", "cluster=existing"], ["sweep", "cluster.address=auto"]),
        (
            ["sweep", "-m", "benchmark=a.c", "seed=1,2", "workers=0"],
            ["sweep", "--multirun", "benchmark=a.c", "seed=1,2", "workers=0"],
        ),
    ],
)
def test_the_hint_after_ctrl_c_resumes_in_the_same_place(command, monkeypatch, words, hint):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("search.driver.service.open_pool", interrupt)
        done = command(*words, "budget.evaluations=2", "out=it's a run")
    assert done.returncode == 130
    program, *given = shlex.split(done.stderr.partition("Continue with: ")[2])
    assert (program, given[0]) == ("cgray", hint[0])
    assert {*given} - {"budget.evaluations=2"} == {*hint, "resume=true", "out=it's a run"}
    if "workers=0" in hint:
        assert command(*given).returncode == 0
        assert all(len(pd.read_parquet(x)) for x in Path("it's a run").rglob("results.parquet"))


def test_resuming_nothing_says_that_a_new_run_starts(command):
    line = ["search", "random", "benchmark=a.c", "out=run", "resume=true", *QUICK]
    assert command(*line).stderr == "cgray: run holds no run to resume. Starting a new run.\n"
    assert "new run" not in command(*line).stderr
    done = command("tune", "out=none", "resume=true")
    assert (done.returncode, Path("none").exists()) == (2, False)
    assert "none holds no run to resume. To start a new run, name what to tune" in done.stderr


def test_tune_has_its_own_help(command):
    for name, expected in {"tune": ("size", "bytes"), "sweep": ("instructions", "equal")}.items():
        keys = yaml.safe_load(command(name, "--help").stdout.partition("budget.seconds=60.")[2])
        assert (keys["objective"], keys["share"]) == expected
    assert "algorithms: auto\n" in command("tune", "--help").stdout


@dataclass(kw_only=True)
class Repeating(Algorithm):
    action: str = ""
    lookahead: int = 1

    def ask(self):
        return Recipe([self.action]) if self.action else None


HANG = "memprof-use<profile-filename={}/fifo>"


@pytest.mark.parametrize(
    ("action", "limits", "message"),
    [
        (HANG, {"seconds": 0.2}, "No candidate finished within the budget{} Raise budget.seconds."),
        (HANG, {"evaluations": 2, "limit_seconds": 0.2}, "limit for one{} Raise limits.seconds."),
        ("dce", {"evaluations": 1}, "went to the baseline{} Raise budget.evaluations."),
        ("gnv", {"evaluations": 2}, "Every candidate failed{} Most were logged as invalid"),
        ("", {"evaluations": 2}, "The algorithm asked for no candidate{}"),
    ],
)
@pytest.mark.parametrize("seeds", [1, 2])
def test_a_search_with_no_finished_candidate_says_so(
    tmp_path, capsys, action, limits, message, seeds
):
    os.mkfifo("fifo")
    algorithm = Repeating(action=action.format(tmp_path))
    print_summary(sweep("a.c", algorithm, seeds=seeds, workers=0, **limits))
    summary = " ".join(capsys.readouterr().out.split())
    assert message.format("." if seeds == 1 else ": 2 of 2 searches.") in summary
    assert "ratio 1.000" not in summary


def test_candidates_that_finish_and_lose_give_a_ratio_of_one(capsys):
    print_summary(sweep("a.c", Repeating(action="dce"), evaluations=2, workers=0))
    assert "ratio    1.000\n" in capsys.readouterr().out


@pytest.mark.parametrize("words", [["sweep", "benchmark=@names.txt"], ["tune", "@names.txt"]])
def test_a_file_lists_benchmarks(command, words):
    Path("b.c").rename("b, c.c")
    Path("names.txt").write_bytes(b'\xef\xbb\xbf a.c \r\n\r\n# Not now.\r\n"b, c.c"')
    assert command(*words, "algorithms=random", "out=run", *QUICK).returncode == 0
    assert sorted(load("run").results.benchmark) == ["a.c", "b, c.c"]
    Path("names.txt").unlink()
    assert command(words[0], "resume=true", "out=run", "workers=0").returncode == 0


def test_a_file_of_that_very_name_is_no_list():
    Path("x.ll").write_text("a.c\n")
    assert list(load(sweep("@x.ll", "random", evaluations=1, workers=0)).results.benchmark) == [
        "a.c"
    ]
    Path("@x.ll").write_text("define i32 @f() {\n ret i32 1\n}")
    assert list(load(sweep("@x.ll", "random", evaluations=1, workers=0)).results.benchmark) == [
        "@x.ll"
    ]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "Could not read the list of names in names.txt: No such file"),
        (b" \n\n", "names.txt names no benchmark"),
        ("a.c\n".encode("utf-16"), "names.txt is not UTF-8 text"),
        (b"a.c\nqsrot\n", "Did you mean qsort"),
    ],
)
def test_a_wrong_list_is_named(command, data, message):
    if data:
        Path("names.txt").write_bytes(data)
    done = command("sweep", "benchmark=@names.txt", *QUICK)
    assert done.returncode == 2
    assert message in done.stderr


def test_a_run_with_every_unit_left_alone_is_a_result(command, tmp_path):
    Path("start.S").write_text(".text\n")
    entry = {"directory": str(tmp_path), "file": "start.S", "command": "gcc -c start.S"}
    Path("compile_commands.json").write_text(json.dumps([entry]))
    assert command("tune", "compile_commands.json", "out=run").returncode == 0
    run = load("run")
    assert (len(run.results), len(run.evaluations)) == (0, 0)
    done = command("validate", "run")
    assert (done.returncode, done.stdout.split(":")[0]) == (0, "0 winners")
    assert command("report", "run").returncode == 0
    page = Path("run/report.html").read_text()
    assert "<h1>Every benchmark was left alone or skipped</h1>" in page
    assert "it is assembly" in page


def test_a_home_that_cannot_be_written_gets_the_doctors_message(cgray, tmp_path):
    sweep("a.c", "random", evaluations=1, workers=0, out="made")
    Path("pairs.csv").write_text("id,benchmark,passes\n1,a.c,dce\n")
    home = tmp_path / "a.c/home"
    unset = ("CGRAY_CACHE", "XDG_CACHE_HOME")
    environment = {key: x for key, x in os.environ.items() if key not in unset} | {
        "HOME": str(home)
    }
    message = f"Can't write to {home}/.cache/cgray: Not a directory. Set CGRAY_CACHE to another"
    for line in (
        ["sweep", "benchmark=a.c,b.c", *QUICK],
        ["tune", "a.c", *QUICK],
        ["evaluate", "pairs.csv", "workers=0"],
        ["validate", "made"],
    ):
        done = subprocess.run([*cgray, *line], env=environment, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (2, f"cgray: {message} folder.\n"), line
