import random
import sys

import pytest

from cgray.base.errors import UsageError
from search import Evaluation, Problem, Recipe
from search.driver import algorithms
from search.results import load
from search.sweep import sweep
from search.testing import check_algorithm

PEERS = [("nevergrad", {}), ("nevergrad", {"optimizer": "NGOpt"}), ("optuna", {})]
BASELINE = Evaluation(Recipe(("Oz",)), "ok", 100)


def made(name, values):
    pytest.importorskip(name)
    return algorithms.make(name, values)


def started(name, values):
    peer = made(name, {**values, "before": 2, "after": 4})
    problem = Problem(passes=("gvn", "sroa", "licm", "dce"), baseline=BASELINE, objective="size")
    peer.start(problem, random.Random(0))
    return peer


@pytest.mark.parametrize(("name", "values"), PEERS)
def test_conformance(name, values):
    # Enough to take TPE past its ten random trials.
    check_algorithm(
        made(name, {**values, "before": 1, "after": 3}), evaluations=20, parameters=True
    )


@pytest.mark.parametrize(("name", "values"), PEERS)
def test_it_learns_what_helps_and_what_fails(name, values):
    peer, asked = started(name, values), []
    for _ in range(150):
        asked.append(recipe := peer.ask())
        if "licm" in recipe.actions:
            peer.tell(Evaluation(recipe, "crash"))
        else:
            peer.tell(Evaluation(recipe, "ok", 100 - recipe.actions.count("gvn")))
    late = [action for recipe in asked[100:] for action in recipe.actions]
    assert late.count("gvn") > 3 * late.count("licm")
    assert all("Oz" in recipe.actions for recipe in asked)


def test_nevergrad_mutates_the_baseline_until_something_beats_it():
    peer = started("nevergrad", {})
    assert peer.recipe(peer.origin) == BASELINE.recipe
    for _ in range(60):
        peer.tell(Evaluation(peer.ask(), "ok", 101))
    # A random vector would fill about four of the six slots.
    assert sum(len(peer.ask().actions) - 1 for _ in range(40)) / 40 < 2


def test_a_real_search_resumes(tmp_path):
    peers = [made(name, {"before": 1, "after": 2}) for name in ("nevergrad", "optuna")]
    options = {"workers": 0, "out": tmp_path / "run", "progress": False}
    sweep("crc32", peers, evaluations=6, **options)
    results = load(sweep("crc32", peers, evaluations=14, resume=True, **options)).results
    assert sorted(results["algorithm"]) == ["nevergrad", "optuna"]
    assert set(results["evaluations"]) == {14}
    assert set(results["validation"]) == {"passed"}


@pytest.mark.parametrize("name", ["nevergrad", "optuna"])
def test_a_missing_library_names_the_extra(name, monkeypatch):
    monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(UsageError, match=rf"needs {name}.*cgray\[peers\]"):
        algorithms.make(name, {})


def test_an_unknown_optimizer_is_refused():
    with pytest.raises(UsageError, match="Did you mean NGOpt"):
        made("nevergrad", {"optimizer": "NGopt2"})
