"""Expected values are worked out by arithmetic, enumeration or a plain loop, in the test."""

import itertools
import math
import random
import statistics
import warnings

import numpy as np
import pytest

from cgray.base.errors import UsageError
from search.results import (
    ResultsWarning,
    by_benchmark,
    compare,
    curves,
    failures,
    improvements,
    leaderboard,
    load,
    scores,
    time_to_target,
)

# A note that a test does not expect is a failure.
pytestmark = pytest.mark.filterwarnings("error::search.results.ResultsWarning")
approx = pytest.approx


def values(table, column="value"):
    return table.set_index("algorithm")[column].to_dict()


def test_the_three_metrics(make_run, search):
    run = load(
        make_run(
            search("p", "g", [100, 80], initial_cost=300),
            search("q", "g", [50, 25], initial_cost=60),
        )
    )
    each = scores(run)
    assert list(each["ratio"]) == [1.25, 2]
    assert list(each["percent_saved"]) == [20, 50]
    assert list(each["compiler_gym"]) == approx([220 / 200, 35 / 10])
    expected = {"ratio": math.sqrt(2.5), "percent_saved": 35, "compiler_gym": math.sqrt(3.85)}
    for metric, value in expected.items():
        (row,) = leaderboard(run, metric).itertuples()
        assert (row.metric, row.value) == (metric, approx(value))


def test_a_benchmark_with_more_seeds_weighs_no_more(make_run, search):
    run = load(
        make_run(
            *(search("p", "g", [64, best], seed) for seed, best in enumerate([64, 16, 1])),
            search("q", "g", [64, 64]),
        )
    )
    with pytest.warns(ResultsWarning, match="number of seeds varies"):
        (row,) = leaderboard(run).itertuples()
    assert row.value == approx(math.sqrt((1 * 4 * 64) ** (1 / 3) * 1))
    assert (row.benchmarks, row.searches, row.improved) == (2, 4, 2)
    first = by_benchmark(run).iloc[0]
    assert list(first[["value", "worst", "best", "seeds"]]) == approx([256 ** (1 / 3), 1, 64, 3])


def test_a_missing_search_takes_its_benchmark_from_everyone(make_run, search):
    run = load(
        make_run(
            search("p", "g", [100, 50]),
            search("p", "r", [100, 80]),
            search("easy", "r", [100, 1]),
            search("easy", "g", [100, 2], finished=False),
        )
    )
    with pytest.warns(ResultsWarning, match="not every algorithm has finished: easy"):
        board, curve, duel = leaderboard(run), curves(run), compare(run, "g", "r")
    assert list(board["algorithm"]) == ["g", "r"]
    assert values(board) == values(curve[curve["evaluations"] == 2]) == approx({"g": 2, "r": 1.25})
    assert set(board["left_out"]) == set(duel["left_out"]) == {1}
    assert "easy" in board.attrs["notes"][0]


def test_no_benchmark_in_common(make_run, search):
    run = load(make_run(search("p", "g", [2, 1]), search("q", "r", [2, 1])))
    with pytest.warns(ResultsWarning):
        assert leaderboard(run)["value"].isna().all()
        assert curves(run).empty
    with pytest.raises(UsageError, match="no benchmark to be compared on"):
        compare(run, "g", "r")


def test_zero_costs(make_run, search):
    run = load(
        make_run(
            search("empty", "g", [0, 0]),
            search("gone", "g", [10, 0]),
            search("p", "g", [100, 25]),
        )
    )
    assert list(scores(run)["ratio"]) == [1, math.inf, 4]
    with pytest.warns(ResultsWarning, match="a cost is zero: gone"):
        assert values(leaderboard(run)) == approx({"g": 2})
        assert list(curves(run)["value"]) == approx([1, 2])
    assert values(leaderboard(run, "percent_saved")) == approx({"g": (0 + 100 + 75) / 3})
    with pytest.warns(ResultsWarning, match="no better than the input: empty"):
        assert values(leaderboard(run, "compiler_gym")) == approx({"g": math.sqrt(2 * 1.75)})


def test_objectives_and_llvm_versions_are_never_pooled(make_run, search):
    run = load(
        make_run(search("p", "g", [8, 4])),
        make_run(search("p", "g", [8, 2], objective="size")),
        make_run(search("p", "g", [8, 1]), llvm="23.0.0"),
    )
    with pytest.warns(ResultsWarning, match="averaged separately"):
        board = leaderboard(run)
    assert board.set_index(["objective", "llvm"])["value"].to_dict() == approx(
        {("instructions", "22.1.0"): 2, ("instructions", "23.0.0"): 8, ("size", "22.1.0"): 4}
    )


