"""How many workers one sweep keeps busy, and the submitter's memory. The workers are SIMULATED.

    python tests/perf/ceiling LOGS [--workers 2000] [--searches 100000] [--memory]

The submitter, scheduler, pool, coordinators, algorithms and writer are the real ones. Each process
is charged its measured CPU time, and Ray's measured cost for each call. Stand-in workers replay
the durations and results of real searches, which are first recorded in the file LOGS.
"""

import argparse
import asyncio
import contextlib
import dataclasses
import functools
import gc
import io
import pickle
import random
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import recording
from clock import Clock
from cluster import HEAD, Cluster, CoordinatorHandle

from cgray.evaluation.task import Task
from search.cli.summary import print_summary
from search.driver import algorithms, description
from search.driver.programs import Listed
from search.driver.reporter import Reporter
from search.driver.service import Needs
from search.driver.settings import Settings
from search.driver.submitter import Submitter
from search.store.status import StatusFile
from search.store.writer import RunWriter

SEEDS, LOSS_SECONDS, LINE_SECONDS = 5, 60.0, 10.0
EACH = SEEDS * len(recording.ALGORITHMS)


def settings():
    named = [(name, algorithms.make(name, {})) for name in recording.ALGORITHMS]
    return Settings.of(named, objective="size", seeds=SEEDS, evaluations=recording.EVALUATIONS)


def load(path):
    if not path.exists():
        logs = {name: recording.record(name) for name in recording.PROGRAMS}
        for log in logs.values():
            recording.add_set_up(log, Task(log.compile[0][0], settings().goal))
        path.write_bytes(pickle.dumps((logs, recording.ray_costs(logs["qsort"]))))
    return pickle.loads(path.read_bytes())


def programs(clock, logs, count):
    def read(log, name):
        clock.charge(log.reading_cpu)
        clock.thread_wait = log.reading
        return dataclasses.replace(log.program, name=name)

    rng = random.Random(0)
    for number in range(count):
        name = f"{(kind := rng.choice(list(logs)))}-{number}"
        yield Listed(name, functools.partial(read, logs[kind], name))


async def watch(clock, cluster, reporter, folder):
    """Prints each interval's figures. It also collects garbage, as all processes share one heap."""
    submitter, before = clock.current, (0.0, 0.0, 0.0)
    while True:
        await asyncio.sleep(LINE_SECONDS)
        now = clock.time()
        with clock.free_of_charge():
            totals = (*cluster.totals(now), submitter.cpu)
            busy, alive, cpu = (x - y for x, y in zip(totals, before, strict=True))
            print(
                f"{now:5.0f} s: {reporter.progress.done:7,} searches, workers {busy / alive:4.0%} "
                f"busy, submitter {cpu / LINE_SECONDS:4.0%}",
                file=sys.stderr,
            )
            shutil.rmtree(folder / "artifacts", ignore_errors=True)
            gc.collect()
        before = totals


async def sweep(clock, logs, costs, args, folder):
    chosen, count = settings(), args.searches // EACH
    cluster = Cluster(clock, logs, costs, args.workers, is_replaying=args.replaying)
    writer = RunWriter(
        folder, description.describe(chosen, None, {}, [{}] * len(chosen.algorithms))
    )
    reporter = Reporter(chosen, writer, StatusFile(folder), count, "searches")
    submitter = Submitter(chosen, writer, reporter, programs(clock, logs, count))

    def is_draining():
        return count * EACH - reporter.progress.done <= args.workers

    patches = {"_look": cluster.look, "_count_machines": lambda: 1, "this_node": lambda: HEAD}
    endless = (
        watch(clock, cluster, reporter, folder),
        cluster.lose_nodes(LOSS_SECONDS, random.Random(0)),
    )
    services = list(map(asyncio.create_task, endless))
    with mock.patch.multiple("cgray.cluster.workers", **patches):
        async with (scheduler := Needs.of(chosen).scheduler(cluster)).working():
            running = asyncio.create_task(submitter.run(scheduler))
            await scheduler.until(lambda: running.done() or is_draining())
            queued = cluster.totals(begun := clock.time())
            await running
            end = clock.time()
            busy, alive = cluster.totals(end)
    for service in services:
        service.cancel()
    writer.close()
    assert (len(reporter.ranking), writer.errors) == (count * EACH, []), writer.errors[:1]
    if args.replaying:
        return
    cpus = [x.process.cpu for x in cluster.handles.values() if isinstance(x, CoordinatorHandle)]
    work = ", ".join(f"{x} {y / cluster.work.total():.0%}" for x, y in cluster.work.most_common())
    print(
        f"{args.workers:,} SIMULATED workers were busy for {busy / alive:.1%} of {end:,.0f} s.\n"
        f"That is {queued[0] / queued[1]:.1%} of the first {begun:,.0f} s, until fewer searches "
        "than workers were left.\n"
        f"{count * EACH:,} searches, {writer.evaluations.total:,} evaluations, "
        f"{len(cluster.deaths)} nodes lost.\nTheir work: {work}.\n"
        f"The submitter used {clock.current.cpu / end:.0%} of a core, and the busiest coordinator "
        f"{max(cpus) / end:.0%}.\n{costs}"
    )


def memory(args):
    """Each in a process of its own, with stand-ins for the coordinators too."""
    peaks = []
    for searches in (args.searches // 10, args.searches):
        keys = [f"--workers={args.workers}", f"--searches={searches}", "--replaying"]
        line = [sys.executable, Path(__file__).parent, args.logs, *keys]
        peaks.append(float(subprocess.check_output(line)))
        print(f"{searches:,} searches: the submitter's peak is {peaks[-1]:.0f} MiB", flush=True)
    print(f"That is {peaks[1] / peaks[0]:.2f} times as much.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("logs", type=Path)
    parser.add_argument("--workers", type=int, default=2000)
    parser.add_argument("--searches", type=int, default=100_000)
    parser.add_argument("--memory", action="store_true")
    parser.add_argument("--replaying", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    logs, costs = load(args.logs)
    if args.memory:
        return memory(args)
    if not args.replaying:
        gc.set_threshold(*gc.get_threshold()[:2], 10**9)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        (clock := Clock()).simulate(sweep(clock, logs, costs, args, Path(folder)))
        with contextlib.redirect_stdout(io.StringIO()):
            print_summary(Path(folder))
    if args.replaying:
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    return None


if __name__ == "__main__":
    main()
