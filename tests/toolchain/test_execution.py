import os
import select
import signal
import subprocess
import sys

import pytest

from cgray.base.files import digest
from cgray.toolchain import execution
from cgray.toolchain.execution import Execution, execute


def shell(script, timeout=60, **options):
    return execute(f"#!/bin/sh\n{script}\n".encode(), Execution(**options), timeout)


def test_arguments_input_and_files_arrive_unchanged():
    seen = shell(
        'printf %s "$1"; cat - deep/in >out; echo oh >&2; exit 3',
        args=("$HOME; 'a b'",),
        stdin=b"\0",
        inputs={"deep/in": b"\xff"},
        outputs=("out", "absent"),
    )
    assert seen.status == 3
    assert seen.streams == {
        "standard output": digest(b"$HOME; 'a b'"),
        "standard error": digest(b"oh\n"),
        "file out": digest(b"\0\xff"),
        "file absent": "missing",
    }


def test_a_run_leaves_no_file_and_sees_none_of_the_callers_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("CALLERS_OWN", "1")
    assert shell('echo >litter; test -z "$CALLERS_OWN"').status == 0
    assert not list(tmp_path.iterdir())


@pytest.fixture
def fifo(tmp_path):
    """Its path, and a read that gives nothing once every process that opened it has ended."""
    os.mkfifo(tmp_path / "fifo")
    reader = os.open(tmp_path / "fifo", os.O_RDONLY | os.O_NONBLOCK)

    def read():
        assert select.select([reader], [], [], 60)[0]
        return os.read(reader, 1)

    yield tmp_path / "fifo", read
    os.close(reader)


def test_a_run_leaves_no_process(fifo):
    path, read = fifo
    assert shell(f"exec 9>{path}; sleep 100 &").status == 0
    assert read() == b""


def test_a_program_that_hangs_is_stopped():
    seen = shell("sleep 100", timeout=0.1)
    assert (seen.status, seen.ending) == (None, "ran out of time")


def test_a_program_ends_when_its_caller_is_killed(fifo, tmp_path):
    path, read = fifo
    script = f"#!/bin/sh\nsleep 0.5; exec >{path}; echo; sleep 100".encode()
    code = f"from cgray.toolchain.execution import *; execute({script!r}, Execution(), 100)"
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", code], env=environment) as caller:
        assert read() == b"\n"
        caller.kill()
    assert read() == b""


def test_endless_output_is_stopped(monkeypatch):
    monkeypatch.setattr(execution, "OUTPUT_BYTES", 1 << 16)
    seen = shell("exec yes")
    assert (seen.status, seen.finished) == (-signal.SIGXFSZ, False)


@pytest.mark.parametrize("where", ["", ">&2", ">out", ">unlisted"])
def test_output_cut_at_the_limit_agrees_with_nothing(monkeypatch, where):
    monkeypatch.setattr(execution, "OUTPUT_BYTES", 1 << 20)
    seen = shell(f"trap '' XFSZ; head -c 2000000 /dev/zero {where}; exit 0", outputs=("out",))
    assert (seen.status, seen.finished) == (0, False)
    assert seen.ending == "could not write all of its output, as that reached the limit of 1 MiB"
    assert seen.differences(seen) == {"output"}


def test_a_deep_and_locked_nest_of_folders_is_removed(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    nest = "import os\nfor _ in range(1500): os.mkdir('deep'); os.chdir('deep')\nos.chmod('..', 0)"
    seen = shell(f'{sys.executable} -c "{nest}"; echo done')
    assert (seen.status, seen.streams["standard output"]) == (0, digest(b"done\n"))
    assert not list(tmp_path.iterdir())
