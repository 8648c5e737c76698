"""The environment's speed, memory and inst2vec coverage, beside CompilerGym 0.2.5 in one run.

    python tests/perf/environment.py PEER [--only speed|inst2vec|memory] [--long] [--engine system]

PEER is a folder with `compilergym`, a command that runs a script under CompilerGym's Python, and
`speed.py`, which times it. Needs inst2vec's vocabulary. Exits 1 if a target is missed.
"""

import argparse
import contextlib
import json
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

import psutil
from episodes import play

import cgray

PROGRAMS = Path(cgray.__file__).parent / "datasets/programs"
SIZES = ("crc32", "json", "interpreter")
# How many times faster than CompilerGym, on the small, medium and large program.
TARGETS = {
    "Programl": (10, 10, 10),
    "Inst2vec": (10, 10, 10),
    "fork": (2, 1, 1),
    "Autophase": (2, 1, 1),
    "InstCount": (2, 1, 1),
    "reset": (1, 1, 1),
    "episode": (1.5, 1.5, 1.5),
    "Ir": (0, 0, 0),
}
EPISODES, STEPS = 12, 50
UNKNOWN = 8564


def on_peer(peer, script, *args, job=None):
    command = [peer / "compilergym", script, *args]
    done = subprocess.run(command, input=json.dumps(job), stdout=subprocess.PIPE, text=True)
    done.check_returncode()
    return json.loads(done.stdout)


def ask_peer(peer, names, **job):
    job["sources"] = [str(PROGRAMS / f"{name}.c") for name in names]
    return on_peer(peer, Path(__file__).with_name("environment_peer.py"), job=job)


def median_ms(work, before=lambda: None, seconds=1.0):
    times, deadline = [], time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < deadline:
        before()
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def fork_ms(env):
    """A fork and its close, plus the page faults that it leaves to each side's next pass."""

    def seconds(work):
        env.reset()
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    def fork_and_step():
        with env.fork() as fork:
            fork.step("sroa")
            env.step("sroa")

    # In pairs, so that a change in the machine's load falls on both terms.
    extra = [seconds(fork_and_step) - 2 * seconds(lambda: env.step("sroa")) for _ in range(25)]
    return max(1000 * statistics.median(extra), median_ms(lambda: env.fork().close()))


def shared_flags(peer):
    with cgray.make() as env:
        for flag in ask_peer(peer, SIZES[:1])[0]["flags"]:
            with contextlib.suppress(cgray.UsageError):
                env.action_space[flag]
                yield flag


def speed(peer, engine):
    shared, rng = list(shared_flags(peer)), random.Random(0)
    episodes = [rng.choices(shared, k=STEPS) for _ in range(EPISODES)]
    print(f"Episodes: the same {EPISODES} for both, on the {len(shared)} passes that both have.")
    met = True
    for size, name in enumerate(SIZES):
        theirs = on_peer(peer, peer / "speed.py", PROGRAMS / f"{name}.c")
        options = {"reward_space": "IrInstructionCount", "engine": engine, "cache_limit": 0}
        with cgray.make(benchmark=name, **options) as env:
            env.reset()
            print(f"\n{name}, {env.observation['IrInstructionCount']} instructions")
            # None of these observations is cached: each call computes it again.
            ours = {
                space: median_ms(getattr(env.observation, space))
                for space in TARGETS
                if space in env.observation.spaces
            }
            ours |= {"reset": median_ms(env.reset), "fork": fork_ms(env)}
            seconds = [play(env, flags) for flags in episodes]
        pairs = zip(seconds, ask_peer(peer, [name], episodes=episodes)[0]["episodes"], strict=True)
        finished = [pair for pair in pairs if None not in pair]
        means = [1000 * statistics.mean(side) for side in zip(*finished, strict=True)]
        ours["episode"], theirs["episode"] = means
        print(f"{'':10}{'CompilerGym ms':>16}{'cgray ms':>10}{'ratio':>8}{'target':>8}")
        for row, targets in TARGETS.items():
            ratio, target = theirs[row] / ours[row], targets[size]
            met &= ratio >= target
            figures = f"{theirs[row]:16.3f}{ours[row]:10.3f}{ratio:8.1f}{target or '':>8}"
            print(f"{row:10}{figures}{'' if ratio >= target else '  MISSED'}", flush=True)
    return met


def inst2vec(peer):
    names = sorted(path.stem for path in PROGRAMS.glob("*.c"))
    print(f"\nStatements that inst2vec knows\n{'':12}{'CompilerGym':>12}{'cgray':>8}")
    totals, disagreements, compared = [[], []], 0, set()
    with cgray.make() as env:
        for name, result in zip(names, ask_peer(peer, names, statements=True), strict=True):
            env.reset(benchmark=name)
            sides = [i for _, i in result["statements"]], env.observation.Inst2vecEmbeddingIndices()
            for total, side in zip(totals, sides, strict=True):
                total += list(side)
            print(f"{name:12}{known(sides[0]):12.2%}{known(sides[1]):8.2%}")
            # CompilerGym's statements, spelt and looked up again by cgray.
            plain = {text: index for text, index in result["statements"] if "*" not in text}
            disagreements += env.inst2vec.encode(plain) != list(plain.values())
            compared |= plain.keys() & set(env.observation.Inst2vecPreprocessedText())
    print(f"{'all':12}{known(totals[0]):12.2%}{known(totals[1]):8.2%}")
    print(f"{len(compared)} distinct pointer-free statements are spelt alike by both.")
    print(f"Programs where such a statement gets another index: {disagreements}")
    return known(totals[1]) >= known(totals[0]) and not disagreements


def known(indices):
    return sum(index != UNKNOWN for index in indices) / len(indices)


def memory(resets):
    def resident():
        ours = psutil.Process()
        return sum(each.memory_info().rss for each in (ours, *ours.children(recursive=True)))

    rng, failures = random.Random(0), 0
    options = {"observation_space": "Autophase", "reward_space": "IrInstructionCountOz"}
    with cgray.make(benchmark=SIZES[0], **options) as env:
        for episode in range(-100, resets):  # The first ones page in LLVM's code.
            if episode == 0:
                start = peak = resident()
            env.reset()
            failures += any(env.step(rng.randrange(env.action_space.n))[3] for _ in range(10))
            if episode % 100 == 99 and episode > 0:
                peak = max(peak, resident())
    growth, limit = (peak - start) / 2**20, 50
    print(f"\nOver {resets} resets and {10 * resets} steps, the caller and LLVM's process grew by")
    print(f"{growth:.1f} MiB at most (limit {limit}). LLVM failed {failures} times.")
    return growth < limit


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("peer", type=Path)
    parser.add_argument("--only", choices=("speed", "inst2vec", "memory"))
    parser.add_argument("--long", action="store_true", help="10,000 resets in place of 1,000")
    parser.add_argument("--engine", default="llvmlite", help="whose speed to measure")
    args = parser.parse_args()
    parts = {
        "speed": lambda: speed(args.peer, args.engine),
        "inst2vec": lambda: inst2vec(args.peer),
        "memory": lambda: memory(10_000 if args.long else 1_000),
    }
    met = [part() for name, part in parts.items() if args.only in (None, name)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
