"""CompilerGym's half of environment.py, which runs this under CompilerGym's own Python.

It reads a job as JSON from standard input, and prints its results as JSON.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import compiler_gym
from episodes import observations_ms, play

CLANG = Path(os.environ["COMPILER_GYM_SITE_DATA"]) / "llvm-v0/bin/clang"
UNOPTIMISED = ["-Oz", "-Xclang", "-disable-llvm-passes", "-w", "-c", "-emit-llvm"]


def measure(env, job):
    result = {"flags": env.action_space.flags}
    result["episodes"] = [play(env, flags) for flags in job.get("episodes", ())]
    if loops := job.get("loops"):
        with compiler_gym.make("llvm-v0", benchmark=env.benchmark) as plain:
            result["after"] = observations_ms(plain, loops[:3])
        env.observation_space = "Autophase"
        result["loops"] = [play(env, flags) for flags in loops]
        result["cold"] = result["loops"][: job["cold"]]  # It remembers no steps.
    if job.get("statements"):
        env.reset()
        text = env.observation["Inst2vecPreprocessedText"]
        result["statements"] = list(zip(text, env.inst2vec.encode(text)))  # noqa: B905
    return result


def main():
    job, results = json.load(sys.stdin), []
    for source in job["sources"]:
        with tempfile.NamedTemporaryFile(suffix=".bc") as bitcode:
            subprocess.run([CLANG, *UNOPTIMISED, source, "-o", bitcode.name], check=True)
            options = {"benchmark": f"file://{bitcode.name}", "reward_space": "IrInstructionCount"}
            with compiler_gym.make("llvm-v0", **options) as env:
                env.reset()
                results.append(measure(env, job))
    json.dump(results, sys.stdout)


if __name__ == "__main__":
    main()
