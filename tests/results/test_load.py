import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import search.results as results
from cgray.base.errors import UsageError
from search.results import DamagedRunError, ResultsWarning, load
from search.store import schema


@pytest.fixture
def folder(make_run, search):
    return make_run(
        search("b", "greedy", [10, 9, "crash", 8]),
        search("a", "greedy", [20, 20, 19]),
        search("a", "random", [20, 18], budget_evaluations=None),
        search("c", "slow", [30, 29], finished=False),
        skipped={"broken": "no such header"},
    )


def test_frames_are_typed_and_ordered(folder):
    run = load(folder)
    assert list(run.results["benchmark"] + run.results["algorithm"]) == [
        "agreedy",
        "arandom",
        "bgreedy",
    ]
    assert run.results["budget_evaluations"].dtype == "Int64"
    assert set(run.results["llvm"]) == {"22.1.0"}
    log = run.evaluations
    assert list(log["index"]) == [0, 1, 2, 0, 1, 0, 1, 2, 3, 0, 1]
    assert (log["status"].dtype, log["cost"].dtype, log["seed"].dtype) == ("category", float, int)
    assert list(log["cost"].isna()) == list(log["status"] == "crash")
    assert list(log["actions"][0]) == ["sroa"]
    assert run.benchmarks.set_index("benchmark")["error"]["broken"] == "no such header"
    assert "3 finished searches" in repr(run)


def test_filters(folder):
    run = load(folder, benchmark="a", algorithm=["random"], columns=["cost", "ratio"])
    assert list(run.evaluations) == [*schema.SEARCH_KEY, "index", "cost", "run"]
    assert list(run.results) == [*schema.SEARCH_KEY, "ratio", "run"]
    assert list(run.evaluations["cost"]) == [20, 18]
    assert list(run.evaluations["algorithm"].cat.categories) == ["random"]
    assert results.leaderboard(run, evaluations=2)["value"].item() == pytest.approx(20 / 18)


def test_filters_may_name_what_has_no_result(folder):
    assert len(load(folder, algorithm="slow").evaluations) == 2
    assert load(folder, benchmark="broken").evaluations.empty


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"algorithm": "gredy"}, "Did you mean greedy"),
        ({"benchmark": ["a", "z"]}, "Unknown benchmark 'z'"),
        ({"columns": ["costs"]}, "Did you mean cost"),
    ],
)
def test_unknown_names(folder, option, message):
    with pytest.raises(UsageError, match=message):
        load(folder, **option)


def test_several_runs(folder, make_run, search):
    other = make_run(search("a", "evolutionary", [20, 15]), llvm="23.0.0")
    for run in load(folder, other), load([folder, str(other), folder / "."]):
        assert run.results.groupby("llvm").size().to_dict() == {"22.1.0": 3, "23.0.0": 1}
        assert run.evaluations["run"].value_counts().to_dict() == {str(folder): 11, str(other): 2}


def test_a_run_in_progress(make_run, search):
    folder = make_run(search("a", "greedy", [20, 21, 17], finished=False))
    (folder / "evaluations/.next.parquet").write_bytes(b"PAR1")
    run = load(folder)
    assert run.results.empty
    assert list(results.improvements(run)["cost"]) == [20, 17]
    for analysis in results.leaderboard, results.curves, results.by_benchmark, results.scores:
        assert "algorithm" in analysis(run)
        assert analysis(run).empty
    assert results.time_to_target(run, "best").empty


def test_a_run_with_nothing_logged(make_run):
    run = load(make_run(shards=0))
    assert list(run.evaluations) == [*schema.EVALUATION_SCHEMA.names, "run"]
    assert results.failures(run, "pass").empty
    assert results.leaderboard(run, seconds=1).empty


def test_what_is_not_a_run(folder):
    with pytest.raises(UsageError, match="does not exist"):
        load(folder / "nothing")
    with pytest.raises(UsageError, match=r"no run\.json\. Did you mean"):
        load(folder.parent)
    with pytest.raises(UsageError, match="No run folder"):
        load([])
    with pytest.raises(UsageError, match="not DataFrame"):
        results.leaderboard(load(folder).results)