def test_runs_pool_new_seeds_but_not_repeats_or_other_sources(make_run, search):
    first = make_run(search("p", "g", [8, 4]))
    more = load(first, make_run(search("p", "g", [8, 1], seed=1)))
    assert values(leaderboard(more)) == approx({"g": 4})
    repeat = make_run(search("p", "g", [8, 1]))
    with pytest.warns(ResultsWarning, match="listed apart"):
        board = leaderboard(load(first, repeat), evaluations=2)
    assert values(board) == approx({f"g @{first}": 2, f"g @{repeat}": 8})
    for change in {"fingerprint": "0"}, {"copt": "-march=haswell"}:
        changed = make_run(search("p", "r", [8, 1]), **change)
        with pytest.warns(ResultsWarning) as caught:
            assert set(leaderboard(load(first, changed))["benchmarks"]) == {0}
        assert "source or flags differ" in str(caught[0].message)


def test_runs_with_other_parameters_are_not_pooled(make_run, search):
    def made(seed, detour):
        entry = {"name": "g", "variant": "", "parameters": {"detour": detour}}
        return make_run(search("p", "g", [8, 4], seed), algorithms=[entry])

    assert list(leaderboard(load(made(0, 2), made(1, 2)))["searches"]) == [2]
    with pytest.warns(ResultsWarning, match="differ in settings"):
        assert list(leaderboard(load(made(0, 2), made(1, 3)))["searches"]) == [1, 1]


def test_variants_compete(make_run, search):
    run = load(make_run(search("p", "e", [8, 4], variant="n=2"), search("p", "e", [8, 2])))
    assert values(leaderboard(run)) == approx({"e[n=2]": 2, "e": 4})


def test_equal_evaluations_and_equal_time(make_run, search):
    run = load(
        make_run(
            search("p", "slow", [100, 50, "miscompile", 40], step=10),
            search("p", "fast", [100, 90, 95, 80, 20], step=1, budget_evaluations=5),
        )
    )
    assert values(leaderboard(run, evaluations=1)) == {"slow": 1, "fast": 1}
    assert values(leaderboard(run, evaluations=3)) == approx({"slow": 2, "fast": 100 / 90})
    assert values(leaderboard(run, seconds=3)) == approx({"slow": 1, "fast": 1.25})
    assert compare(run, "slow", "fast", evaluations=4)["value"].item() == approx(2)
    with pytest.warns(ResultsWarning, match="1 search ended before"):
        assert compare(run, "slow", "fast", seconds=10)["value"].item() == approx(0.4)
    with pytest.warns(ResultsWarning, match="Budgets differ"):
        leaderboard(run)


def test_a_timed_objective_keeps_its_confirmed_ratio(make_run, search):
    run = load(
        make_run(
            search("p", "g", [2.0, 1.0], objective="runtime", ratio=1.5, timing_note="confirmed")
        )
    )
    assert values(leaderboard(run)) == approx({"g": 1.5})
    with pytest.warns(ResultsWarning, match="unconfirmed samples"):
        curves(run)


def saving(make_run, search, table):
    """A run in which each search saves the given percentage."""
    return load(
        make_run(
            *(
                search(f"b{benchmark}", algorithm, [100, 100 - saved], seed)
                for algorithm, benchmarks in table.items()
                for benchmark, seeds in enumerate(benchmarks)
                for seed, saved in enumerate(seeds)
            )
        )
    )


@pytest.mark.parametrize("over", ["benchmarks", "seeds"])
def test_the_interval_matches_an_enumerated_bootstrap(make_run, search, over):
    groups = [[1, 9], [14, 20, 33], [41, 57]]
    picks = itertools.product(groups, repeat=3) if over == "benchmarks" else [groups]
    means = np.array(
        [
            sum(statistics.mean([x[s] for s in seeds if s < len(x)] or x) for x in picked) / 3
            for picked in picks
            for seeds in itertools.product(range(3), repeat=3)
        ]
    )
    with pytest.warns(ResultsWarning, match="seeds varies"):
        run = saving(make_run, search, {"g": groups})
        (row,) = leaderboard(run, "percent_saved", confidence=0.8, over=over).itertuples()
    for end, share in (row.low, 0.1), (row.high, 0.9):
        # Three standard errors of a share that is estimated from 2,000 resamples.
        assert np.mean(means < end - 1e-9) < share + 0.02
        assert np.mean(means <= end + 1e-9) > share - 0.02


def test_a_seed_that_is_lucky_everywhere_is_one_sample_and_not_many(make_run, search):
    run = saving(make_run, search, {"g": [[0, 40]] * 50})
    (row,) = leaderboard(run, "percent_saved").itertuples()
    assert (row.low, row.high) == approx((0, 40))


