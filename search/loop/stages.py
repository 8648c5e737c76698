"""One search from start to end: the loop, then races for a noisy cost, then minimising."""

import dataclasses
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from cgray.base.errors import CgrayError
from cgray.evaluation.builds import Build
from cgray.evaluation.outcomes import Evaluation, ratio
from cgray.evaluation.task import Task
from search.algorithm import Algorithm, Problem
from search.loop import races, scorer
from search.loop.ask_tell import Budget, Loop
from search.loop.minimise import TrialBudget, minimise
from search.loop.observing import observed_again, observed_by, with_observations
from search.loop.scorer import Machines, SearchView, with_cost
from search.store.artifacts import SearchResult
from search.store.keys import GIVEN
from search.store.log import LogEntry, SearchKey, entries

# Shares of `budget.seconds`. The loop has the rest.
_RACING_SHARE, _CONFIRMING_SHARE, _MINIMISING_SHARE = 0.12, 0.14, 0.08
_CONTENDER_SHARE = 0.05
# A build that is under way at the end of the budget is waited for this much longer.
_OVERRUN_SHARE, _OVERRUN_SECONDS = 0.2, 0.8
# Without `budget.seconds`, racing and confirming each get the longer of these.
_STAGE_SECONDS, _STAGE_RUNS = 10.0, 60


@dataclass(frozen=True)
class Assignment:
    """All that decides a search."""

    key: SearchKey
    task: Task
    algorithm: Algorithm
    problem: Problem
    budget: Budget
    log: pa.Table | None
    """What earlier runs of this search were told."""
    reference: Evaluation | None = None
    """What its result is measured against, if that is not where it starts."""

    async def completed(self, machines: Machines) -> "Assignment":
        """With what only some searches need to know, and so is not found for every benchmark."""
        task = dataclasses.replace(self.task, observations=observed_by(self.algorithm))
        budget = self.budget.evaluations if self.algorithm.uses_budget is True else None
        with machines.scorer(task) as scorer:
            problem = await with_observations(self.problem, scorer)
            if problem.start == "scratch" and problem.is_screened:
                state = (await scorer.screen(problem.baseline.recipe)).state
                named = dataclasses.replace(problem.baseline, state=state)
                problem = dataclasses.replace(problem, baseline=named)
        problem = dataclasses.replace(problem, budget=budget)
        return dataclasses.replace(self, task=task, problem=problem)


class Common(NamedTuple):
    """What the searches of one benchmark share. See `Assignment`."""

    task: Task
    problem: Problem
    budget: Budget
    reference: Evaluation | None

    def assignment(self, key: SearchKey, algorithm: Algorithm, log: pa.Table | None) -> Assignment:
        return Assignment(key, algorithm=algorithm, log=log, **self._asdict())


class Standing(NamedTuple):
    """A search in progress."""

    done: float
    """The share of its budget that is spent."""
    ratio: float
    stage: str = ""
    """What it is doing, such as "minimising". Empty while it evaluates candidates."""
    detail: str = ""
    seconds: float = 0.0
    """Since it began."""


class _Plan(NamedTuple):
    """How a budget of seconds is spent on a noisy cost."""

    racing: float = 0.0
    confirming: float = 0.0
    rounds: int = scorer.MOST_ROUNDS


