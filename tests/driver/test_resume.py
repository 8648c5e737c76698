import json
import shlex
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from search.store.claim import lock

KEYS = ["algorithms=greedy,evolutionary", "benchmark=a.c", "budget.evaluations=30", "workers=0"]
pytestmark = pytest.mark.usefixtures("project")
# Each run is forked from one process, which saves its imports, and flushes often.
KILLER = """
import os, random, signal, sys, time
import pandas as pd
from pathlib import Path
from search.cli import config, sweep
from search.driver import reporter, runner, scheduler
scheduler._COLLECT_SECONDS = reporter._TICK_SECONDS = reporter._FLUSH_SECONDS = 0.03

def start(out):
    if not (pid := os.fork()):
        os._exit(sweep.main([*sys.argv[1:], f"out={out}", "resume=true"]))
    while not Path(out, "run.json").exists():
        assert os.waitpid(pid, os.WNOHANG) == (0, 0)
        time.sleep(0.001)
    return pid, time.monotonic()

pid, began = start("undisturbed")
assert os.waitpid(pid, 0)[1] == 0
span, rng, killed = time.monotonic() - began, random.Random(0), 0
while killed < 20:
    out = f"killed-{time.monotonic_ns()}"
    pid, _ = start(out)
    time.sleep(rng.uniform(0, span))
    os.kill(pid, signal.SIGKILL)
    killed += os.waitpid(pid, 0)[1] == signal.SIGKILL
    if not (pid := os.fork()):
        for path in [*Path(out).rglob("*.parquet"), *Path(out).glob("evaluations")]:
            pd.read_parquet(path)
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0
    assert os.waitpid(start(out)[0], 0)[1] == 0
"""
FICKLE = """
from search import Algorithm, Recipe
class Fickle(Algorithm):
    def ask(self):
        return Recipe(("{}", self.rng.choice(self.problem.passes)))
"""


@pytest.fixture
def begun(project, command):
    assert command("sweep", *KEYS, "out=run").returncode == 0


def test_twenty_kills_lose_nothing(tmp_path, assert_same_run, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    subprocess.run([sys.executable, "-c", KILLER, *KEYS], check=True, stdout=subprocess.DEVNULL)
    folders = list(tmp_path.glob("killed-*"))
    assert len(folders) >= 20
    for folder in folders:
        assert_same_run(folder, tmp_path / "undisturbed")


def test_an_extended_run_equals_one_made_whole(contents, begun, command, tmp_path, assert_same_run):
    more = ["algorithms=greedy,evolutionary,random", "benchmark=a.c,crc32", "workers=0"]
    more += ["budget.evaluations=45", "seeds=2"]
    shards = contents(tmp_path / "run/evaluations")
    assert command("sweep", *more, "out=run", "resume=true").returncode == 0
    assert command("sweep", *more, "out=whole").returncode == 0
    files = ["best_file", "object_file", "command_file"]
    assert_same_run(tmp_path / "run", tmp_path / "whole", ignore=files)
    assert shards.items() <= contents(tmp_path / "run/evaluations").items()
    assert command("validate", "run").returncode == 0


def test_a_finished_run_resumes_from_its_own_keys_and_does_nothing(
    contents, begun, command, tmp_path
):
    before = contents(tmp_path / "run")
    assert command("sweep", "out=run", "resume=true", "workers=0").returncode == 0
    assert contents(tmp_path / "run") == before


def test_the_stored_command_repeats_the_run(command, tmp_path, assert_same_run):
    keys = ["algorithm.population=2,3", "copt=-DA='b c'", "passes=gvn,function(sroa,dce)"]
    assert command("sweep", *KEYS, *keys, "seeds=4,2", "out=run").returncode == 0
    _, *words = json.loads((tmp_path / "run/run.json").read_text())["command"]
    assert command(*words, "workers=0", "out=again").returncode == 0
    assert_same_run(tmp_path / "again", tmp_path / "run")
    variants = set(pd.read_parquet("run/results.parquet").variant)
    assert variants == {"", "population=2", "population=3"}


def test_any_other_change_is_refused_by_name(contents, begun, command, tmp_path):
    before = contents(tmp_path / "run")
    changes = {
        "objective=size": "objective was 'instructions'",
        "copt=-DX": "copt was ''",
        "budget.evaluations=29": "budget.evaluations was 30",
        "budget.seconds=99": "budget.seconds was unlimited",
        "algorithms=greedy": "no longer has evolutionary",
        "algorithm.population=5": "algorithm.population of evolutionary was 24",
        "seed=1": "seeds no longer has 0",
        "benchmark=crc32": "no longer has a.c",
        "passes=gvn": "passes differs",
        "limits.seconds=5": "limits.seconds was 30",
    }
    for change, message in changes.items():
        done = command("sweep", "out=run", "resume=true", "workers=0", change)
        assert done.returncode == 2
        assert message in done.stderr
    (tmp_path / "a.c").write_text((tmp_path / "a.c").read_text().replace("500", "501"))
    assert "of a.c have changed" in command("sweep", *KEYS, "out=run", "resume=true").stderr
    assert contents(tmp_path / "run") == before


def test_an_algorithm_that_asks_for_something_else_is_refused(cgray, tmp_path):
    keys = ["search", "fickle:Fickle", "benchmark=a.c", "workers=0", "out=run", "resume=true"]
    (tmp_path / "fickle.py").write_text(FICKLE.format("sroa"))
    subprocess.run([*cgray, *keys, "budget.evaluations=5"], check=True)
    (tmp_path / "fickle.py").write_text(FICKLE.format("mem2reg"))
    done = subprocess.run([*cgray, *keys, "budget.evaluations=9"], capture_output=True, text=True)
    assert done.returncode == 2
    assert "fickle:Fickle on a.c, seed 0: the algorithm now asks for something else" in done.stderr


def test_two_processes_cannot_write_one_run(begun, cgray, tmp_path):
    with lock(tmp_path / "run"):
        done = subprocess.run(
            [*cgray, "sweep", *KEYS, "out=run", "resume=true"], capture_output=True
        )
    assert (done.returncode, done.stderr) == (2, b"cgray: Another process is writing to run.\n")


def test_a_run_resumes_after_a_full_disk(begun, cgray, tmp_path, assert_same_run):
    (tmp_path / "disk").mkdir()
    mount = "mount -t tmpfs -o size=56k none disk"
    private = ["unshare", "--mount", "sh", "-c"]
    if not shutil.which("unshare") or subprocess.run([*private, mount]).returncode:
        pytest.skip("needs a mount namespace, for a small disk")
    run = shlex.join([*cgray, "sweep", *KEYS, "out=disk/run", "resume=true"])
    steps = f"{mount} && ! {run} && mount -o remount,size=9m disk && {run} && cp -r disk/run saved"
    done = subprocess.run([*private, steps], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "No space left on device. Free some space" in done.stderr
    assert "Traceback" not in done.stderr
    assert_same_run(tmp_path / "saved", tmp_path / "run")
