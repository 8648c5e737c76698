"""Every command on a run in S3, which moto serves. test_s3.py runs these, without a network."""

import json
import logging
import os
import random
import signal
import socket
import subprocess
import sys
import time
import uuid

import pandas as pd
import pytest

from cgray.base.places import StoreError, StorePath, files_in, place
from search.results import leaderboard, load
from search.store import lease, uploads
from search.store.claim import claim
from search.store.status import read
from search.sweep import sweep

assert [name for _, name in socket.if_nameindex()] == ["lo"], "Run test_s3.py instead."

PORT, SECRET = 5999, "s3cr3t/va+lue"
KEYS = ["algorithms=random,greedy", "benchmark=a.c", "budget.evaluations=25", "workers=0"]
# Each driver is forked from this process, which saves its imports. It reads their keys as JSON.
DRIVERS = """
import json, os, sys
from search.cli import config, main, summary
from search.driver import reporter, runner, scheduler
from search.store import lease, processes, uploads
import search.tune.project
scheduler._COLLECT_SECONDS = reporter._TICK_SECONDS = reporter._FLUSH_SECONDS = 0.1
lease._RENEW_SECONDS, lease._VALID_SECONDS, lease._EXPIRY_SECONDS = 0.3, 1.8, 2.0
lease._LOOK_SECONDS = uploads._RETRY_SECONDS = 0.2
for line in sys.stdin:
    words, folder, is_elsewhere = json.loads(line)
    if not (pid := os.fork()):
        os.chdir(folder)
        search.store.claim.cache_folder = lambda: __import__("pathlib").Path(folder)
        if is_elsewhere:
            processes.Process.is_alive = None
        os.dup2(os.open("output", os.O_WRONLY | os.O_CREAT), 1)
        os.dup2(1, 2)
        os._exit(main.main(words))
    print(pid, flush=True)
    print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
"""


class Server:
    """What it holds outlasts `stop`."""

    _server = None

    def start(self):
        from moto.server import ThreadedMotoServer

        if self._server:
            return
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._server = ThreadedMotoServer("127.0.0.1", PORT, verbose=False)
        self._server.start()

    def stop(self):
        self._server.stop()
        self._server._server.server_close()
        self._server = None


@pytest.fixture(scope="module", autouse=True)
def server():
    import boto3

    os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{PORT}"
    os.environ.update(AWS_ACCESS_KEY_ID="someone", AWS_SECRET_ACCESS_KEY=SECRET)
    os.environ.update(AWS_DEFAULT_REGION="us-east-1", AWS_EC2_METADATA_DISABLED="true")
    (made := Server()).start()
    boto3.client("s3").create_bucket(Bucket="bucket")
    yield made
    made.stop()


@pytest.fixture
def uri(project):
    return f"s3://bucket/{uuid.uuid4().hex}"


def fetched(uri, folder):
    for name in files_in(run := place(uri)):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes((run / name).read_bytes())
    return folder


def succeeds(done):
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_twenty_kills_and_an_outage_change_nothing(
    uri, server, command, project, assert_same_run, wait_until, monkeypatch
):
    keys = ["sweep", *KEYS[:2], "budget.evaluations=400", "workers=0", "resume=true"]
    monkeypatch.setenv("TMPDIR", str(project))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    rng, run = random.Random(0), place(uri)
    with subprocess.Popen([sys.executable, "-c", DRIVERS], **pipes) as drivers:

        def start(number):
            (folder := project / f"machine{number}").mkdir()
            (folder / "a.c").write_bytes((project / "a.c").read_bytes())
            job = [[*keys, f"out={uri}"], str(folder), number % 5 == 0]
            print(json.dumps(job), file=drivers.stdin, flush=True)
            return int(drivers.stdout.readline())

        def logged():
            return read(run).evaluations if (run / "status.json").exists() else 0

        for number in range(20):
            before, pid = logged(), start(number)
            if number % 3:  # The others are killed as they start.
                wait_until(lambda: logged() > before, 60)  # noqa: B023
            time.sleep(rng.uniform(0, 0.1 if number % 3 else 1))
            os.kill(pid, signal.SIGKILL)
            assert int(drivers.stdout.readline()) == -signal.SIGKILL
            for name in (x for x in files_in(run) if x.endswith(".parquet")):
                assert (run / name).read_bytes().endswith(b"PAR1")
        before, _ = logged(), start(20)
        wait_until(lambda: logged() > before, 60)
        server.stop()
        wait_until(lambda: "Trying again" in (project / "machine20/output").read_text(), 60)
        time.sleep(2)  # The claim lapses, and is renewed.
        server.start()
        assert int(drivers.stdout.readline()) == 0, (project / "machine20/output").read_text()
    succeeds(command(*keys, "out=local"))
    assert_same_run(fetched(uri, project / "copy"), project / "local")
    assert "2 passed" in succeeds(command("validate", uri))