class Search:
    def __init__(
        self, assignment: Assignment, machines: Machines, sink: Callable[[int, LogEntry], None]
    ) -> None:
        task, problem, key = assignment.task, assignment.problem, assignment.key
        # A baseline is measured anew on resuming, but the log's costs stand beside the old cost.
        if not problem.is_screened and (first := next(entries(assignment.log), None)):
            logged = with_cost(problem.baseline, problem.objective, first.evaluation.cost)
            problem = dataclasses.replace(problem, baseline=logged)
        if task.calibration and problem.baseline.cost:
            calibration = task.calibration._replace(cost=problem.baseline.cost)
            task = dataclasses.replace(task, calibration=calibration)
        self._task, self._key, self._machines = task, key, machines
        self._baseline, self._budget = problem.baseline, assignment.budget
        self._reference, self._is_given = assignment.reference, problem.start == GIVEN
        self._seconds = self._budget.seconds or math.inf
        self._plan = _plan(self._budget.seconds, task)
        self.loop = Loop(str(key), assignment.algorithm, problem, key.seed, sink)
        self._log, self._start, self._stage = assignment.log, time.monotonic(), ("", "")

    def standing(self) -> Standing:
        by_count = self.loop.told / (self._budget.evaluations or math.inf)
        done = min(1.0, max(by_count, (spent := time.monotonic() - self._start) / self._seconds))
        best, reference = self.loop.best.cost, (self._reference or self._baseline).cost
        gain = math.nan if best is None else ratio(reference, best)
        return Standing(done, gain, *self._stage, spent)

    @property
    def view(self) -> SearchView:
        return SearchView(self.loop.objects, lambda: self.loop.best.cost or 1, self._plan.rounds)

    async def run(self) -> SearchResult:
        loop, task, plan = self.loop, self._task, self._plan
        if task.calibration:
            await races.load_statistics()
        with self._machines.scorer(task, view=self.view) as rebuilding:
            logged = observed_again(entries(self._log), rebuilding)
            spent = await loop.replay(logged, self._budget.evaluations)
            await loop.catch_up(rebuilding, is_exact=bool(task.goal.screened_by))
        self._start = start = time.monotonic() - spent
        chosen = start + (1 - _MINIMISING_SHARE) * self._seconds
        latest = start + (1 + _OVERRUN_SHARE) * self._seconds + _OVERRUN_SECONDS
        with self._machines.scorer(task, chosen - plan.confirming - plan.racing, self.view) as x:
            try:
                await loop.run(x, self._budget.evaluations, start)
                await loop.conclude(x, self._budget.evaluations, start, latest)
            finally:
                loop.abandon()
        finished = await (self._confirm(chosen) if task.calibration else self._leader())
        if (winner := finished.winner) and not self._is_given:
            # Only a recipe that gives the very same object may inherit its measurements.
            # The shorter recipe must be built too, so the trials end while there is time for that.
            ending = min(start + self._seconds, latest - 2 * loop.build_seconds)
            with self._machines.scorer(task, ending) as trials:
                budget = TrialBudget(self._budget.evaluations, self._show_minimising)
                is_by_code = not task.goal.screened_by
                winner = await minimise(winner, trials, budget, latest, same_code=is_by_code)
        if winner and task.profile:  # What is stored must be enough to build it again.
            told = dataclasses.replace(
                winner.evaluation, recipe=task.completed(winner.evaluation.recipe)
            )
            winner = dataclasses.replace(winner, evaluation=told)
        seconds = time.monotonic() - start
        return finished._replace(
            winner=winner, evaluations=loop.told, seconds=seconds, has_restarted=loop.has_restarted
        )

    async def _leader(self) -> SearchResult:
        best, winner = self.loop.best, self.loop.best_build
        # A leader from the log has no build, and nor has a start that is not the baseline.
        if not winner and (best is not self._baseline or self._reference):
            with self._machines.scorer(self._task, view=self.view) as rebuilding:
                winner = await rebuilding.build(best.recipe)
            if (now := winner.evaluation).status != "ok" and best is self._baseline:
                raise CgrayError(f"No candidate passed, and nor did the input: {now.error}")
            if best is not self._baseline and now.cost != best.cost:
                raise CgrayError(
                    f"Can't resume {self._key}: its leader cost {best.cost}, and now gives "
                    f"{now.error or now.cost}."
                )
        return SearchResult(winner, self._reference or self._baseline)

    async def _confirm(self, deadline: float) -> SearchResult:
        plan, self._stage = self._plan, ("confirming", "")
        with self._machines.scorer(self._task, view=self.view) as racing:
            raced = min(time.monotonic() + plan.racing, deadline - plan.confirming)
            if not (winner := await races.choose(racing, self.loop, self._baseline, raced)):
                return SearchResult(
                    None, self._baseline, f"{races.NO_GAIN}: no candidate did better"
                )
        with self._machines.scorer(self._task.second or self._task) as confirming:
            left = min(plan.confirming, deadline - time.monotonic())
            gain, note = await races.confirm(confirming, winner, left)
        note += ", on the second input" * bool(self._task.second)
        if not gain:
            return SearchResult(None, self._baseline, note)
        return SearchResult(
            self._scaled(winner, gain.ratio), self._baseline, note, gain.low, gain.high
        )

    def _scaled(self, winner: Build, gain: float) -> Build:
        assert self._baseline.cost
        told = with_cost(winner.evaluation, self._task.goal.name, self._baseline.cost / gain)
        return dataclasses.replace(winner, evaluation=told)

    def _show_minimising(self, detail: str) -> None:
        self._stage = "minimising", detail


def _plan(seconds: float | None, task: Task) -> _Plan:
    if not task.calibration:
        return _Plan()
    each = max(x.calibration.seconds_each for x in (task, task.second) if x and x.calibration)
    if not seconds:
        stage = max(_STAGE_SECONDS, _STAGE_RUNS * each)
        return _Plan(stage, stage)
    least = 2 * (races.LEAST_ROUNDS + 2) * each
    confirming = max(_CONFIRMING_SHARE * seconds, min(least, seconds / 2))
    rounds = min(scorer.MOST_ROUNDS, math.ceil(_CONTENDER_SHARE * seconds / (2 * each)))
    return _Plan(_RACING_SHARE * seconds, confirming, rounds)
