"""`-mllvm` options hold wherever their benchmark is optimised, and nowhere else."""

import contextlib
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

import cgray
from cgray.base import choice
from cgray.compilers.llvm import replay
from cgray.compilers.recipe import Recipe
from cgray.evaluation.goal import Goal
from cgray.evaluation.supervisor import Supervisor
from cgray.evaluation.task import Task
from cgray.programs.benchmark import Benchmark
from cgray.toolchain import clang, headers, installations, zig
from cgray.toolchain.objects import sizes
from search.evaluate import evaluate

QSORT = Path(cgray.__file__).with_name("datasets") / "programs/qsort.c"
INLINE = ["-mllvm", "-inline-threshold=5000"]
OZ = Recipe(["Oz"])


def by_clang(flags):
    args = [*clang._command([*flags, *headers.include_flags(cxx=False)], "Oz"), "-c", QSORT]
    return sizes(zig.run([*args, "-o", "-"], doing="compile").stdout).total


def replayed(benchmark):
    with choice.using(benchmark.engine), replay.optimise(benchmark, OZ) as module:
        return sizes(replay.to_object(benchmark, OZ, module.bitcode())).total


@pytest.fixture(scope="module")
def pair():
    return cgray.make_benchmark(QSORT, INLINE), cgray.make_benchmark(QSORT)


@pytest.mark.parametrize("engine", ["llvmlite", "system"])
def test_a_replay_is_clangs_own_build_on_any_thread(engine):
    if engine == "system" and not shutil.which("clang-22"):
        pytest.skip("It needs an installed LLVM.")
    with choice.using(installations.pin(engine)):
        expected = [by_clang(INLINE), by_clang([])]
        made = [cgray.make_benchmark(QSORT, flags) for flags in (INLINE, [])]
    assert expected[0] != expected[1]
    stored = [Benchmark.from_json(each.to_json(), each.bitcode) for each in made]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(replayed, made + stored)) == expected * 2


def test_one_worker_screens_and_builds_each_with_its_own(pair):
    allocator = cgray.make_benchmark(QSORT, ["-mllvm", "-regalloc=basic"])
    with Supervisor() as supervisor:
        for benchmark in (allocator, pair[1], pair[0], pair[1]):
            task = Task(benchmark, Goal.of("size"))
            survey = supervisor.survey(task)
            assert (survey.baseline.size, survey.offset) == (by_clang(benchmark.flags), 0)
            recipe = Recipe(["sroa", "inline", "Oz"])
            built = supervisor.build(task, recipe, check=False)
            assert supervisor.screen(task, [recipe])[0].cost == built.size


def test_an_environment_and_its_command_line(pair):
    with contextlib.closing(cgray.make("llvm-v0", transport="inprocess")) as env:
        lines = []
        for benchmark in pair:
            env.reset(benchmark=benchmark)
            env.step("Oz")
            code = benchmark.to_object(env.observation["Bitcode"])
            assert sizes(code).total == by_clang(benchmark.flags)
            assert env.commandline_to_actions(env.commandline()) == env.actions
            lines.append(env.commandline())
    assert [INLINE[1] in line for line in lines] == [True, False]
    pairs = [(0, QSORT, lines[0])]
    (score,) = evaluate(pairs, objective="size", copt=" ".join(INLINE), workers=0)
    assert score.cost == score.baseline_cost == by_clang(INLINE)
    (score,) = evaluate(pairs, workers=0)
    assert (score.status, "copt=" in score.error) == ("invalid", True)


def test_a_search_its_validation_and_its_script(command, tmp_path):
    keys = [f"benchmark={QSORT}", "objective=size", f"copt={' '.join(INLINE)}", "workers=0"]
    run = tmp_path / "run"
    assert command("search", "random", *keys, "budget.evaluations=2", f"out={run}").returncode == 0
    (row,) = pd.read_parquet(run / "results.parquet").itertuples()
    assert row.baseline_cost == by_clang(INLINE)
    assert command("validate", run).returncode == 0
    if shutil.which("opt-22") and shutil.which("clang-22"):
        subprocess.run(["sh", run / row.command_file], cwd=tmp_path, check=True)
        assert sizes((tmp_path / "winner.o").read_bytes()).total == row.best_cost
