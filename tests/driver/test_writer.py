"""Writing a run folder, with made-up rows."""

import shutil
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cgray.base.errors import UsageError
from search import Evaluation, Recipe
from search.store import schema, writer
from search.store.claim import lock
from search.store.folder import RunFolder
from search.store.log import LogEntry, Outbox, SearchKey, entries
from search.store.writer import Ledger, RunWriter

MANIFEST = {"format": schema.FORMAT_VERSION, "config": {}, "versions": {"llvm": "0"}}
COLUMNS = pa.schema({"name": pa.string(), "value": pa.int64()})
LOG = [
    LogEntry(Evaluation(Recipe(["Oz"]), "ok", 9.0, state="a", metrics={"size": 9.0}), True, 0.0),
    LogEntry(Evaluation(Recipe(["gvn"]), "crash", error="it crashed"), False, 0.5),
    LogEntry(Evaluation(Recipe(itemised=True), "ok", 8.0, "", "b", {"f": 8}), False, 1.0),
]


@pytest.fixture(autouse=True)
def without_syncing(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)


@pytest.fixture
def merging_rarely(monkeypatch):
    """After one merge, only `merge` and `close` bring another."""
    monkeypatch.setattr(writer, "_MERGING_SHARE", 1e-12)


def key(name):
    return SearchKey(name, "toy", "", 0)


def add_search(run, name):
    outbox = Outbox()
    for index, entry in enumerate(LOG):
        outbox.add(key(name), index, entry)
    run.results.add(key(name)._asdict() | {"evaluations": len(LOG)})
    run.evaluations.add(outbox.take())
    run.benchmarks.add({"benchmark": name})


def names(table):
    return sorted(table["benchmark"].to_pylist())


def open_ledger(folder, columns=COLUMNS):
    return Ledger(folder / "table.parquet", columns, ["name"], folder / "parts")


def test_a_new_folder_opens_and_a_log_reads_back_as_it_was_written(tmp_path):
    run = RunWriter(tmp_path, MANIFEST)
    assert (RunFolder(tmp_path).manifest, len(RunFolder(tmp_path).results)) == (MANIFEST, 0)
    for name in "ab":
        add_search(run, name)
    run.close()
    again = RunWriter(tmp_path, MANIFEST)
    assert [list(entries(again.evaluations.log(key(x)))) for x in "abc"] == [LOG, LOG, []]
    assert (names(RunFolder(tmp_path).results), again.notes) == (["a", "b"], [])


def test_a_shard_is_never_rewritten(tmp_path):
    shards = {}
    for name in "abc":
        add_search(run := RunWriter(tmp_path, MANIFEST), name)
        run.close()
        before, shards = shards, {x: x.stat().st_ino for x in RunFolder(tmp_path).shards}
        assert before.items() < shards.items()


def test_a_kill_at_any_step_leaves_a_run_that_opens_and_resumes(
    tmp_path, monkeypatch, merging_rarely
):
    """A copy of the folder before each rename or deletion is what a kill would have left."""
    folder, flushed, kills = tmp_path / "run", [], []
    run = RunWriter(folder, MANIFEST)

    def copying(step):
        def copy_first(*args, **more):
            kills.append((shutil.copytree(folder, tmp_path / str(len(kills))), set(flushed)))
            return step(*args, **more)

        return copy_first

    with monkeypatch.context() as patch:
        for step in ("replace", "unlink"):
            patch.setattr(Path, step, copying(getattr(Path, step)))
        for name in "ab":
            add_search(run, name)
            run.flush()
            flushed.append(name)
        run.close()

    seen = set()
    for left, saved in kills:
        opened, resumed = RunFolder(left), RunWriter(left, MANIFEST)
        results, benchmarks = names(RunFolder(left).results), names(RunFolder(left).benchmarks)
        assert saved | set(names(opened.results)) <= set(results) <= set(benchmarks)
        assert results == sorted(set(results))
        assert all(list(entries(resumed.evaluations.log(key(x)))) == LOG for x in results)
        assert [*resumed.notes, *left.rglob("*.partial"), *left.glob(".pending/*")] == []
        seen.add("".join(results))
    assert seen == {"", "a", "ab"}


def test_rows_are_saved_at_once_and_merged_later(tmp_path, merging_rarely):
    ledger = open_ledger(tmp_path)
    for name in "abc":
        ledger.add({"name": name})
        ledger.flush()
    assert ledger.read() == [{"name": "a"}]
    assert open_ledger(tmp_path).read() == [{"name": name} for name in "abc"]


STEPS = st.lists(st.sampled_from([*"abc", "flush", "merge", "kill"]), max_size=20)


@settings(max_examples=60)
@given(STEPS)
def test_a_ledger_has_the_last_flushed_row_of_each_key(steps):
    with tempfile.TemporaryDirectory() as name:
        ledger, saved, added = open_ledger(folder := Path(name)), {}, {}
        for value, step in enumerate([*steps, "flush"]):
            if step == "flush":
                ledger.flush()
                saved, added = saved | added, {}
            elif step == "merge":
                ledger.merge()
            elif step == "kill":
                ledger, added = open_ledger(folder), {}
            else:
                ledger.add({"name": step, "value": value})
                added[step] = value
        rows = open_ledger(folder).read("value")
    assert sorted((row["name"], row["value"]) for row in rows) == sorted(saved.items())


def test_a_table_from_before_a_column_was_added_gains_it(tmp_path, merging_rarely):
    old = open_ledger(tmp_path, COLUMNS.remove(1))
    for name in "ab":
        old.add({"name": name})
        old.flush()
    assert open_ledger(tmp_path).read("value") == [{"name": x, "value": None} for x in "ab"]


def test_a_damaged_table_is_set_aside_and_the_rest_is_kept(tmp_path):
    add_search(run := RunWriter(tmp_path, MANIFEST), "a")
    run.close()
    (tmp_path / schema.RESULTS).write_bytes(b"cut short")
    again = RunWriter(tmp_path, MANIFEST)
    assert [f"{schema.RESULTS} is damaged" in note for note in again.notes] == [True]
    assert [x.read_bytes() for x in (tmp_path / schema.DAMAGED).iterdir()] == [b"cut short"]
    assert (again.results.read(), again.benchmarks.read()) == ([], [{"benchmark": "a"}])
    assert again.evaluations.is_whole(key("a"), len(LOG))


def test_errors_are_saved_until_the_run_is_resumed(tmp_path):
    run = RunWriter(tmp_path, MANIFEST)
    for name in "ab":
        run.errors.append(key(name)._asdict() | {"error": "it failed"})
        run.flush()
    assert names(pq.read_table(tmp_path / schema.ERRORS)) == ["a", "b"]
    RunWriter(tmp_path, MANIFEST)
    assert len(RunFolder(tmp_path).errors) == 0


def test_a_folder_has_one_writer_at_a_time(tmp_path):
    for _ in range(2):
        with lock(tmp_path / "run"), pytest.raises(UsageError, match="Another process"):
            lock(tmp_path / "run").__enter__()
