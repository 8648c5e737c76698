import io
import random
import tracemalloc

import pytest
from matplotlib.figure import Figure

from cgray.base.errors import UsageError
from search import Recipe
from search.results import ResultsWarning, load, pareto, plots, to_csv, tradeoffs

pytestmark = pytest.mark.filterwarnings("error::search.results.ResultsWarning")


def point(size, energy, **columns):
    return {"size": size, "energy": energy}, columns


def pairs(table):
    return list(zip(table["benchmark"], table["size"], table["energy"], strict=True))


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def run(make_run, measured):
    recipe = Recipe(["Oz"], codegen=["outline"]).to_json()
    p = [point(100, 50), point(90, 70, checked=True), point(95, 70), point(120, 40, recipe=recipe)]
    p += [{}, {"size": 1}, point(1, 1, status="invalid"), point(100, 50, actions=[])]
    return load(make_run(measured("p", p), measured("q", [point(10, 20), point(8, 15)])))


def test_the_front_of_each_benchmark(run):
    table = pareto(run, "size", "energy")
    assert pairs(table) == [("p", 90, 70), ("p", 100, 50), ("p", 120, 40), ("q", 8, 15)]
    assert list(table["index"]) == [1, 0, 3, 1]
    assert list(table["is_baseline"]) == [False, True, False, False]
    assert list(table["checked"]) == [True, True, False, False]
    assert list(table["baseline_size"]) == [100, 100, 100, 10]
    assert list(table["baseline_energy"]) == [50, 50, 50, 20]
    assert table["metrics"][3] == {"size": 8, "energy": 15}
    assert [Recipe.from_json(x) for x in table["recipe"][[0, 2]]] == [
        Recipe(["pass1"]),
        Recipe(["Oz"], codegen=["outline"]),
    ]


def test_it_agrees_with_comparing_every_pair(make_run, measured, monkeypatch):
    monkeypatch.setattr(tradeoffs, "_CHUNK_ROWS", 1)
    rng = random.Random(0)
    sizes = [rng.randint(-20, 20) for _ in range(200)]
    found = [(size, rng.randint(0, 9) - size) for size in sizes]
    searches = [measured("p", [point(*x) for x in found[n::4]], n) for n in range(4)]
    unbeaten = {
        a for a in found if not any(b != a and b[0] <= a[0] and b[1] <= a[1] for b in found)
    }
    table = pareto(load(make_run(*searches, shards=9)), "size", "energy")
    assert len(unbeaten) > 5
    assert pairs(table) == [("p", *x) for x in sorted(unbeaten)]


def test_memory_does_not_follow_the_log(make_run, measured, monkeypatch):
    monkeypatch.setattr(tradeoffs, "_CHUNK_ROWS", 1000)

    def peak(shards):
        log = [point(9 + n % 7, 9 + n % 5) for n in range(1000 * shards)]
        run = load(make_run(measured("p", log), shards=shards))
        tracemalloc.start()
        try:
            assert pairs(pareto(run, "size", "energy")) == [("p", 9, 9)]
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(3) * 2 > peak(15)


def test_of_equal_points_a_checked_one_and_then_a_short_one_is_given(make_run, measured):
    log = [point(9, 9), point(1, 5), point(1, 5, checked=True, actions=["a", "b"])]
    log += [point(5, 1, actions=["a", "b"]), point(5, 1)]
    assert list(pareto(load(make_run(measured("p", log))), "size", "energy")["index"]) == [2, 4]


def test_code_that_another_search_found_wrong_is_left_out(make_run, measured):
    unaware = [point(9, 9), point(1, 1, state="bad"), point(5, 5, state="good")]
    aware = [point(9, 9), ({}, {"status": "miscompile", "checked": True, "state": "bad"})]
    run = load(make_run(measured("p", unaware), measured("p", aware, 1)))
    assert pairs(pareto(run, "size", "energy")) == [("p", 5, 5)]


def test_runs_share_a_front_only_if_they_measured_the_same_program_alike(make_run, measured):
    def made(size, energy, **options):
        return make_run(measured("p", [point(9, 9), point(size, energy)]), **options)

    first = made(1, 5, measure="a {}")
    table = pareto(load(first, made(5, 1, measure="a {}")), "size", "energy")
    assert pairs(table) == [("p", 1, 5), ("p", 5, 1)]
    for other in made(1, 1, measure="b {}"), made(1, 1, measure="a {}", fingerprint="e"):
        with pytest.warns(ResultsWarning, match="kept apart: p"):
            assert pareto(load(first, other), "size", "energy")["benchmark"].nunique() == 2


def test_a_noisy_metric_is_said_to_flatter(make_run, measured):
    run = load(make_run(measured("p", [point(9, 9)], finished=False), noisy=["energy"]))
    with pytest.warns(ResultsWarning, match="energy are noisy"):
        assert pairs(pareto(run, "size", "energy")) == [("p", 9, 9)]


def test_mistakes_are_named(run, stored, make_run, measured):
    with pytest.raises(UsageError, match=r"Did you mean energy\? The run has energy, size\."):
        pareto(run, "size", "enrgy")
    with pytest.raises(UsageError, match="two different metrics"):
        pareto(run, "size", "size")
    with pytest.raises(UsageError, match="logged no metrics"):
        pareto(load(stored), "size", "instructions")
    with pytest.raises(UsageError, match="measured for both"):
        pareto(load(make_run(measured("p", [{"a": 1}, {"b": 1}]))), "a", "b")
    with pytest.raises(UsageError, match="not str"):
        pareto("folder", "size", "energy")
    with pytest.raises(UsageError, match=r"Unknown benchmark 'r'\. The run has p, q\."):
        plots.pareto(run, "size", "energy", benchmark="r")


def test_a_metric_may_have_any_name(make_run, measured, ax):
    name = r"=$\x{$"
    run = load(make_run(measured("p", [{"seed": 7, name: 3}], objective=name)))
    (row,) = (table := pareto(run, "seed", name)).to_dict("records")
    assert (row["metrics.seed"], row["seed"], row[name]) == (7, 0, 3)
    assert f'"\'{name}"' in to_csv(table).splitlines()[0]
    for draw in (lambda: plots.pareto(run, "seed", name, ax=ax), lambda: plots.gains(run, ax=ax)):
        ax.clear()
        draw().figure.savefig(io.BytesIO())
        assert name in ax.get_xlabel() + ax.get_ylabel()


def drawn(ax):
    return {line.get_label(): line.get_xydata().tolist() for line in ax.lines}


def test_one_benchmark_is_plotted_in_its_units(run, ax):
    plots.pareto(run, "size", "energy", benchmark="p", ax=ax)
    assert drawn(ax) == {"p": [[90, 70], [100, 50], [120, 40]], "the baseline": [[100, 50]]}
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("bytes", "energy")
    assert [all(x == 1) for x in ax.collections[0].get_facecolors()] == [False, False, True]


def test_several_are_plotted_relative_to_their_baselines(run, ax):
    plots.pareto(run, "size", "energy", ax=ax)
    assert drawn(ax) == {
        "p": [[-10, 40], [0, 0], [20, -20]],
        "q": [[-20, -25]],
        "the baseline": [[0, 0]],
    }


def test_benchmarks_that_do_not_fit_are_counted(make_run, measured, ax):
    searches = [measured(f"p{n}", [point(9, 9)]) for n in range(11)]
    searches.append(measured("zero", [point(9, 0), point(5, 5)]))
    plots.pareto(load(make_run(*searches)), "size", "energy", ax=ax)
    assert "12 benchmarks, of which 10 are shown" in ax.get_title("left")
    assert "zero" not in drawn(ax)
