"""Recipes and pipelines, as people write them."""

import pytest

from cgray.base.errors import UsageError
from cgray.compilers.recipe import Inlining, Recipe
from cgray.compilers.written import to_recipe
from cgray.datasets.user_files import as_benchmark
from cgray.evaluation.goal import Goal
from cgray.evaluation.supervisor import Supervisor
from cgray.evaluation.task import Task
from cgray.llvm.passes import without_fixpoint_check


def test_any_field_may_be_a_list():
    listed = Recipe(
        ["Oz"],
        codegen=["outline"],
        inlining=[["f", True], {"callee": "g", "inline": False, "caller": "main", "call": 1}],
        functions=[["f", ["gvn"]], ("g", ["dce"]), ["f", ["sroa"]]],
    )
    plain = Recipe(
        ("Oz",),
        codegen=("outline",),
        inlining=(Inlining("f", True), Inlining("g", False, "main", 1)),
        functions=(("f", ("gvn", "sroa")), ("g", ("dce",))),
    )
    assert {listed, Recipe.from_json(listed.to_json())} == {plain}
    assert Recipe(functions={"f": ["gvn", "sroa"], "g": ["dce"]}).functions == plain.functions


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"codegen": "outline"}, "sequence of codegen options"),
        ({"functions": {"f": "gvn"}}, "sequence of actions"),
        ({"functions": ["f"]}, "pairs of a name and actions"),
        ({"inlining": [("f", "no")]}, "inlining decision"),
        ({"actions": [3]}, "are text"),
    ],
)
def test_a_field_of_the_wrong_shape_is_named(fields, message):
    with pytest.raises(UsageError, match=message):
        Recipe(**fields)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("instcombine", "instcombine<no-verify-fixpoint>"),
        ("f(instcombine<max-iterations=2>)", "f(instcombine<max-iterations=2;no-verify-fixpoint>)"),
        ("f(aggressive-instcombine,instcombine<verify-fixpoint>)", None),
    ],
)
def test_only_an_unasked_fixpoint_check_is_dropped(text, expected):
    assert without_fixpoint_check(text) == (expected or text)


def test_pipeline_text_needs_no_fixed_point():
    task = Task(as_benchmark("sudoku"), Goal.of("instructions"))
    recipes = [to_recipe("instcombine,sroa"), to_recipe("function(instcombine,sroa)")]
    with Supervisor() as supervisor:
        built = [supervisor.build(task, recipe, check=False).evaluation for recipe in recipes]
        scores = {(x.status, x.cost) for x in built + supervisor.screen(task, recipes)}
        assert scores == {("ok", built[0].cost)}
        (asked,) = supervisor.screen(task, [Recipe(["function(instcombine<verify-fixpoint>)"])])
        assert (asked.status, "fixpoint" in asked.error) == ("crash", True)
