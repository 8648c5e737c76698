"""What real workers took and gave in real searches, and what a call through Ray costs."""

import asyncio
import tempfile
import time
from dataclasses import dataclass, field
from unittest import mock

import pyarrow.compute as pc
import pyarrow.parquet as pq

from cgray.cluster.handles import ActorHandle
from cgray.cluster.launch import connect
from cgray.evaluation.evaluator import Evaluator
from cgray.evaluation.supervisor import Supervisor
from search.driver.algorithms import sent_by_value
from search.driver.programs import Compiling, list_programs
from search.loop.worker import Worker
from search.sweep import sweep

PROGRAMS = ("crc32", "qsort", "json", "dijkstra", "sha256", "interpreter")
ALGORITHMS = ("random", "evolutionary")
EVALUATIONS = 40


@dataclass
class Log:
    """Of one program. Each list has pairs of a result and its seconds."""

    compile: list = field(default_factory=list)
    survey: list = field(default_factory=list)
    screen: list = field(default_factory=list)
    build: list = field(default_factory=list)


def timed(work, *args):
    start = time.perf_counter()
    return work(*args), time.perf_counter() - start


def record(name):
    log, real = Log(), {x: getattr(Worker, x) for x in vars(Log())}

    def recording(method):
        def call(*args):
            getattr(log, method).append(found := timed(real[method], *args))
            return found[0]

        return call

    def screen(worker, task, recipes, seconds):
        (told,), spent = timed(real["screen"], worker, task, recipes[:1], seconds)
        log.screen.append((told, spent))
        return [told]

    recorders = {x: recording(x) for x in real} | {"screen": screen}
    with tempfile.TemporaryDirectory() as out, mock.patch.multiple(Worker, **recorders):
        keys = {"objective": "size", "evaluations": EVALUATIONS, "workers": 0, "progress": False}
        sweep(name, ALGORITHMS, out=out, **keys)
        rows = pq.read_table(f"{out}/evaluations")
    log.rows = rows.filter(pc.equal(rows["algorithm"], "random")).combine_chunks().to_batches()[0]
    start = time.process_time()
    log.program, log.reading = timed(next(list_programs([name], Compiling(), "Oz")).read)
    log.reading_cpu = time.process_time() - start
    return log


def add_set_up(log, task):
    """What a worker spends on a program that it does not hold, before screening and checking."""
    recipe = log.survey[0][0].baseline.evaluation.recipe
    with Supervisor() as supervisor:
        supervisor.start(task.benchmark.engine, task.limits)
        log.cold_screen = timed(supervisor.screen, task, [recipe])[1]
        log.cold_build = timed(supervisor._set_up, task, Evaluator.prepare_checks)[1]


@dataclass
class RayCosts:
    """In seconds. The CPU times are those of a whole process, with Ray's own threads."""

    caller: float
    callee: float
    latency: float
    """One way."""
    each_byte: float
    """Of CPU, at either end."""
    creating: float
    """Of the caller's CPU, for an actor."""


class Echo:
    def echo(self, answer):
        return answer, time.process_time()


def ray_costs(log, calls=1000):
    """With a batch's evaluations sent each way, and then with a whole program too."""

    async def measure(payload):
        _, before = await actor.call(Echo.echo, payload)
        start, cpu = time.perf_counter(), time.process_time()
        for _ in range(calls):
            _, after = await actor.call(Echo.echo, payload)
        spent = time.process_time() - cpu, after - before, (time.perf_counter() - start) / 2
        return [x / calls for x in spent]

    batch, large = [told for told, _ in log.screen[:3]], bytes(500_000)
    with connect(cpus=1), sent_by_value([Echo()]):
        actor = ActorHandle(Echo, cpus=1)
        small, big = (asyncio.run(measure(x)) for x in (batch, (batch, large)))
        cpu, waiting = time.process_time(), [ActorHandle(Echo, cpus=1) for _ in range(200)]
        time.sleep(1)
        creating = (time.process_time() - cpu) / len(waiting)
    return RayCosts(*small, (big[0] - small[0]) / (2 * len(large)), creating)
