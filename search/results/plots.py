"""Plots. Each draws on the matplotlib axes it is given, or on new ones, and returns them."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation

from cgray.base.errors import UsageError, unknown
from cgray.evaluation.goal import BUILT_IN
from search.results.convergence import curves
from search.results.export import one_line
from search.results.formulas import Formula, find_formula
from search.results.grouping import comparable_groups
from search.results.notes import annotated, counted, some
from search.results.ranking import by_benchmark
from search.results.run import Run
from search.results.scoring import GROUP, Stop, baselines, scored
from search.results.throughput import evaluation_rates
from search.results.tradeoffs import fronts

__all__ = ["contributions", "convergence", "gains", "pareto", "profile", "throughput"]

_MOST_LABELS = 40
_MOST_FRONTS = 10
_LABEL_LENGTH = 44
_SIZE = (6.4, 4.0)
_MARKERS = {"-": "o", "--": "s", ":": "^", "-.": "x"}
"""By the style of line that an algorithm has in other plots."""
_OWN_FIGURE = "cgray"
"""The id of a figure that was made for one plot, and so may grow to fit its legend."""
_LEGEND_WIDTH, _HANDLE_WIDTH = 80, 7
"""In characters."""
_AXIS_INCHES, _ROW_INCHES = 0.5, 0.19
# Names are the user's own, so `$` and `\` in them must not be typeset.
_LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def convergence(
    run: Run,
    metric: str = "ratio",
    *,
    x: str = "evaluations",
    confidence: float = 0.95,
    over: str = "seeds",
    ax: Axes | None = None,
) -> Axes:
    """The mean best score so far. By default the bands show how much the seeds matter."""
    formula = find_formula(metric)
    table = _filled(curves(run, metric, x=x, confidence=confidence, over=over))
    ax, legend = ax or _new_axes(), {}
    for name, part, style in _series(table):
        (legend[name],) = ax.step(part[x], part["value"], where="post", **style)
        band = {"step": "post", "alpha": 0.18, "linewidth": 0, "color": style["color"]}
        ax.fill_between(part[x], part["low"], part["high"], **band)
    legend[baselines(run._results)] = ax.axhline(formula.neutral, color="0.4", linewidth=0.8)
    ax.set_xlabel(f"{x.capitalize()} of each search")
    ax.set_ylabel(_metric_label(formula, table))
    title = f"Best so far: {'geometric ' if formula.geometric else ''}mean {_extent(table)}"
    if table["low"].notna().any():
        sources = "seeds" if over == "seeds" else "benchmarks and seeds"
        title += f"\nBands are {100 * confidence:g}% bootstrap intervals over {sources}"
    return _finish(ax, title, legend)


def gains(run: Run, metric: str = "ratio", *, ax: Axes | None = None) -> Axes:
    """The mean on each benchmark. Above 40 benchmarks, each algorithm's are sorted into a line."""
    formula = find_formula(metric)
    table = by_benchmark(run, metric)
    finite = np.isfinite(table["value"].to_numpy(float))
    hidden = table.loc[~finite, "benchmark"].nunique()
    table = _filled(table[finite])
    order = table.groupby("benchmark")["value"].max().sort_values().index
    series, legend = list(_series(table)), {}
    if len(order) > _MOST_LABELS:
        ax, title = ax or _new_axes(), "Gain by benchmark: mean over seeds"
        for name, part, style in series:
            values = np.sort(part["value"])[::-1]
            (legend[name],) = ax.plot(np.arange(1, len(values) + 1), values, **style)
        ax.axhline(formula.neutral, color="0.4", linewidth=0.8)
        ax.set(
            xlabel="Benchmarks, in each algorithm's own order", ylabel=_metric_label(formula, table)
        )
    else:
        ax = ax or _new_axes(len(order))
        title = "Gain by benchmark: mean, worst and best seed"
        for number, (name, part, style) in enumerate(series):
            shift = 0.6 * (0.5 - (number + 0.5) / len(series))
            places = order.get_indexer(part["benchmark"]) + shift
            marker = _MARKERS[style["linestyle"]]
            ax.hlines(places, part["worst"], part["best"], color=style["color"], alpha=0.5)
            (legend[name],) = ax.plot(part["value"], places, marker, color=style["color"], ms=4.5)
        ax.set_yticks(range(len(order)), map(_short, order), **_LITERAL)
        ax.set(xlabel=_metric_label(formula, table), ylim=(-0.6, len(order) - 0.4))
        ax.axvline(formula.neutral, color="0.4", linewidth=0.8)
    if hidden:
        title += f"\n{counted(hidden, 'benchmark')} not shown in full, as {formula.undefined}"
    return _finish(ax, title, legend)


