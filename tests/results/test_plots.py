import io
import math

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

from cgray.base.errors import UsageError
from search.results import curves, load, plots


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def run(make_run, search):
    return load(
        make_run(
            *(search("p", "a", [100, 90, 50 + 30 * seed], seed) for seed in range(2)),
            *(search("q", "a", [100, 100, 100], seed) for seed in range(2)),
            *(search(name, "b", [100, 80, 80], seed, step=2) for name in "pq" for seed in range(2)),
        )
    )


def lines(ax):
    return {line.get_label(): line for line in ax.lines}


def test_convergence_draws_the_curves_and_their_bands(run, ax):
    assert plots.convergence(run, ax=ax) is ax
    table = curves(run, over="seeds").query("algorithm == 'a'")
    assert list(lines(ax)["a"].get_ydata()) == list(table["value"])
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == table["high"].max()
    assert "baseline / best" in ax.get_ylabel()
    assert "2 benchmarks" in ax.get_title("left")


def test_gains_are_beside_their_names(run, ax):
    plots.gains(run, "percent_saved", ax=ax)
    names = [label.get_text() for label in ax.get_yticklabels()]
    shown = {names[round(y)]: x for x, y in lines(ax)["a"].get_xydata()}
    assert shown == {"p": 35, "q": 0}


def test_many_gains_become_a_line(make_run, search, ax):
    run = load(make_run(*(search(f"b{best}", "a", [100, best]) for best in range(60))))
    plots.gains(run, ax=ax)
    assert list(lines(ax)["a"].get_ydata()) == pytest.approx([100 / x for x in range(1, 60)])
    assert "1 benchmark not shown" in ax.get_title("left")


def test_profile(run, ax):
    plots.profile(run, ax=ax)
    behind = {"a": 1.25, "b": 80 / math.sqrt(50 * 80)}
    for name, factor in behind.items():
        assert lines(ax)[name].get_xydata()[:2] == pytest.approx(np.array([[1, 50], [factor, 100]]))


def test_throughput(make_run, search, ax):
    run = load(
        make_run(
            *(search("p", "a", [9] * n, seed, step=0.01) for seed, n in enumerate([1501, 3001])),
            search("p", "b", [9] * 601, step=0.025),
        )
    )
    plots.throughput(run, ax=ax)
    assert lines(ax)["a"].get_ydata() == pytest.approx(np.full(30, 100), abs=1.1)
    assert lines(ax)["b"].get_ydata() == pytest.approx(np.full(15, 40), abs=1.1)


def test_contributions_of_one_winner_and_of_several(ax):
    table = pd.DataFrame(
        [("p", 0, "sroa", 10.0), ("p", 1, "gvn", 4.0), ("q", 0, "gvn", 20.0)],
        columns=["benchmark", "position", "pass", "contribution"],
    ).assign(objective="size", algorithm="a", seed=0, status="ok", cost=200.0)
    for part, expected in (
        (table[:2], {"1. sroa": 10, "2. gvn": 4}),
        (table, {"gvn": 6, "sroa": 2.5}),
    ):
        ax.clear()
        plots.contributions(part, ax=ax)
        names = [label.get_text() for label in ax.get_yticklabels()]
        assert dict(zip(names, [bar.get_width() for bar in ax.patches], strict=True)) == expected


def test_names_are_not_typeset_or_hidden(make_run, search):
    run = load(make_run(search(r"$\bad{$", r"_mine$\x$", [2, 1])))
    ax = plots.gains(run)
    ax.figure.savefig(io.BytesIO())
    pyplot.close(ax.figure)
    assert ax.get_yticklabels()[0].get_text() == r"$\bad{$"
    assert ax.get_legend().get_texts()[0].get_text() == r"_mine$\x$"


@pytest.mark.parametrize("plot", [plots.convergence, plots.gains, plots.profile, plots.throughput])
def test_nothing_to_plot(make_run, plot, ax):
    with pytest.raises(UsageError, match="nothing to plot"):
        plot(load(make_run()), ax=ax)
