import contextlib
import csv
import itertools
import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import cgray
from cgray.base.errors import UsageError
from cgray.llvm.spelling import parse_actions
from search import Recipe
from search.cli.pair_files import allow_long_cells, read_pairs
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
        ("opt -mem2reg -gvn input.bc -o output.bc", ("mem2reg", "gvn")),
        ("opt-22 -passes='globalopt,function(gvn)' a.ll -S -o b.ll", ("globalopt,function(gvn)",)),
        ("sroa,function(gvn)", ("sroa", "function(gvn)")),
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
        ("Title\nid;benchmark;passes\n1;qsort\n", "Expected 3 columns in line 3"),
        ('id,benchmark,passes\n1,qsort,"gvn\n2,qsort,dce\n', "Line 2 of"),
        ("", "Empty CSV"),
    ],
)
def test_a_bad_table_is_refused(command, tmp_path, text, message):
    (tmp_path / "pairs.csv").write_text(text)
    done = command("evaluate", tmp_path / "pairs.csv")
    assert done.returncode == 2
    assert message in done.stderr


@pytest.mark.parametrize(
    "text",
    [
        'id;benchmark;passes\n007;crc32;sroa,gvn\nb;qsort;"gvn<no-pre;no-load-pre>"\n',
        "id\tbenchmark\tpasses\r007\tcrc32\tsroa,gvn\rb\tqsort\tgvn<no-pre;no-load-pre>\r   ",
        'My pairs, by id\n\nid,benchmark,passes,\n007, crc32, "sroa,gvn",\n'
        "b,qsort,gvn<no-pre;no-load-pre>\n  \n",
        "sep=;\nnote;id;benchmark;passes\n" + "x" * 2_000_000 + ";007;crc32;sroa,gvn\n"
        ';b;qsort;"gvn<no-pre;no-load-pre>"',
    ],
    ids=["semicolons", "tabs", "title", "long"],
)
def test_other_layouts_are_read_as_the_clean_file_is(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    ids, benchmarks, passes, _ = read_pairs(tmp_path / "a.csv")
    assert (ids.to_pylist(), benchmarks) == (["007", "b"], ["crc32", "qsort"])
    assert passes == ["sroa,gvn", "gvn<no-pre;no-load-pre>"]


@pytest.fixture(scope="module")
def episode():
    """An episode's actions and command line, and the instructions that it left."""
    with contextlib.closing(cgray.make("llvm-v0", benchmark="crc32", transport="inprocess")) as env:
        env.reset()
        env.multistep(["sroa", "globalopt", "Oz", "reg2mem", "licm"])
        return env.actions, env.commandline(), env.observation["IrInstructionCount"]


def test_what_cgray_writes_is_scored(episode):
    actions, line, count = episode
    forms = [actions, np.array(actions), str(actions), line, [10**6], [1.5], '{"actions"']
    scores = {
        x.id: x for x in evaluate(zip(range(7), ["crc32"] * 7, forms, strict=True), workers=0)
    }
    assert [scores[n].cost for n in range(7)] == [count] * 4 + [None] * 3
    assert "There is no action 1000000" in scores[4].error

    recipe = Recipe(["Oz"], codegen=["no-minsize"])
    forms = enumerate([recipe, recipe.to_json(), json.loads(recipe.to_json())])
    scores = list(evaluate([(n, "crc32", x) for n, x in forms], objective="size", workers=0))
    assert [x.cost for x in scores] == [scores[0].cost] * 3
    assert scores[0].cost not in (None, scores[0].baseline_cost)


@pytest.mark.parametrize("suffix", ["parquet", "csv", "jsonl"])
def test_files_of_actions_and_recipes(command, tmp_path, episode, suffix):
    actions, _, count = episode
    pairs = pd.DataFrame({"id": [1, 2], "benchmark": "crc32", "actions": [actions, []]})
    pairs["recipe"] = [None, Recipe(["Oz"]).to_json()]
    path = tmp_path / f"a.{suffix}"
    if suffix == "jsonl":
        pairs.to_json(path, orient="records", lines=True)
    else:
        getattr(pairs, f"to_{suffix}")(path)
    assert command("evaluate", path, "workers=0").returncode == 0
    scores = pd.read_parquet(tmp_path / "a-scores.parquet")
    assert list(scores.cost) == [count, scores.baseline_cost[1]]


def test_scores_as_csv_stay_text_and_resume(command, tmp_path):
    def run(*keys):
        return command("evaluate", path, "workers=0", f"out={out}", *keys)

    def read():
        allow_long_cells()
        with out.open(newline="") as file:
            return list(csv.DictReader(file))

    path, out = tmp_path / "pairs.jsonl", tmp_path / "scores.csv"
    given = {"=1+1": "-mem2reg -Oz", "'a": "", "007": "Oz", "NA": "Oz", "@é\n,": "x" * 2_000_000}
    rows = [{"id": key, "benchmark": "crc32", "passes": x} for key, x in given.items()]
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    assert "4 ok, 1 invalid" in run().stdout
    first = read()
    assert [row["id"] for row in first] == ["'=1+1", "''a", "007", "NA", "'@é\n,"]
    assert (first[0]["passes"], first[2]["ratio"]) == ("'-mem2reg -Oz", "1.0")
    assert "over the limit of 1,000,000 characters" in first[4]["error"]

    # A mark that scoring again would wipe.
    out.write_bytes(marked := out.read_bytes().replace(b",passed,,", b",passed,mark,"))
    assert run("resume=true").returncode == 0
    assert (out.read_bytes() == marked, marked.count(b",mark,")) == (True, 4)
    assert sorted(x.name for x in tmp_path.iterdir()) == [path.name, out.name]
    assert "objective was instructions" in run("resume=true", "objective=size").stderr
    assert "another copt" in run("resume=true", "copt=-DX").stderr


@pytest.mark.parametrize("name", ["scores.csv", "scores.tsv", "scores.jsonl"])
def test_parquet_under_a_name_for_text_resumes(command, tmp_path, name):
    path, old, out = tmp_path / "pairs.parquet", tmp_path / "old.parquet", tmp_path / name
    pd.DataFrame({"id": [-1], "benchmark": "crc32", "passes": "Oz"}).to_parquet(path)
    assert command("evaluate", path, "workers=0", f"out={old}").returncode == 0
    table = pq.read_table(old)
    pq.write_table(table.set_column(table.column_names.index("error"), "error", [["mark"]]), out)
    for _ in range(2):
        assert command("evaluate", path, "workers=0", f"out={out}", "resume=true").returncode == 0
    if name.endswith("jsonl"):
        scores = pd.read_json(out, lines=True)
    else:
        scores = pd.read_csv(out, sep="," if name.endswith("csv") else "\t")
    assert scores[["id", "ratio", "error"]].values.tolist() == [[-1, 1, "mark"]]
