import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env

from cgray import wrappers


@pytest.fixture
def env(make):
    spaces = {"observation_space": "IrInstructionCount", "reward_space": "IrInstructionCount"}
    return make(transport="inprocess", **spaces)


def drawn(env, count):
    return [env.reset() and env.benchmark.name for _ in range(count)]


def test_iterating_over_a_generator_with_a_fork(env):
    env = wrappers.IterateOverBenchmarks(env, (name for name in ("crc32", "qsort", "sudoku")))
    assert drawn(env, 1) == ["crc32"]
    with env.fork() as fork:
        assert drawn(env, 2) == drawn(fork, 2) == ["qsort", "sudoku"]
    with pytest.raises(StopIteration):
        env.reset()
    with pytest.raises(TypeError, match="chooses"):
        env.reset(benchmark="qsort")


def test_cycling_with_a_fork_that_shares_the_iterator(env):
    env = wrappers.CycleOverBenchmarks(env, ["crc32", "qsort"], fork_shares_iterator=True)
    assert drawn(env, 3) == ["crc32", "qsort", "crc32"]
    with env.fork() as fork:
        assert drawn(fork, 1) + drawn(env, 1) == ["qsort", "crc32"]


def test_cycling_goes_on_past_a_member_that_does_not_compile(env, tmp_path):
    (tmp_path / "a.c").write_text("not C")
    (tmp_path / "b.c").write_text("void b(void) {}")
    env = wrappers.CycleOverBenchmarks(env, env.datasets.dataset(tmp_path))
    for _ in range(2):
        with pytest.raises(OSError, match=r"a\.c"):
            env.reset()
        assert drawn(env, 1)[0].endswith("b.c")


def test_shuffling_is_seeded_and_covers_every_benchmark(env):
    names = ["crc32", "qsort", "sudoku"]
    env = wrappers.RandomOrderBenchmarks(env, names)
    env.reset(seed=1)
    with env.fork() as fork:
        order = drawn(env, 14)
        assert drawn(fork, 14) == order
    rounds = [tuple(order[i : i + 3]) for i in range(2, 14, 3)]
    assert all(sorted(each) == names for each in rounds) and len(set(rounds)) > 1
    env.reset(seed=1)
    assert drawn(env, 14) == order


def test_no_benchmarks(env):
    with pytest.raises(ValueError, match="no benchmarks"):
        wrappers.RandomOrderBenchmarks(env, [])
    with pytest.raises(ValueError, match="no benchmarks"):
        wrappers.CycleOverBenchmarks(env, []).reset()
    with pytest.raises(TypeError, match="datasets"):
        wrappers.CycleOverBenchmarks(env, "builtin")


def test_a_subset_of_passes(env):
    subset = wrappers.ConstrainedCommandline(env, ["-gvn", "sroa"])
    subset.reset()
    assert subset.action_space.names == ["gvn", "sroa"]
    assert subset.multistep([1, 0])[1] == env.episode_reward > 0
    assert subset.actions == subset.commandline_to_actions(subset.commandline()) == [1, 0]
    assert env.action_space.to_string(env.actions) == "sroa gvn"
    with pytest.raises(ValueError, match="no action 2"):
        subset.step(2)


def test_a_stop_action_keeps_the_observations_form(env):
    doubled = gymnasium.wrappers.TransformObservation(env, lambda x: 2 * x, env.observation_space)
    stoppable = wrappers.CommandlineWithTerminalAction(doubled)
    stoppable.reset()
    before = stoppable.step("sroa")[0]
    assert stoppable.action_space["end-of-episode"] == env.action_space.n
    result = stoppable.multistep(["end-of-episode", "gvn"])
    assert result == (before, 0, True, False, {"terminal_action": True})
    assert len(env.actions) == 1


def test_undo_takes_back_even_a_crash(make, crash):
    env = make(reward_space="IrInstructionCount", extra_passes=[crash])
    env = wrappers.ForkOnStep(wrappers.TimeLimit(env, 4), depth=2)
    env.reset()
    env.step("sroa")
    state, text = env.state, env.ir
    env.step("gvn")
    assert env.step(crash)[3]
    with env.fork() as fork:
        for each in (env, fork):
            assert [each.undo() for _ in range(3)] == [True, True, False]
            assert (each.state, each.ir) == (state, text)
    assert [env.step("dce")[3] for _ in range(3)] == [False, False, True]
    kept = env.stack[0]
    env.reset()
    assert not kept.in_episode and not env.undo()
    env.close()


@pytest.mark.parametrize("each_step", [True, False])
def test_a_miscompile_earns_nothing(make, throws, each_step):
    env = make(benchmark=throws, reward_space="IrInstructionCount", extra_passes=["lower-invoke"])
    kind = "EveryStep" if each_step else "Episode"
    env = getattr(wrappers, f"ValidateBenchmarkAfter{kind}")(wrappers.TimeLimit(env, 2))
    env.reset()
    _, reward, terminated, _, info = env.multistep(["sroa", "simplifycfg"])
    assert reward > 0 and not terminated and info == {"validation": "passed"}

    env.reset()
    _, earned, _, _, info = env.step("sroa")
    assert earned > 0 and ("validation" in info) == each_step
    with env.fork() as fork:
        _, reward, terminated, _, info = fork.step("lower-invoke")
        assert (reward, terminated, fork.episode_reward) == (-earned, True, 0)
        assert info["error_type"] == "miscompile"


def test_a_penalty_replaces_each_reward_asked_for(make, throws):
    env = make(benchmark=throws, passes=["lower-invoke"])
    env = wrappers.ValidateBenchmarkAfterEveryStep(env, reward_penalty=-9)
    env.reset()
    assert env.step(0, reward_spaces=["IrInstructionCount", "IrInstructionCountOz"])[1] == [-9, -9]


def test_a_fork_copies_gymnasiums_wrappers_too(env):
    env = wrappers.Wrapper(gymnasium.wrappers.TimeLimit(env, 2))
    env.reward_space, env.observation_space = "IrInstructionCountNorm", "InstCount"
    assert env.reset(benchmark="qsort")[0].shape == env.observation_space.shape == (70,)
    assert 0 < env.step("sroa")[1] < 1
    with env.fork() as fork:
        assert fork.unwrapped is not env.unwrapped
        assert fork.step("dce")[3] and len(env.actions) == 1


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
def test_gymnasium_accepts_a_stack(env):
    env.observation_space = "Autophase"
    env = wrappers.CommandlineWithTerminalAction(wrappers.ConstrainedCommandline(env, ["sroa"]))
    env = wrappers.RandomOrderBenchmarks(wrappers.TimeLimit(env, 5), ["crc32", "qsort"])
    check_env(env, skip_render_check=True, skip_close_check=True)
    assert env.action_space.n == 2
