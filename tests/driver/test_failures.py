"""One benchmark or search fails, and the rest finish."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from cgray.base.errors import CgrayError
from cgray.datasets.user_files import make_benchmark
from search import Algorithm, Recipe
from search.cli.summary import print_summary
from search.results import load
from search.results.report import page
from search.sweep import sweep

SOURCE = "int triple(int x) { return x * 3; }\n"
QUICK = {"evaluations": 4, "workers": 0, "out": "run"}


@dataclass(kw_only=True)
class Faulty(Algorithm):
    fault: str = ""
    lookahead: int = 1

    def start(self, problem, rng):
        self.is_broken = not Path("mended").exists()
        self.told = 0
        self.fail_in("start")

    def ask(self):
        self.fail_in("ask")
        wrong = {"list": ["dce"], "bytes": Recipe(["\udce9"])}
        return wrong.get(self.fault, Recipe(["dce"]))

    def tell(self, evaluation):
        self.told += 1
        self.fail_in("tell")
        if self.fault == "exit":
            sys.exit(3)

    def fail_in(self, method):
        if self.is_broken and self.fault == method and self.told == (method != "start"):
            raise {"start": KeyError, "ask": StopIteration, "tell": TimeoutError}[method]("oops")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("src").mkdir()
    Path("src/ok.c").write_text(SOURCE)


def test_an_algorithms_mistake_ends_only_its_search(capsys):
    expected = {
        "ask": f"ask() raised StopIteration: oops ({__file__}, line ",
        "exit": "tell() raised SystemExit: 3",
        "list": "ask() must give a Recipe or None, not ['dce']",
        "bytes": "ask() gave a malformed recipe",
        "start": "start() raised KeyError: 'oops'",
        "tell": "tell() raised TimeoutError: oops",
    }
    folder = sweep("src/ok.c", [*(Faulty(fault=x) for x in expected), "random"], **QUICK)
    run = load(folder)
    assert run.results[["algorithm", "evaluations"]].values.tolist() == [["random", 4]]
    errors = dict(zip(run.errors.variant, run.errors.error, strict=True))
    assert len(errors) == len(expected)
    for fault, start in expected.items():
        assert errors[f"fault={fault}"].startswith(start)
    print_summary(folder)
    assert "failed   6 searches, listed in errors.parquet." in capsys.readouterr().out
    assert "An error ended 6 searches" in page(run, replay=False)


def test_a_lone_failure_is_an_error_and_goes_on_once_mended():
    with pytest.raises(CgrayError, match=r"No search finished.*ok\.c, seed 0: ask\(\) raised"):
        sweep("src/ok.c", Faulty(fault="ask"), **QUICK)
    assert list(load("run").evaluations["index"]) == [0, 1]
    Path("mended").touch()
    run = load(sweep("src/ok.c", Faulty(fault="ask"), resume=True, **QUICK))
    assert (list(run.evaluations["index"]), len(run.errors)) == ([0, 1, 2, 3], 0)


@pytest.mark.parametrize("words", [["search", "random", "benchmark=src"], ["tune", "src"]])
def test_a_file_name_that_is_not_utf8_is_stored_escaped(command, words):
    Path(os.fsdecode(b"src/caf\xe9.c")).write_text(SOURCE.replace("3", "5"))
    Path(os.fsdecode(b"src/caf\xe9.ll")).write_text("define i32 @f() {\n ret i32 1\n}")
    done = command(*words, "budget.evaluations=3", "workers=0", "out=run")
    assert done.returncode == 0, done.stderr
    run = load("run")
    assert sorted(run.benchmarks.benchmark) == [r"src/caf\xe9.c", r"src/caf\xe9.ll", "src/ok.c"]
    assert {r"src/caf\xe9.ll", "src/ok.c"} <= set(run.results.benchmark)
    assert command("sweep", "resume=true", "out=run", "workers=0").returncode == 0
    assert command("validate", "run").returncode == 0


def test_a_name_that_cannot_be_stored_is_skipped():
    odd = make_benchmark("src/ok.c", name=os.fsdecode(b"caf\xe9"))
    run = load(sweep([odd, "src/ok.c"], "random", **QUICK))
    assert list(run.results.benchmark) == ["src/ok.c"]
    assert list(run.benchmarks.error.dropna()) == [
        r"The name caf\xe9 is not UTF-8. Rename the file."
    ]
