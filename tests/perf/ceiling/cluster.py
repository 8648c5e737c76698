"""Stand-ins for Ray and for the workers, on the simulated clock."""

import asyncio
import dataclasses
import pickle
import zlib
from collections import Counter

import pyarrow as pa
from cachetools import LRUCache
from clock import Process
from ray import cloudpickle

from cgray.cluster.dispatch import BaseWorker
from cgray.cluster.handles import Handle, Lost
from cgray.cluster.workers import Nodes, RayWorkerPool
from cgray.evaluation.outcomes import Evaluation
from cgray.evaluation.supervisor import HELD_TASKS
from cgray.evaluation.task import Task
from search.driver.coordinator import Report
from search.loop.preparing import Prepared
from search.loop.stages import Standing
from search.store.artifacts import SearchResult

CORES = 16
# One candidate in this many runs until its time limit.
SLOW_EVERY = 5000
STARTING_SECONDS, NOTICING_SECONDS, REPLACING_SECONDS = 3.0, 20.0, 60.0
HEAD = "head"


def choose(log, task, recipe):
    number = zlib.crc32(" ".join([task.benchmark.name, *recipe.actions]).encode())
    return number, *log.screen[number % len(log.screen)]


class StandIn(BaseWorker):
    """Its methods replace `Worker`'s. A recipe always gets the same entry of its program's log."""

    def __init__(self, cluster):
        super().__init__()
        self.cluster, self.held = cluster, LRUCache(HELD_TASKS)

    def spend(self, kind, seconds):
        self.cluster.clock.stand_in += seconds
        self.cluster.work[kind] += seconds

    def log(self, task, *steps):
        log = self.cluster.logs[task.benchmark.name.partition("-")[0]]
        done = self.held[task.benchmark.name] = self.held.get(task.benchmark.name, set())
        for step in {*steps} - done:
            done.add(step)
            self.spend("setting up", getattr(log, step))
        return log

    def compile(self, _, program, is_timed):
        benchmark, seconds = self.cluster.logs[program.name.partition("-")[0]].compile[0]
        self.spend("preparing", seconds)
        return dataclasses.replace(benchmark, name=program.name)

    def survey(self, task, parameters):
        survey, seconds = self.log(task).survey[0]
        self.held[task.benchmark.name] |= {"cold_screen", "cold_build"}
        self.spend("preparing", seconds)
        return survey

    def screen(self, task, recipes, seconds):
        log, done, start = self.log(task, "cold_screen"), [], self.cluster.clock.stand_in
        for recipe in recipes:
            number, told, spent = choose(log, task, recipe)
            if number // len(log.screen) % SLOW_EVERY:
                done.append(Evaluation(recipe, told.status, told.cost, told.error, told.state))
                self.spend("screening", spent)
            else:
                done.append(Evaluation(recipe, "timeout", error="It took too long."))
                self.spend("slow candidates", task.limits.seconds)
                self.held.clear()
            if self.cluster.clock.stand_in - start > 0.5:
                break
        return done

    def build(self, task, recipe, check):
        log = self.log(task, "cold_build")
        number, told, _ = choose(log, task, recipe)
        build, seconds = log.build[number % len(log.build)]
        self.spend("building", seconds)
        own = dataclasses.replace(build.evaluation, recipe=recipe, cost=told.cost)
        return dataclasses.replace(build, evaluation=own) if build.is_ok else build

    def close(self):
        pass


class SimulatedHandle(Handle):
    def __init__(self, cluster, node):
        super().__init__()
        self.cluster, self.node, self.owed = cluster, node, {}
        self.process, self.is_lost = Process(), False
        self.process.now = cluster.clock.time() + STARTING_SECONDS
        cluster.handles[self.name] = self

    def __reduce__(self):
        return _handle, (self.name,)

    def kill(self, noticed_after=0.0):
        self.process.is_dead, clock = True, self.cluster.clock
        clock.call_later(noticed_after, self._lose)

    def _lose(self):
        self.is_lost = True
        for answer, context in list(self.owed.items()):
            self.cluster.clock.call_soon(self._answer, answer, None, Lost(), context=context)

    def _ask(self, size):
        clock, costs = self.cluster.clock, self.cluster.costs
        if self.is_lost:
            raise Lost
        clock.charge(costs.caller + size * costs.each_byte)
        self.owed[answer := clock.create_future()] = clock.current.context()
        return answer, clock.time() + costs.latency

    def _answer(self, answer, value, error):
        if self.process.is_dead and not isinstance(error, Lost):
            return
        if self.owed.pop(answer, None) is not None and not answer.done():
            answer.set_exception(error) if error else answer.set_result(value)


class WorkerHandle(SimulatedHandle):
    """It takes its calls in turn, so each one's end is known when it is made."""

    def __init__(self, cluster, node):
        super().__init__(cluster, node)
        self.worker, self.joined, self.busy = StandIn(cluster), self.process.now, 0.0

    def _call(self, method, args):
        clock, costs, process = self.cluster.clock, self.cluster.costs, self.process
        has_task = args and isinstance(args[0], Task)
        answer, arrives = self._ask(len(pickle.dumps(args[0])) if has_task else 0)
        if process.is_dead:
            return answer
        with clock.free_of_charge():
            start = clock.stand_in = max(arrives, process.now) + costs.callee
            try:
                value, error = self._apply(method, args), None
            except Exception as raised:
                value, error = None, raised
            process.now, clock.stand_in = clock.stand_in, None
            self.busy += process.now - start
        clock.call_at(process.now + costs.latency, self._answer, answer, value, error)
        return answer

    def _apply(self, method, args):
        if not args:
            return None
        context, own, *rest = args
        return method(self.worker, context, getattr(StandIn, own.__name__), *rest)


