import compileall
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SEARCH = ["benchmark", "algorithm", "variant", "seed"]
SOURCE = """
#include <stdio.h>
static int digits(int n) { int c = 0; do { c++; n /= 10; } while (n); return c; }
int main(int argc, char **argv) {
    int total = 0;
    for (int i = argc; i < 500; i += 7) total += i % 3 ? digits(i) : digits(i * i);
    printf("%d\\n", total);
}
"""
# The files that `pytest -m "not slow"` runs, less their tests that are marked slow. Together they
# must take under two minutes in one process, so a file is slow until it is listed here.
QUICK = """
benchmarks/test_archives.py benchmarks/test_source.py
cli/test_declarations.py cli/test_keys.py
cluster/test_deploy.py cluster/test_dispatch.py cluster/test_mailbox.py cluster/test_workers.py
driver/test_algorithms.py driver/test_loop.py driver/test_minimise.py driver/test_scheduler.py
driver/test_writer.py
env/test_rewards.py env/test_wrappers.py
evaluation/test_evaluator.py evaluation/test_sampling.py
kernels/test_names.py kernels/test_types_and_constants.py
llvm/test_engine.py llvm/test_passes.py llvm/test_recipes.py
observations/test_features.py observations/test_measurements.py
results/test_load.py results/test_pareto.py results/test_statistics.py
store/test_claim.py
toolchain/test_clang.py toolchain/test_execution.py
test_imports.py test_isolation.py test_manual.py test_public.py
"""


def pytest_configure(config):
    # In each process that imports numpy, OpenBLAS's idle threads would spin for a while.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # The tests start thousands of Python processes. With PYTHONDONTWRITEBYTECODE set, each would
    # compile cgray's sources again, which takes over a third of the whole run.
    if not hasattr(config, "workerinput"):
        for package in ("cgray", "search"):
            compileall.compile_dir(config.rootpath / package, quiet=2)


@pytest.hookimpl(tryfirst=True)  # Before `-m` reads the marks.
def pytest_collection_modifyitems(items):
    quick = {Path(__file__).parent / name for name in QUICK.split()}
    if missing := [str(path) for path in quick if not path.exists()]:
        raise pytest.UsageError(f"QUICK in tests/conftest.py lists {min(missing)}, which is gone.")
    for item in items:
        if item.path not in quick:
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def command(capsys):
    """Runs `cgray ARGS` in this process, and gives its status, output and errors."""
    from search.cli.main import main

    def run(*args):
        capsys.readouterr()
        status = main([str(arg) for arg in args])
        return subprocess.CompletedProcess(args, status, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def cgray():
    """The start of a command line that runs `cgray` in a process of its own."""
    return [sys.executable, "-P", "-c", "from search.cli.main import run; run()"]


@pytest.fixture(scope="session")
def image_benchmark(cgray, tmp_path_factory):
    """A small Cortex-M4 image, which both compilers may build."""
    from cgray.compilers.registry import stored_benchmark

    if not all(map(shutil.which, ("arm-none-eabi-gcc", "make"))):
        pytest.skip("arm-none-eabi-gcc or make is not installed")
    root = tmp_path_factory.mktemp("image") / "small"
    shutil.copytree(Path(__file__).parent / "project/image_cases/small", root)
    keys = ['build=make -sB CC="cgray-cc arm-none-eabi-gcc"', "image=app.elf", "out=run"]
    subprocess.run(
        [*cgray, "tune", *keys, "workers=0", "budget.evaluations=1"], cwd=root, check=True
    )
    stored = root / "run" / pd.read_parquet(root / "run/results.parquet")["input_file"].item()
    return stored_benchmark(stored.with_name("benchmark.json").read_text(), stored.read_bytes())


@pytest.fixture(scope="session")
def tables():
    """A run's evaluations and results, in a fixed order and without timings."""

    def read(folder):
        evaluations = pd.read_parquet(folder / "evaluations").drop(columns="elapsed")
        results = pd.read_parquet(folder / "results.parquet").drop(columns="seconds")
        return (
            evaluations.sort_values([*SEARCH, "index"], ignore_index=True),
            results.sort_values(SEARCH, ignore_index=True),
        )

    return read


@pytest.fixture(scope="session")
def assert_same_run(tables):
    def check(folder, reference, ignore=()):
        for ours, theirs in zip(tables(folder), tables(reference), strict=True):
            columns = [name for name in theirs if name not in ignore]
            assert len(theirs)
            pd.testing.assert_frame_equal(ours[columns], theirs[columns])

    return check


@pytest.fixture(scope="session")
def wait_until():
    def wait(condition, seconds=180):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline, "It never happened."
            time.sleep(0.1)
        return value

    return wait


@pytest.fixture(scope="session")
def rows_logged():
    def count(folder):
        shards = (folder / "evaluations").glob("[0-9]*.parquet")
        return sum(len(pd.read_parquet(shard, columns=["index"])) for shard in shards)

    return count


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The working folder, with two small programs."""
    (tmp_path / "a.c").write_text(SOURCE)
    (tmp_path / "b.c").write_text(SOURCE.replace("i * i", "i * argc + 5"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def contents():
    def read(folder):
        files = (x for x in folder.rglob("*") if x.is_file())
        return {str(x.relative_to(folder)): x.read_bytes() for x in files}

    return read
