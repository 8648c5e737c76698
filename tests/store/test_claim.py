"""The lease and the uploads, on a store that is a local folder behind pyarrow's interface."""

import json
import os
import threading
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pyarrow.fs import LocalFileSystem

from cgray.base.errors import UsageError
from cgray.base.files import remove, write_whole
from cgray.base.places import StoreError, StorePath, place, without_credentials
from search.store import lease, uploads
from search.store.claim import claim
from search.store.lease import Lease, ReplacedError
from search.store.processes import Process

pytestmark = pytest.mark.timeout(60)


class Store:
    """It fails while `is_down`, and calls `after` once each file has arrived or gone."""

    type_name = "test"

    def __init__(self):
        self.is_down, self.after = False, lambda: None

    def __getattr__(self, name):
        def call(*args):
            if self.is_down:
                raise OSError("The store is down")
            found = getattr(LocalFileSystem(), name)(*args)
            if name in ("move", "delete_file"):
                self.after()
            return found

        return call


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.setenv("CGRAY_CACHE", str(tmp_path / "cache"))
    for name in ("_RENEW_SECONDS", "_LOOK_SECONDS"):
        monkeypatch.setattr(lease, name, 0.01)
    monkeypatch.setattr(uploads, "_RETRY_SECONDS", 0.01)
    return StorePath("test://run", "", str(tmp_path / "store"), Store())


def other_writer(out, process, age=0):
    (path := Path(out.key, ".writers/other")).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(process))
    os.utime(path, (time.time() - age,) * 2)
    return path


def test_a_live_writer_is_refused_by_name_and_is_not_disturbed(out):
    with Lease(out) as first:
        with pytest.raises(UsageError, match=f"writing to test://run: process {os.getpid()} on"):
            Lease(out).__enter__()
        first.require()
    with Lease(out) as second:
        second.require()


def test_of_writers_that_start_together_at_most_one_is_let_in(out):
    held, start = [], threading.Barrier(6)

    def contend():
        start.wait()
        try:
            held.append(Lease(out).__enter__())
        except UsageError:
            held.append(None)

    threads = [threading.Thread(target=contend) for _ in range(6)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert held.count(None) >= 5
    for winner in filter(None, held):
        winner.__exit__()


def test_a_silent_writer_is_replaced_only_once_its_claim_expires(out):
    file = other_writer(out, Process("elsewhere", 1, "another"), lease._EXPIRY_SECONDS - 0.5)
    expiry = file.stat().st_mtime + lease._EXPIRY_SECONDS
    with Lease(out):
        assert (time.time() > expiry, file.exists()) == (True, False)


def test_a_writer_that_died_on_this_machine_is_replaced_at_once(out, monkeypatch):
    monkeypatch.setattr(lease, "_EXPIRY_SECONDS", 10**6)
    file = other_writer(out, Process.current()._replace(pid=2**22 + 1))
    with Lease(out):
        assert not file.exists()


@pytest.mark.parametrize("is_deleted", [True, False])
def test_a_writer_that_was_cut_off_writes_nothing_once_another_has_come(
    out, monkeypatch, is_deleted, wait_until
):
    monkeypatch.setattr(lease, "_VALID_SECONDS", 0.2)
    with pytest.raises(ReplacedError), claim(out) as folder:
        out.store.is_down = True
        time.sleep(0.3)
        write_whole(folder / "late.json", b"")
        for own in Path(out.key, ".writers").iterdir() if is_deleted else ():
            own.unlink()
        other_writer(out, Process("elsewhere", 1, "another"))
        out.store.is_down = False
    assert not Path(out.key, "late.json").exists()


def test_an_outage_is_waited_out_and_a_long_one_stops_the_next_write(out, monkeypatch, capsys):
    with claim(out) as folder:
        out.store.is_down = True
        write_whole(folder / "run.json", b"first")
        threading.Timer(0.2, setattr, (out.store, "is_down", False)).start()
    assert "The store is down. Trying again" in capsys.readouterr().err
    monkeypatch.setattr(uploads, "_OUTAGE_SECONDS", 0.1)
    monkeypatch.setattr(uploads, "_MOST_WAITING", 3)
    with pytest.raises(StoreError, match="resume=true"), claim(out) as folder:
        assert (folder / "run.json").read_bytes() == b"first"
        out.store.is_down = True
        for _ in range(10):  # So few may wait that these can't all be written.
            write_whole(folder / "run.json", b"second")
        raise AssertionError
    assert Path(out.key, "run.json").read_bytes() == b"first"


NAMES = st.sampled_from(["a.json", "evaluations/b", ".pending/c"])


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(NAMES, st.booleans()), max_size=8))
def test_the_store_goes_through_the_same_states_as_the_folder(out, contents, monkeypatch, changes):
    monkeypatch.setattr(lease, "_RENEW_SECONDS", 10)

    def state(folder):
        return {name: x for name, x in contents(folder).items() if ".writers" not in name}

    def note(states, folder):
        states += [x for x in [state(folder)] if [x] != states[-1:]]

    (out / "run.json").write_bytes(b"")
    local, stored = [], []
    with claim(out) as folder:
        note(local, folder), note(stored, Path(out.key))
        out.store.after = lambda: note(stored, Path(out.key))
        for number, (name, is_removed) in enumerate(changes):
            remove(folder / name) if is_removed else write_whole(folder / name, b"%d" % number)
            note(local, folder)
    assert stored == local


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("s3://key:a/b+c@bucket/run", "s3://bucket/run"),
        ("s3://k:p@b/r?region=x&session_token=y", "s3://b/r?region=x"),
        ("abfs://box@account.example/run?sig=secret&sv=1", "abfs://box@account.example/run"),
        ("s3://key:123/secret@bucket/run", "s3://bucket/run"),
        ("s3://key:secret@bucket/run@2", "s3://bucket/run@2"),
        ("hdfs://host:8020/a@b", "hdfs://host:8020/a@b"),
        ("runs/a:b@c?d=e", "runs/a:b@c?d=e"),
    ],
)
def test_credentials_are_left_out_of_a_uri(text, shown):
    assert without_credentials(text) == shown


def test_a_uri_is_never_taken_for_a_local_folder():
    assert place("file:///data/a%20run") == Path("/data/a run")
    with pytest.raises(UsageError, match="two slashes"):
        place(Path("s3://bucket/run"))
    with pytest.raises(UsageError, match="Could not open nowhere://run"):
        place("nowhere://run")
    with pytest.raises(UsageError, match="# would end it"):
        place("nowhere://run#1")


def test_a_mistyped_command_shows_no_secret(command):
    done = command("sweep", "s3://someone:secret@bucket/run")
    assert ("s3://bucket/run" in done.stderr, "secret" in done.stderr) == (True, False)


def test_a_store_that_hangs_does_not_hold_up_an_interruption(out, monkeypatch):
    monkeypatch.setattr(uploads, "_PARTING_SECONDS", 0.1)
    monkeypatch.setattr(lease, "_LEAVING_SECONDS", 0.1)
    hanging = threading.Event()
    with pytest.raises(KeyboardInterrupt), claim(out) as folder:
        out.store.after = hanging.wait
        write_whole(folder / "run.json", b"")
        raise KeyboardInterrupt
    hanging.set()
