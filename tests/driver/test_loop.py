"""The ask and tell loop, with a toy scorer. A recipe here is one action, which says its fate."""

import asyncio
import math
import random
import sys
import time
from dataclasses import dataclass, field

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cgray.base.errors import UsageError
from cgray.evaluation.builds import Build
from search import Algorithm, Evaluation, Problem, Recipe
from search.loop.ask_tell import AlgorithmError, Loop

pytestmark = pytest.mark.timeout(60)

BASELINE = Evaluation(Recipe(["Oz"]), "ok", 100, state="baseline")


@dataclass(kw_only=True)
class Listed(Algorithm):
    actions: list = field(default_factory=list)

    def ask(self):
        return Recipe([self.actions.pop(0)]) if self.actions else None


@dataclass(kw_only=True)
class Wandering(Algorithm):
    """What it asks depends on all that it was told, and on when."""

    memory: str = ""

    def ask(self):
        chance = random.Random(f"{self.memory}{self.rng.random()}")
        fate = chance.choice(["", "", "", " wrong", " crash", " really 99"])
        return Recipe([f"{chance.randint(80, 110)}{fate}"])

    def tell(self, evaluation):
        self.memory += f"{evaluation.status}{evaluation.cost}"


class ToyScorer:
    """An action is a cost, and then perhaps `crash`, `wrong`, `never` or `really COST`.

    Each score takes a random number of turns, so that scores arrive out of order.
    """

    def __init__(self, timing=0, deadline=math.inf):
        self.deadline, self.screened, self.built = deadline, [], []
        self._chance = random.Random(timing)

    def screen(self, recipe):
        self.screened.append(recipe.actions[0])
        return asyncio.ensure_future(self._screen(recipe))

    async def _screen(self, recipe):
        for _ in range(self._chance.randrange(6)):
            await asyncio.sleep(0)
        cost, *fate = (state := recipe.actions[0].strip()).split()
        if fate == ["never"]:
            await asyncio.Event().wait()
        if fate == ["crash"]:
            return Evaluation(recipe, "crash", error="it crashed")
        return Evaluation(recipe, "ok", int(cost), state=state)

    async def build(self, recipe):
        self.built.append(recipe.actions[0])
        if (last := recipe.actions[0].split()[-1]) == "wrong":
            return Build(Evaluation(recipe, "miscompile", error="its output differs"))
        return Build(Evaluation(recipe, "ok", int(last), metrics={"size": 1}))


class Search:
    def __init__(self, algorithm, seed=0, is_screened=True):
        self.rows = {}
        problem = Problem(passes=(), baseline=BASELINE, objective="size", is_screened=is_screened)
        self.loop = Loop("toy", algorithm, problem, seed, self.rows.__setitem__)

    def run(self, evaluations=None, scorer=None, **more):
        self.scorer = scorer or ToyScorer()
        asyncio.run(self.loop.run(self.scorer, evaluations, time.monotonic(), **more))
        return self

    def replay(self, entries, evaluations=None):
        async def log():
            for entry in entries:
                yield entry

        return asyncio.run(self.loop.replay(log(), evaluations))

    @property
    def log(self):
        return [(index, entry.evaluation, entry.checked) for index, entry in self.rows.items()]

    @property
    def outcomes(self):
        return [(told.cost or told.status, checked) for _, told, checked in self.log[1:]]


def test_the_baseline_is_logged_first_and_counts_towards_the_budget():
    search = Search(Wandering()).run(5)
    assert (list(search.rows), search.log[0]) == ([0, 1, 2, 3, 4], (0, BASELINE, True))
    assert len(search.scorer.screened) == 4


def test_scores_are_told_in_the_order_asked_with_at_most_lookahead_owed():
    asked, told, owed = [], [], []

    class Watched(Listed):
        def ask(self):
            if recipe := super().ask():
                asked.append(recipe)
                owed.append(len(asked) - len(told))
            return recipe

        def tell(self, evaluation):
            told.append(evaluation.recipe)

    original = Watched(actions=[str(x) for x in range(101, 141)], lookahead=5)
    Search(original).run()
    assert (told, len(told), max(owed)) == (asked, 40, 5)
    assert len(original.actions) == 40, "The loop must work on a copy."


def test_only_a_candidate_that_would_lead_is_built_and_its_build_decides():
    actions = ["100", "90", "95", "50 wrong", "60 really 92", "70 really 80", "80"]
    search = Search(Listed(actions=actions)).run()
    assert search.outcomes == [
        (100, False),
        (90, True),
        (95, False),
        ("miscompile", True),
        (92, True),
        (80, True),
        (80, False),
    ]
    assert search.scorer.built == ["90", "50 wrong", "60 really 92", "70 really 80"]
    best, build = search.loop.best, search.loop.best_build
    assert best.recipe == build.evaluation.recipe == Recipe(["70 really 80"])
    assert best.metrics == {"size": 1}


@pytest.mark.parametrize("is_screened", [True, False])
def test_code_that_was_found_wrong_is_not_built_again_for_another_recipe(is_screened):
    search = Search(Listed(actions=["50 wrong", " 50 wrong"]), is_screened=is_screened).run()
    assert search.outcomes == [("miscompile", True), ("miscompile", False)]
    assert search.log[2][1].recipe == Recipe([" 50 wrong"])
    assert (search.scorer.built, search.loop.best) == (["50 wrong"], BASELINE)


def test_a_recipe_that_crashed_is_not_run_again():
    search = Search(Listed(actions=["1 crash"] * 3, lookahead=1)).run()
    assert (search.outcomes, search.scorer.screened) == ([("crash", False)] * 3, ["1 crash"])


