import fcntl
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cgray
from cgray.toolchain import machine_lock

LEVELS = ("O0", "O3", "Oz")
SIZES = {f"{kind}TextSize{end}" for kind in ("", "Object") for end in ("Bytes", *LEVELS)}


def test_all_are_declared_with_their_flags_and_defaults(env):
    specs = env.observation.spaces
    assert len(specs) == 34
    varying = {name for name, spec in specs.items() if not spec.deterministic}
    assert varying == {"BitcodeFile", "Runtime", "Buildtime"}
    local = {name for name, spec in specs.items() if spec.platform_dependent}
    assert local == SIZES | {"CpuInfo", "Runtime", "Buildtime", "IsBuildable", "IsRunnable"}
    assert all(spec.default_value in spec.space for spec in specs.values())
    assert all(spec.space.sample() in spec.space for spec in specs.values())


@pytest.mark.parametrize("level", LEVELS)
def test_a_baseline_is_the_cost_after_its_pipeline(env, level):
    env.reset(benchmark="crc32")
    env.multistep([] if level == "O0" else [level])
    now = env.multistep([], ["IrInstructionCount", "ObjectTextSizeBytes", "TextSizeBytes"])[0]
    env.step("reg2mem")
    names = [f"{cost}{level}" for cost in ("IrInstructionCount", "ObjectTextSize", "TextSize")]
    assert [env.observation[name] for name in names] == now
    assert now[2] > now[1] > now[0] > 0


@pytest.mark.skipif(not shutil.which("size"), reason="needs binutils")
def test_text_is_what_size_prints(env, tmp_path):
    env.reset(benchmark="crc32")
    env.step("sroa")
    (tmp_path / "a.o").write_bytes(env.benchmark.to_object(env.observation["Bitcode"]))
    printed = subprocess.check_output(["size", tmp_path / "a.o"], text=True)
    assert env.observation["ObjectTextSizeBytes"] == int(printed.splitlines()[1].split()[0])


def test_runs_are_counted_across_resets_and_forks(tmp_path):
    (tmp_path / "log.c").write_text(
        "#include <stdio.h>\nint main(int n, char **v) { fputc('x', fopen(v[1], \"a\")); }"
    )
    benchmark = cgray.make_benchmark(tmp_path / "log.c", args=[tmp_path / "log"])
    with cgray.make(benchmark=benchmark) as env:
        env.observation.add_derived_space("Runs", "Runtime", len)
        env.runtime_observation_count, env.runtime_warmup_runs_count = 3, 2
        env.reset()
        assert env.observation["IsRunnable"] == env.observation["IsBuildable"] == 1
        (tmp_path / "log").unlink()
        seconds = env.observation.Runtime()
        assert seconds.shape == (3,) and np.all(seconds > 0)
        assert (tmp_path / "log").read_text() == "x" * 5
        assert env.observation["Buildtime"].shape == (1,)
        with env.fork() as fork:
            fork.reset()
            assert fork.observation["Runs"] == 3 and fork.runtime_warmup_runs_count == 2
        with pytest.raises(ValueError, match="at least 1"):
            env.runtime_observation_count = 0


def test_programs_that_do_not_build_or_do_not_run(load):
    names = ("IsBuildable", "IsRunnable")
    library = load("define void @f() {\n ret void\n}")
    assert [library[name] for name in names] == [0, 0]
    assert library["Buildtime"].size == library["Runtime"].size == 0
    with pytest.raises(cgray.CompileError, match="main"):
        library["TextSizeBytes"]
    assert library["ObjectTextSizeBytes"] > 0
    aborts = load("declare void @abort()\ndefine i32 @main() {\n call void @abort()\n ret i32 0\n}")
    assert [aborts[name] for name in names] == [1, 0] and aborts["Runtime"].size == 0


def test_cpu_info(env):
    env.reset(benchmark="crc32")
    info = env.observation["CpuInfo"]
    assert len(info) == 12 and info["name"] and info["cores_count"] >= 1
    for cache in ("l1i", "l1d", "l2", "l3", "l4"):
        assert (info[f"{cache}_cache_size"] == -1) == (info[f"{cache}_cache_count"] == 0)


def test_the_timer_waits_until_nothing_is_compiling(tmp_path, monkeypatch, wait_until):
    monkeypatch.setenv("CGRAY_CACHE", str(tmp_path))
    runs = tmp_path / "runs"
    (tmp_path / "a.c").write_text(
        f'#include <stdio.h>\nint main(void) {{ fputs("x", fopen("{runs}", "a")); }}'
    )

    def a_timer_is_queued():
        with next(tmp_path.glob("turns/*/door")).open() as door:
            try:
                fcntl.flock(door, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    with cgray.make(benchmark=tmp_path / "a.c") as env, ThreadPoolExecutor() as threads:
        env.reset()
        assert env.observation["IsRunnable"]
        runs.write_text("")
        with machine_lock.compiling():
            timed = threads.submit(env.observation.Runtime)
            wait_until(lambda: timed.done() or a_timer_is_queued())
            assert not timed.done() and runs.read_text() == ""
        assert len(timed.result()) == 1 and runs.read_text() == "x"
