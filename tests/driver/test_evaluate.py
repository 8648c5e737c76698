import itertools

import pandas as pd
import pyarrow.parquet as pq
import pytest

from cgray.errors import UsageError
from cgray.llvm.spelling import parse_actions
from search.evaluate import evaluate


@pytest.mark.parametrize(
    ("written", "actions"),
    [
        ("mem2reg gvn", ("mem2reg", "gvn")),
        (["-mem2reg", "--gvn", "-Oz"], ("mem2reg", "gvn", "Oz")),
        ("opt -basicaa -functionattrs -O2", ("function-attrs", "default<O2>")),
        ("-passes='sroa, licm'", ("sroa", "licm")),
        ('["sroa", "dce"]', ("sroa", "dce")),
        ("function(sroa, gvn),cgscc(inline)", ("function(sroa,gvn),cgscc(inline)",)),
        ("gvn<no-pre> instnamer", ("function(gvn<no-pre>)", "module(instnamer)")),
        ("", ()),
    ],
)
def test_spellings(written, actions):
    assert parse_actions(written) == actions


@pytest.mark.parametrize("written", ["function(gvn", "gvn)", "module(" * 200 + ")" * 200])
def test_bad_brackets_are_refused(written):
    with pytest.raises(UsageError, match="brackets"):
        parse_actions(written)


def test_every_pair_gets_one_score():
    pairs = {
        "flags": ("crc32", "-mem2reg -Oz"),
        "baseline": ("qsort", ["Oz"]),
        "repeat": ("crc32", "mem2reg Oz"),
        "unknown": ("crc32", "mem2rag"),
        "abort": ("qsort", "trigger-crash-module"),
        "nowhere": ("missing.c", "gvn"),
        "dataset": ("builtin", "gvn"),
        "null": ("qsort", None),
        "none": ("crc32", ""),
    }
    scored = list(evaluate(((key, *pair) for key, pair in pairs.items()), workers=0))
    assert sorted(score.id for score in scored) == sorted(pairs)
    scores = {score.id: score for score in scored}
    assert (scores["baseline"].ratio, scores["baseline"].validation) == (1, "passed")
    assert scores["flags"].cost == scores["repeat"].cost < scores["none"].cost
    assert scores["none"].cost == scores["none"].initial_cost
    assert scores["abort"].status == "crash"
    for key, cause in [("unknown", "mem2rag"), ("nowhere", "missing.c"), ("dataset", "dataset")]:
        assert (scores[key].status, scores[key].cost) == ("invalid", None)
        assert cause in scores[key].error


def test_an_endless_stream_yields_scores():
    scores = evaluate(((number, "crc32", "sroa") for number in itertools.count()), workers=0)
    first = list(itertools.islice(scores, 20))
    scores.close()
    assert len({score.id for score in first}) == 20
    assert {score.status for score in first} == {"ok"}


def test_the_command_keeps_order_and_resumes(command, tmp_path):
    pairs = pd.DataFrame({"id": [7, 3, 5], "benchmark": ["qsort", "crc32", "qsort"]})
    pairs["passes"] = [["sroa"], ["Oz"], ["nope"]]
    path, out = tmp_path / "pairs.parquet", tmp_path / "pairs-scores.parquet"
    pairs[:2].to_parquet(path)
    assert command("evaluate", path, "workers=0").returncode == 0
    first = pd.read_parquet(out)
    pairs.to_parquet(path)
    assert "resume=true" in command("evaluate", path, "workers=0").stderr
    assert "objective was" in command("evaluate", path, "resume=true", "objective=size").stderr
    assert "2 ok, 1 invalid" in command("evaluate", path, "resume=true", "workers=1").stdout
    scores = pd.read_parquet(out)
    assert list(scores.id) == [7, 3, 5]
    assert list(scores.cost[:2]) == list(first.cost)
    assert sorted(x.name for x in tmp_path.iterdir()) == [out.name, path.name]


def test_resuming_scores_again_the_programs_that_changed(command, tmp_path):
    def resume():
        assert command("evaluate", pairs, "workers=0", "resume=true").returncode == 0
        return pd.read_parquet(out).set_index("id")

    pairs, out = tmp_path / "pairs.csv", tmp_path / "pairs-scores.parquet"
    names = ["kept", "edited", "added", "removed"]
    pairs.write_text("id,benchmark,passes\n" + "".join(f"{x},{tmp_path}/{x}.c,Oz\n" for x in names))
    for name in ("kept", "edited", "removed"):
        (tmp_path / f"{name}.c").write_text("int f(int a, int b) { return a + b; }")
    assert resume().cost.dropna().to_dict() == {"kept": 2, "edited": 2, "removed": 2}

    # A mark that scoring again would wipe.
    table = pq.read_table(out)
    place = table.column_names.index("error")
    pq.write_table(table.set_column(place, "error", [["mark"] * len(names)]), out)
    for name in ("edited", "added"):
        (tmp_path / f"{name}.c").write_text("int f(int a, int b) { return a / b + b; }")
    (tmp_path / "removed.c").unlink()
    scores = resume()
    assert scores.cost.dropna().to_dict() == {"kept": 2, "edited": 3, "added": 3}
    assert list(scores.index[scores.error == "mark"]) == ["kept"]
    assert scores.status["removed"] == "invalid"


def test_a_csv_file_as_people_save_it(command, tmp_path):
    (tmp_path / "a.csv").write_bytes(
        b"\xef\xbb\xbfID, Benchmark, Passes\r\nx, crc32 , Oz\r\n,,\r\n,,\r\n"
    )
    assert command("evaluate", tmp_path / "a.csv", "workers=0").returncode == 0
    (row,) = pd.read_parquet(tmp_path / "a-scores.parquet").itertuples()
    assert (row.id, row.benchmark, row.ratio) == ("x", "crc32", 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,benchmark\n1,qsort\n", "passes"),
        ("id,benchmark,passes\n1,qsort,gvn\n1,qsort,dce\n", "id '1' more than once"),
        ("id,benchmark,passes\n1,qsort,gvn,dce\n", "Expected 3 columns"),
        ("", "Empty CSV"),
    ],
)
def test_a_bad_table_is_refused(command, tmp_path, text, message):
    (tmp_path / "pairs.csv").write_text(text)
    done = command("evaluate", tmp_path / "pairs.csv")
    assert done.returncode == 2
    assert message in done.stderr
