import multiprocessing
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from cgray.base.isolation import Child, ChildDied, _apply, isolated

SECONDS = 60


@pytest.fixture
def child():
    child = Child(object)
    yield child
    child.close()


def run(child, function, *args, timeout=SECONDS):
    return child.call(_apply, function, args, timeout=timeout)


def wait_until_gone(pid):
    deadline = time.monotonic() + SECONDS
    while time.monotonic() < deadline:
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.02)
    return False


def test_values_and_exceptions_come_back(child):
    assert run(child, os.getpid) == child.pid != os.getpid()
    assert run(child, bytes, 5 << 20) == bytes(5 << 20)
    with pytest.raises(ValueError, match="invalid literal"):
        run(child, int, "x")
    assert child.alive
    assert child.resident_bytes() > 1 << 20


def test_a_generator_streams(child):
    items = child.stream(_apply, eval, ("(x * x for x in range(4))",), timeout=SECONDS)
    assert list(items) == [0, 1, 4, 9]


@pytest.mark.parametrize("forked", [False, True])
def test_a_crash_names_its_signal_and_last_words(child, forked):
    victim = child.fork() if forked else child
    run(victim, os.write, 2, b"from an earlier call\n")
    with pytest.raises(ChildDied, match=r"SIGABRT.*last words$") as caught:
        run(victim, exec, "import os; os.write(2, b'last words'); os.abort()")
    assert caught.value.cause == "crash"
    assert not victim.alive
    with pytest.raises(ChildDied, match="already ended"):
        run(victim, os.getpid)


@pytest.mark.parametrize("forked", [False, True])
def test_a_hang_is_ended(child, forked):
    victim = child.fork() if forked else child
    with pytest.raises(ChildDied) as caught:
        run(victim, signal.pause, timeout=0.1)
    assert caught.value.cause == "timeout"
    assert wait_until_gone(victim.pid)


def test_the_memory_limit_holds_in_a_fork():
    child = Child(object, memory=100 << 20)
    with pytest.raises(ChildDied) as caught:
        run(child.fork(), exec, "import signal; kept = b'x' * (150 << 20); signal.pause()")
    assert caught.value.cause == "oom"
    child.close()


def test_a_kill_from_outside_is_not_called_a_crash(child):
    os.kill(child.pid, signal.SIGKILL)
    with pytest.raises(ChildDied) as caught:
        child.fork()
    assert caught.value.cause == "killed"


def test_a_fork_copies_the_state_and_outlives_its_original():
    original = Child(list, [1])
    fork = original.fork()
    original.call(list.append, 2, timeout=SECONDS)
    assert original.call(list.copy, timeout=SECONDS) == [1, 2]
    original.close()
    second = fork.fork()
    fork.close()
    assert second.call(list.copy, timeout=SECONDS) == [1]
    second.close()
    assert all(wait_until_gone(each.pid) for each in (original, fork, second))


def test_a_fork_has_its_own_scratch_folder_and_sees_exit_statuses(child):
    import tempfile

    first = run(child, tempfile.gettempdir)
    fork = child.fork()
    child.close()
    second = run(fork, tempfile.gettempdir)
    assert Path(second).is_dir() and not Path(first).exists()
    assert run(fork, subprocess.call, ["false"]) == 1
    fork.close()
    assert not Path(second).exists()


def test_forks_leave_no_descriptors_or_zombies(child):
    ours, theirs = psutil.Process(), psutil.Process(child.pid)
    before = ours.num_fds(), theirs.num_fds()
    for _ in range(30):
        child.fork().close()
    assert ours.num_fds() <= before[0] and theirs.num_fds() == before[1]
    assert len(theirs.children()) < 10


def test_busy_children_end_when_their_caller_is_killed(tmp_path):
    script = """
import os, signal
from cgray.base.isolation import Child, _apply
BUSY = "(x and __import__('signal').pause() for x in (0, 1))"
child = Child(object)
fork = child.fork()
for each in (child, fork):
    next(each.stream(_apply, eval, (BUSY,), timeout=60))
print(child.pid, fork.pid, flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, env=environment)
    pids = [int(word) for word in done.stdout.split()]
    assert len(pids) == 2 and all(map(wait_until_gone, pids))


def test_idle_children_tidy_up_after_a_caller_that_did_not(tmp_path):
    script = """
import os, time
from cgray.base.isolation import Child
child = Child(list)
fork = child.fork()
print(child.pid, fork.pid, flush=True)
import psutil
while any(psutil.Process(x.pid).status() != "sleeping" for x in (child, fork)):
    time.sleep(0.02)
os._exit(0)
"""
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, env=environment)
    pids = [int(word) for word in done.stdout.split()]
    assert len(pids) == 2 and all(map(wait_until_gone, pids))
    assert not list(tmp_path.iterdir())


def test_a_daemonic_worker_gets_its_own_child_and_leaves_ours():
    ours = isolated(os.getpid, timeout=SECONDS)
    context = multiprocessing.get_context("fork")
    queue = context.SimpleQueue()
    worker = context.Process(
        target=lambda: queue.put(isolated(os.getpid, timeout=SECONDS)), daemon=True
    )
    worker.start()
    worker.join()
    assert worker.exitcode == 0
    assert queue.get() != ours == isolated(os.getpid, timeout=SECONDS)