@pytest.mark.parametrize("seed", range(3))
def test_stopping_at_distinct_programs_agrees_with_a_plain_loop(make_run, search, seed):
    rng, searches = random.Random(seed), []
    for name in "abc":
        costs = [100, *rng.choices([60, 70, 80, 90, 100, 110, 120, 130, "crash"], k=15)]
        searches.append(search(name, "g", costs))
        for row in searches[-1][1]:
            row["state"] = str(row.get("cost", ""))
    run = load(make_run(*searches))
    for count in range(1, 12):
        expected = []
        for _, log in searches:
            distinct = list({x["state"] or x["index"]: x.get("cost", 999) for x in log}.values())
            expected.append(min(distinct[:count]))
        with warnings.catch_warnings(action="ignore"):  # Some searches end before that count.
            assert list(scores(run, programs=count)["best_cost"]) == expected
        (value,) = curves(run, x="programs", at=[count])["value"]
        assert value == approx(statistics.geometric_mean(100 / x for x in expected))


def test_the_name_in_a_table_is_taken_by_every_function(make_run, search):
    path = make_run(
        *(search("a", "my.code:Mine", [100, 90 - x], variant=f"x={x}") for x in (1, 2)),
        search("a", "greedy", [100, 95]),
    )
    for name in leaderboard(load(path))["algorithm"]:
        assert list(leaderboard(load(path, algorithm=name))["algorithm"]) == [name]
        assert len(load(path, algorithm=name).evaluations) == 2
    assert [len(load(path, algorithm=x).results) for x in ("Mine", "my.code:Mine")] == [2, 2]
    assert compare(load(path), "Mine[x=2]", "greedy")["a"][0] == "my.code:Mine[x=2]"
    with pytest.raises(UsageError, match="several algorithms"):
        compare(load(path), "Mine", "greedy")


def test_one_search_has_no_interval(make_run, search):
    board = leaderboard(saving(make_run, search, {"g": [[5]]}))
    assert board[["low", "high"]].isna().all(axis=None)


def test_the_paired_interval_cancels_what_benchmarks_share(make_run, search):
    run = saving(make_run, search, {"a": [[3], [42], [81]], "b": [[1], [40], [79]]})
    row = compare(run, "a", "b", "percent_saved").iloc[0]
    assert list(row[["value", "low", "high"]]) == approx([2, 2, 2])


def test_wins_ties_losses_and_significance(make_run, search):
    gaps = [5, 3, 3, -3, 0, 0, 8, -1, 6]
    run = saving(make_run, search, {"a": [[20 + gap] for gap in gaps], "b": [[20]] * len(gaps)})
    ranks = [5, 3, 3, 3, 7, 1, 6]  # Of the gaps that are not 0. The three 3s share 2, 3 and 4.
    sums = [np.dot(ranks, signs) for signs in itertools.product([0, 1], repeat=7)]
    p_value = 2 * np.mean(np.array(sums) <= 3 + 1)
    row, back = (compare(run, *pair, "percent_saved").iloc[0] for pair in ("ab", "ba"))
    assert list(row[["wins", "ties", "losses", "test"]]) == [5, 2, 2, "wilcoxon"]
    assert list(row[["value", "p_value"]]) == approx([21 / 9, p_value])
    assert list(back[["wins", "value", "p_value"]]) == approx([2, -21 / 9, p_value])


def test_the_same_costs_in_another_order_tie(make_run, search):
    seeds = [[7, 13, 29, 31, 3], [11, 17, 5, 23, 37]]
    run = saving(make_run, search, {"a": seeds, "b": [group[::-1] for group in seeds]})
    assert list(compare(run, "a", "b").iloc[0][["ties", "value", "p_value"]]) == [2, 1, 1]


@pytest.mark.parametrize(("other", "p_value"), [([1, 2, 3, 4], 2 / 70), ([9, 9, 9, 9], 1)])
def test_one_benchmark_is_tested_over_seeds(make_run, search, other, p_value):
    ours = [5, 6, 7, 8] if p_value < 1 else other
    row = compare(saving(make_run, search, {"a": [ours], "b": [other]}), "a", "b").iloc[0]
    assert (row["test"], row["p_value"]) == ("mann-whitney", approx(p_value))


