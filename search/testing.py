"""The conformance tests of algorithms, objectives and checks. Each raises `AssertionError`."""

import copy
import dataclasses
import functools
import itertools
import os
import pickle
import random
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from cgray.base.errors import UsageError
from cgray.base.files import digest
from cgray.compilers.llvm import codegen, function_choices
from cgray.compilers.parameters import Parameter, Value, read_setting, require_within
from cgray.llvm.passes import find_pass, is_pipeline_text, offered_from
from search import Algorithm, Choice, Evaluation, Flag, Integer, Problem, Recipe

if TYPE_CHECKING:
    from cgray import Benchmark, Check, Objective

__all__ = ["check_algorithm", "check_check", "check_objective"]

_FAILURES = ("crash", "timeout", "oom", "invalid", "miscompile")
_FUNCTIONS = ("main", "helper")
_OBSERVED = ("", "sroa", "simplifycfg", "sroa instcombine simplifycfg", "Oz")
_TARGET = "x86_64-unknown-linux-gnu"
_LANDSCAPES = ("ordinary", "flat", "narrow", "zero", "failing")
_PARAMETERS: Mapping[str, Parameter] = {
    "hoist": Flag(True),
    "sink": Flag(False),
    "layout": Choice(("simple", "traces", "none"), "simple"),
    "regions": Choice(("one", "all")),
    "rounds": Integer(1, 3, 2),
    "threshold": Integer(-20, 400),
    "growth": Integer(0, 100, 1000),
}


def check_algorithm(
    algorithm: Algorithm,
    evaluations: int = 500,
    *,
    parameters: bool = False,
    passes: Sequence[str] = ("default",),
    start: str = "baseline",
) -> None:
    """Raise `AssertionError` unless the driver can run, send, repeat and resume `algorithm`.

    It is tried on made-up problems of passes: an ordinary one, a flat one, a narrow one with a
    single choice, one where the cost reaches zero, and one where every candidate fails.
    `parameters=True` repeats these with parameters alone, as for GCC, and with both together.
    `passes` and `start` are as those keys. Any observations come from a few real modules.
    """
    from ray import cloudpickle

    from search.driver.settings import expand_passes
    from search.loop.observing import observed_by

    _require(algorithm.lookahead >= 1, "lookahead must be at least 1")
    try:
        sent = pickle.loads(cloudpickle.dumps(algorithm))
    except (pickle.PicklingError, TypeError) as error:
        raise AssertionError(
            f"It can't be pickled, so it can't run on a cluster: {error}"
        ) from None
    # A model is trained for one set of passes, and only clang's code can be observed.
    observes, actions = observed_by(algorithm), offered_from(start, expand_passes(passes))
    landscapes = [x for x in _LANDSCAPES if x != "narrow" or not observes]
    problems = [x for x in _problems(parameters, actions, start) if x[1].passes or not observes]
    for (kind, problem), landscape in itertools.product(problems, landscapes):
        before = random.getstate()
        first = _asks(algorithm, problem, landscape, evaluations, observes)
        _require(random.getstate() == before, "It uses the random module, and not its rng")
        _require(bool(first), f"It asks for nothing on the {landscape} problem of {kind}")
        again = _asks(sent, problem, landscape, evaluations, observes)
        _require(first == again, "It asks for other things when given the same seed and scores")


def check_objective(
    objective: "str | Objective",
    benchmark: "str | os.PathLike[str] | Benchmark" = "crc32",
    *,
    measure: str = "",
) -> None:
    """Raise `AssertionError` unless a search can send `objective` to workers and rely on its costs.

    It is tried on a few real builds of `benchmark`, by clang or GCC. Unless it is noisy, a cost
    must depend on the code alone. `objective` and `measure` are as the keys of those names.
    """
    from cgray.evaluation import conformance

    conformance.check_objective(objective, benchmark, measure)


def check_check(
    check: "str | Check", benchmark: "str | os.PathLike[str] | Benchmark" = "crc32"
) -> None:
    """Raise `AssertionError` unless a search can send `check` to workers and rely on its verdicts.

    It is tried on a few real builds of `benchmark`, by clang or GCC. A verdict must depend on the
    candidate alone, the baseline must not fail, and a program that only traps must not pass.
    """
    from cgray.evaluation import conformance

    conformance.check_check(check, benchmark)


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise AssertionError(f"{problem}.")


def _problems(
    with_parameters: bool, passes: tuple[str, ...], start: str
) -> Iterator[tuple[str, Problem]]:
    """Each with the words for what it lets a recipe vary."""
    llvm = Problem(
        passes=passes,
        start=start,
        baseline=Evaluation(
            Recipe(("Oz",) if start == "baseline" else ()), "ok", 100, state="baseline"
        ),
        objective="size",
        functions=dict.fromkeys((*_FUNCTIONS, "inlined"), 80),
        calls=(("main", "helper", 0), ("main", "helper", 1), ("helper", "inlined", 0)),
        codegen=tuple(codegen.OPTIONS),
        _function_codegen=function_choices.offered(_TARGET),
    )
    yield "passes", dataclasses.replace(llvm, objective="instructions")
    yield "passes", llvm
    if with_parameters:
        gcc = Problem(
            passes=(),
            baseline=Evaluation(Recipe(("Os",)), "ok", 100, state="baseline"),
            objective="size",
            functions=dict.fromkeys(_FUNCTIONS, 50),
            parameters=_PARAMETERS,
            function_parameters=("hoist", "sink", "layout"),
        )
        yield "parameters", gcc
        yield "passes and parameters", dataclasses.replace(llvm, parameters=_PARAMETERS)