def profile(
    run: Run,
    *,
    evaluations: int | None = None,
    seconds: float | None = None,
    programs: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Dolan and Moré's performance profile: how often an algorithm is near the best of them."""
    frame, notes = scored(run, stop := Stop(evaluations, seconds, programs))
    found, more = comparable_groups(frame, find_formula("ratio"), at_end=stop.is_end)
    parts = []
    for group in found:
        means = group.searches.groupby([*GROUP, "benchmark", "algorithm"])["score"].mean()
        behind = means.groupby("benchmark").transform("max") - means
        parts.append(np.exp(behind.round(11)).reset_index().assign(**group.sizes))
    table = _filled(annotated(pd.concat(parts) if parts else pd.DataFrame(), "", notes + more))
    ax, legend = ax or _new_axes(), {}
    end = 1 + 1.05 * (table["score"].max() - 1 or 0.01)
    for name, part, style in _series(table):
        factors = np.array([*np.unique([1, *part["score"]]), end])
        shares = 100 * np.searchsorted(np.sort(part["score"]), factors, side="right") / len(part)
        (legend[name],) = ax.step(factors, shares, where="post", **style)
    ax.set(xlabel="Cost / the best algorithm's cost", ylim=(-2, 102))
    ax.set_ylabel("Benchmarks within that factor (%)")
    return _finish(ax, f"Performance profile {_extent(table)}", legend)


def contributions(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The table from `search.results.contributions`: one winner in order, or several by pass."""
    if not (isinstance(table, pd.DataFrame) and "contribution" in table):
        raise UsageError("This plots the table from search.results.contributions(run).")
    winners = _filled(table).groupby(["objective", "benchmark", "algorithm", "seed"])
    if table["objective"].nunique() > 1:
        raise UsageError("These winners have different objectives. Plot one objective at a time.")
    unit = unit_of(table["objective"].iloc[0])
    if winners.ngroups == 1:
        names = (table["position"] + 1).astype(str) + ". " + table["pass"]
        names = names.mask(table["status"] != "ok", names + " (" + table["status"] + " without)")
        bars = table["contribution"].set_axis(names)
        first = table.iloc[0]
        title = f"Passes of {_short(first['algorithm'])}'s winner on {_short(first['benchmark'])}"
        label = f"Rise in {unit} without the pass"
    else:
        share = 100 * table["contribution"] / table["cost"].where(table["cost"] > 0)
        bars = (share.groupby(table["pass"]).sum() / winners.ngroups).sort_values(ascending=False)
        title, label = f"Passes of {winners.ngroups:,} winners", f"Mean rise in {unit} without (%)"
    if len(bars) > _MOST_LABELS:
        title += f"\nThe {_MOST_LABELS} greatest of {len(bars):,}"
        bars = bars[bars.rank(method="first", ascending=False, na_option="top") <= _MOST_LABELS]
    ax = ax or _new_axes(len(bars))
    ax.bar_label(ax.barh(range(len(bars)), bars.fillna(0)), [_amount(x) for x in bars], padding=3)
    ax.set_yticks(range(len(bars)), map(_short, bars.index), **_LITERAL)
    ax.set(xlabel=label, ylim=(max(len(bars), 6) - 0.4, -0.6), xmargin=0.1)
    return _finish(ax, title, {})


def throughput(run: Run, *, ax: Axes | None = None) -> Axes:
    """Evaluations a second in one search. Searches that run at once share the workers."""
    table = _filled(evaluation_rates(run))
    ax, legend = ax or _new_axes(), {}
    for name, part, style in _series(table):
        (legend[name],) = ax.plot(part["seconds"], part["rate"], marker=".", **style)
    ax.set(xlabel="Seconds since the search began", ylabel="Evaluations a second", ylim=(0, None))
    ax.yaxis.set_major_locator(MaxNLocator(6))
    return _finish(ax, "Throughput: mean of the searches still running", legend)


def pareto(
    run: Run, x: str, y: str, *, benchmark: str | None = None, ax: Axes | None = None
) -> Axes:
    """The trade-off between two metrics. Several benchmarks are drawn relative to baselines."""
    table, notes = fronts(run, x, y)
    known = set(table["benchmark"])
    if benchmark is not None and (table := table[table["benchmark"] == benchmark]).empty:
        raise unknown("benchmark", benchmark, known, f"The run has {some(known)}.")
    return draw_fronts(annotated(table, "", notes), x, y, ax=ax)


def draw_fronts(table: pd.DataFrame, x: str, y: str, *, ax: Axes | None = None) -> Axes:
    """`pareto`'s plot, of the table from `fronts`."""
    labels, count = [unit_of(x), unit_of(y)], table["benchmark"].nunique()
    title = f"Trade-off on {_short(table['benchmark'].iloc[0])}"
    baseline = table.iloc[0][["baseline_x", "baseline_y"]].tolist()
    if count > 1:
        table, baseline = _filled(_relative(table)), [0, 0]
        labels = [f"{label}: change from the baseline (%)" for label in labels]
        title = f"Trade-offs on {count:,} benchmarks"
    sizes = table.groupby("benchmark").size().sort_values(ascending=False, kind="stable")
    shown = table[table["benchmark"].isin(sizes.index[:_MOST_FRONTS])].groupby("benchmark")
    if len(shown) < count:
        title += f", of which {len(shown)} are shown"
    ax, legend = ax or _new_axes(), dict[str, Any]()
    for name, part in shown:
        (legend[name],) = ax.step(part["x"], part["y"], where="post", linewidth=1.2)
        colour = legend[name].get_color()
        faces = [colour if checked else "white" for checked in part["checked"]]
        ax.scatter(part["x"], part["y"], 30, faces, edgecolors=colour, zorder=3)
    (legend["the baseline"],) = ax.plot(*baseline, "k*", markersize=20, markerfacecolor="none")
    ax.set(xlabel=labels[0], ylabel=labels[1])
    return _finish(ax, f"{title}\nLower is better. Hollow points are not checked.", legend)


def _relative(table: pd.DataFrame) -> pd.DataFrame:
    """`x` and `y` as changes from the baseline's, in percent. A baseline of 0 allows only 0."""
    table = table.copy()
    for axis in ("x", "y"):
        change = table[axis] - table[f"baseline_{axis}"]
        table[axis] = (100 * change / table[f"baseline_{axis}"].abs()).mask(change == 0, 0)
    table.attrs["notes"] = ["Each baseline has a metric of 0. Choose one with benchmark=."]
    is_finite = np.isfinite(table[["x", "y"]]).all(axis=1)
    return table[is_finite.groupby(table["benchmark"]).transform("all")]


def unit_of(name: str) -> str:
    """What an objective or metric counts. For a user's own, only its name is known."""
    return BUILT_IN[name].unit if name in BUILT_IN else _short(name)


def _filled(table: pd.DataFrame) -> pd.DataFrame:
    if table.empty:
        reasons = table.attrs.get("notes") or ["No search has finished with anything to show."]
        raise UsageError(" ".join(["There is nothing to plot.", *reasons]))
    return table


def _new_axes(labels: int = 0) -> Axes:
    from matplotlib import pyplot  # Importing it chooses a backend. The report needs none.

    return pyplot.subplots(**figure_options(labels))[1]


def figure_options(labels: int = 0) -> dict[str, Any]:
    """For a figure with that many names down its side, if they are to be shown."""
    height = max(_SIZE[1], 1 + 0.22 * labels if labels <= _MOST_LABELS else 0)
    return {"figsize": (_SIZE[0], height), "layout": "constrained", "gid": _OWN_FIGURE}


def _series(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame, dict[str, Any]]]:
    """Each algorithm's name, rows and style. Names are sorted, so colours agree between plots."""
    colours = matplotlib.rcParams["axes.prop_cycle"].by_key().get("color", ["black"])
    styles = itertools.cycle(itertools.product(_MARKERS, colours))
    for (objective, llvm, algorithm), part in table.groupby([*GROUP, "algorithm"]):
        name = algorithm + (f", {objective}" if table["objective"].nunique() > 1 else "")
        name += f", LLVM {llvm}" if table["llvm"].nunique() > 1 else ""
        dashes, colour = next(styles)
        yield name, part, {"color": colour, "linestyle": dashes}


def _finish(ax: Axes, title: str, legend: dict[str, Any]) -> Axes:
    ax.set_title(title, loc="left", fontsize="medium", **_LITERAL)
    for label in (ax.xaxis.label, ax.yaxis.label):
        label.set(**_LITERAL)
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    ax.grid(alpha=0.25)
    if legend:
        _add_legend(ax, legend)
    return ax


def _add_legend(ax: Axes, legend: dict[str, Artist]) -> None:
    """Under the axes, where it can cover no curve."""
    for name, handle in legend.items():
        handle.set_label(name)
    names = [_short(name, _LEGEND_WIDTH) for name in legend]
    columns = max(1, _LEGEND_WIDTH // (max(map(len, names)) + _HANDLE_WIDTH))
    figure = ax.get_figure()
    assert figure
    below = ax.transAxes + ScaledTranslation(0, -_AXIS_INCHES, figure.dpi_scale_trans)
    place: dict[str, Any] = {"loc": "upper right", "bbox_to_anchor": (1, 0), "ncols": columns}
    place |= {"bbox_transform": below, "frameon": False, "borderaxespad": 0, "fontsize": "small"}
    # The names are set afterwards, because a legend drops any that start with an underscore.
    box = ax.legend(list(legend.values()), ["-"] * len(legend), **place)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=name, **_LITERAL)
    if isinstance(figure, Figure) and figure.get_gid() == _OWN_FIGURE:
        figure.set_figheight(figure.get_figheight() + _ROW_INCHES * math.ceil(len(names) / columns))


def _metric_label(metric: Formula, table: pd.DataFrame) -> str:
    units = " or ".join(map(unit_of, table["objective"].unique()))
    return f"{units}: {metric.text}"


def _extent(table: pd.DataFrame) -> str:
    """How many benchmarks a table rests on, in words for a title."""
    sizes = table.drop_duplicates(GROUP)
    if len(sizes) > 1:
        return f"on {' or '.join(map(str, sizes['benchmarks'].unique()))} benchmarks"
    used, left_out = sizes.iloc[0][["benchmarks", "left_out"]]
    return f"on {counted(used, 'benchmark')}" + (f", leaving out {left_out:,}" if left_out else "")


def _short(name: str, length: int = _LABEL_LENGTH) -> str:
    """Cut from the middle, as paths differ at their ends and pipelines at their starts."""
    text = one_line(name)
    return text if len(text) <= length else f"{text[: length // 3]}…{text[-2 * length // 3 + 1 :]}"


def _amount(value: float) -> str:
    return "" if math.isnan(value) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
