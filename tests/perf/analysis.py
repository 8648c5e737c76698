"""Time and peak memory of the analyses, on a synthetic run of 10 million evaluations.

Each is measured in a new process, from before its imports, with the files in the page cache.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ALGORITHMS = ["random", "greedy", "evolutionary", "auto"]
SEEDS = 5
RUNNING = 100
"""Searches that share each shard."""
TARGET_SECONDS, TARGET_MIB = 10, 2048
TARGETED = {
    "leaderboard": "leaderboard(run)",
    "leaderboard at a budget": "leaderboard(run, evaluations=50)",
    "curves by evaluations": "curves(run)",
    "curves by seconds": "curves(run, x='seconds')",
}
STATUS = "status"
OTHERS = {
    "status, with no file": STATUS,
    "compare at equal time": "compare(run, 'greedy', 'random', seconds=0.5)",
    "failures by status": "failures(run)",
    "failures by pass": "failures(run, 'pass')",
}


def write_run(folder, benchmarks, length, shard_rows):
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    from search.store import schema

    rng = np.random.default_rng(0)
    names = pa.array([f"project/src/file{number}.c" for number in range(benchmarks)])
    passes = pa.array([f"pass-number-{number}" for number in range(100)])
    searches = np.arange(benchmarks * len(ALGORITHMS) * SEEDS)
    baseline = rng.integers(200, 20_000, benchmarks).repeat(len(ALGORITHMS) * SEEDS)
    best = baseline.astype(float)

    def table(columns, ids, values):
        values = {
            "benchmark": names.take(ids // (len(ALGORITHMS) * SEEDS)),
            "algorithm": pa.array(ALGORITHMS).take(ids // SEEDS % len(ALGORITHMS)),
            "variant": pa.repeat("", len(ids)),
            "seed": ids % SEEDS,
            **values,
        }
        return pa.table([values.get(x.name, pa.nulls(len(ids), x.type)) for x in columns], columns)

    (folder / schema.EVALUATIONS).mkdir(parents=True)
    shards, steps = 0, max(1, shard_rows // RUNNING)
    for first in range(0, len(searches), RUNNING):
        for step in range(0, length, steps):
            ids, index = np.meshgrid(searches[first:][:RUNNING], np.arange(length)[step:][:steps])
            ids, index = ids.ravel(), index.ravel()
            drift = 1.1 - 0.02 * np.log1p(index) + rng.normal(0, 0.03, len(ids))
            cost = np.where(index, drift * baseline[ids], baseline[ids]).round()
            failed = (rng.random(len(ids)) < 0.001) & (index > 0)
            np.minimum.at(best, ids[~failed], cost[~failed])
            actions = passes.take(rng.integers(len(passes), size=12 * len(ids)))
            values = {
                "index": index,
                "actions": pa.ListArray.from_arrays(12 * np.arange(len(ids) + 1), actions),
                "status": pa.array(["ok", "crash"]).take(failed.astype(int)),
                "cost": pa.array(cost, mask=failed),
                "elapsed": 0.01 * index * (1 + ids % 7 / 10),
            }
            shards += 1
            path = folder / schema.EVALUATIONS / f"{shards:08}.parquet"
            rows = table(schema.EVALUATION_SCHEMA, ids, values)
            pq.write_table(rows, path, compression="zstd", write_page_checksum=True)
    values = {
        "objective": pa.repeat("instructions", len(searches)),
        "initial_cost": 2.0 * baseline,
        "baseline_cost": baseline.astype(float),
        "best_cost": best,
        "ratio": baseline / best,
        # As long as a real one, since the results are read whole.
        "pipeline": [f"{number}," + "function(sroa)," * 350 for number in searches],
        "evaluations": np.full(len(searches), length),
        "seconds": 0.01 * length * (1 + searches % 7 / 10),
    }
    results = table(schema.RESULT_SCHEMA, searches, values)
    pq.write_table(results, folder / schema.RESULTS, compression="zstd", row_group_size=512)
    # One benchmark has no results, so that a status must count the rows of every shard.
    listed = [{"benchmark": name} for name in (*names.to_pylist(), "last")]
    pq.write_table(
        pa.Table.from_pylist(listed, schema.BENCHMARK_SCHEMA), folder / schema.BENCHMARKS
    )
    algorithms = [{"name": x, "variant": "", "parameters": {}} for x in ALGORITHMS]
    config = {"algorithms": algorithms, "seeds": list(range(SEEDS))}
    manifest = {"format": schema.FORMAT_VERSION, "config": config, "versions": {"llvm": "22"}}
    (folder / schema.MANIFEST).write_text(json.dumps(manifest))
    print(f"{len(searches) * length:,} evaluations, {len(searches):,} searches, {shards:,} shards")


def measure(folder, call):
    code = f"import sys, search.results as r; run = r.load(sys.argv[1]); assert len(r.{call})"
    if call == STATUS:
        code = (
            "import os; os.dup2(os.open(os.devnull, os.O_WRONLY), 1); import search.cli.main as m"
        )
        code += "; m.run('status')"
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-c", code, folder])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{call} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--benchmarks", type=int, default=500)
    parser.add_argument("--length", type=int, default=1000, help="evaluations of each search")
    parser.add_argument("--shard-rows", type=int, default=5000)
    parser.add_argument("--keep", type=Path, help="a folder to keep the run in, and to reuse")
    parser.add_argument("--all", action="store_true", help="also the analyses with no target")
    options = parser.parse_args()
    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch, "run")
        if not folder.exists():
            # In a child, because a process inherits its parent's peak memory.
            import multiprocessing

            args = folder, options.benchmarks, options.length, options.shard_rows
            writer = multiprocessing.Process(target=write_run, args=args)
            writer.start()
            writer.join()
        print(f"{'':24}{'seconds':>8}{'CPU s':>8}{'MiB':>8}")
        for name, call in (TARGETED | (OTHERS if options.all else {})).items():
            seconds, cpu, mib = measure(folder, call)
            over = name in TARGETED and (seconds >= TARGET_SECONDS or mib >= TARGET_MIB)
            missed |= over
            print(f"{name:24}{seconds:8.1f}{cpu:8.1f}{mib:8.0f}{'  over the target' * over}")
    return missed


if __name__ == "__main__":
    sys.exit(main())
