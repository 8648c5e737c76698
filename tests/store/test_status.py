import dataclasses
import json
import math
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from search.results import leaderboard, load
from search.store.processes import Process
from search.store.ranking import Ranking
from search.store.status import read

KEYS = ["algorithms=random,greedy", "budget.evaluations=12", "workers=0", "out=run"]
BROKEN = """
from search import Algorithm
class Broken(Algorithm):
    def ask(self):
        raise KeyError("mine")
"""


def test_a_finished_run_gives_its_counts_and_leaderboard_without_its_log(command, project):
    (project / "broken.py").write_text(BROKEN)
    (project / "bad.c").write_text("not C")
    keys = ["algorithms=random,greedy,broken:Broken", "benchmark=a.c,b.c,bad.c", "seeds=2"]
    assert command("sweep", *keys, *KEYS[1:]).returncode == 0
    board, rows = leaderboard(load("run")), len(pd.read_parquet("run/evaluations"))
    shutil.rmtree("run/evaluations")
    found = json.loads(command("status", "run", "--json").stdout)
    counts = {"searches": 12, "finished": 8, "failed": 4, "skipped": 1, "evaluations": rows}
    assert found.items() >= (counts | {"state": "finished"}).items()
    ratios = {x["algorithm"]: x["ratio"] for x in found["leaderboard"]}
    assert ratios == pytest.approx(dict(zip(board.algorithm, board.value, strict=True)))
    assert "8 of 12 finished, 4 failed" in command("status", "run").stdout


@pytest.mark.parametrize("name", ["format-1", "format-1-auto"])
def test_a_run_of_an_earlier_release_has_a_status(name):
    status = read(folder := Path(__file__).parents[1] / "results/stored" / name)
    finished = len(pd.read_parquet(folder / "results.parquet"))
    assert (status.state, status.searches, status.finished) == ("unknown", finished, finished)
    assert status.evaluations == len(pd.read_parquet(folder / "evaluations"))


def test_a_live_run_is_watched_until_it_dies(cgray, command, project, wait_until, rows_logged):
    keys = ["sweep", "algorithms=random", "benchmark=a.c", "seeds=1000", *KEYS[1:]]
    with subprocess.Popen([*cgray, *keys]) as driver:
        wait_until(
            lambda: (project / "run/status.json").exists() and read(project / "run").finished
        )
        live = read(project / "run")
        assert (live.state, live.searches, live.workers) == ("running", 1000, 1)
        assert min(live.busy, live.evaluations_per_second, live.seconds_left) > 0
        watching = subprocess.Popen([*cgray, "status", "run", "--watch"], stdout=subprocess.PIPE)
        page = project / "run/report.html"
        assert 'http-equiv="refresh"' in wait_until(lambda: page.exists() and page.read_text())
        driver.send_signal(signal.SIGTERM)
    assert b"run: stopped. Continue it" in watching.communicate(timeout=60)[0]
    assert "refresh" not in page.read_text()
    stopped = read(project / "run")
    assert stopped.evaluations == rows_logged(project / "run")
    assert stopped.finished == len(pd.read_parquet("run/results.parquet"))

    with subprocess.Popen([*cgray, *keys, "resume=true"]) as driver:
        wait_until(lambda: read(project / "run").state == "running")
        driver.kill()
    assert read(project / "run").finished >= stopped.finished
    assert "run: DIED" in command("status", "run").stdout


def test_silence_and_a_lack_of_progress_are_told_apart(command, project):
    assert command("sweep", "benchmark=a.c", *KEYS).returncode == 0
    ended, now, elsewhere = read(Path("run")), time.time(), Process("other", 1, "machine")
    cases = [
        (elsewhere, now - 20, now + 100, "running"),
        (elsewhere, now - 60, now + 100, "died"),
        (elsewhere, now, now - 1, "stalled"),
        (Process.current(), now - 60, now + 100, "stalled"),
    ]
    for writer, updated, stalls_at, state in cases:
        fields = {"state": "running", "writer": writer, "updated": updated, "stalls_at": stalls_at}
        Path("run/status.json").write_text(dataclasses.replace(ended, **fields).to_json())
        assert command("status", "run").stdout.lower().startswith(f"run: {state}")
    edits = [{"searches": None}, {"leaderboard": [{}]}, {"seconds_left": math.inf}, {"state": []}]
    for text in ("", *(json.dumps(json.loads(ended.to_json()) | edit) for edit in edits)):
        Path("run/status.json").write_text(text)
        assert (read(Path("run")).state, read(Path("run")).finished) == ("unknown", 2)


def test_the_folder_of_a_multirun_shows_each_run(command, project):
    assert command("sweep", "-m", "benchmark=a.c", "seed=1,2", *KEYS).returncode == 0
    printed = command("status", "run", "--watch").stdout
    assert all(x in printed for x in ("run/0: finished", "run/1: finished", "run/report.html"))


RESULTS = st.tuples(st.sampled_from("abc"), st.sampled_from("xy"), st.floats(0.5, 2))


@given(st.lists(RESULTS, min_size=1, max_size=12))
def test_ranks_average_seeds_first_on_the_benchmarks_that_all_have(results):
    ranking = Ranking()
    for benchmark, algorithm, ratio in results:
        ranking.add(benchmark, algorithm, "", ratio)
    frame = pd.DataFrame(results, columns=["benchmark", "algorithm", "ratio"])
    logs = frame.assign(x=frame.ratio.map(math.log)).pivot_table("x", "benchmark", "algorithm")
    expected = {x: pytest.approx(math.exp(y)) for x, y in logs.dropna().mean().dropna().items()}
    assert {x.algorithm: x.ratio for x in ranking.ranks() if x.ratio} == expected
