"""Algorithms that observe, policies, and searches from scratch."""

import json
import random
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cgray
from search import Algorithm, Recipe, results
from search.policy import Policy
from search.sweep import sweep
from search.testing import check_algorithm

QUIET = {"workers": 0, "progress": False}
PASSES = ["sroa", "instcombine", "simplifycfg", "reg2mem", "gvn"]
SEEN = []


@dataclass(kw_only=True)
class Watching(Algorithm):
    """What it asks depends on every observation that it has had."""

    lookahead: int = 3
    observations = ("Autophase", "InstCountDict")

    def start(self, problem, rng):
        super().start(problem, rng)
        self.total = problem.observations["Autophase"].sum()
        self.total += problem.baseline.observations["Autophase"].sum()
        SEEN.append(problem)

    def ask(self):
        rng = random.Random(int(self.total) + self.rng.getrandbits(32))
        return Recipe(rng.choices(self.problem.passes, k=3))

    def tell(self, evaluation):
        SEEN.append(evaluation)
        if evaluation.status == "ok":
            self.total += evaluation.observations["Autophase"].sum()


@dataclass(kw_only=True)
class Planning(Watching):
    uses_budget = True


@dataclass(kw_only=True)
class Listed(Algorithm):
    sequences: tuple = ()

    def start(self, problem, rng):
        SEEN.append(problem)
        self.left = iter(self.sequences)

    def ask(self):
        return next((Recipe(x.split()) for x in self.left), None)

    def tell(self, evaluation):
        SEEN.append(evaluation)


