"""How the driver scales: with workers, through Ray, and with a sweep's size.

    python tests/perf/cluster.py [workers] [sweep] [musl]

Run it on a quiet machine. Each figure is a ratio from one run, or is labelled otherwise.
"""

import dataclasses
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from cgray.cluster.launch import connect
from search.sweep import sweep


def steady_rate(folder):
    """Evaluations a second of one search, leaving out its first fifth."""
    log = pd.read_parquet(folder / "evaluations", columns=["index", "elapsed"]).sort_values("index")
    first, last = log.iloc[len(log) // 5], log.iloc[-1]
    return (last["index"] - first["index"]) / (last.elapsed - first.elapsed)


def workers(scratch):
    print("One random search on qsort, 200 evaluations. Medians of 3 interleaved rounds.")
    rates = {count: [] for count in (0, 1, 2)}
    with connect(cpus=2):
        for seed in range(3):
            for count, found in rates.items():
                out = scratch / f"{count}-{seed}"
                options = {"evaluations": 200, "seed": seed, "progress": False}
                found.append(
                    steady_rate(sweep("qsort", "random", workers=count, out=out, **options))
                )
    table = pd.DataFrame(rates)
    print("  evaluations a second with 0, 1 and 2 workers:", *table.median().round(1))
    print(f"  one worker through Ray / workers=0: {(table[1] / table[0]).median():.2f}")
    print(f"  two workers / one: {(table[2] / table[1]).median():.2f}")


def sweeps(scratch):
    print("A sweep of 24 searches of 40 evaluations, with Ray running. 3 interleaved rounds.")
    programs, seconds = ["crc32", "qsort", "dijkstra", "sha256"], {1: [], 2: []}
    with connect(cpus=2):
        for turn in range(3):
            for count, found in seconds.items():
                keys = {"seeds": 3, "evaluations": 40, "workers": count, "progress": False}
                start = time.perf_counter()
                sweep(programs, ["random", "evolutionary"], out=scratch / f"{count}-{turn}", **keys)
                found.append(time.perf_counter() - start)
    table = pd.DataFrame(seconds)
    print("  seconds with 1 and 2 workers:", *table.median().round(1))
    print("  two workers / one:", *(table[1] / table[2]).round(2))


@dataclasses.dataclass
class Usage:
    searches: int
    skipped: int
    seconds_each: float
    megabytes: float


def measure_sweep(benchmarks, out):
    """In a process of its own, whose peak memory is then the driver's."""
    with connect():
        start = time.perf_counter()
        sweep(benchmarks, "random", evaluations=10, out=out, progress=False)
        seconds = time.perf_counter() - start
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    spent = pd.read_parquet(out / "results.parquet", columns=["evaluations"]).evaluations
    skipped = int(pd.read_parquet(out / "benchmarks.parquet").error.count())
    print(json.dumps([len(spent), skipped, seconds / int(spent.sum()), megabytes]))


def musl(scratch):
    found = {}
    for part in ("tenth", "all"):
        line = [sys.executable, __file__, "--musl", part, scratch / part]
        found[part] = usage = Usage(*json.loads(subprocess.check_output(line)))
        print(
            f"musl, {part}: {usage.searches} searches, {usage.skipped} skipped, "
            f"{1000 * usage.seconds_each:.1f} ms an evaluation, driver {usage.megabytes:.0f} MiB"
        )
    small, large = found.values()
    print(f"  time for each evaluation: {large.seconds_each / small.seconds_each:.2f}")
    print(f"  driver's memory: {large.megabytes / small.megabytes:.2f}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--musl"]:
        from cgray.datasets import find_sources

        tenth = [source.name for source in find_sources("musl")][::10]
        measure_sweep(tenth if sys.argv[2] == "tenth" else "musl", Path(sys.argv[3]))
    else:
        parts = {"workers": workers, "sweep": sweeps, "musl": musl}
        for name in sys.argv[1:] or parts:
            with tempfile.TemporaryDirectory() as folder:
                parts[name](Path(folder))
