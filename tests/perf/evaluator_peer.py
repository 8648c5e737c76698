"""CompilerGym's half of evaluator.py, which runs this under CompilerGym's own Python.

It reads jobs as JSON from standard input, and prints each one's sequences a second.
"""

import json
import random
import subprocess
import sys
import tempfile
import time

import compiler_gym
from environment_peer import CLANG, UNOPTIMISED


def rate(env, job):
    shared = [i for i, flag in enumerate(env.action_space.flags) if flag in job["flags"]]
    rng, times = random.Random(0), []
    for length in job["lengths"]:
        actions = rng.choices(shared, k=length)
        start = time.perf_counter()
        env.reset()
        # Its quickest way: one call for the whole sequence, and one count at the end.
        failed = env.multistep(actions, observation_spaces=["IrInstructionCount"])[2]
        if failed:
            env.reset()  # Starts a new service, outside the next sequence's time.
        else:
            times.append(time.perf_counter() - start)
    return len(times) / sum(times)


def main():
    rates = []
    for job in json.load(sys.stdin):
        with tempfile.NamedTemporaryFile(suffix=".bc") as bitcode:
            command = [CLANG, *UNOPTIMISED, *job["source"], "-o", bitcode.name]
            subprocess.run(command, cwd=job["directory"], check=True)
            with compiler_gym.make("llvm-v0", benchmark=f"file://{bitcode.name}") as env:
                env.reset()
                rates.append(rate(env, job))
    json.dump(rates, sys.stdout)


if __name__ == "__main__":
    main()
