"""The conformance test that every algorithm must pass. It needs neither LLVM nor Ray."""

import copy
import pickle
import random
from collections import deque

from cgray.base.errors import UsageError
from cgray.base.files import digest
from cgray.compilers.llvm import codegen
from cgray.compilers.llvm.replay import require_function_actions
from cgray.llvm.passes import default_passes, find_pass, is_pipeline_text
from search import Algorithm, Evaluation, Problem, Recipe

__all__ = ["check_algorithm"]

_FAILURES = ("crash", "timeout", "oom", "invalid", "miscompile")
_FUNCTIONS = ("main", "helper")


def check_algorithm(algorithm: Algorithm, evaluations: int = 500) -> None:
    """Raise `AssertionError` unless the driver can run, send, repeat and resume `algorithm`.

    It is tried on made-up problems: an ordinary one, a flat one, one with a single pass, one
    where the cost reaches zero, and one where every candidate fails.
    """
    from ray import cloudpickle

    _require(algorithm.lookahead >= 1, "lookahead must be at least 1")
    try:
        sent = pickle.loads(cloudpickle.dumps(algorithm))
    except (pickle.PicklingError, TypeError) as error:
        raise AssertionError(
            f"It can't be pickled, so it can't run on a cluster: {error}"
        ) from None
    for objective in ("instructions", "size"):
        for landscape in ("ordinary", "flat", "one pass", "zero", "failing"):
            before = random.getstate()
            first = _asks(algorithm, objective, landscape, evaluations)
            _require(random.getstate() == before, "It uses the random module, and not its rng")
            _require(bool(first), f"It asks for nothing on the {landscape} problem")
            again = _asks(sent, objective, landscape, evaluations)
            _require(first == again, "It asks for other things when given the same seed and scores")


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise AssertionError(f"{problem}.")


def _asks(original: Algorithm, objective: str, landscape: str, evaluations: int) -> list[Recipe]:
    passes = ("gvn",) if landscape == "one pass" else default_passes()
    baseline = Evaluation(Recipe(("Oz",)), "ok", 100, state="baseline")
    problem = Problem(
        passes=passes,
        baseline=baseline,
        objective=objective,
        functions=dict.fromkeys((*_FUNCTIONS, "inlined"), 80),
        calls=(("main", "helper", 0), ("main", "helper", 1), ("helper", "inlined", 0)),
        codegen=tuple(codegen.OPTIONS),
    )
    algorithm = copy.deepcopy(original)
    algorithm.start(problem, random.Random(0))
    asked: list[Recipe] = []
    owed: deque[Recipe] = deque()
    while len(asked) < evaluations:
        while len(owed) < algorithm.lookahead and (recipe := algorithm.ask()) is not None:
            _check_recipe(recipe)
            owed.append(recipe)
        if not owed:
            break
        asked.append(owed.popleft())
        algorithm.tell(_score(asked[-1], landscape))
    return asked


def _check_recipe(recipe: Recipe) -> None:
    _require(isinstance(recipe, Recipe), f"ask() must give a Recipe or None, not {recipe!r}")
    try:
        for action in recipe.actions:
            if not is_pipeline_text(action):
                find_pass(action)
        require_function_actions(recipe)
        codegen.flags(recipe.codegen)
    except UsageError as error:
        raise AssertionError(f"It asks for something invalid. {error}") from None
    _require(Recipe.from_json(recipe.to_json()) == recipe, "A recipe must be made of tuples")


def _score(recipe: Recipe, landscape: str) -> Evaluation:
    chance = random.Random(digest(recipe))
    if landscape == "failing" or (landscape == "ordinary" and chance.random() < 0.1):
        return Evaluation(recipe, chance.choice(_FAILURES), error="Made up")  # type: ignore[arg-type]
    cost = {"flat": 100, "zero": chance.randint(0, 3)}.get(landscape, chance.randint(80, 140))
    parts = dict.fromkeys(_FUNCTIONS, cost // len(_FUNCTIONS)) if recipe.itemised else None
    return Evaluation(recipe, "ok", cost, state=str(cost), function_costs=parts)
