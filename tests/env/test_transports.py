"""One suite for every transport."""

import math
import random
import subprocess
import sys
import warnings

import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env

import cgray
from cgray.wrappers import CycleOverBenchmarks

ISOLATED = ["subprocess", "ray"]


@pytest.fixture(scope="module", params=[*ISOLATED, "inprocess"])
def opened(request, crc32, crash, hang):
    if request.param == "ray":
        request.getfixturevalue("cluster")
    with cgray.make(benchmark=crc32, transport=request.param, extra_passes=[crash, hang]) as env:
        yield env


@pytest.fixture
def env(opened, crc32):
    opened.reset(benchmark=crc32, observation_space="Autophase", reward_space="IrInstructionCount")
    with opened.fork() as env:
        yield env


isolated = pytest.mark.parametrize("opened", ISOLATED, indirect=True)


def episode(env, seed, length=12):
    rng = random.Random(seed)
    return [rng.randrange(env.action_space.n - 2) for _ in range(length)]


def test_a_step_runs_a_pass(env):
    before = env.observation["IrInstructionCount"]
    observation, reward, terminated, truncated, info = env.step(env.action_space["mem2reg"])
    assert observation.tolist() == list(env.observation["AutophaseDict"].values())
    assert reward == before - env.observation["IrInstructionCount"] > 50
    assert (terminated, truncated, info) == (False, False, {})
    env.reset()
    assert (env.observation["IrInstructionCount"], env.actions) == (before, [])


@pytest.mark.parametrize("seed", range(4))
def test_a_fork_and_its_parent_agree_after_the_same_steps(env, seed):
    env.multistep(episode(env, seed))
    with env.fork() as fork:
        for action in episode(env, seed + 100):
            assert env.step(action)[1] == fork.step(action)[1]
        assert (fork.ir, fork.state, fork.actions) == (env.ir, env.state, env.actions)


def test_a_fork_goes_its_own_way_and_outlives_its_parent(env):
    start = env.ir
    with env.fork() as fork:
        env.step("sroa")
        env.close()
        assert (fork.ir, fork.actions, fork.episode_reward) == (start, [], 0)
        assert fork.step("sroa")[1] > 0
    with pytest.raises(ResetNeeded):
        env.step("sroa")


@pytest.mark.parametrize("seed", range(3))
def test_rewards_sum_to_the_change_in_cost(env, seed):
    names = [f"IrInstructionCount{suffix}" for suffix in ("", "Norm", "O3", "Oz")]
    totals = sum(np.array(env.step(x, reward_spaces=names)[1]) for x in episode(env, seed))
    now, start, o3, oz = (env.observation[f"IrInstructionCount{x}"] for x in ("", "O0", "O3", "Oz"))
    scales = np.array([1, start, start - o3, start - oz])
    assert totals == pytest.approx((start - now) / scales)
    assert env.episode_reward == start - now


def test_no_observation_changes_the_state(env):
    names = [name for name in env.observation.spaces if not name.startswith(("Inst2vec", "Text"))]
    env.multistep(["sroa", "loop-rotate", "slp-vectorizer"])
    with env.fork() as unobserved:
        before = env.ir, env.observation["Bitcode"]
        values = env.multistep([], observation_spaces=names)[0]
        assert all(x in env.observation.spaces[n].space for n, x in zip(names, values, strict=True))
        assert (env.ir, env.observation["Bitcode"]) == before
        for each in (env, unobserved):
            each.multistep(episode(env, 7, 30))
        assert env.ir == unobserved.ir


def test_a_state_validates(env):
    env.multistep(["sroa", "instcombine"])
    result = env.validate()
    assert result.okay() and result.reward_validated and result.benchmark_semantics_validated


