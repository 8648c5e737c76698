"""How much sooner one search reaches two workers' result on many. The many are simulated.

    python tests/perf/scaling.py PROGRAM --out FOLDER [--workers 256] [--algorithm auto]

The reference is a real search on two workers. The wide search is the real algorithm and loop, with
real evaluations and checks, run on this machine's cores until it reaches that result. What it asks
does not depend on timing, so the measured times can then be scheduled on a simulated clock. Each
candidate is measured with the caches of one of the simulated workers, in turn.
"""

import argparse
import asyncio
import copy
import heapq
import itertools
import math
import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import corpus
import pandas as pd

from cgray.base.isolation import Child, ChildDied
from cgray.evaluation.builds import Build
from cgray.evaluation.evaluator import Evaluator
from cgray.evaluation.goal import Goal
from cgray.evaluation.outcomes import Evaluation
from cgray.evaluation.task import Task
from cgray.llvm.passes import default_passes
from search.driver import algorithms
from search.loop.ask_tell import Loop
from search.loop.preparing import Prepared
from search.results import improvements, load
from search.sweep import sweep
from search.techniques import with_purpose

# A call through Ray, both ways. The coordinator pays a part of it, for one call at a time.
CALL_SECONDS, SENDING_SECONDS = 0.003, 0.0005


class Workers:
    """In a child process: an evaluator for each simulated worker, with its own caches."""

    def __init__(self, task):
        self.task, self.evaluators, self.checker = task, {}, Evaluator(task)
        self.checker.prepare_checks()

    def survey(self):
        """Each real worker does this before the clock starts."""
        survey = self.checker.survey(())
        self.warm = copy.deepcopy(self.checker._compiler._screeners)
        return survey

    def timed(self, worker, recipe, is_build):
        if worker not in self.evaluators:
            self.evaluators[worker] = new = Evaluator(self.task)
            new._compiler._screeners = copy.deepcopy(self.warm)
            new._compiler.offset = self.checker._compiler.offset
        start = time.perf_counter()
        result = (self.checker.build if is_build else self.evaluators[worker].screen)(recipe)
        return result, time.perf_counter() - start


@dataclass
class Job:
    after: int
    """How many candidates had been told when it was asked for."""
    is_build: bool
    seconds: float = 0.0


class Recorder:
    """Scores candidates for a loop, and keeps what each one took."""

    deadline = math.inf

    def __init__(self, task, workers):
        self.task, self.workers, self.loop, self.jobs, self.spent = task, workers, None, {}, 0.0
        self.threads = [ThreadPoolExecutor(1) for _ in range(os.cpu_count())]
        self.children = [Child(Workers, task) for _ in self.threads]
        self.turns = itertools.count()

    def screen(self, recipe):
        return self._submit(recipe, is_build=False)

    def build(self, recipe):
        return self._submit(recipe, is_build=True)

    def _submit(self, recipe, is_build):
        job = Job(self.loop.told, is_build)
        self.jobs.setdefault((recipe, is_build), []).append(job)
        worker = next(self.turns) % self.workers
        thread = self.threads[core := worker % len(self.threads)]
        return asyncio.wrap_future(thread.submit(self._run, core, worker, recipe, job))

    def _run(self, core, worker, recipe, job):
        start = time.perf_counter()
        try:
            args = worker, recipe, job.is_build
            result, job.seconds = self.children[core].call(Workers.timed, *args, timeout=60)
        except ChildDied as death:
            self.children[core] = Child(Workers, self.task)
            result = Evaluation(recipe, "crash", error=str(death))
            result, job.seconds = (
                Build(result) if job.is_build else result,
                time.perf_counter() - start,
            )
        self.spent += job.seconds
        return result


class Reached(Exception):
    pass


