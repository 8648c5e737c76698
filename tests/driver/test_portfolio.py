"""How `auto` shares an image's search between two compilers."""

import random
from collections import Counter

import pytest

from cgray.llvm.passes import default_passes
from search import Evaluation, Flag, Problem, Recipe
from search.auto import Auto


def problem_with(action, **fields):
    baseline = Evaluation(Recipe([action]), "ok", 12_000)
    return Problem(baseline=baseline, objective="size", target="arm-none-eabi", **fields)


def asked_of(costs, count=300):
    """Each compiler's candidates, when all of them cost what its stock build does."""
    flags = {f"flag-{number}": Flag() for number in range(40)}
    gcc = problem_with("gcc", passes=(), parameters=flags)
    clang = problem_with("Oz", passes=default_passes())
    stock = gcc.baseline.recipe, clang.baseline.recipe
    auto, asked = Auto(), []
    auto.start(
        problem_with("project", passes=(), _alternatives=(gcc, clang), _starts=stock),
        random.Random(0),
    )
    for _ in range(count):
        recipe = auto.ask()
        asked.append(name := "gcc" if recipe.actions == ("gcc",) else "clang")
        assert recipe.parameters.keys() <= (flags.keys() if name == "gcc" else set())
        status = "ok" if costs[name] else "invalid"
        auto.tell(Evaluation(recipe, status, costs[name], state=recipe.to_json()))
    assert asked[:2] == ["gcc", "clang"]
    return Counter(asked[2:])


@pytest.mark.parametrize(("leader", "other"), [("gcc", "clang"), ("clang", "gcc")])
def test_a_compiler_that_is_far_behind_gets_nothing(leader, other):
    assert asked_of({leader: 10_000, other: 15_000})[other] == 0


@pytest.mark.parametrize(("leader", "other"), [("gcc", "clang"), ("clang", "gcc")])
def test_a_leader_that_has_stalled_gives_way(leader, other):
    assert asked_of({leader: 10_000, other: 10_800})[other] > 100


def test_a_compiler_whose_builds_all_fail_does_not_stop_the_other():
    assert asked_of({"gcc": None, "clang": 10_000})["clang"] == 298


def test_compilers_that_are_level_both_get_a_search():
    asked = asked_of({"gcc": 10_000, "clang": 10_000})
    assert min(asked["gcc"], asked["clang"]) > 30