def test_a_deadline_ends_the_search_and_logs_nothing_past_a_missing_score():
    search = Search(Listed(actions=["90", "80"])).run(scorer=ToyScorer(deadline=0))
    assert (search.outcomes, search.scorer.screened) == ([], [])

    class Expiring(ToyScorer):
        """The deadline passes as the loop begins to wait for the score that never comes."""

        def screen(self, recipe):
            if "never" in recipe.actions[0]:
                self.deadline = time.monotonic()
            return super().screen(recipe)

    search = Search(Listed(actions=["90", "1 never", "80"], lookahead=1)).run(scorer=Expiring())
    assert (search.outcomes, search.loop.best.cost) == ([(90, True)], 90)


SEARCHES = st.integers(0, 999), st.integers(1, 9), st.booleans()


@settings(max_examples=40)
@given(*SEARCHES, st.integers(1, 40))
def test_the_log_depends_on_neither_timing_nor_a_pause(seed, lookahead, is_screened, pause):
    whole, paused = (Search(Wandering(lookahead=lookahead), seed, is_screened) for _ in range(2))
    paused.run(40, ToyScorer(timing=1), until=pause)
    assert len(paused.rows) == pause
    assert paused.run(40, ToyScorer(timing=2)).log == whole.run(40).log
    assert whole.loop.best.cost == min(x.cost for _, x, checked in whole.log if checked and x.cost)


@settings(max_examples=40)
@given(*SEARCHES, st.integers(1, 40))
def test_a_log_cut_anywhere_resumes_to_the_same_search(seed, lookahead, is_screened, cut):
    whole, resumed = (Search(Wandering(lookahead=lookahead), seed, is_screened) for _ in range(2))
    kept = list(whole.run(40).rows.values())[:cut]
    assert resumed.replay(kept, 40) == kept[-1].elapsed
    assert resumed.run(40, ToyScorer(timing=1)).log == whole.log[cut:]
    assert resumed.loop.best == whole.loop.best
    checked = [x.recipe.actions[0] for _, x, built in resumed.log if built]
    assert sorted(resumed.scorer.built) == sorted(checked)


@pytest.mark.parametrize("actions", [["90", "81"], ["90"]])
def test_a_log_that_the_algorithm_no_longer_follows_is_refused(actions):
    entries = Search(Listed(actions=["90", "80"])).run().rows.values()
    with pytest.raises(UsageError, match=r"Can't resume toy: .* at evaluation 2\."):
        Search(Listed(actions=actions)).replay(entries)


@pytest.mark.parametrize(
    ("method", "body", "message"),
    [
        ("start", lambda *_: 1 / 0, r"start\(\) raised ZeroDivisionError.*test_loop.py, line"),
        ("ask", lambda _: sys.exit(3), r"ask\(\) raised SystemExit"),
        ("tell", lambda *_: {}["x"], r"tell\(\) raised KeyError"),
        ("ask", lambda _: ["gvn"], r"must give a Recipe or None, not \['gvn'\]"),
        ("ask", lambda _: Recipe(["\ud800"]), "malformed recipe"),
    ],
)
def test_a_mistake_in_an_algorithm_is_named(method, body, message):
    with pytest.raises(AlgorithmError, match=message):
        Search(type("Broken", (Wandering,), {method: body})()).run(3)


@dataclass(kw_only=True)
class Purposeful(Listed):
    """Its actions are pairs of an action and a purpose."""

    last: str = ""

    def ask(self):
        if self.actions:
            action, purpose = self.actions.pop(0)
            return Recipe([action], _purpose=purpose)
        return None

    def _cgray_conclusion(self):
        return Recipe([self.last], _purpose="build") if self.last else None


def test_an_estimate_never_leads_and_a_build_is_never_screened():
    asked = [("90", "estimate"), ("120", "estimate"), ("130", "build"), ("80 wrong", "build")]
    search = Search(Purposeful(actions=[*asked, ("95", "build")])).run()
    assert search.outcomes == [
        ("ok", False),
        (120, False),
        (130, True),
        ("miscompile", True),
        (95, True),
    ]
    assert search.log[1][1].function_costs == {"": 90}
    assert search.scorer.screened == ["90", "120"]
    assert search.loop.best_build.evaluation.recipe == Recipe(["95"])


def test_would_be_leaders_are_built_together_and_told_in_order():
    class Meeting(ToyScorer):
        """No build ends until three have begun."""

        async def build(self, recipe):
            build = await super().build(recipe)
            while len(self.built) < 3:
                await asyncio.sleep(0)
            return build

        async def _screen(self, recipe):
            return Evaluation(recipe, "ok", int(recipe.actions[0][:2]), state=recipe.actions[0])

    search = Search(Listed(actions=["99", "97 wrong", "98", "96"])).run(scorer=Meeting())
    assert search.outcomes == [(99, True), ("miscompile", True), (98, True), (96, True)]
    assert search.scorer.built == ["99", "97 wrong", "96", "98"]


def test_when_time_runs_out_builds_are_finished_and_the_log_still_replays():
    asked = [("120", ""), ("110 never", ""), ("90", "build"), ("70", "")]
    algorithm = Purposeful(actions=asked, last="80")
    search, scorer = Search(algorithm), ToyScorer(deadline=time.monotonic() + 0.3)

    async def timed():
        await search.loop.run(scorer, None, time.monotonic())
        await search.loop.conclude(scorer, None, time.monotonic(), math.inf)

    asyncio.run(timed())
    assert search.outcomes == [(120, False), (90, True), (80, True)]
    (resumed := Search(algorithm)).replay(search.rows.values())
    assert (resumed.loop.best.cost, resumed.loop.has_restarted) == (80, False)
    resumed.run(scorer=ToyScorer(deadline=time.monotonic() + 0.3))
    assert resumed.scorer.screened == ["110 never", "70"]
