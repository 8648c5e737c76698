"""How `auto` searches with LLVM, on made-up programs whose best recipe is known."""

import dataclasses
import hashlib
import json
import random
from collections import deque
from pathlib import Path

import pytest

from cgray.base.errors import UsageError
from cgray.base.files import digest
from cgray.compilers.llvm import function_choices
from cgray.llvm.passes import default_passes
from search import Evaluation, Problem, Recipe
from search.auto import Auto
from search.driver import algorithms
from search.driver.advice import idle_workers
from search.evolutionary import Evolutionary
from search.sweep import sweep
from search.techniques import library
from search.techniques.library import Example, Library

TRIPLE = "x86_64-unknown-linux-gnu"
# Each function has two choices that help it. Its others cost a little.
HELPFUL = ["minsize=false", "jump-tables=false", "gvn-hoist", "function(reg2mem,sroa)"]
FUNCTIONS = {f"f{n}": {HELPFUL[n % 4], HELPFUL[(n + 1 + n // 4 % 2) % 4]} for n in range(40)}
PLAIN, SAVED = 100, 10
BASELINE = PLAIN * len(FUNCTIONS)


def problem():
    return Problem(
        passes=default_passes(),
        baseline=Evaluation(Recipe(["Oz"]), "ok", BASELINE, state="baseline"),
        objective="size",
        codegen=("no-lsr", "outline"),
        target=TRIPLE,
        _function_codegen=function_choices.offered(TRIPLE),
    )


def function_cost(name, choices):
    return PLAIN - SAVED * len(FUNCTIONS[name] & {*choices}) + len({*choices} - FUNCTIONS[name])


def score(recipe, is_wrong):
    own = dict(recipe.functions)
    if recipe._purpose == "trial":
        costs = {name: function_cost(name, own.get(name, ())) for name in own or FUNCTIONS}
        return Evaluation(recipe, "ok", function_costs=costs)
    if recipe._purpose == "build" and is_wrong(recipe):
        return Evaluation(recipe, "miscompile")
    cost = sum(function_cost(name, own.get(name, ())) for name in FUNCTIONS)
    cost -= 50 * ("no-lsr" in recipe.codegen) + 70 * ("outline" in recipe.codegen)
    return Evaluation(recipe, "ok", cost, state=digest(recipe.actions, recipe.codegen))


def search(algorithm, count, is_wrong=lambda recipe: False, seed=0):
    """All that was told, and how many candidates were owed at each turn."""
    algorithm.start(problem(), random.Random(seed))
    owed, told, widths = deque(), [], []
    while len(told) < count:
        while len(owed) < algorithm.lookahead and (recipe := algorithm.ask()):
            owed.append(recipe)
        widths.append(len({*owed}) if len(told) % 50 == 0 else widths[-1])
        told.append(score(owed.popleft(), is_wrong))
        algorithm.tell(told[-1])
    return told, widths


def best_built(told):
    built = [x for x in told if x.recipe._purpose == "build" and x.status == "ok"]
    return min(built, key=lambda x: x.cost)


@pytest.mark.parametrize("seed", range(3))
def test_each_functions_best_choices_are_found_together_and_built(seed):
    told, _ = search(Auto(), 400, seed=seed)
    # One function at a time, this many evaluations would not try each helpful choice on each twice.
    assert best_built(told).cost < BASELINE - 120 - 0.9 * 2 * SAVED * len(FUNCTIONS)
    assert sum(x.recipe._purpose == "build" for x in told) < 20


@pytest.mark.parametrize("seed", range(3))
def test_a_function_that_is_miscompiled_costs_the_others_little(seed):
    def is_wrong(recipe):
        return "gvn-hoist" in dict(recipe.functions).get("f2", ())

    told, _ = search(Auto(), 1200, is_wrong, seed)
    assert any(x.status == "miscompile" for x in told)
    assert best_built(told).cost < BASELINE - 120 - 0.8 * 2 * SAVED * len(FUNCTIONS)


@pytest.mark.parametrize("seed", range(3))
def test_a_base_that_is_miscompiled_is_given_up_and_the_rest_is_kept(seed):
    told, _ = search(Auto(), 600, lambda recipe: "outline" in recipe.codegen, seed)
    best = best_built(told)
    assert best.recipe.codegen == ("no-lsr",)
    assert best.cost < BASELINE - 50 - 0.9 * 2 * SAVED * len(FUNCTIONS)


def test_the_conclusion_holds_what_was_found_since_the_last_build():
    told, _ = search(auto := Auto(), 20)
    assert score(auto._cgray_conclusion(), lambda recipe: False).cost < best_built(told).cost


@pytest.mark.parametrize("algorithm", [Auto(lookahead=2048), Evolutionary(lookahead=512)])
def test_a_large_lookahead_keeps_hundreds_of_distinct_candidates_under_way(algorithm):
    told, widths = search(algorithm, 2000)
    assert min(widths[1200:]) >= 256
    assert len({x.recipe for x in told}) > 0.95 * len(told)


def test_a_wide_evolutionary_search_merges_the_gains_of_siblings():
    evolutionary = Evolutionary(lookahead=512, mutations=1, crossover=0)
    evolutionary.start(problem(), random.Random(0))
    for recipe in [evolutionary.ask() for _ in range(512)]:
        gain = recipe.actions in (("gvn", "Oz"), ("Oz", "sink"))
        evolutionary.tell(Evaluation(recipe, "ok", BASELINE - gain, state=digest(recipe)))
    assert evolutionary.ask().actions == ("gvn", "Oz", "sink")


def test_idle_workers_get_the_key_and_a_value_that_is_enough():
    def advice(searches, workers, **named):
        return idle_workers(algorithms.variants([*named.items()]), searches, workers)

    assert advice(1, 256, auto=Auto()).endswith("give algorithm.lookahead=2048")
    assert not advice(1, 256, auto=Auto(lookahead=2048))
    assert not advice(32, 256, auto=Auto())
    said = advice(2, 480, auto=Auto(), evolutionary=Evolutionary())
    assert "algorithm.auto.lookahead=960 algorithm.evolutionary.lookahead=240" in said
    assert advice(1, 2, auto=Auto(lookahead=1)).endswith("lookahead=16")


def test_the_command_says_once_that_workers_are_idle(command, tmp_path):
    keys = ["benchmark=crc32", "algorithm.lookahead=1", "workers=2", "budget.evaluations=9"]
    done = command("search", "evolutionary", *keys, f"out={tmp_path}/run")
    assert done.stderr.count("only about 1 of the 2 workers will be busy") == 1


def test_starts_are_ranked_by_what_they_did_for_similar_programs():
    starts = [Recipe([x]) for x in ("gvn", "licm", "sink", "dse")]
    small = [Example((1.0 + n / 100, 0.5), (50, 10, 9, 0)) for n in range(30)]
    large = [Example((9.0 + n / 100, 0.5), (0, 60, 59, 90 * (n % 4 == 0))) for n in range(30)]
    prior = Library(tuple(starts), (), (*small, *large))
    assert prior.ranked((1.2, 0.5))[0] == starts[0]
    # The second adds most to the first, which the next best on average would not.
    assert prior.ranked((8.0, 0.1))[:2] == [starts[1], starts[3]]
    assert library.parse(library.to_json({"size": {"arm": prior}})) == {"size": {"arm": prior}}


def test_a_library_of_the_first_version_opens_whole():
    path = Path(__file__).with_name("library-1.json")
    for objective, stored in json.loads(path.read_text())["objectives"].items():
        mined = library.for_target(library.parse(library.read(path))[objective], "riscv32")
        assert {x.actions for x in mined.starts} == {*map(tuple, stored["modules"])}
        assert {x.codegen for x in mined.starts} == ({*map(tuple, stored["codegen"])} or {()})
        assert mined.functions == (*map(tuple, stored["functions"]),)
    told, _ = search(Auto(library_file=str(path)), 200)
    assert told[0].recipe.actions == ("Oz<no-gvn;no-licm;no-tailcallelim>",)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"version": 2', '"version": 3', "Upgrade cgray"),
        ("[7]", "[7,8]", "is not a library"),
        ("[7]", "[1e999]", "is not a library"),
        ('["Oz"]', "[5]", "is damaged"),
        ('["Oz"]', '["gnv"]', "is damaged. Unknown pass"),
        ("[1.0]", "[1e308]", "is not a library"),
    ],
)
def test_a_damaged_library_is_refused(tmp_path, old, new, said):
    prior = Library((Recipe(["Oz"]),), (), (Example((1.0,), (7,)),))
    text = library.to_json({"size": {"arm": prior}}).decode()
    (tmp_path / "a.json").write_text(text.replace(old, new))
    with pytest.raises(UsageError, match=said):
        Auto(library_file=str(tmp_path / "a.json"))


def test_the_shipped_library_covers_what_a_users_lacks():
    own, shipped = Library((Recipe(["gvn"]),)), library.parse(library.read(library.SHIPPED))
    joined = library.over({"size": {"x86": own}}, shipped)
    assert joined == {**shipped, "size": {**shipped["size"], "x86": own}}
    assert library.over({"size": {"": own}}, shipped)["size"] == {"": own}


def test_the_run_records_the_hash_of_its_library(tmp_path):
    chosen = [Auto(), Auto(library_file=str(Path(__file__).with_name("library-1.json")))]
    chosen.append(dataclasses.replace(chosen[0], library=False))
    run = sweep("crc32", chosen, evaluations=1, workers=0, out=tmp_path / "run", progress=False)
    inputs = json.loads((run / "run.json").read_text())["inputs"]
    assert len(inputs) == len({x["library"] for x in inputs.values()}) == 2
    shipped = hashlib.sha256(library.SHIPPED.read_bytes()).hexdigest()
    assert inputs["auto library=True,library_file="] == {"library": shipped}