@pytest.fixture(autouse=True)
def _fresh(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SEEN.clear()


@pytest.mark.parametrize(
    "keys",
    [{}, {"objective": "n", "measure": "test -s {}; echo '{\"n\": 1}'"}],
    ids=["screened", "measured"],
)
def test_an_algorithm_sees_what_the_environment_would(keys):
    sweep("crc32", Watching(), evaluations=9, passes=PASSES, **keys, **QUIET)
    problem, *told = SEEN
    assert (problem.benchmark, problem.budget, len(told)) == ("crc32", None, 8)
    with cgray.make(benchmark="crc32", observation_space="Autophase") as env:
        assert np.array_equal(problem.observations["Autophase"], env.reset()[0])
        for evaluation in (problem.baseline, *told):
            env.reset()
            seen, *_ = env.multistep(evaluation.recipe.actions)
            assert np.array_equal(evaluation.observations["Autophase"], seen)
            assert evaluation.observations["InstCountDict"] == env.observation["InstCountDict"]


def test_observing_resumes_and_repairs_exactly_on_ray(assert_same_run):
    keys = {"passes": PASSES, "start": "scratch"}
    whole = sweep("crc32", Watching(), evaluations=30, out="whole", **keys, **QUIET)
    sweep("crc32", Watching(), evaluations=12, out="parts", **keys, **QUIET)
    keys |= {"evaluations": 30, "out": "parts", "resume": True}
    parts = sweep("crc32", Watching(), workers=2, progress=False, **keys)
    files = ["best_file", "object_file", "command_file"]
    assert_same_run(parts, whole, ignore=files)
    max(parts.glob("evaluations/*.parquet")).unlink()
    assert_same_run(sweep("crc32", Watching(), **keys, **QUIET), whole, ignore=files)


@pytest.mark.parametrize("own", [7, ["warm-up"]])
def test_an_algorithm_that_asks_for_nothing_gets_nothing_and_may_use_any_private_name(own):
    algorithm = Listed(sequences=("gvn",))
    for name in ("observations", "_observations", "_inputs", "_code", "_stored", "_conclusion"):
        setattr(algorithm, name, own)
    sweep("crc32", algorithm, seconds=60, **QUIET)
    assert [x.observations for x in SEEN] == [{}, {}]


def test_a_budget_is_given_to_one_that_asks_and_can_then_not_grow():
    sweep("crc32", Planning(), evaluations=4, out="run", **QUIET)
    assert SEEN[0].budget == 4
    with pytest.raises(cgray.UsageError, match=r"plans by budget.evaluations, which was 4"):
        sweep("crc32", Planning(), evaluations=8, out="run", resume=True, **QUIET)


@pytest.mark.parametrize(
    ("names", "keys", "message"),
    [
        (("Autofase",), {}, "Autophase"),
        (("Runtime",), {}, "differs between runs"),
        (("Autophase",), {"compiler": "gcc"}, "needs compiler=clang"),
    ],
)
def test_what_can_not_be_observed_is_refused_at_once(names, keys, message):
    algorithm = type("Other", (Watching,), {"observations": names})()
    with pytest.raises(cgray.UsageError, match=message):
        sweep("crc32", algorithm, out="run", **keys, **QUIET)
    assert not Path("run").exists()


def by_loads(observation):
    return int(observation[36]) % len(PASSES)


def uneven(observation):
    return np.array([4, 3, 2, 1, 0]) / 10


def in_turn(observation, actions):
    return PASSES[len(actions)] if len(actions) < 3 else None


def test_the_conformance_test_gives_observations():
    check_algorithm(Planning(), evaluations=30)
    check_algorithm(Policy(function=lambda x: {"gvn": 1, "sroa": 2}, rollout="beam"), 30)
    check_algorithm(Policy(function=uneven, rollout="sampled"), 30, passes=PASSES, start="scratch")
    (blind := Watching()).observations = ("InstCount",)
    with pytest.raises(KeyError, match="Autophase"):
        check_algorithm(blind)


def played(policy, **keys):
    run = results.load(sweep("crc32", policy, passes=PASSES, start="scratch", **keys, **QUIET))
    return run.results.iloc[0], [list(x) for x in run.evaluations["actions"][1:]]


def test_a_greedy_policy_does_what_it_does_in_the_environment():
    _, asked = played(Policy(function=by_loads, steps=8))
    with cgray.make(benchmark="crc32", observation_space="Autophase", passes=PASSES) as env:
        observation, _ = env.reset()
        for _ in asked:
            observation, *_ = env.step(by_loads(observation))
        assert [PASSES[x] for x in env.actions] == asked[-1]
    assert played(Policy(function=in_turn))[1] == [PASSES[:1], PASSES[:2], PASSES[:3]]


def test_sampling_follows_the_odds_and_a_beam_does_better_than_greed():
    _, asked = played(Policy(function=uneven, rollout="sampled", steps=3), evaluations=200)
    counts = pd.Series([x[-1] for x in asked]).value_counts()
    assert (max(map(len, asked)), len(asked), list(counts.index)) == (3, 199, PASSES[:4])
    greedy, beam = (
        played(Policy(function=uneven, rollout=x, steps=4))[0] for x in ("greedy", "beam")
    )
    assert list(greedy["actions"]) == ["sroa"]
    assert beam["best_cost"] < greedy["best_cost"]
    assert len(played(Policy(function=by_loads, rollout="sampled", steps=2, width=1))[1]) == 2


@pytest.mark.parametrize(
    ("answer", "message"),
    [([1, 2], "2 odds for 5 passes"), (5, "from 0 to 4"), ("Oz", "keep to"), ({0: -1}, "softmax")],
)
def test_a_wrong_answer_of_a_policy_is_named(answer, message):
    with pytest.raises(cgray.CgrayError, match=message):
        played(Policy(function=lambda _: answer))


def test_from_scratch_a_worse_result_counts_as_worse_and_pipelines_are_invalid(command):
    sequences = ("sroa", "Oz", "module(default<O2>)", "Oz<no-licm>", "reg2mem")
    run = results.load(
        sweep("crc32", Listed(sequences=sequences), start="scratch", out="run", **QUIET)
    )
    problem, *told = SEEN
    assert problem.baseline.recipe == Recipe()
    assert not {"Oz", "O3", "function-simplification", "scc-oz-module-inliner"} & set(
        problem.passes
    )
    assert [x.status for x in told] == ["ok", "invalid", "invalid", "invalid", "ok"]
    (row,) = run.results.itertuples()
    assert (row.best_cost, row.ratio) == (told[0].cost, row.baseline_cost / told[0].cost)
    assert row.ratio < 1
    first, second = (row.baseline_cost / x for x in (row.initial_cost, row.best_cost))
    assert results.leaderboard(run, evaluations=1)["value"][0] == pytest.approx(first)
    assert list(results.curves(run, at=[1, 2])["value"]) == pytest.approx([first, second])
    assert [command(x, "run").returncode for x in ("validate", "report")] == [0, 0]
    assert "start=scratch" in command("export", "run", "--flags").stderr
    front = results.pareto(run, "size", "instructions")
    assert {*front["baseline_size"], *front["is_baseline"]} == {row.baseline_bytes, False}
    with cgray.make(start="scratch") as env:
        assert tuple(env.action_space.names) == problem.passes


@pytest.mark.parametrize("name", ["random", "greedy", "evolutionary", "auto"])
def test_no_built_in_search_uses_a_pipeline_from_scratch(name):
    run = results.load(sweep("crc32", name, start="scratch", evaluations=25, **QUIET))
    assert set(run.evaluations["status"]) == {"ok"}
    assert run.results["best_cost"][0] < run.results["initial_cost"][0]


def test_with_no_gain_from_scratch_the_result_is_the_checked_input():
    row = results.load(sweep("crc32", Listed(), start="scratch", **QUIET)).results.iloc[0]
    assert (row["best_cost"], row["validation"]) == (row["initial_cost"], "passed")


def test_labelled_pairs_are_a_run_that_ranks_beside_searches(command):
    pairs = "id,benchmark,passes,seed\na,crc32,reg2mem,0\nb,crc32,gnv,1\n"
    pairs += "c,qsort,sroa,0\nd,qsort,-Oz,0\n"
    Path("pairs.csv").write_text(pairs)
    line = "evaluate", "pairs.csv", "label=model 1", "out=given", "workers=0"
    assert "1 of 4 pairs as invalid. unknown module pass 'gnv'" in command(*line).stdout
    given = results.load("given")
    worse, failed, best = given.results.itertuples()
    assert worse.best_cost > worse.initial_cost
    assert (failed.best_cost, best.ratio) == (failed.initial_cost, 1)
    with pytest.warns(results.ResultsWarning):
        assert results.scores(given, evaluations=9)["ratio"].equals(given.results["ratio"])
        assert results.leaderboard(given, "compiler_gym")["value"][0] == pytest.approx(0.001**0.5)
    logged = pd.read_parquet("given/pairs.parquet").merge(
        given.evaluations.astype({"benchmark": str})
    )
    assert list(logged["status"]) == ["ok", "invalid", "ok", "ok"]
    assert command("validate", "given").returncode == 0
    sweep(["crc32", "qsort"], "random", evaluations=3, out="searched", **QUIET)
    with pytest.warns(results.ResultsWarning):
        board = results.leaderboard(results.load("given", "searched"))
    assert list(board["algorithm"]) == ["random", "model 1"]
    assert command(*line, "resume=true").returncode == 0
    Path("pairs.csv").write_text(pairs.replace("sroa", "gvn"))
    assert "the pairs have changed" in command(*line, "resume=true").stderr


class Model:
    def __init__(self, action):
        self.action = action

    def predict(self, _):
        return self.action


def test_two_trainings_of_a_policy_are_told_apart():
    first, second = (Policy(function=Model(x).predict, steps=1) for x in ("sroa", "gvn"))
    sweep("crc32", first, out="run", **QUIET)
    sweep("crc32", second, out="run", seeds=2, resume=True, **QUIET)
    with pytest.warns(results.ResultsWarning, match="changed during a run"):
        results.leaderboard(results.load("run"))
    with pytest.raises(cgray.UsageError, match="Give each a `name`"):
        sweep("crc32", [first, second], **QUIET)


SCRIPT = """
import sys
from dataclasses import dataclass
from search import Algorithm
from search.driver.provenance import source_of
PASS, UNUSED = "gvn", 1
def helper(): return PASS
@dataclass(kw_only=True)
class Mine(Algorithm):
    def __call__(self): return helper()
    def ask(self): return None
sys.stdout.buffer.write(source_of(Mine())["__main__"])
"""


def test_of_a_script_only_the_definitions_in_use_are_kept():
    Path("script.py").write_text(SCRIPT)
    kept = subprocess.check_output([sys.executable, "script.py"], text=True)
    counts = [kept.count(x) for x in ("PASS = 'gvn'", "def helper", "def ask", "UNUSED", "# ")]
    assert counts == [1, 1, 1, 0, 0]


MODULE = """
from dataclasses import dataclass
from pathlib import Path
from helper_of_mine import PASSES
from search import Algorithm, Recipe
Path("imported").touch()
@dataclass(kw_only=True)
class Mine(Algorithm):
    count: int = 1
    def ask(self):
        return Recipe(PASSES * self.count)
"""


def test_source_is_stored_never_run_and_two_versions_are_told_apart(cgray_process):
    Path("mine").mkdir()
    Path("mine/__init__.py").write_text("from mine.inner import Mine")
    Path("mine/inner.py").write_text(MODULE)
    Path("helper_of_mine.py").write_text("PASSES = ['gvn']")
    keys = "benchmark=crc32", "budget.evaluations=2", "workers=0", "algorithm.Mine.count=2"
    cgray_process("search", "mine:Mine", *keys, "out=a")
    Path("helper_of_mine.py").write_text("PASSES = ['sroa', 'gvn']")
    cgray_process("search", "mine:Mine", *keys, "out=b", "seed=1")
    Path("imported").unlink()
    (hashed,) = json.loads(Path("a/run.json").read_text())["sources"]["mine:Mine"].values()
    assert Path("a/algorithms", hashed, "mine.inner.py").read_text() == MODULE
    with pytest.warns(results.ResultsWarning, match="differ in settings or source"):
        board = results.leaderboard(results.load("a", "b", algorithm="Mine"))
    assert sorted(board["algorithm"]) == ["mine:Mine @a", "mine:Mine @b"]
    assert not Path("imported").exists()
    assert "have changed" in cgray_process("sweep", "out=a", "resume=true", "seeds=2", "workers=0")
    with pytest.warns(results.ResultsWarning, match="changed during a run"):
        results.leaderboard(results.load("a"))


@pytest.fixture
def cgray_process(request):
    start = request.getfixturevalue("cgray")

    def run(*words):
        done = subprocess.run([*start, *words], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stderr

    return run
