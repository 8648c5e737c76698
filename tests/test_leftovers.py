"""No process outlives the run or the check that started it."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from cgray.base import bounded
from cgray.base.isolation import Child, ChildDied, _apply
from cgray.toolchain.execution import Execution, execute


@pytest.fixture
def escape(tmp_path):
    """A command that leaves a daemon with a child of its own, and whether both have gone."""
    pids = tmp_path / "pids"
    daemon = f"setsid sleep 100 & echo $$ $! >{pids}.new; mv {pids}.new {pids}; wait"
    command = (
        f"(env -i setsid sh -c '{daemon}' </dev/null >/dev/null 2>&1 &); "
        f"until [ -e {pids} ]; do sleep 0.01; done"
    )

    def running():
        return [Path("/proc", pid).exists() for pid in pids.read_text().split()]

    return command, running


@pytest.mark.parametrize(("after", "timeout", "status"), [("", 60, 0), ("sleep 100", 2, None)])
def test_a_checked_program(escape, after, timeout, status):
    command, running = escape
    program = f"#!/bin/sh\n{command}\n{after}".encode()
    # In a worker's child, which lives on to run other programs.
    with contextlib.closing(Child(object)) as child:
        fork = child.fork()
        seen = child.call(_apply, execute, (program, Execution(), timeout), timeout=60)
        assert (seen.status, running()) == (status, [False, False])
        assert fork.call(_apply, os.getpid, (), timeout=60) == fork.pid
        fork.close()


def test_a_command_that_finishes(escape):
    command, running = escape
    with contextlib.closing(Child(object)) as child:
        assert child.call(_apply, os.system, (command,), timeout=60) == 0
        assert running() == [True, True]
    assert running() == [False, False]


def test_a_command_that_runs_out_of_time(escape):
    command, running = escape
    child = Child(object)
    child.call(_apply, os.system, (command,), timeout=60)
    with pytest.raises(ChildDied, match="did not finish"):
        child.call(_apply, os.system, ("sleep 100",), timeout=0.1)
    assert running() == [False, False]


def test_a_caller_that_is_killed(escape, tmp_path, wait_until):
    command, running = escape
    script = f"#!/bin/sh\n{command}; sleep 100".encode()
    code = f"from cgray.toolchain.execution import *; execute({script!r}, Execution(), 100)"
    (folder := tmp_path / "tmp").mkdir()
    environment = {**os.environ, "TMPDIR": str(folder)}
    with subprocess.Popen([sys.executable, "-c", code], env=environment) as caller:
        wait_until((tmp_path / "pids").exists)
        caller.kill()
    assert wait_until(lambda: running() == [False, False] and not list(folder.iterdir()), 60)


def test_a_command_that_runs_too_long_is_ended_with_its_children(tmp_path, wait_until):
    with pytest.raises(bounded.OverLimit):
        bounded.run(["sh", "-c", "sleep 600 & echo $! > child; wait"], timeout=1, cwd=tmp_path)
    status = Path("/proc", (tmp_path / "child").read_text().strip(), "status")
    wait_until(lambda: not status.exists() or "zombie" in status.read_text(), seconds=10)
