"""Runs for a user's objective: the analyses work, and none runs the user's code again."""

import random
import subprocess

import pytest

from cgray.base.errors import UsageError
from cgray.compilers.recipe import plain
from cgray.llvm.passes import default_passes
from search import Evaluation, Problem, Recipe, results
from search.auto import Auto
from search.results import ResultsWarning, load, plots
from search.results.report import page

PLUGINS = """\
import dataclasses, pathlib, random
import cgray, search

pathlib.Path("ran").touch()

class Noisy(cgray.Objective):
    noisy = True

    def cost(self, candidate):
        return candidate.metrics["size"] + random.random()

class Anything(cgray.Check):
    def check(self, candidate):
        return cgray.Verdict("passed")

@dataclasses.dataclass(kw_only=True)
class Once(search.Algorithm):
    def ask(self):
        return search.Recipe(["Oz", "sink"])
"""
MEASURE = 'measure=touch ran; echo "{\\"file\\": $(wc -c < {}.o)}"'
KEYS = {"file": [MEASURE], "mine:Noisy": ["check=mine:Anything"]}


@pytest.fixture(scope="module", params=KEYS)
def own(request, tmp_path_factory, cgray):
    """The run's folder, and its objective."""
    home, objective = tmp_path_factory.mktemp("own"), request.param
    (home / "mine.py").write_text(PLUGINS)
    keys = ["benchmark=crc32", "budget.evaluations=2", "workers=0", "out=run", *KEYS[objective]]
    subprocess.run(
        [*cgray, "search", "mine:Once", f"objective={objective}", *keys], cwd=home, check=True
    )
    (home / "ran").unlink()
    return home / "run", objective


@pytest.mark.filterwarnings("ignore::search.results.ResultsWarning")
def test_every_analysis_works(own):
    run, objective = load(own[0]), own[1]
    (winner,) = run.results.to_dict("records")
    assert winner["metrics"][objective] == winner["best_cost"] < winner["baseline_cost"]
    for table in results.leaderboard(run), results.by_benchmark(run):
        assert list(table["value"]) == [pytest.approx(winner["ratio"])]
    assert list(results.time_to_target(run, "best")["evaluations"]) == [2]
    assert list(results.pareto(run, "size", objective)["size"]) == [winner["best_bytes"]]
    notes = " ".join(results.curves(run).attrs["notes"])
    assert ("unconfirmed samples" in notes) == (objective == "mine:Noisy")
    assert plots.convergence(run).get_ylabel() == f"{objective}: baseline / best"
    with pytest.raises(UsageError, match="no analysis runs a stored command or class"):
        results.contributions(run)
    assert f'alt="Size against {objective}"' in page(run)


def test_only_stored_check_runs_what_a_run_names(own, cgray):
    folder, objective = own

    def run(*args):
        done = subprocess.run([*cgray, *args], cwd=folder.parent, capture_output=True, text=True)
        assert done.returncode == 0, done
        return done

    run("report", "run")
    validated = run("validate", "run")
    assert "1 passed" in validated.stdout
    assert f"{objective} was not measured again" in validated.stderr
    assert not (folder.parent / "ran").exists()
    run("validate", "run", "--stored-check")
    assert (folder.parent / "ran").exists() == (objective == "mine:Noisy")


def test_an_input_that_could_not_be_measured_has_no_compiler_gym_score(make_run, search):
    run = load(make_run(search("p", "g", [10, 5], objective="energy", initial_cost=None)))
    assert list(results.leaderboard(run)["value"]) == [2]
    with pytest.warns(ResultsWarning, match="the input has no cost"):
        assert list(results.leaderboard(run, "compiler_gym")["left_out"]) == [1]


def test_other_baselines_and_bounds_are_not_pooled(make_run, search):
    first = make_run(search("p", "g", [10, 5]))
    with pytest.warns(ResultsWarning, match="baseline differs"):
        table = results.scores(load(first, make_run(search("p", "g", [10, 5], 1, baseline="O3"))))
    assert set(table["benchmark"]) == {"p -Oz", "p -O3"}

    algorithms = [{"name": "g", "variant": "", "parameters": {}}]
    runs = [
        make_run(search("p", "g", [10, 5], seed), algorithms=algorithms, at_most=at_most)
        for seed, at_most in enumerate([{}, {"size": 1.1}])
    ]
    with pytest.warns(ResultsWarning, match="listed apart"):
        assert len(results.leaderboard(load(runs))) == 2


@pytest.mark.filterwarnings("ignore::search.results.ResultsWarning")
def test_a_run_from_before_metrics_is_reported(stored):
    run = load(stored)
    assert run.results["metrics"].isna().all()
    assert run.evaluations["metrics"].isna().all()
    assert "Trade-offs" not in page(run, replay=False)


@pytest.mark.parametrize(("level", "like"), [("Oz", "size"), ("O3", "runtime")])
def test_auto_starts_as_for_the_built_in_objective_with_that_baseline(level, like):
    def first_asked(objective):
        baseline = Evaluation(Recipe([level]), "ok", 100.0)
        problem = Problem(
            passes=default_passes(),
            baseline=baseline,
            objective=objective,
            is_screened=objective == "size",
        )
        (auto := Auto()).start(problem, random.Random(0))
        return [plain(x) for x in iter(auto.ask, None)]

    assert first_asked("energy") == first_asked(like) != []
