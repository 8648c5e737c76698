import signal
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cgray import make
from search.results import load
from search.sweep import sweep

KEYS = "benchmark=crc32,qsort", "observations=Autophase,IrInstructionCount", "steps=6"


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def collect(command):
    def run(out, *keys):
        done = command("collect", f"out={out}", "workers=0", *keys)
        assert done.returncode == 0, done.stderr
        return read(out)

    return run


def read(out):
    rows = pd.read_parquet(f"{out}/transitions")
    return rows.sort_values(["benchmark", "episode", "step"], ignore_index=True)


def test_each_row_is_a_step_of_the_environment(collect):
    rows = collect("data", *KEYS, "episodes=3", "start=scratch")
    assert len(rows) == 2 * 3 * 6
    assert rows.groupby(["benchmark", "episode"])["action"].agg(tuple).nunique() == 6
    options = {"observation_space": "Autophase", "reward_space": "IrInstructionCount"}
    with make(start="scratch", cache_limit=0, **options) as env:
        for (name, _), episode in rows.groupby(["benchmark", "episode"]):
            observation, _ = env.reset(benchmark=name)
            for row in episode.itertuples():
                assert np.array_equal(row.Autophase, observation)
                assert row.action_index == env.action_space[row.action]
                observation, reward, *_ = env.step(row.action)
                assert (row.reward, row.done, row.status) == (reward, row.step == 5, "ok")


def test_a_killed_collection_on_ray_resumes_to_the_same_rows(cgray, collect, command, wait_until):
    keys = *KEYS[1:], "benchmark=crc32"
    with subprocess.Popen([*cgray, "collect", *keys, "episodes=99999", "out=parts"]) as process:
        shards = lambda: sorted(Path("parts/transitions").glob("0*"))  # noqa: E731
        wait_until(lambda: shards() and len(pd.read_parquet(shards()[-1])))
        process.send_signal(signal.SIGKILL)
    count = read("parts")["episode"].max() + 4
    assert "fewer" in command("collect", "out=parts", "resume=true", f"episodes={count}").stderr
    manifest = Path("parts/collect.json")
    manifest.write_text(manifest.read_text().replace('"99999"', '"1"'))  # All would take too long.
    parts = collect("parts", "resume=true", f"episodes={count}")
    assert len(parts) == 6 * count
    start = collect("whole", *keys, "episodes=20")
    pd.testing.assert_frame_equal(parts[: len(start)], start)
    assert "steps was 6, not 7" in command("collect", "out=parts", "resume=true", "steps=7").stderr
    assert "already holds" in command("collect", "out=parts").stderr
    shards()[0].unlink()
    assert "00000000.parquet is missing" in command("collect", "out=parts", "resume=true").stderr


def test_every_kind_of_observation_is_stored(collect):
    names = (
        "Ir,IrSha1,Bitcode,AutophaseDict,InstCountNorm,Programl,LexedIr,Inst2vecPreprocessedText"
    )
    rows = collect("data", "benchmark=crc32", f"observations={names}", "episodes=1", "steps=1")
    with make(benchmark="crc32") as env:
        env.reset()
        for name in ("Ir", "IrSha1", "AutophaseDict"):
            assert rows[name][0] == env.observation[name]
        graph = pd.io.json.ujson_loads(rows["Programl"][0])
        assert len(graph["nodes"]) == len(env.observation["Programl"])


def test_a_users_policy_plays_and_its_error_is_named(collect, command):
    Path("own_policy.py").write_text(
        "def act(seen, actions):\n"
        "    return ['sroa', 'gvn', None][len(actions)] if seen[51] else 0\n"
        "def broken(seen):\n    return 1 / 0\n"
    )
    rows = collect("data", "benchmark=crc32", "policy=own_policy:act", "episodes=1")
    assert (list(rows["action"]), list(rows["done"])) == (["sroa", "gvn"], [False, True])
    done = command("collect", "out=bad", "policy=own_policy:broken", "workers=0")
    assert "ZeroDivisionError" in done.stderr
    assert len(collect("bad", "benchmark=crc32", "episodes=1", "steps=1")) == 1
    Path("own_policy.py").write_text("act = 1")
    assert "policy has changed" in command("collect", "out=data", "resume=true").stderr


def test_a_runs_winners_are_played_from_its_folder_alone(collect):
    Path("a.c").write_text("int f(int x) { int y = x; y += 2; return y * x; }")
    keys = {"evaluations": 20, "workers": 0, "progress": False, "start": "scratch"}
    best = load(sweep(["a.c", "crc32"], "random", seeds=2, out="run", **keys)).results
    best = best.sort_values("best_cost").drop_duplicates("benchmark").sort_values("benchmark")
    Path("a.c").unlink()
    episodes = collect("data", "policy=run", "episodes=1").groupby("benchmark")
    assert list(episodes["action"].agg(list)) == list(map(list, best["actions"]))
    with make(start="scratch") as env:
        assert all(env.action_space[x.action] == x.action_index for x in read("data").itertuples())
    assert list(episodes["reward"].sum()) == list(best["initial_cost"] - best["best_cost"])


def test_a_source_that_does_not_compile_is_listed_and_a_changed_one_refused(collect, command):
    Path("src").mkdir()
    Path("src/bad.c").write_text("int f(")
    Path("src/good.c").write_text("int f(void) { return 1; }")
    assert set(collect("data", "benchmark=src", "steps=1")["benchmark"]) == {"src/good.c"}
    assert pd.read_parquet("data/benchmarks.parquet")["error"].count() == 1
    Path("src/good.c").write_text("int f(void) { return 2; }")
    assert "have changed" in command("collect", "out=data", "resume=true", "workers=0").stderr


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("observations=Autofase", "Autophase"),
        ("reward=Size", "Unknown reward"),
        ("episodes=0", "whole number"),
        ("policy=nowhere", "no run at nowhere"),
        ("objective=size", "Unknown key"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(command, key, message):
    assert message in command("collect", "out=data", key).stderr
    assert not Path("data").exists()
