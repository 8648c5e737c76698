"""Starting the goal on a lone benchmark here and now, so that a mistake costs no start of Ray."""

import contextlib
import sys
import threading

from cgray.base.errors import BenchmarkInitError
from cgray.compilers.recipe import Recipe
from cgray.evaluation.supervisor import Supervisor
from cgray.evaluation.task import Task
from cgray.evaluation.tester import Tester
from cgray.programs.benchmark import Benchmark
from cgray.toolchain import machine_lock
from search.driver.settings import Settings

_NOTICE_SECONDS = 15.0
_NOTICE = (
    "cgray: still trying the check on the untuned build. The first link for a target builds its "
    "C library, which can take a few minutes."
)


def require_searchable(benchmark: Benchmark, settings: Settings) -> None:
    goal = settings.goal
    # On someone's own cluster, only the nodes need have what the user's commands run.
    runs_here = goal.is_local or not settings.cluster.address
    checks = bool(goal.check) and runs_here
    measures = goal.is_measured and (runs_here or (goal.checks_itself and not goal.measure))
    if not (checks or measures):
        return
    task = Task(benchmark, goal, settings.limits)
    with Supervisor() as supervisor, machine_lock.compiling(goal.objective.noisy):
        baseline = supervisor.build(task, Recipe((benchmark.baseline,)), check=False)
    if not baseline.is_ok:
        raise BenchmarkInitError(f"The baseline of {benchmark} failed: {baseline.evaluation.error}")
    task = Task(benchmark, goal, settings.limits, baseline=baseline.artifact(benchmark))
    with contextlib.closing(Tester()) as tester:
        if checks:
            notice = threading.Timer(_NOTICE_SECONDS, lambda: print(_NOTICE, file=sys.stderr))
            notice.start()
            try:
                tester.start_check(task)
            finally:
                notice.cancel()
        if measures:
            tester.start_objective(task, settings.budget.seconds)
