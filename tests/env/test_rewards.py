import math

import pytest
from gymnasium import spaces

import cgray


class BlocksRemoved(cgray.Reward):
    def __init__(self):
        super().__init__("BlocksRemoved", ["Blocks"], default_value=-5)

    def reset(self, benchmark, observation_view):
        self.history = [observation_view["Blocks"]]

    def update(self, actions, observations, observation_view):
        self.history += observations
        return self.history[-2] - self.history[-1]


def test_the_twelve_are_declared_with_their_flags(make):
    rewards = make().reward.spaces
    assert len(rewards) == 12
    for cost in ("IrInstructionCount", "ObjectTextSize", "TextSize"):
        is_size = cost.endswith("Size")
        plain, norm, o3, oz = family = [
            rewards[cost + suffix] for suffix in ("Bytes" * is_size, "Norm", "O3", "Oz")
        ]
        assert all(x.deterministic and x.default_negates_returns for x in family)
        assert all(x.platform_dependent == is_size for x in family)
        assert (plain.range, norm.range) == ((-math.inf, math.inf), (-math.inf, 1))
        assert [x.success_threshold for x in (plain, norm, o3, oz)] == [None, None, 1, 1]


@pytest.mark.parametrize("cost", ["ObjectTextSize", "TextSize"])
def test_size_rewards_follow_their_costs(make, cost):
    env = make(reward_space=f"{cost}Oz")
    env.reset()
    assert env.multistep([])[1] == 0
    rewards = [env.step("Oz")[1], env.reward[f"{cost}Bytes"], env.reward[f"{cost}Norm"]]
    start, now = env.observation[f"{cost}O0"], env.observation[f"{cost}Bytes"]
    assert rewards == [1, start - now, (start - now) / start] and now < start


def test_a_reward_is_what_was_earned_since_it_was_last_asked_for(make):
    env = make(reward_space="IrInstructionCount", transport="inprocess")
    env.reset()
    env.step("sroa", reward_spaces=[])
    saved = env.reward.IrInstructionCount()
    assert (env.reward["IrInstructionCount"], env.episode_reward) == (0, saved) and saved > 0


def test_a_baseline_that_saves_nothing_divides_by_one(make, tmp_path):
    (tmp_path / "done.ll").write_text("define i32 @f() {\n ret i32 0\n}")
    env = make(benchmark=tmp_path / "done.ll", reward_space="IrInstructionCountOz")
    env.reset()
    assert env.step("reg2mem")[1] == 1 - env.observation["IrInstructionCount"] < 0


def test_a_users_observation_and_reward(make, crash):
    env = make(extra_passes=[crash])
    with pytest.raises(KeyError, match="Blocks"):
        env.reward.add_space(BlocksRemoved())
    env.observation.add_derived_space(
        "Blocks", "InstCountDict", lambda x: x["TotalBlocksCount"], space=spaces.Discrete(999)
    )
    blocks, _ = env.reset(observation_space="Blocks", reward_space=BlocksRemoved())
    assert env.observation_space == spaces.Discrete(999) and env.observation.Blocks() == blocks
    with env.fork() as fork:
        left, reward, *_ = env.step("simplifycfg")
        assert reward == blocks - left > 0
        assert fork.step("simplifycfg")[:2] == (left, reward)
    assert env.step(crash)[:2] == (0, -5)
