"""Resuming a run that has lost files, or parts of them."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from search.evolutionary import Evolutionary
from search.results import DamagedRunError, curves, load
from search.store import schema
from search.sweep import sweep

SOURCE = """
static int digits(int n) { int c = 0; do { c++; n /= 10; } while (n); return c; }
int total(int from) {
    int sum = 0;
    for (int i = from; i < 500; i += 7) sum += i % 3 ? digits(i) : digits(i * i);
    return sum;
}
"""
RESUME = ["sweep", "out=run", "resume=true", "workers=0"]


def reshard(folder):
    """Three shards, each with a third of every search, however fast this machine was."""
    log = pq.read_table(folder / "evaluations")
    shutil.rmtree(folder / "evaluations")
    (folder / "evaluations").mkdir()
    rows, paths = log.to_pylist(), []
    for number in range(3):
        third = [row for row in rows if row["index"] // 8 == number]
        paths.append(folder / f"evaluations/{number:08}.parquet")
        table = pa.Table.from_pylist(third, schema.EVALUATION_SCHEMA)
        pq.write_table(table, paths[-1], write_page_checksum=True)
    return paths


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    home = tmp_path_factory.mktemp("whole")
    (home / "a.c").write_text(SOURCE)
    algorithms = ["random", Evolutionary(population=4, lookahead=2)]
    return sweep(home / "a.c", algorithms, evaluations=24, workers=0, out=home / "run")


@pytest.fixture
def shards(whole, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return reshard(Path(shutil.copytree(whole, "run")))


def flip_a_byte(path):
    cost = pq.read_metadata(path).row_group(0).column(7)
    data = bytearray(path.read_bytes())
    data[cost.data_page_offset + cost.total_compressed_size // 8] ^= 0xFF
    data[cost.dictionary_page_offset + cost.total_compressed_size - 1] ^= 0xFF
    path.write_bytes(data)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:200])


@pytest.mark.parametrize(
    ("harm", "numbers"),
    [
        *((Path.unlink, numbers) for numbers in ([0], [1], [2], [0, 1, 2])),
        (cut_short, [2]),
        (flip_a_byte, [1]),
    ],
)
def test_lost_evaluations_are_made_again(command, whole, shards, assert_same_run, harm, numbers):
    for number in numbers:
        harm(shards[number])
    damaged = [shards[n].read_bytes() for n in numbers if shards[n].exists()]
    healthy = [path for number, path in enumerate(shards) if number not in numbers]
    kept = {path: path.read_bytes() for path in [*healthy, Path("run/results.parquet")]}
    done = command(*RESUME)
    assert done.returncode == 0, done.stderr
    assert_same_run(Path("run"), whole)
    assert {path: path.read_bytes() for path in kept} == kept
    assert [path.read_bytes() for path in Path("run").glob("damaged/*")] == damaged
    assert ("It is moved to run/damaged" in done.stderr) == bool(damaged)
    pd.testing.assert_frame_equal(curves(load("run")), curves(load(whole)))
    for _, log in load("run").evaluations.groupby("algorithm", observed=True):
        assert log["elapsed"].is_monotonic_increasing


def test_a_damaged_search_on_the_clock_keeps_its_result(command, whole, shards, assert_same_run):
    manifest = json.loads(Path("run/run.json").read_text())
    manifest["config"]["budget"] = {"evaluations": None, "seconds": 0.001}
    Path("run/run.json").write_text(json.dumps(manifest))
    rows = pq.read_table("run/results.parquet").to_pylist()
    rows = [row | {"budget_evaluations": None, "budget_seconds": 0.001} for row in rows]
    pq.write_table(pa.Table.from_pylist(rows, schema.RESULT_SCHEMA), "run/results.parquet")
    shards[2].unlink()
    assert command(*RESUME).returncode == 0
    assert_same_run(Path("run"), whole, ignore=["budget_evaluations", "budget_seconds"])


def test_rows_that_no_longer_follow_are_superseded(command, whole, shards, tables):
    """As after a lost timeout, which does not recur, and so leads the algorithm elsewhere."""
    rows = pq.read_table(shards[2]).to_pylist()
    other = {"actions": ["dce"], "cost": 1.0}
    rows = [row | other if row["algorithm"] == "evolutionary" else row for row in rows]
    pq.write_table(pa.Table.from_pylist(rows, schema.EVALUATION_SCHEMA), shards[2])
    last = shards[2].read_bytes()
    shards[1].unlink()
    for _ in range(2):
        assert command(*RESUME).returncode == 0
        ours, theirs = (
            load(x).evaluations.drop(columns=["run", "elapsed"]) for x in ("run", whole)
        )
        pd.testing.assert_frame_equal(ours, theirs)
    assert shards[2].read_bytes() == last
    assert list(tables(Path("run"))[1].best_cost) == list(tables(whole)[1].best_cost)
    search = {key: rows[0][key] for key in ("benchmark", "variant", "seed")}
    assert json.loads(Path("run/superseded.json").read_text()) == {
        shards[2].name: [search | {"algorithm": "evolutionary", "index": 8}]
    }


@pytest.mark.parametrize("name", ["results.parquet", "benchmarks.parquet"])
def test_a_damaged_table_is_made_again(command, whole, shards, assert_same_run, name):
    cut_short(Path("run", name))
    assert command(*RESUME).returncode == 0
    assert_same_run(Path("run"), whole)
    assert pq.read_table("run/benchmarks.parquet") == pq.read_table(whole / "benchmarks.parquet")


@pytest.mark.parametrize(
    ("harm", "message", "readable"),
    [
        (lambda x: x.pop("config"), "it has no config", False),
        (lambda x: x.update(config=None), "config holds the wrong kind of value", False),
        (lambda x: x["versions"].pop("llvm"), "it has no versions.llvm", False),
        (lambda x: x["config"].update(limits=3), "config.limits holds the wrong", False),
        (lambda x: x["config"]["algorithms"][0].clear(), "it has no config.algorithms.name", False),
        (lambda x: x["config"].pop("copt"), "it has no config.copt", True),
        (lambda x: x["config"]["seeds"].clear(), "config.seeds is empty", True),
    ],
)
def test_a_damaged_manifest_is_named(command, shards, harm, message, readable):
    manifest = json.loads(Path("run/run.json").read_text())
    harm(manifest)
    Path("run/run.json").write_text(text := json.dumps(manifest))
    readers = [] if readable else [["report", "run"], ["validate", "run"]]
    for line in [RESUME, ["tune", *RESUME[1:]], ["search", "random", *RESUME[1:]], *readers]:
        done = command(*line)
        assert done.returncode == 2
        assert f"run.json is damaged: {message}" in done.stderr
    assert Path("run/run.json").read_text() == text
    if readable:
        assert len(load("run").results) == 2
    else:
        with pytest.raises(DamagedRunError, match=message):
            load("run")