@pytest.mark.parametrize("seed", range(4))
def test_progress_agrees_with_a_plain_loop(make_run, search, seed):
    rng = random.Random(seed)
    logs = {
        (benchmark, algorithm, repeat): (
            [50, *(rng.choice([*range(30, 60), "oom"]) for _ in range(rng.randrange(40)))],
            rng.uniform(0.1, 2),
        )
        for benchmark, algorithm, repeat in itertools.product("pqr", "ab", range(2))
    }
    made = [search(b, a, costs, s, step=step) for (b, a, s), (costs, step) in logs.items()]
    run = load(make_run(*made, shards=rng.randint(1, 6)))

    def best(costs):
        return min(cost for cost in costs if cost != "oom")

    for x in "evaluations", "seconds":
        for row in curves(run, x=x).to_dict("records"):
            ratios, running = [], 0
            for (_, algorithm, _), (costs, step) in logs.items():
                if algorithm == row["algorithm"]:
                    spent = [i + 1 if x == "evaluations" else i * step for i in range(len(costs))]
                    ratios.append(50 / best(costs[: sum(s <= row[x] for s in spent)]))
                    running += spent[-1] >= row[x]
            assert row["value"] == approx(statistics.geometric_mean(ratios))
            assert row["running"] == running
            assert row["low"] - 1e-9 <= row["value"] <= row["high"] + 1e-9
    for row in time_to_target(run, 50 / 33).itertuples():
        costs, step = logs[row.benchmark, row.algorithm, row.seed]
        hits = [i for i, cost in enumerate(costs) if cost != "oom" and cost <= 33]
        assert row.reached == bool(hits)
        if hits:
            assert (row.evaluations, row.seconds) == (hits[0] + 1, hits[0] * step)
    for key, part in improvements(run).groupby(["benchmark", "algorithm", "seed"]):
        costs = logs[key][0]
        falls = [i for i in range(1, len(costs)) if best(costs[: i + 1]) < best(costs[:i])]
        assert list(part["index"]) == [0, *falls]


def test_leads_do_not_depend_on_how_the_log_is_split(make_run, search):
    from search.results.running_best import summarise

    run = load(make_run(search("p", "g", [9, 8, 8, 9, 6, 7, 6, 5, 5]), shards=4))
    pieces = list(run._chunks(list(run.evaluations.columns.drop("run")), rows=1))
    assert len(pieces) == 4
    assert list(summarise(reversed(pieces), run.results).leads["index"]) == [0, 1, 4, 7]


def test_time_to_the_best_known(make_run, search):
    run = load(make_run(search("p", "a", [9, 7, 5, 5]), search("p", "b", [9, 6])))
    table = time_to_target(run, "best")
    assert list(table["reached"]) == [True, False]
    assert list(table["evaluations"].fillna(-1)) == [3, -1]
    assert list(table["spent_evaluations"]) == [4, 2]
    assert list(curves(run, at=[2, 50])["value"]) == approx([9 / 7, 9 / 5, 9 / 6, 9 / 6])


def test_failures_point_at_the_pass_to_blame(make_run, search):
    log = [(9, ["Oz"]), ("crash", ["gvn", "bad", "bad"]), (9, ["gvn"]), ("crash", ["bad"])]
    run = load(make_run(search("p", "g", [*log, ("timeout", ["gvn"]), (9, []), (9, ["gvn"])])))
    assert failures(run).to_numpy().tolist() == [
        ["crash", 2, 7, 2 / 7, "a crash"],
        ["timeout", 1, 7, 1 / 7, "a timeout"],
    ]
    assert failures(run, "pass").to_numpy().tolist() == [
        ["bad", "crash", 2, 2, 1],
        ["gvn", "crash", 1, 4, 0.25],
        ["gvn", "timeout", 1, 4, 0.25],
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run: leaderboard(run, "ratios"), "Did you mean ratio"),
        (lambda run: leaderboard(run, confidence=95), "between 0 and 1"),
        (lambda run: leaderboard(run, over="seed"), "Did you mean seeds"),
        (lambda run: leaderboard(run, evaluations=0), "from 1 up"),
        (lambda run: leaderboard(run, seconds=math.nan), "above 0"),
        (lambda run: compare(run, "greedy", "randm"), "Did you mean random"),
        (lambda run: compare(run, "greedy", "greedy"), "two different"),
        (lambda run: curves(run, x="time"), "evaluations, seconds or programs"),
        (lambda run: curves(run, at=[]), "must list numbers"),
        (lambda run: time_to_target(run, "worst"), "number or 'best'"),
        (lambda run: failures(run, "passes"), "Did you mean pass"),
    ],
)
def test_mistakes_are_named(make_run, search, call, message):
    run = load(make_run(search("p", "greedy", [2, 1]), search("p", "random", [2, 1])))
    with pytest.raises(UsageError, match=message):
        call(run)
