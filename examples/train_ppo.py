"""Train a PPO agent to shrink programs, then try it on programs that it has not seen.

pip install stable-baselines3
python examples/train_ppo.py [STEPS]
"""

import sys

from stable_baselines3 import PPO

import cgray
from cgray import wrappers

TRAIN = ["crc32", "qsort", "dijkstra", "sudoku"]
TEST = ["sha256", "lzw", "fft"]
PASSES = """
    sroa instcombine simplifycfg gvn early-cse dse adce sccp licm inline reassociate
    jump-threading loop-rotate loop-unroll reg2mem break-crit-edges
"""


def make_env() -> wrappers.Wrapper:
    env = cgray.make(
        observation_space="InstCountNorm",
        reward_space="IrInstructionCountOz",  # A return of 1 equals clang -Oz.
        passes=PASSES.split(),
    )
    return wrappers.TimeLimit(env, max_episode_steps=12)


def report(title: str, agent: PPO) -> None:
    with wrappers.ValidateBenchmarkAfterEpisode(make_env()) as env:
        returns = []
        for benchmark in TEST * 5:
            observation, _ = env.reset(benchmark=benchmark)
            ended = False
            while not ended:
                action, _ = agent.predict(observation)
                observation, _, terminated, truncated, _ = env.step(action)
                ended = terminated or truncated
            returns.append(env.episode_reward)
    print(f"{title}: {sum(returns) / len(returns):.2f} of -Oz's saving on {', '.join(TEST)}")


def main(steps: int = 20_000) -> None:
    with wrappers.RandomOrderBenchmarks(make_env(), TRAIN) as env:
        agent = PPO("MlpPolicy", env, n_steps=512, learning_rate=1e-3, seed=0, device="cpu")
        report("Before training", agent)
        agent.learn(steps)
        report("After training", agent)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