def test_a_newer_format_is_refused_by_name(folder):
    table = schema.EVALUATION_SCHEMA.empty_table().replace_schema_metadata({"cgray.format": "7"})
    pq.write_table(table, folder / "evaluations/9.parquet")
    with pytest.raises(UsageError, match=r"9\.parquet has format version 7"):
        load(folder, skip_damaged=True)
    (folder / "run.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(UsageError, match=rf"{folder.name} has format version 99.*Upgrade"):
        load(folder)


@pytest.mark.parametrize("name", ["run.json", "results.parquet", "benchmarks.parquet"])
def test_other_damage_is_named(folder, name):
    (folder / name).write_text("[")
    with pytest.raises(DamagedRunError, match=f"{name} is damaged"):
        load(folder, skip_damaged=True)


def _cut(path):
    path.write_bytes(path.read_bytes()[:200])


def _flip(path):
    cost = pq.read_metadata(path).row_group(0).column(7)
    assert cost.path_in_schema == "cost"
    data = bytearray(path.read_bytes())
    data[cost.data_page_offset - 1] ^= 1
    path.write_bytes(data)


def _replace(path):
    pq.write_table(pa.table({"name": ["x"]}), path)


@pytest.mark.parametrize("damage", [_cut, _flip, _replace, lambda path: path.write_bytes(b"")])
def test_a_damaged_shard_is_named_and_can_be_skipped(folder, damage):
    shard = folder / "evaluations/1.parquet"
    lost = pq.read_metadata(shard).num_rows
    damage(shard)
    with pytest.raises(DamagedRunError, match=r"1\.parquet is damaged.*skip_damaged"):
        load(folder).evaluations  # noqa: B018
    with pytest.warns(ResultsWarning, match=r"1\.parquet"):
        run = load(folder, skip_damaged=True)
        assert len(run.evaluations) == 11 - lost
    assert run.damaged == [shard]
    with pytest.warns(ResultsWarning, match="missing from the log"):
        results.improvements(run)


def test_a_column_added_later_reads_as_null(folder):
    for path, column in ("results.parquet", "ratio_low"), ("evaluations/0.parquet", "error"):
        pq.write_table(pq.read_table(folder / path).drop_columns(column), folder / path)
    run = load(folder)
    assert run.results["ratio_low"].isna().all()
    assert len(run.evaluations["error"]) == 11


@pytest.mark.parametrize("version", range(1, schema.FORMAT_VERSION + 1))
def test_every_format_has_a_stored_run_that_still_reads(stored, version):
    folder = stored.with_name(f"format-{version}")
    run = load(folder)
    assert run.manifests[str(folder)]["format"] == version
    plain = pd.read_parquet(folder / "results.parquet")
    log = pd.read_parquet(folder / "evaluations")
    assert len(run.evaluations) == len(log) == plain["evaluations"].sum()
    lowest = results.improvements(run).groupby(list(schema.SEARCH_KEY))["cost"].min()
    assert list(lowest) == list(run.results["best_cost"])
    board = results.leaderboard(run)
    assert set(board["algorithm"]) == set(plain["algorithm"])
    ends = results.curves(run).groupby("algorithm")["value"].last()
    assert list(ends[board["algorithm"]]) == pytest.approx(list(board["value"]))


def test_the_format_page_lists_every_column():
    page = (Path(__file__).parents[2] / "docs/format.md").read_text()
    sections = dict(re.findall(r"^## `(\S+?)/?`\n(.*?)(?=^## |\Z)", page, re.M | re.S))
    for name, columns in {
        schema.RESULTS: schema.RESULT_SCHEMA,
        schema.EVALUATIONS: schema.EVALUATION_SCHEMA,
        schema.BENCHMARKS: schema.BENCHMARK_SCHEMA,
    }.items():
        listed = re.findall(r"^\| `(\w+)` \|", sections[name], re.M)
        assert sorted(listed) == sorted(columns.names), name


def test_importing_is_cheap_and_every_public_name_exists():
    code = "import sys, search.results, search.cli.report, search.cli.validate; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "pyarrow", "matplotlib", "scipy"} & set(loaded)
    assert all(getattr(results, name).__doc__ for name in results.__all__)
