import dataclasses
import random

import pytest
import yaml

from search import Algorithm, Evaluation, Problem, Recipe
from search.cli.arguments import conf_folder
from search.driver import algorithms
from search.greedy import Greedy
from search.testing import check_algorithm

OURS = ["random", "greedy", "evolutionary", "auto"]


@pytest.mark.parametrize("name", OURS)
def test_conformance(name):
    check_algorithm(algorithms.make(name, {}), parameters=True)


@pytest.mark.parametrize("name", algorithms.BUILT_IN)
def test_conf_holds_the_same_defaults_as_the_class(name):
    written = yaml.safe_load((conf_folder() / "algorithm" / f"{name}.yaml").read_text())
    fields = dataclasses.fields(algorithms.find_class(name))
    assert written == {field.name: field.default for field in fields}


class Global(Algorithm):
    def ask(self):
        return Recipe((random.choice(self.problem.passes),))


class Unseeded(Algorithm):
    def ask(self):
        return Recipe(("gvn",) * random.SystemRandom().randint(1, 9))


class Misspelt(Algorithm):
    def ask(self):
        return Recipe(("gnv",))


class Listing(Algorithm):
    def ask(self):
        return ["gvn"]


class Silent(Algorithm):
    def ask(self):
        return None


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (Global, "not its rng"),
        (Unseeded, "same seed"),
        (Misspelt, "Unknown pass 'gnv'"),
        (Listing, "must give a Recipe"),
        (Silent, "asks for nothing"),
    ],
)
def test_conformance_catches(kind, message):
    with pytest.raises(AssertionError, match=message):
        check_algorithm(kind())


class PassesOnly(Algorithm):
    def ask(self):
        return Recipe((self.rng.choice(self.problem.passes or ["gvn"]),))


def test_an_algorithm_need_not_know_parameters_unless_that_is_asked_for():
    check_algorithm(PassesOnly(), 5)
    with pytest.raises(AssertionError, match="only the action Os"):
        check_algorithm(PassesOnly(), 5, parameters=True)


@pytest.mark.parametrize(
    ("has_passes", "fields", "message"),
    [
        (True, {"parameters": {"rounds": 4}}, "rounds must be a whole number from 1 to 3"),
        (False, {"parameters": {"growth": 1000}}, "growth must be a whole number"),
        (False, {"parameters": {"hoist": 1}}, "hoist must be true or false"),
        (False, {"parameters": {"layout": "best"}}, "layout must be one of"),
        (False, {"parameters": {"hoists": True}}, "no parameter hoists"),
        (False, {"parameters": {"sink": True}}, "no parameter sink"),  # On the narrow problem.
        (False, {"functions": {"main": ["rounds=1"]}}, "no parameter rounds for one function"),
        (False, {"functions": {"main": ["hoist=2"]}}, "hoist must be true or false"),
        (False, {"functions": {"inlined": ["hoist=false"]}}, "no function inlined"),
        (False, {"codegen": ["outline"]}, "only the action Os"),
    ],
)
def test_conformance_catches_a_value_outside_the_space(has_passes, fields, message):
    class Straying(Algorithm):
        def ask(self):
            strays = self.problem.parameters and bool(self.problem.passes) == has_passes
            return Recipe(self.problem.baseline.recipe.actions, **(fields if strays else {}))

    with pytest.raises(AssertionError, match=message):
        check_algorithm(Straying(), 5, parameters=True)


def test_greedy_crosses_a_plateau():
    def cost(actions):  # No single pass helps.
        return 5 if "a" in actions and "b" in actions else 10

    greedy = Greedy(lookahead=1, detour=1)
    baseline = Evaluation(Recipe(("Oz",)), "ok", 10)
    problem = Problem(passes=("a", "b", "c"), baseline=baseline, objective="size")
    greedy.start(problem, random.Random(0))
    costs = []
    for _ in range(40):
        recipe = greedy.ask()
        costs.append(cost(recipe.actions))
        greedy.tell(Evaluation(recipe, "ok", costs[-1]))
    assert costs[:3] == [10, 10, 10]
    assert min(costs) == 5
