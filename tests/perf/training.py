"""The speed of training loops, beside CompilerGym 0.2.5 in one run, and of `cgray collect`.

    python tests/perf/training.py PEER [--episodes 300]

PEER is as for environment.py.
"""

import argparse
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from environment import SIZES, ask_peer, shared_flags
from episodes import observations_ms, play

import cgray

STEPS, COLD, COLLECTED = 45, 8, (40, 640)
SPACES = {"observation_space": "Autophase", "reward_space": "IrInstructionCount"}


def cold_seconds(name, flags):
    """In a new environment, once its process is up."""
    with cgray.make(benchmark=name, **SPACES) as env:
        env.reset()
        return play(env, flags)


def ratio(theirs, ours):
    both = [pair for pair in zip(theirs, ours, strict=True) if None not in pair]
    return sum(x for x, _ in both) / sum(y for _, y in both), len(both) * STEPS / sum(
        y for _, y in both
    )


def compare(peer, name, episodes):
    theirs = ask_peer(peer, [name], loops=episodes, cold=COLD)[0]
    with cgray.make(benchmark=name, **SPACES) as env:
        env.reset()
        times, rate = ratio(theirs["loops"], [play(env, flags) for flags in episodes])
        hits, misses, _ = env.cache_info()
    share = hits / (hits + misses)
    print(f"{name}: {times:.2f} times as fast, {rate:.0f} steps a second, {share:.1%} hits")
    cold, _ = ratio(theirs["cold"], [cold_seconds(name, flags) for flags in episodes[:COLD]])
    print(f"  the first episode: {cold:.2f}")
    with cgray.make(benchmark=name, cache_limit=0) as env:
        for space, ms in observations_ms(env, episodes[:3]).items():
            print(f"  {space} after a step: {theirs['after'][space] / ms:.2f}", flush=True)


def collect_seconds(name, episodes):
    with tempfile.TemporaryDirectory() as folder:
        keys = [f"benchmark={name}", f"episodes={episodes}", "workers=1", f"out={folder}"]
        start = time.perf_counter()
        subprocess.run(
            [Path(sys.executable).with_name("cgray"), "collect", *keys],
            check=True,
            capture_output=True,
        )
        return time.perf_counter() - start


def collecting(name):
    """Two sizes are collected, so that starting Ray cancels out."""
    few, many = (collect_seconds(name, count) for count in COLLECTED)
    with cgray.make(benchmark=name, **SPACES) as env:
        seconds = []
        for episode in range(COLLECTED[1]):
            rng = random.Random(f"0/{name}/{episode}")
            seconds.append(play(env, [rng.choice(env.action_space.names) for _ in range(STEPS)]))
    bare = statistics.fmean(filter(None, seconds[COLLECTED[0] :])) * (COLLECTED[1] - COLLECTED[0])
    print(f"cgray collect on {name}: {bare / (many - few):.0%} of a bare loop's speed")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("peer", type=Path)
    parser.add_argument("--episodes", type=int, default=300)
    args = parser.parse_args()
    flags, rng = list(shared_flags(args.peer)), random.Random(0)
    episodes = [rng.choices(flags, k=STEPS) for _ in range(args.episodes)]
    for name in SIZES:
        compare(args.peer, name, episodes)
    collecting(SIZES[0])


if __name__ == "__main__":
    main()
