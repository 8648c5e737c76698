"""Train RLlib's PPO on a Ray cluster, then rank the policy beside searches on that same cluster.

pip install 'ray[rllib]' torch
python examples/train_rllib.py HEAD:PORT [ITERATIONS]
"""

import sys

import numpy as np
import ray
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.tune.registry import register_env

import cgray
from cgray import wrappers
from search import results
from search.policy import Policy
from search.sweep import sweep

TRAIN = ["crc32", "qsort", "dijkstra", "sudoku"]
TEST = ["sha256", "lzw", "fft"]
PASSES = """
    sroa instcombine simplifycfg gvn early-cse dse adce sccp licm inline reassociate
    jump-threading loop-rotate loop-unroll reg2mem break-crit-edges
"""
STEPS = 12


def make_env(_: object) -> wrappers.Wrapper:
    env = cgray.make(
        observation_space="InstCountNorm",
        reward_space="IrInstructionCountOz",
        passes=PASSES.split(),
    )
    return wrappers.RandomOrderBenchmarks(wrappers.TimeLimit(env, STEPS), TRAIN)


class Trained:
    """The network alone, which is all that a search needs."""

    def __init__(self, module: torch.nn.Module) -> None:
        self.module = module

    def __call__(self, observation: np.ndarray) -> torch.Tensor:
        output = self.module.forward_inference({"obs": torch.tensor(observation)[None]})
        return output["action_dist_inputs"][0].softmax(0)


def main(address: str, iterations: str = "10") -> None:
    ray.init(address)
    register_env("cgray", make_env)
    config = PPOConfig().environment("cgray").env_runners(num_env_runners=2).debugging(seed=0)
    trainer = config.training(lr=1e-3, train_batch_size_per_learner=2000, num_epochs=8).build_algo()
    for iteration in range(1, int(iterations) + 1):
        mean = trainer.train()["env_runners"]["episode_return_mean"]
        print(f"Iteration {iteration}: {mean:.2f} of -Oz's saving")
    policy = Policy(
        function=Trained(trainer.get_module()),
        observation="InstCountNorm",
        rollout="sampled",
        steps=STEPS,
    )
    trainer.stop()  # Its runners give their CPUs back, for cgray's workers.
    run = sweep(TEST, [policy, "random"], passes=PASSES.split(), start="scratch", evaluations=49)
    print(results.leaderboard(results.load(run))[["algorithm", "value", "low", "high"]])


if __name__ == "__main__":
    main(*sys.argv[1:])
