import contextlib
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from search.sweep import sweep

LONG = ["sweep", "algorithms=random,evolutionary", "benchmark=crc32", "budget.evaluations=450"]
MINE = """
from dataclasses import dataclass
from search import Algorithm, Recipe
from mypackage.choices import FIRST
from beside import LAST

@dataclass(kw_only=True)
class Mine(Algorithm):
    count: int = 1

    def ask(self):
        return Recipe((FIRST, *self.rng.choices(self.problem.passes, k=self.count), LAST))
"""


@pytest.fixture
def scratch(monkeypatch):
    """A temporary folder that only this test's processes use, short enough for Ray's sockets."""
    with tempfile.TemporaryDirectory(prefix="t", dir="/tmp") as folder:
        monkeypatch.setenv("TMPDIR", folder)
        yield Path(folder)


def processes_of(scratch):
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("TMPDIR", "").startswith(str(scratch)):
                found.append(process)
    return [process for process in found if process != psutil.Process()]


def actors(scratch, kind):
    found = []
    for process in processes_of(scratch):
        with contextlib.suppress(psutil.Error):
            if " ".join(process.cmdline()).startswith(f"ray::{kind}"):
                found.append(process)
    return found


def test_workers_do_not_change_the_outcome(tmp_path, assert_same_run):
    options = {"benchmark": "crc32", "objective": "size", "evaluations": 60, "seed": 3}
    folders = [sweep(workers=count, out=tmp_path / str(count), **options) for count in (0, 1, 2)]
    assert_same_run(folders[1], folders[0])
    assert_same_run(folders[2], folders[0])


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_run_stays_on_loopback_and_leaves_nothing(tmp_path, scratch):
    trace = ["strace", "-f", "-qq", "--seccomp-bpf", "-e", "trace=bind,connect,sendto,sendmsg"]
    # Should this ever fail, a namespace with no route out keeps the attempt at home.
    offline = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*offline, "true"]).returncode:
        pytest.skip("needs a network namespace")
    search = [sys.executable, "-m", "search.greedy", "benchmark=crc32", "budget.evaluations=20"]
    done = subprocess.run(
        [*offline, *trace, "-s0", "-o", "calls", *search],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "check    passed" in done.stdout
    calls = (tmp_path / "calls").read_text()
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]*)"', calls))
    assert addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert (processes_of(scratch), list(scratch.iterdir())) == ([], [])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["calls", "runs"]


def test_signals_and_lost_actors_lose_nothing(
    cgray, tmp_path, scratch, wait_until, rows_logged, assert_same_run
):
    out = tmp_path / "run"
    keys = [*LONG, "seeds=2", f"out={out}", "resume=true", "cluster.workers_per_coordinator=1"]

    def start():
        before = rows_logged(out)
        # A background job ignores Ctrl-C, and its children inherit that.
        line = ["env", "--default-signal=INT", *cgray, *keys, "workers=2"]
        driver = subprocess.Popen(line, stderr=subprocess.PIPE, text=True)
        wait_until(lambda: rows_logged(out) > before)
        return driver

    driver = start()
    driver.send_signal(signal.SIGINT)
    errors = driver.communicate()[1]
    assert (driver.returncode, "Traceback" in errors) == (130, False), errors
    assert f"Continue with: cgray sweep resume=true out={out}" in errors
    assert (processes_of(scratch), list(scratch.iterdir())) == ([], [])

    driver = start()
    driver.kill()
    driver.communicate()
    wait_until(lambda: not processes_of(scratch), seconds=30)
    assert not list(scratch.iterdir())

    driver = start()
    for kind in ("Worker", "Coordinator"):
        actors(scratch, kind)[0].kill()
    errors = driver.communicate()[1]
    assert driver.returncode == 0, errors

    subprocess.run([*cgray, *LONG, "seeds=2", f"out={tmp_path}/calm", "workers=0"], check=True)
    assert_same_run(out, tmp_path / "calm")


def test_a_wrong_address_is_refused(cgray, tmp_path):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        wrong = {f"127.0.0.1:{unheard.getsockname()[1]}": "Connection refused", "6379": "HOST:PORT"}
        for address, message in wrong.items():
            line = [*cgray, "search", "random", f"cluster.address={address}"]
            done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
            assert done.returncode == 2
            assert message in done.stderr


def test_sigterm_saves_the_log(cgray, tmp_path, scratch, wait_until, rows_logged):
    line = [*cgray, "search", "random", "budget.seconds=600", "workers=0", f"out={tmp_path}"]
    with subprocess.Popen(line) as driver:
        wait_until(lambda: rows_logged(tmp_path))
        driver.terminate()
    assert driver.returncode == 143
    assert (processes_of(scratch), list(scratch.iterdir())) == ([], [])


def test_a_users_algorithm_runs_beside_their_own_search_py(cgray, tmp_path, tables):
    (tmp_path / "mypackage").mkdir()
    (tmp_path / "mypackage/__init__.py").write_text(MINE)
    (tmp_path / "mypackage/choices.py").write_text("FIRST = 'sroa'")
    (tmp_path / "beside.py").write_text("LAST = 'Oz'")
    (tmp_path / "search.py").write_text("raise SystemExit('the wrong search')")
    keys = ["algorithms=mypackage:Mine", "algorithm.count=1,3", "budget.evaluations=4"]
    subprocess.run([*cgray, "sweep", *keys, "workers=1", "out=run"], cwd=tmp_path, check=True)
    log, results = tables(tmp_path / "run")
    assert list(results.variant) == ["count=1", "count=3"]
    assert list(log.actions.map(len)) == [1, 3, 3, 3, 1, 5, 5, 5]
