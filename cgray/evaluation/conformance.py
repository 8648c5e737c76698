"""The conformance tests of objectives and checks, which `search.testing` offers.

They build a few real candidates, and call the plug-in as a search does: in child processes,
through a `Measurer`.
"""

import contextlib
import dataclasses
import math
import os
from collections.abc import Callable, Iterator, Sequence

from cgray.base.errors import CgrayError
from cgray.base.isolation import Child, ChildDied
from cgray.checks.check import Check
from cgray.compilers.artifact import Artifact
from cgray.compilers.parameters import Flag
from cgray.compilers.recipe import Recipe
from cgray.compilers.registry import compiler_for
from cgray.datasets.user_files import as_benchmark
from cgray.evaluation.goal import Goal
from cgray.evaluation.measuring import Measurer
from cgray.evaluation.objective import MeasurementError, Objective
from cgray.evaluation.sampling import Rounds
from cgray.evaluation.supervisor import Supervisor
from cgray.evaluation.task import Task
from cgray.programs.benchmark import Benchmark
from cgray.programs.gcc import GccBenchmark
from cgray.programs.program import Program
from cgray.programs.unit import TranslationUnit

_Spec = str | os.PathLike[str] | Benchmark
_Start = Callable[[Measurer, Task], Task]
_Ask = Callable[[Measurer, Task, Artifact], object]

_PASSES = "sroa", "instcombine", "simplifycfg"
_TRAP_SOURCE = b"int main(void) { __builtin_trap(); }\n"
_TRAP_IR = b"""
declare void @llvm.trap()
define i32 @main() {
  call void @llvm.trap()
  unreachable
}
"""


def check_objective(objective: str | Objective, spec: _Spec, measure: str) -> None:
    benchmark = as_benchmark(spec)
    with _as_assertion():
        goal = Goal.of(objective, measure=measure)
    _require(isinstance(goal.objective.noisy, bool), "noisy must be True or False")
    _require(isinstance(goal.objective.unit, str), "unit must be text")
    task, candidates = _candidates(benchmark, goal)
    if goal.objective.noisy:
        _answers(task, candidates, _start_objective, _sample)
        return
    # A search measures an object once, whichever recipes build it.
    twin = dataclasses.replace(candidates[0], recipe=candidates[-1].recipe)
    advice = ". If it is meant to vary, set noisy = True"
    costs = _steady_answers(task, [*candidates, twin], _start_objective, _cost, "cost", advice)
    _require(costs[0] == costs[-1], "Its cost depends on the recipe, and not only on the code")


def check_check(check: str | Check, spec: _Spec) -> None:
    benchmark = as_benchmark(spec)
    with _as_assertion():
        goal = Goal.of(check=check)
    _require(goal.check is not None, "A check's command needs {} where the built file goes")
    task, candidates = _candidates(benchmark, goal)
    *_, of_trap = _steady_answers(
        task, [*candidates, _trap(benchmark)], _start_check, _outcome, "verdict"
    )
    _require(
        of_trap not in ("passed", "compared"),
        'It passes a program that only traps. If it does not show that code works, say "unchecked"',
    )


def _steady_answers(
    task: Task, candidates: Sequence[Artifact], start: _Start, ask: _Ask, what: str, hint: str = ""
) -> list[object]:
    """One for each candidate, which must not depend on the order, the process or the start."""
    forwards = _answers(task, [*candidates, *candidates], start, ask)
    first, second = forwards[: len(candidates)], forwards[len(candidates) :]
    afresh = _answers(task, candidates[::-1], start, ask)[::-1]
    for when, again in ("when it is asked again", second), ("in another process or order", afresh):
        for old, new in zip(first, again, strict=True):
            _require(old == new, f"A candidate's {what} changes from {old} to {new} {when}{hint}")
    return first


def _answers(task: Task, candidates: Sequence[Artifact], start: _Start, ask: _Ask) -> list[object]:
    """From a copy that is started in one process and asked in another, as on a cluster."""
    with _as_assertion():
        with contextlib.closing(Child(Measurer)) as first:
            task = first.call(start, task, timeout=math.inf)
        with contextlib.closing(Child(Measurer)) as second:
            return [second.call(ask, task, x, timeout=math.inf) for x in candidates]


def _start_objective(measurer: Measurer, task: Task) -> Task:
    return measurer.start_objective(task, None)[0]


def _start_check(measurer: Measurer, task: Task) -> Task:
    return dataclasses.replace(task, goal=measurer.start_check(task)[0])


def _cost(measurer: Measurer, task: Task, candidate: Artifact) -> float:
    return measurer.measure(task, candidate).cost


def _sample(measurer: Measurer, task: Task, candidate: Artifact) -> None:
    (samples,) = measurer.sample(task, [candidate], Rounds(2))
    if samples.status != "ok":
        raise MeasurementError(samples.error)


def _outcome(measurer: Measurer, task: Task, candidate: Artifact) -> str:
    return measurer.check(task, candidate).outcome


def _candidates(benchmark: Benchmark, goal: Goal) -> tuple[Task, list[Artifact]]:
    """The baseline, the unoptimised program, and one between the two."""
    built = _build(benchmark, [Recipe((benchmark.baseline,)), Recipe(), _half_optimised(benchmark)])
    return Task(benchmark, goal, baseline=built[0]), built


def _half_optimised(benchmark: Benchmark) -> Recipe:
    if not isinstance(benchmark, GccBenchmark):
        return Recipe(_PASSES)
    offered = compiler_for(benchmark).parameters
    off = {
        name: False for name, x in offered.items() if name.startswith("tree-") and x == Flag(True)
    }
    return Recipe((benchmark.baseline,), parameters=off)


def _trap(benchmark: Benchmark) -> Artifact:
    """What the worst miscompile of `benchmark` would build."""
    if isinstance(benchmark, GccBenchmark):
        trap: Benchmark = dataclasses.replace(benchmark, source=_TRAP_SOURCE)
    else:
        units = (TranslationUnit("trap.ll", None, _TRAP_IR, benchmark.flags),)
        level, execution, engine = benchmark.level, benchmark.execution, benchmark.engine
        trap = Program("trap", units, level, True, execution, engine).compile()
    (built,) = _build(trap, [Recipe()])
    return dataclasses.replace(built, benchmark=benchmark)


def _build(benchmark: Benchmark, recipes: Sequence[Recipe]) -> list[Artifact]:
    task = Task(benchmark, Goal.of("size"))
    with Supervisor() as supervisor:
        builds = [supervisor.build(task, recipe, check=False) for recipe in recipes]
    for build in builds:
        if not build.is_ok:
            raise CgrayError(f"Could not build {benchmark}: {build.evaluation.error}")
    return [build.artifact(benchmark) for build in builds]


@contextlib.contextmanager
def _as_assertion() -> Iterator[None]:
    try:
        yield
    except CgrayError as error:
        raise AssertionError(str(error)) from None
    except MeasurementError as error:
        raise AssertionError(f"It fails on a candidate: {error}.") from None
    except ChildDied as error:
        raise AssertionError(f"It ends the process that calls it: {error}") from None


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise AssertionError(f"{problem}.")