def test_every_command_takes_a_uri_and_none_shows_or_stores_a_secret(
    uri, command, project, assert_same_run, contents
):
    given = uri.replace("//", "//someone:s3cr3t%2Fva%2Blue@") + "?region=us-east-1"
    (project / "pairs.csv").write_text("id,benchmark,passes\n1,a.c,mem2reg\n")
    beside = given.replace("?", "-{}?").format
    lines = [
        ["sweep", *KEYS, f"out={given}"],
        ["sweep", "resume=true", "workers=0", "seeds=2", f"out={given}"],
        ["sweep", "--cfg", "job", f"out={given}"],
        ["sweep", "-m", *KEYS[1:], "algorithms=random", "seed=1,2", f"out={beside('m')}"],
        ["status", given],
        ["status", beside("m")],
        ["status", given, "--watch"],
        ["report", given],
        ["validate", given],
        ["export", given, "-o", "recipes.json"],
        ["export", given, "--flags"],
        ["merge", given, "-o", beside("merged")],
        ["merge", beside("merged"), "-o", "fetched"],
        ["collect", f"policy={given}", "workers=0", f"out={beside('steps')}"],
        ["collect", f"policy={given}", "workers=0", f"out={beside('steps')}", "resume=true"],
        ["evaluate", "pairs.csv", "label=mine", "workers=0", f"out={beside('given')}"],
    ]
    for line in lines:
        done = command(*line)
        assert "s3cr3t" not in succeeds(done) + done.stderr
    succeeds(command("sweep", *KEYS, "seeds=2", "out=local"))
    assert_same_run(project / "fetched", project / "local")
    assert leaderboard(load(uri)).equals(leaderboard(load("local")))
    stored = contents(fetched("s3://bucket", project / "bucket") / ".")
    own = {name.removeprefix(uri.rpartition("/")[2]): x for name, x in stored.items()}
    assert {"/report.html", "-m/1/run.json", "-given/pairs.parquet"} <= own.keys()
    assert not [x for x in own if "s3cr3t" in str(own[x]) or ".writers" in x or ".pending" in x]
    assert len(pd.read_parquet(fetched(f"{uri}-steps", project / "steps") / "transitions"))


def test_a_project_is_checked_in_the_working_copy_and_its_logs_are_kept(uri, command, project):
    check = "check=cgray-cc -Os -c a.c && echo built"
    printed = succeeds(command("tune", "a.c", check, *KEYS[2:], f"out={uri}"))
    assert f"cgray export {uri} -o" in printed
    run = place(uri)
    logs = [x for x in files_in(run) if x.startswith("check/")]
    assert logs
    assert all(b"built" in (run / name).read_bytes() for name in logs)


def test_a_long_outage_ends_the_run_so_that_it_resumes(uri, server, project, monkeypatch):
    monkeypatch.setattr(uploads, "_OUTAGE_SECONDS", 1.0)
    monkeypatch.setattr(uploads, "_PARTING_SECONDS", 1.0)
    keys = {"seconds": 60, "workers": 0, "out": uri, "resume": True}
    write, is_first = StorePath.write_bytes, iter([True])

    def write_and_interrupt(path, data):
        write(path, data)
        if path.name == "status.json" and next(is_first, False):
            server.stop()

    monkeypatch.setattr(StorePath, "write_bytes", write_and_interrupt)
    try:
        with pytest.raises(StoreError, match=r"Could not write s3://bucket/.* resume=true"):
            sweep("a.c", "random", **keys)
    finally:
        server.start()
    assert load(uri).results.empty
    monkeypatch.setattr(lease, "_EXPIRY_SECONDS", 2.0)
    with claim(place(uri)) as folder:
        assert (folder / "run.json").exists()


def test_a_second_writer_is_refused_from_any_machine(uri, cgray, project):
    with claim(place(uri)):
        for cache in ({}, {"CGRAY_CACHE": str(project / "cache")}):
            line = [*cgray, "merge", "empty", "-o", uri]
            sweep("a.c", "random", evaluations=1, workers=0, out="empty", resume=True)
            done = subprocess.run(line, env=os.environ | cache, capture_output=True, text=True)
            assert done.returncode == 2
            assert done.stderr.startswith(f"cgray: Another process is writing to {uri}")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (["status", "s3://bucket/none"], "There is no run at s3://bucket/none"),
        (["sweep", *KEYS, "out=s3://absent/run"], "Could not write s3://absent/run/"),
        (["report", "s3://a:s3cr3t/x@bucket/run"], "percent-encode"),
    ],
)
def test_a_wrong_uri_is_explained(line, message, command, project):
    done = command(*line)
    assert (done.returncode, message in done.stderr, "s3cr3t" in done.stderr) == (2, True, False)