@isolated
def test_a_crash_truncates_the_episode_and_spares_a_fork(env, crash):
    earned = env.step("mem2reg")[1]
    with env.fork() as sibling:
        observation, reward, terminated, truncated, info = env.step(crash)
        assert (observation.tolist(), reward) == ([0] * 56, -earned)
        assert (terminated, truncated, env.episode_reward) == (False, True, 0)
        assert info["error_type"] == "crash" and "SIGABRT" in info["error_details"]
        assert not env.in_episode and "trigger-crash" in env.commandline()
        assert sibling.step("instcombine")[1] > 0
    with pytest.raises(ResetNeeded):
        env.step("mem2reg")
    env.reset()
    assert env.step("mem2reg")[1] == earned


@isolated
def test_a_hang_truncates_the_episode(env, hang):
    env._episode._timeout = 0.3
    # The time allowed for linking is not the pass's to use.
    values, _, _, truncated, info = env.step(hang, observation_spaces=["IsRunnable", "Ir"])
    assert (values, truncated, info["error_type"]) == ([0, ""], True, "timeout")


@pytest.mark.parametrize("transport", [*ISOLATED, "inprocess"])
def test_gymnasium_accepts_it(request, make, transport):
    if transport == "ray":
        request.getfixturevalue("cluster")
    spaces = {"observation_space": "Autophase", "reward_space": "IrInstructionCountOz"}
    with warnings.catch_warnings(action="error"):
        check_env(make(transport=transport, **spaces), skip_render_check=transport == "ray")


def test_a_lost_actor_costs_one_episode(cluster, make):
    env = make(transport="ray")
    env.reset()
    env._episode._backend._actor.kill()
    # The kill is not instant.
    info = next(filter(None, (env.step("dce")[4] for _ in range(10_000))))
    assert info["error_type"] == "killed"
    env.reset()
    assert not env.step("dce")[3]


def test_a_vector_steps_and_resets_each_environment(cluster, crc32, crash, make):
    spaces = {"observation_space": "InstCount", "reward_space": "IrInstructionCount"}
    alone = make(**spaces)
    start = alone.reset()[0]
    stepped, earned = alone.step("sroa")[:2]
    with cgray.make_vec(
        2, benchmark=crc32, passes=["sroa", crash], max_episode_steps=2, **spaces
    ) as envs:
        observations, _ = envs.reset(seed=0)
        assert observations in envs.observation_space
        assert len({env.unwrapped._episode._backend._actor for env in envs.envs}) == 2

        observations, rewards, _, truncated, info = envs.step(np.array([0, 1]))
        assert observations.tolist() == [stepped.tolist(), [0] * 70]
        assert (rewards.tolist(), truncated.tolist()) == ([earned, 0], [False, True])
        assert info["error_type"][1] == "crash" and info["_error_type"].tolist() == [False, True]

        observations, _, _, truncated, _ = envs.step([0, 0])
        assert observations[1].tolist() == start.tolist() and truncated.tolist() == [True, False]
        assert envs.call("actions") == ([0, 0], [])
        with pytest.raises(ValueError, match="each of the 2"):
            envs.step([0])


def test_a_vector_takes_wrappers_and_observations_of_any_length(crc32):
    options = {"transport": "inprocess", "observation_space": "Ir"}
    with cgray.make_vec(2, **options) as envs:
        texts, _ = envs.reset(options={"benchmark": [crc32, "qsort"]})
        assert "crc32" in texts[0] and "qsort" in texts[1]
    wrappers = [lambda env: CycleOverBenchmarks(env, [crc32])]
    options["observation_space"] = "Buildtime"
    with cgray.make_vec(1, wrappers=wrappers, **options) as envs:
        (seconds,), _ = envs.reset()
        assert math.isfinite(seconds[0]) and envs.call("benchmark") == (crc32,)


def test_an_environment_starts_and_stops_a_private_cluster():
    script = """
import cgray, ray
with cgray.make(benchmark="crc32", transport="ray", reward_space="IrInstructionCount") as env:
    env.reset()
    fork = env.fork()
print(ray.is_initialized(), fork.step("sroa")[1] > 0)
fork.close()
print(ray.is_initialized())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout.split(), done.returncode) == (["True", "True", "False"], 0), done.stderr
