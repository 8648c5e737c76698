"""Several runs on one pool."""

import json
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from search.driver import service

pytestmark = pytest.mark.usefixtures("project")
KEYS = ["sweep", "benchmark=a.c", "algorithms=random", "budget.evaluations=10", "compare=false"]


@pytest.fixture
def pools(monkeypatch):
    opened, open_pool = [], service.open_pool
    monkeypatch.setattr(service, "open_pool", lambda *x: opened.append(x) or open_pool(*x))
    return opened


def test_runs_overlap_on_one_pool_and_each_gets_its_own_rows(
    command, pools, monkeypatch, assert_same_run
):
    sharing, submit = [], service.Service.submit

    def watched(self, *args, **more):
        sharing.append((sum(not done.done() for _, done in sharing), submit(self, *args, **more)))
        return sharing[-1][1]

    monkeypatch.setattr(service.Service, "submit", watched)
    done = command(*KEYS, "-m", "objective=instructions,size", "seed=0,1", "workers=2", "out=m")
    assert done.returncode == 0, done.stderr
    assert (len(pools), max(earlier for earlier, _ in sharing) > 0) == (1, True)
    for number, keys in enumerate((x, y) for x in ("instructions", "size") for y in (0, 1)):
        alone = [f"objective={keys[0]}", f"seed={keys[1]}", "workers=0", f"out={number}"]
        assert command(*KEYS, *alone).returncode == 0
        assert_same_run(Path(f"m/{number}"), Path(str(number)))


def test_runs_on_the_clock_never_share_workers_with_others(command, pools):
    assert command(*KEYS, "-m", "budget.seconds=null,9", "seed=0,1", "workers=0").returncode == 0
    assert len(pools) == 2


def test_one_refused_run_lets_those_under_way_finish(command):
    keys = [*KEYS, "-m", "seed=0,1,2", "workers=0", "out=m"]
    Path("m/1/evaluations").mkdir(parents=True)
    done = command(*keys)
    assert (done.returncode, "m/1 already holds evaluations" in done.stderr) == (2, True)
    assert (len(pd.read_parquet("m/0/results.parquet")), Path("m/2").exists()) == (1, False)


def test_an_interruption_saves_every_open_run(cgray, wait_until, rows_logged):
    keys = [*KEYS[:3], "budget.evaluations=1000000", "-m", "seed=0,1", "workers=0", "out=m"]
    runs = [Path("m/0"), Path("m/1")]
    with subprocess.Popen([*cgray, *keys], stderr=subprocess.PIPE) as driver:
        wait_until(lambda: all(map(rows_logged, runs)))
        driver.terminate()
        assert b"Continue with: cgray sweep --multirun" in driver.stderr.read()
    for run in runs:
        status = json.loads((run / "status.json").read_text())
        assert (status["state"], status["evaluations"]) == ("stopped", rows_logged(run))
