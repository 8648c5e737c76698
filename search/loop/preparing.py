"""All that is done once for a benchmark, before any of its searches."""

import asyncio
import dataclasses
import uuid
from collections.abc import Sequence
from typing import NamedTuple

from cgray.base.errors import BenchmarkInitError, CgrayError
from cgray.checks.check import combined
from cgray.compilers.parameters import PROFILE, Flag
from cgray.compilers.profiles import Profile
from cgray.compilers.recipe import Recipe
from cgray.evaluation.builds import Alternative, Build, Survey
from cgray.evaluation.goal import Goal
from cgray.evaluation.outcomes import Evaluation
from cgray.evaluation.sampling import Rounds
from cgray.evaluation.task import Limits, Task
from cgray.evaluation.tester import Tester
from cgray.programs.program import Program
from search.algorithm import Problem
from search.loop import races
from search.loop.scorer import Machines, with_cost
from search.loop.worker import Worker
from search.store.keys import GIVEN


class Prepared(NamedTuple):
    task: Task
    survey: Survey

    def problem(
        self, passes: tuple[str, ...], parameters: Sequence[str] = (), start: str = "baseline"
    ) -> Problem:
        """The arguments are the keys of those names."""
        survey = self.survey
        own = Alternative(survey.baseline.evaluation.recipe, survey.space, survey.parameters)
        whole, *others = (self._problem(x, passes, parameters) for x in (own, *survey.alternatives))
        if start != "baseline":
            whole = dataclasses.replace(whole, start=start, baseline=self._input(start))
        starts = survey.starts if PROFILE in whole.parameters else map(_unguided, survey.starts)
        return dataclasses.replace(
            whole, _alternatives=tuple(others), _starts=tuple(dict.fromkeys(starts))
        )

    def _input(self, start: str) -> Evaluation:
        """Given candidates need not beat it, so for those it has no cost."""
        told = self.survey.initial.evaluation
        if told.cost is None:
            raise CgrayError("start=scratch needs the input's cost, which could not be measured.")
        return Evaluation(told.recipe, "ok") if start == GIVEN else told

    def _problem(
        self, compiler: Alternative, passes: tuple[str, ...], parameters: Sequence[str]
    ) -> Problem:
        (recipe, space, offered), profile = compiler, self.task.profile
        if profile and (not parameters or {"default", PROFILE}.intersection(parameters)):
            offered = {**offered, PROFILE: Flag(False)}
        return Problem(
            passes=passes if space.has_passes else (),
            baseline=dataclasses.replace(self.survey.baseline.evaluation, recipe=recipe),
            objective=self.task.goal.name,
            is_screened=bool(self.task.goal.screened_by),
            functions=space.functions,
            calls=space.calls,
            codegen=space.codegen,
            parameters=offered,
            are_parameters_optional=space.has_passes and not parameters,
            function_parameters=tuple(x for x in space.function_parameters if x in offered),
            target=self.task.benchmark.target.triple,
            benchmark=self.task.benchmark.name,
            _function_codegen=space.function_codegen,
            _readers=space.readers,
            _features=space.features,
            _hot=profile.hot if profile else {},
        )


async def prepare(
    machines: Machines,
    program: Program,
    goal: Goal,
    limits: Limits,
    budget: float | None = None,
    parameters: tuple[str, ...] = (),
) -> Prepared:
    """Compile it, build its baseline, and start the goal on that. `budget` is in seconds."""
    if goal.objective.noisy:
        await races.load_statistics()
    with machines.dispatcher.queue(None) as queue:
        benchmark = await queue.call(Worker.compile, program, goal.objective.noisy)
    task = Task(benchmark, goal, limits, preparation=uuid.uuid4().hex)
    with machines.dispatcher.queue(task) as surveying:
        # Workers that would idle set themselves up too, or the search would wait for that.
        surveys = (surveying.call(Worker.survey, parameters) for _ in range(surveying.workers))
        survey, *_ = await asyncio.gather(*surveys)
    baseline, initial = survey.baseline, survey.initial
    task = _next(task, offset=survey.offset, baseline=baseline.artifact(benchmark))
    if goal.check:
        with machines.scorer(task) as scorer:
            goal, verdict = await scorer.test(Tester.start_check, is_local=goal.is_local)
        task = _next(task, goal=goal)
        baseline = baseline.judged(combined([baseline.verdict, verdict]))
    if goal.is_measured:
        with machines.scorer(task) as scorer:
            task, cost = await scorer.test(
                Tester.start_objective, budget, is_local=goal.measures_locally
            )
        task = _next(task)
        baseline = _costing(baseline, task, cost)
    if goal.checks_itself:
        task = await _for_timing(machines, task, budget, parameters)
    if not goal.screened_by:
        initial = _costing(initial, task, await _initial_cost(machines, task, initial))
    return Prepared(task, dataclasses.replace(survey, initial=initial, baseline=baseline))


async def _for_timing(
    machines: Machines, task: Task, budget: float | None, parameters: Sequence[str]
) -> Task:
    """With a profile, if one can be taken, and with the goal started on any second input."""
    second, profile = None, None
    if (other := task.goal.second_input) and task.baseline:
        run = dataclasses.replace(task.benchmark.execution, **other._asdict())
        benchmark = dataclasses.replace(task.benchmark, execution=run)
        baseline = dataclasses.replace(task.baseline, benchmark=benchmark)
        with machines.scorer(_next(task, benchmark=benchmark, baseline=baseline)) as scorer:
            try:
                local = task.goal.measures_locally
                second, _ = await scorer.test(Tester.start_objective, budget, is_local=local)
            except CgrayError as error:
                raise BenchmarkInitError(f"With the input of confirm.*: {error}") from None
    if task.goal.level == "O3":
        with machines.dispatcher.queue(task) as queue:
            profile = await queue.call(Worker.profile)
    if PROFILE in parameters and not isinstance(profile, Profile):
        reason = profile or "its baseline is not -O3"
        raise BenchmarkInitError(
            f"parameters has profile, but {task.benchmark} has none: {reason}."
        )
    taken = profile if isinstance(profile, Profile) else None
    return _next(task, profile=taken, second=second and _next(second))


def _unguided(recipe: Recipe) -> Recipe:
    values = {name: x for name, x in recipe.parameters.items() if name != PROFILE}
    return dataclasses.replace(recipe, parameters=values)


def _next(task: Task, **changes: object) -> Task:
    """With a new key, so that no worker goes on with the task that it holds."""
    return dataclasses.replace(task, preparation=uuid.uuid4().hex, **changes)  # type: ignore[arg-type]


def _costing(build: Build, task: Task, cost: float | None) -> Build:
    assert task.baseline
    metrics = task.baseline.metrics if build.evaluation.recipe == task.baseline.recipe else None
    told = with_cost(build.evaluation, task.goal.name, cost, metrics)
    state = told.state if task.goal.screened_by else task.goal.state(build)
    return dataclasses.replace(build, evaluation=dataclasses.replace(told, state=state))


async def _initial_cost(machines: Machines, task: Task, initial: Build) -> float | None:
    """None if the unoptimised program can't be measured."""
    with machines.scorer(task) as scorer:
        if not task.calibration:
            measured = await scorer.test(
                Tester.measure, initial, is_local=task.goal.measures_locally
            )
            return measured.evaluation.cost
        (samples,) = await scorer.sample([initial], Rounds(2, bar=0.0))
    return task.calibration.cost / samples.ratio if samples.status == "ok" else None
