"""Trying `check=` on clang's own build, before it is trusted with any candidate."""

import contextlib
import dataclasses
import sys
import threading
from dataclasses import dataclass

from cgray.checks.command import Check, Checker, judged
from cgray.compilers.recipe import Recipe
from cgray.evaluation.supervisor import Supervisor
from cgray.evaluation.task import Task
from cgray.programs.benchmark import Benchmark
from search.driver.coordinator import Coordinator
from search.driver.jobs import Prepared
from search.driver.settings import Settings

_NOTICE_SECONDS = 15.0
_NOTICE = (
    "cgray: still trying the check on the untuned build. The first link for a target builds its "
    "C library, which can take a few minutes."
)


def require_passing(benchmark: Benchmark, settings: Settings) -> None:
    """Here and now, so that a wrong command costs no start of Ray and leaves no run folder."""
    check = settings.check
    # On someone's own cluster, only the nodes need have what the check runs.
    if check is None or (settings.cluster.address and not check.local):
        return
    task = Task(benchmark, settings.objective, settings.limits)
    with Supervisor() as supervisor, contextlib.closing(Checker()) as checker:
        if code := supervisor.build(task, Recipe((benchmark.level,)), check=False).code:
            notice = threading.Timer(_NOTICE_SECONDS, lambda: print(_NOTICE, file=sys.stderr))
            notice.start()
            try:
                checker.fit(benchmark, check, code)
            finally:
                notice.cancel()


@dataclass(frozen=True)
class FitJob:
    prepared: Prepared
    check: Check

    async def run(self, coordinator: Coordinator) -> Prepared:
        task, survey = self.prepared
        with coordinator.pool.lane(task) as lane:
            fitted = await lane.check("fit", self.check, survey.baseline.code)
        return Prepared(
            dataclasses.replace(task, check=fitted),
            dataclasses.replace(survey, baseline=judged(survey.baseline, "")),
        )
