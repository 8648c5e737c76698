"""All that follows from a key's one declaration, and resuming with the keys of own objectives."""

import inspect
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml

from cgray.evaluation.task import Limits
from search.cli import config
from search.driver.settings import Settings
from search.greedy import Greedy
from search.store.keys import KEYS, look_up
from search.sweep import sweep

STORED = Path(__file__).parents[1] / "results/stored/format-1"
MEASURE = """\
import json, os, sys
size = os.path.getsize(sys.argv[1])
print(json.dumps({"energy": size / 8, "stack": 2 * size}))
"""
OWN = """\
import cgray

class Halved(cgray.Objective):
    def cost(self, candidate):
        return candidate.metrics["size"] / 2
"""
QUICK = ["benchmark=a.c", "budget.evaluations=6", "workers=0"]
MEASURED = f"measure={sys.executable} -S measure.py {{}}.o"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("a.c").write_text("int f(int *x, int n) { int s = 0; while (n--) s += *x++; return s; }\n")
    Path("measure.py").write_text(MEASURE)
    Path("own_objective.py").write_text(OWN)


def test_the_command_line_and_python_have_the_same_defaults():
    from_keys = config.single_run({}, {"algorithms": "greedy"})
    assert from_keys == Settings.of([("greedy", Greedy())])
    assert (from_keys.evaluations, from_keys.seconds, from_keys.limits) == (2000, 30, Limits())
    defaults = {name: x.default for name, x in inspect.signature(sweep).parameters.items()}
    del defaults["algorithms"], defaults["progress"]
    assert Settings.of([("greedy", Greedy())], **defaults) == from_keys


def test_help_and_cfg_give_every_key_with_its_default(command):
    helped = yaml.safe_load(command("sweep", "--help").stdout.partition("budget.seconds=60.")[2])
    resolved = yaml.safe_load(command("sweep", "--cfg").stdout)
    assert "# A file.\n" in command("sweep", "--help").stdout.partition("  stdin:")[2][:20]
    for key in KEYS.values():
        absent = key._replace(default="absent")
        assert str(look_up(helped, absent)) == str(look_up(resolved, absent)) != "absent"


def test_a_resume_restores_the_keys_of_an_own_objective_and_refuses_a_change(command):
    own = [MEASURED, "objective=energy", "at_most.stack=1.5", "at_most.size=2", "baseline=O3"]
    assert command("search", "random", *own, *QUICK, "out=run").returncode == 0
    before = json.loads(Path("run/run.json").read_text())["config"]
    assert before["at_most"] == {"stack": 1.5, "size": 2}
    resume = ["sweep", "resume=true", "out=run", "workers=0"]
    assert command(*resume).returncode == 0
    assert json.loads(Path("run/run.json").read_text())["config"] == before
    for change, message in {
        "at_most.stack=1.25": "at_most.stack was 1.5, not 1.25",
        "at_most.instructions=1": "at_most.instructions was unset, not 1.0",
        "objective=stack": "objective was 'energy', not 'stack'",
        "noisy=stack": "noisy was [], not ['stack']",
        "baseline=Oz": "baseline was 'O3', not 'Oz'",
        "measure=other {}": "not 'other {}'",
    }.items():
        done = command(*resume, change)
        assert (done.returncode, message in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize("damaged", [["size"], {"size": "1"}])
def test_damaged_bounds_in_a_manifest_are_named(command, damaged):
    sweep("a.c", "random", evaluations=1, workers=0, out="run")
    manifest = json.loads(Path("run/run.json").read_text())
    manifest["config"]["at_most"] = damaged
    Path("run/run.json").write_text(json.dumps(manifest))
    assert "config.at_most" in command("sweep", "resume=true", "out=run").stderr


def test_a_stored_run_that_lacks_the_newer_keys_refuses_them_by_name(command):
    shutil.copytree(STORED, "run")
    done = command("sweep", "resume=true", "out=run", "at_most.size=1", "baseline=O3")
    assert "baseline was '', not 'O3'; at_most.size was unset, not 1.0." in done.stderr


def test_the_summary_shows_an_own_objective_and_the_bounded_metrics(command):
    own = [MEASURED, "objective=energy", "at_most.stack=1.5"]
    lines = command("search", "random", *own, *QUICK, "out=run").stdout.splitlines()
    (row,) = pd.read_parquet("run/results.parquet").itertuples()
    sizes = [Path("run", x).stat().st_size for x in (row.baseline_object_file, row.object_file)]
    cells = {x[0]: x[1:] for x in (line.replace(",", "").split() for line in lines) if x}
    assert list(map(float, cells["energy"][:3])) == [row.initial_cost, *(x / 8 for x in sizes)]
    assert cells["stack"][:3] == ["-", *(str(2 * x) for x in sizes)]
    assert "seconds" not in cells
    assert "at most  stack 1.5 times the baseline's" in lines


def test_the_summary_of_several_searches_shows_an_own_class(command):
    done = command("search", "random", "objective=own_objective:Halved", "seeds=2", *QUICK)
    (results,) = map(pd.read_parquet, Path("runs").glob("*/results.parquet"))
    assert "best own_objective:Halved" in done.stdout
    cells = next(x.split() for x in done.stdout.splitlines() if x.startswith("random"))
    assert float(cells[3]) == results["best_bytes"].mean() / 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["sweep", "at_most=1.1"], "at_most needs a metric's name"),
        (["sweep", "atmost.size=1.1"], "Did you mean at_most.size"),
        (["sweep", "at_most.size=big"], "at_most.size must be a number, not 'big'"),
        (["sweep", "at_most.size=1,2"], "Add --multirun"),
        (["evaluate", "p.csv", MEASURED, "objective=energy"], "can't score objective=energy"),
        (["mine", "benchmark=a.c", "out=m", "objective=runtime"], "not for objective=runtime"),
    ],
)
def test_a_mistake_with_an_own_objective_is_named(command, words, message):
    done = command(*words)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize(("benchmark", "is_own"), [("crc32", False), ("a.c", True)])
def test_only_a_run_on_own_code_goes_through_tune(benchmark, is_own):
    code = (
        "import sys; from search.cli.main import main; assert main(sys.argv[1:]) == 0;"
        "print('search.tune' in sys.modules)"
    )
    line = ["search", "random", f"benchmark={benchmark}", *QUICK[1:], "out=run"]
    done = subprocess.run([sys.executable, "-c", code, *line], capture_output=True, text=True)
    assert done.stdout.split()[-1] == str(is_own)
    assert Path("run/recipes.json").exists() == is_own
