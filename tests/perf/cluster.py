"""How the driver scales: with workers, through Ray, in the submitter, and with a sweep's size.

    python tests/perf/cluster.py [workers] [submitter] [musl]

Run it on a quiet machine. Each figure is a ratio from one run, or is labelled otherwise.
"""

import asyncio
import dataclasses
import functools
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import pyarrow as pa

from cgray.cluster.handles import ActorHandle
from cgray.cluster.launch import connect
from cgray.evaluation.goal import Goal
from cgray.evaluation.supervisor import Supervisor
from cgray.evaluation.task import Task
from search.driver import algorithms, description, settings
from search.driver.background import open_pool
from search.driver.coordinator import Report
from search.driver.programs import Compiling, list_programs
from search.driver.submitter import Submitter
from search.loop.preparing import Prepared
from search.loop.worker import Worker
from search.store.artifacts import SearchResult
from search.store.schema import EVALUATION_SCHEMA
from search.store.writer import RunWriter
from search.sweep import sweep

ROWS_A_SEARCH = 20_000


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


class Synthetic:
    """Stands for a coordinator and its workers, and replays a real search's rows without delay."""

    async def load(self, prepared, rows):
        self.prepared, self.rows, self.ready = prepared, rows, []

    async def assign(self, _):
        pass

    async def prepare(self, *_):
        return self.prepared

    async def search(self, assignment):
        columns = dict(zip(self.rows.column_names, self.rows.columns, strict=True))
        columns["seed"] = pa.repeat(assignment.key.seed, len(self.rows))
        self.ready.append(pa.record_batch(columns, schema=EVALUATION_SCHEMA))
        baseline = self.prepared.survey.baseline.evaluation
        return SearchResult(None, baseline, evaluations=len(self.rows), seconds=1.0)

    async def collect(self):
        ready, self.ready = self.ready, []
        return Report(pa.concat_batches(ready) if ready else None, [], [])

    async def take_message(self):
        await asyncio.Event().wait()


class SyntheticHandle(ActorHandle):
    """A call of a coordinator's method goes to the `Synthetic` method of that name."""

    def __init__(self, prepared, rows, _):
        super().__init__(Synthetic, cpus=0)
        self.send(Synthetic.load, prepared, rows)

    async def _call(self, method, args):
        return await super()._call(getattr(Synthetic, method.__name__), args)


def submitter(scratch):
    real = sweep("qsort", "evolutionary", evaluations=400, workers=0, out=scratch / "real")
    log = pd.read_parquet(real / "evaluations").sample(ROWS_A_SEARCH, replace=True, random_state=0)
    log["index"] = range(len(log))
    rows = pa.RecordBatch.from_pandas(log, EVALUATION_SCHEMA, preserve_index=False)
    task = Task(
        next(list_programs(["qsort"], Compiling(), "Oz")).read().compile(), Goal.of("instructions")
    )
    with Supervisor() as supervisor:
        prepared = Prepared(task, supervisor.survey(task))

    named = [("evolutionary", algorithms.make("evolutionary", {}))]
    chosen = settings.Settings.of(named, seeds=300, evaluations=ROWS_A_SEARCH)
    (folder := scratch / "synthetic").mkdir()
    with open_pool(Worker, settings.Cluster(2)) as pool:
        pool.start = functools.partial(SyntheticHandle, prepared, rows)
        writer = RunWriter(folder, description.describe(chosen, None, {}))
        programs = list_programs(["qsort"], Compiling(), "Oz")
        start, cpu = time.perf_counter(), time.process_time()
        asyncio.run(Submitter(chosen, writer, 1, "searches").run(pool, programs, lambda *_: None))
        writer.close()
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    logged = len(pd.read_parquet(folder / "evaluations", columns=["index"]))
    print(f"SYNTHETIC workers: {logged:,} rows of {log.actions.map(len).mean():.0f} actions each")
    print(f"  through Ray and onto disk: {logged / seconds:,.0f} a second")
    print(f"  for each of the submitter's CPU seconds: {logged / cpu:,.0f}")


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
        parts = {"workers": workers, "submitter": submitter, "musl": musl}
        for name in sys.argv[1:] or parts:
            with tempfile.TemporaryDirectory() as folder:
                parts[name](Path(folder))