async def record(benchmark, args, goal_cost):
    """For each candidate told: its entry, its jobs, and the coordinator's time since the last."""
    task = Task(benchmark, Goal.of("size"))
    recorder = Recorder(task, args.workers)
    survey, *_ = [child.call(Workers.survey, timeout=600) for child in recorder.children]
    algorithm = algorithms.make(args.algorithm, {"lookahead": args.lookahead})
    told, last = [], time.thread_time()

    def sink(index, entry):
        nonlocal last
        recipe = entry.evaluation.recipe
        built = with_purpose(recipe, ""), True
        keys = [(recipe, False), *[built] * entry.checked] if index else []
        jobs = [recorder.jobs[key].pop(0) for key in keys if recorder.jobs.get(key)]
        told.append((entry, jobs, time.thread_time() - last))
        last = time.thread_time()
        if entry.checked:
            print(f"{index:,} told, {recorder.spent:.0f} s of work: {loop.best.cost}", flush=True)
        if loop.best.cost <= goal_cost or recorder.spent > args.most:
            raise Reached

    problem = Prepared(task, survey).problem(default_passes())
    recorder.loop = loop = Loop(benchmark.name, algorithm, problem, args.seed, sink)
    try:
        await loop.run(recorder, None, time.monotonic())
    except Reached:
        loop.abandon()
    for thread in recorder.threads:
        thread.shutdown(cancel_futures=True)
    return told


def schedule(told, workers):
    """When each candidate would have been told. Jobs start in order, on any free worker."""
    free, times = [0.0] * workers, []
    for _, jobs, coordinating in told:
        ready = 0.0
        for job in jobs:  # A leader's build follows its screening.
            asked = ready if job.is_build and ready else times[job.after - 1]
            ready = max(asked, heapq.heappop(free)) + CALL_SECONDS + job.seconds
            heapq.heappush(free, ready)
        times.append(max([ready, *times[-1:]]) + coordinating + SENDING_SECONDS)
    return times


def profile(told):
    """What each kind of candidate took."""
    rows = [
        (entry.evaluation.recipe._purpose, sum(job.seconds for job in jobs), coordinating)
        for entry, jobs, coordinating in told
    ]
    kinds = pd.DataFrame(rows, columns=["purpose", "worker", "coordinator"]).groupby("purpose")
    return kinds.agg(["count", "sum", "max"]).round(2)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("program")
    add("--out", type=Path, required=True, help="the reference's run folder, which is kept")
    add("--algorithm", default="auto")
    add("--seconds", type=float, default=600, help="the reference's budget")
    add("--workers", type=int, default=256)
    add("--lookahead", type=int, default=2048)
    add("--seed", type=int, default=0)
    add("--most", type=float, default=6000, help="give up after this many seconds of work")
    args = parser.parse_args()
    split = next(x for x in corpus.SPLITS if args.program in corpus.names(x))
    (benchmark,) = corpus.programs(split, [args.program])
    keys = {"objective": "size", "seconds": args.seconds, "seed": args.seed, "workers": 2}
    reference = load(sweep(benchmark, args.algorithm, out=args.out, resume=True, **keys))
    leads, baseline = improvements(reference), reference.results["baseline_cost"].iloc[0]
    told = asyncio.run(record(benchmark, args, leads["cost"].min()))
    times = schedule(told, args.workers)
    costs = (
        (x.evaluation.cost, at) for (x, _, _), at in zip(told, times, strict=True) if x.checked
    )
    best, at = min(x for x in costs if x[0])
    work = sum(job.seconds for _, jobs, _ in told for job in jobs)
    print(profile(told), end="\n\n")
    matched = leads["elapsed"][leads["cost"] <= best].min()
    print(
        f"Two workers: {baseline / leads['cost'].min():.4f} in {args.seconds:g} s, "
        f"first reached after {leads['elapsed'].max():.0f} s.\n"
        f"{args.workers} simulated workers: {baseline / best:.4f} after {at:.1f} s, "
        f"{work / times[-1]:.0f} of them busy on average."
    )
    if best <= leads["cost"].min():
        print(f"That is {args.seconds / at:.1f} times sooner.")
    else:
        print(f"It did not get there. Two workers took {matched:.0f} s to get as far.")


if __name__ == "__main__":
    import scaling  # The child processes find `Workers` by its module's name.

    scaling.main()
