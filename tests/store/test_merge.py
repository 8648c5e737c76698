import json
import shutil
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

from search.results import load

STORED = Path(__file__).parents[1] / "results/stored"


@pytest.fixture
def make(command, project):
    def sweep(out, *keys):
        usual = {"algorithms": "random", "benchmark": "a.c", "budget.evaluations": "8"}
        chosen = usual | dict(key.split("=", 1) for key in keys) | {"out": out, "workers": "0"}
        done = command("sweep", *map("=".join, chosen.items()))
        assert done.returncode == 0, done.stderr
        return project / out

    return sweep


def test_parts_merge_into_the_run_that_one_sweep_makes(make, command, contents, assert_same_run):
    parts = [make("a"), make("b", "benchmark=b.c", "algorithms=greedy"), make("c", "seeds=2")]
    before = list(map(contents, parts))
    done = command("merge", *parts, "-o", "all")
    assert "3 finished searches, and 24 evaluations in 1 shard" in done.stdout
    assert "make 5 more" in done.stdout
    assert list(map(contents, parts)) == before
    assert "3 passed" in command("validate", "all").stdout
    more = ["budget.evaluations=12", "workers=0"]
    assert command("sweep", "resume=true", "out=all", *more).returncode == 0
    whole = make("whole", "benchmark=a.c,b.c", "algorithms=random,greedy", "seeds=2", more[0])
    assert_same_run(Path("all"), whole, ignore=["best_file", "object_file", "command_file"])


def test_an_unfinished_run_keeps_its_pending_results_and_loses_its_void_rows(
    make, command, assert_same_run
):
    whole = make("whole", "seeds=2")
    run, results = Path(shutil.copytree(whole, "run")), pq.read_table(whole / "results.parquet")
    (run / ".pending").mkdir(exist_ok=True)
    pq.write_table(results.slice(0, 0), run / "results.parquet")
    pq.write_table(results.sort_by("seed").slice(0, 1), run / ".pending/results-1")
    cut = {"benchmark": "a.c", "algorithm": "random", "variant": "", "seed": 1, "index": 3}
    shards = (run / "evaluations").iterdir()
    (run / "superseded.json").write_text(json.dumps({x.name: [cut] for x in shards}))
    assert "1 finished search, and 11 evaluations" in command("merge", run, "-o", "m").stdout
    assert "2 finished searches, and 16" in command("merge", run, whole, "-o", "both").stdout
    assert command("sweep", "resume=true", "out=m", "workers=0").returncode == 0
    for merged in ("m", "both"):
        assert_same_run(Path(merged), whole)


def test_a_result_at_an_earlier_budget_gives_way_and_does_not_count_as_finished(make, command):
    whole, stopped = make("whole", "budget.evaluations=12"), make("stopped")
    shutil.copy(whole / "run.json", stopped)  # As if it had been extended, and stopped at once.
    assert "0 finished searches, and 8 evaluations" in command("merge", stopped, "-o", "a").stdout
    assert "1 finished search, and 12" in command("merge", stopped, whole, "-o", "b").stdout


@pytest.mark.parametrize("name", ["format-1", "format-1-auto"])
def test_a_run_of_an_earlier_release_is_copied_whole(name, command, project):
    assert command("merge", STORED / name, "-o", "copy").returncode == 0
    for part in ("results", "evaluations", "benchmarks"):
        ours, theirs = (getattr(load(x), part).drop(columns="run") for x in ("copy", STORED / name))
        pd.testing.assert_frame_equal(ours, theirs)
    assert len(list(Path("copy/evaluations").iterdir())) == 1
    assert command("validate", "copy").returncode == 0


def test_a_conflict_is_refused_by_name_and_nothing_is_written(make, command, project):
    def refusal(*runs, out="m"):
        done = command("merge", *runs, "-o", out)
        assert (done.returncode, Path("m").exists()) == (2, False)
        return done.stderr

    base = make("base")
    differences = {
        "objective=size": "objective is 'instructions' in",
        "budget.evaluations=9": "budget.evaluations is 8 in",
        "algorithm.length=3": "algorithm.length of random is 24 in",
        "algorithm.length=3,4": "sweep different parameters of random",
    }
    for number, (key, message) in enumerate(differences.items()):
        assert message in refusal(base, make(str(number), key))
    other = Path(shutil.copytree(base, "other"))
    shard = max((other / "evaluations").iterdir())
    log = pq.read_table(shard)
    pq.write_table(log.set_column(7, "cost", [[1.0] * len(log)]), shard)
    assert "random on a.c, seed 0 has different evaluations" in refusal(base, other)
    shard.write_bytes(b"cut")
    assert "is damaged" in refusal(other)
    shard.unlink()
    assert "has lost some of the log of random on a.c" in refusal(other)
    grids = (
        make(f"grid{x}", f"algorithm.length={x},9", f"algorithm.lookahead={x},9") for x in (2, 3)
    )
    assert "which no one sweep could" in refusal(*grids)
    assert "is taken" in refusal(base, out=other)
    assert "must stay as it is" in refusal(base, out=base / "inner")
    (project / "a.c").write_text("int main(void) { return 0; }")
    assert "inputs of a.c differ" in refusal(base, make("edited", "seed=1"))