class CoordinatorHandle(SimulatedHandle):
    """Its arguments and answers are really pickled, each by the process that would do it."""

    def __init__(self, cluster, node, target):
        super().__init__(cluster, node)
        self.target, self.tasks = target, set()

    async def _call(self, method, args):
        # The message is taken out when it arrives, as Ray keeps a large one outside the caller.
        data, clock = [cloudpickle.dumps(args)], self.cluster.clock
        answer, arrives = self._ask(len(data[0]))
        caller = clock.current

        def begin():
            self.tasks.add(task := clock.create_task(self._serve(method, data, answer, caller)))
            task.add_done_callback(self.tasks.discard)

        clock.call_at(arrives, begin, context=self.process.context())
        clock.charge(len(reply := await answer) * self.cluster.costs.each_byte)
        return pickle.loads(reply)

    async def _serve(self, method, data, answer, caller):
        clock, costs, size = self.cluster.clock, self.cluster.costs, len(data[0])
        try:
            value = await getattr(self.target, method.__name__)(*pickle.loads(data.pop()))
            reply, error = cloudpickle.dumps(value), None
        except Exception as raised:
            reply, error = b"", raised
        clock.charge(costs.callee + (size + len(reply)) * costs.each_byte)
        clock.call_later(
            costs.latency, self._answer, answer, reply, error, context=caller.context()
        )


def _handle(name):
    return Cluster.current.handles[name]


class Replaying:
    """Stands for a coordinator and its workers, and so holds almost nothing in this process."""

    def __init__(self, cluster):
        self.logs, self.rows, self.running = cluster.logs, {}, Counter()

    async def prepare(self, program, goal, limits, *_):
        log = self.logs[program.name.partition("-")[0]]
        await asyncio.sleep(log.compile[0][1] + log.survey[0][1])
        benchmark, survey = (
            dataclasses.replace(log.compile[0][0], name=program.name),
            log.survey[0][0],
        )
        return Prepared(
            Task(benchmark, goal, limits, baseline=survey.baseline.artifact(benchmark)), survey
        )

    async def search(self, run, common, key, *_):
        baseline = common.value.problem.baseline
        log, self.running[run] = self.logs[key.benchmark.partition("-")[0]], self.running[run] + 1
        del common
        # A worker has two searches at once, and the log is of two.
        await asyncio.sleep(seconds := sum(x for _, x in (*log.screen, *log.build)))
        self.rows.setdefault(run, []).append((key, log.rows))
        self.running[run] -= 1
        winner = next(x for x, _ in log.build if x.is_ok)
        return SearchResult(winner, baseline, evaluations=len(log.rows), seconds=seconds)

    async def collect(self):
        ended, self.rows = self.rows, {}
        rows = {run: pa.concat_batches([_under(*x) for x in own]) for run, own in ended.items()}
        standings = {run: [Standing(0.5, 1.0)] * count for run, count in self.running.items()}
        return Report(rows, standings, [], 0.0)

    async def assign(self, _):
        pass

    async def take_message(self):
        await asyncio.Event().wait()


def _under(key, rows):
    named = [pa.repeat(x, len(rows)) for x in key]
    return pa.record_batch([*named, *rows.columns[len(key) :]], schema=rows.schema)


class Cluster(RayWorkerPool):
    """The real pool, on nodes that are simulated."""

    current = None

    def __init__(self, clock, logs, costs, workers, *, is_replaying):
        super().__init__(StandIn, None, lambda handle: handle.call(StandIn.close))
        Cluster.current, self.clock, self.logs, self.costs = self, clock, logs, costs
        self.handles, self.work, self.is_replaying = {}, Counter(), is_replaying
        self.free = {f"node{x}": CORES for x in range(workers // CORES)}
        self.deaths = {}

    def look(self):
        return Nodes({HEAD: 0, **self.free}, (), CORES * len(self.free), HEAD)

    async def lose_nodes(self, every, rng):
        while True:
            await asyncio.sleep(every)
            self.deaths[node := rng.choice(sorted(self.free))] = self.clock.time()
            self.clock.call_later(NOTICING_SECONDS, self.free.pop, node)
            for handle in (x for x in self.handles.values() if x.node == node):
                handle.kill(NOTICING_SECONDS)
            self.clock.call_later(REPLACING_SECONDS, self.free.update, {f"{node}+": CORES})

    def _launch(self, kind, cpus, node):
        self.clock.charge(self.costs.creating)
        if not cpus:
            node = node if node in self.free else HEAD
            made = CoordinatorHandle(self, node, Replaying(self) if self.is_replaying else kind())
        else:
            made = WorkerHandle(self, node)
        if node in self.free:
            self.free[node] -= cpus
        if node in self.deaths:
            made.kill(max(0.0, self.deaths[node] + NOTICING_SECONDS - self.clock.time()))
        return made

    def totals(self, now):
        """The seconds that workers have been busy and alive. What is yet to run is left out."""
        busy = alive = 0.0
        for worker in (x for x in self.handles.values() if isinstance(x, WorkerHandle)):
            end = min(now, self.deaths.get(worker.node, now))
            busy += max(0.0, worker.busy - max(0.0, worker.process.now - end))
            alive += max(0.0, end - worker.joined)
        return busy, alive