def _narrowed(problem: Problem) -> Problem:
    """With at most one pass and one parameter."""
    return dataclasses.replace(
        problem,
        passes=("gvn",) if problem.passes else (),
        parameters=dict(itertools.islice(problem.parameters.items(), 1)),
        function_parameters=problem.function_parameters[:1],
    )


def _asks(
    original: Algorithm, problem: Problem, landscape: str, evaluations: int, names: tuple[str, ...]
) -> list[Recipe]:
    problem = _narrowed(problem) if landscape == "narrow" else problem
    algorithm = copy.deepcopy(original)
    problem = dataclasses.replace(
        problem,
        benchmark="made-up",
        baseline=_observed(problem.baseline, names),
        observations=_observed(Evaluation(Recipe(), "ok"), names).observations,
        budget=evaluations + 1 if algorithm.uses_budget is True else None,
    )
    algorithm.start(copy.deepcopy(problem), random.Random(0))
    asked: list[Recipe] = []
    owed: deque[Recipe] = deque()
    while len(asked) < evaluations:
        while len(owed) < algorithm.lookahead and (recipe := algorithm.ask()) is not None:
            _check_recipe(recipe, problem)
            owed.append(recipe)
        if not owed:
            break
        asked.append(owed.popleft())
        algorithm.tell(_observed(_score(asked[-1], landscape), names))
    return asked


def _check_recipe(recipe: Recipe, problem: Problem) -> None:
    _require(isinstance(recipe, Recipe), f"ask() must give a Recipe or None, not {recipe!r}")
    try:
        if problem.passes:
            _require_passes(recipe)
        else:
            _require_only_parameters(recipe, problem)
        for name, value in recipe.parameters.items():
            _require_offered(name, value, problem.parameters)
    except UsageError as error:
        raise AssertionError(f"It asks for something invalid. {error}") from None
    _require(Recipe.from_json(recipe.to_json()) == recipe, "A recipe must be made of tuples")


def _require_passes(recipe: Recipe) -> None:
    for action in recipe.actions:
        if not is_pipeline_text(action):
            find_pass(action)
    for name, choices in recipe.functions:
        function_choices.read(name, choices, _TARGET)
    codegen.flags(recipe.codegen)


def _require_only_parameters(recipe: Recipe, problem: Problem) -> None:
    level = problem.baseline.recipe.actions
    is_unoptimised = recipe.is_pipeline and not recipe.actions
    if recipe.inlining or recipe.codegen or not (recipe.actions == level or is_unoptimised):
        raise UsageError(f"With no passes, a recipe has only the action {level[0]} and parameters.")
    local = {name: problem.parameters[name] for name in problem.function_parameters}
    for function, settings in recipe.functions:
        if function not in problem.functions:
            raise UsageError(f"The problem has no function {function}.")
        for name, value in map(read_setting, settings):
            _require_offered(name, value, local, " for one function")


def _require_offered(
    name: str, value: Value, offered: Mapping[str, Parameter], where: str = ""
) -> None:
    if name not in offered:
        raise UsageError(f"The problem has no parameter {name}{where}.")
    require_within(name, value, offered[name])


def _observed(told: Evaluation, names: tuple[str, ...]) -> Evaluation:
    """With the observations of one of a few real modules, which its state chooses."""
    if not names or told.status != "ok":
        return told
    real = _real_observations(names)
    chosen = real[int(digest(told.state), 16) % len(real)]
    return dataclasses.replace(told, observations=copy.deepcopy(chosen))


@functools.lru_cache(maxsize=4)
def _real_observations(names: tuple[str, ...]) -> list[Mapping[str, Any]]:
    from cgray.datasets.user_files import as_benchmark
    from cgray.evaluation.goal import Goal
    from cgray.evaluation.supervisor import Supervisor
    from cgray.evaluation.task import Task

    task = Task(as_benchmark("crc32"), Goal.of("instructions"), observations=names)
    with Supervisor() as supervisor:
        scores = supervisor.screen(task, [Recipe(tuple(x.split())) for x in _OBSERVED])
    for score in scores:
        _require(
            score.status == "ok", f"It lists what can't be observed. {score.error.rstrip('.')}"
        )
    return [score.observations for score in scores]


def _score(recipe: Recipe, landscape: str) -> Evaluation:
    chance = random.Random(digest(recipe))
    if landscape == "failing" or (landscape == "ordinary" and chance.random() < 0.1):
        return Evaluation(recipe, chance.choice(_FAILURES), error="Made up")  # type: ignore[arg-type]
    cost = {"flat": 100, "zero": chance.randint(0, 3)}.get(landscape, chance.randint(80, 140))
    parts = dict.fromkeys(_FUNCTIONS, cost // len(_FUNCTIONS)) if recipe.itemised else None
    if recipe._purpose == "trial":
        parts = {name: chance.randint(0, cost) for name in dict(recipe.functions) or _FUNCTIONS}
        return Evaluation(recipe, "ok", function_costs=parts)
    return Evaluation(recipe, "ok", cost, state=str(cost), function_costs=parts)
