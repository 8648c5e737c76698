"""The page that `cgray report` writes. It is filled from report.html, which escapes all text."""

import base64
import contextlib
import functools
import io
import math
import shlex
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import pandas as pd
from elftools.common.exceptions import ELFError
from matplotlib.figure import Figure

from cgray.base.errors import CgrayError, UsageError
from cgray.evaluation.objective import SCREENED_METRICS
from cgray.toolchain.objects import function_sizes
from search.driver.description import command
from search.results import image_report, plots
from search.results.ablation import ablated
from search.results.comparison import compare
from search.results.faults import failures
from search.results.notes import counted
from search.results.ranking import by_benchmark, leaderboard
from search.results.run import Run
from search.results.scoring import GROUP, baselines, scored
from search.results.tradeoffs import fronts, metric_names
from search.results.winners import Row, leaders, rows
from search.store.folder import RunFolder
from search.store.manifest import require_resumable

_MOST_FUNCTIONS = 25
_MOST_PASSES = 15
_MOST_TRADEOFFS = 4
_MOST_POINTS = 200


def page(run: Run, *, replay: bool = True, refresh: int = 0) -> str:
    """With `refresh`, a browser loads the page again after that many seconds."""
    frame, _ = scored(run)
    board, winners = leaderboard(run), leaders(frame)
    images = {name: x for name, x in run._folders.items() if image_report.is_image(x)}
    shipped = {x["run"]: x for x in rows(run._results[run._results["run"].isin(list(images))])}
    winners, only_images = winners[~winners["run"].isin(list(images))], images == run._folders
    notes = [] if only_images else list(board.attrs["notes"])
    pictures = list(_pictures(run, winners, notes, replay))
    tradeoffs = list(_tradeoffs(run, set(frame["objective"]), notes))
    by_status = failures(run)
    by_pass = failures(run, "pass")
    notes += run._history.notes + [f"Skipped a damaged shard: {x.name}." for x in run.damaged]
    if (unfinished := run._history.leads.query("search < 0 and index == 0")).size:
        notes.insert(0, f"Left out {counted(len(unfinished), 'search')} that had not finished.")
    for row in rows(run.errors.drop_duplicates("algorithm")):
        failed = counted(int((run.errors["algorithm"] == row["algorithm"]).sum()), "search")
        notes.append(f"An error ended {failed} by {row['algorithm']}: {row['error']}")
    means: dict[tuple[str, ...], list[Row]] = {}
    for row in rows(by_benchmark(run)):
        means.setdefault(_benchmark_key(row), []).append(row)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": _number, "counted": counted, "shell": shlex.join}
    return environment.get_template("report.html").render(
        names=[folder.path.name for folder in run._folders.values()],
        manifests=[x | {"command": _repeating(x)} for x in run.manifests.values()],
        refresh=refresh,
        images=[image_report.described(x, shipped.get(name)) for name, x in images.items()],
        only_images=only_images,
        searches=len(frame),
        all_skipped=run._is_all_skipped,
        evaluations=int(frame["evaluations"].sum()),
        compared=int((frame["validation"] == "compared").sum()),
        unchecked=int((~frame["validation"].isin(["passed", "compared"])).sum()),
        groups=[_group(run, part, frame) for _, part in board.groupby(GROUP) if not only_images],
        notes=list(dict.fromkeys(notes)),
        pictures=pictures,
        tradeoffs=tradeoffs,
        unit_of=plots.unit_of,
        winners=[
            {**row, "means": means[_benchmark_key(row)], **_files(run._folders[row["run"]], row)}
            for row in rows(winners.join(run._searches("whole_results")["pipeline"]))
        ],
        by_status=rows(by_status),
        by_pass=[] if only_images else rows(by_pass.head(_MOST_PASSES)),
        skipped=rows(run.benchmarks.dropna(subset="error")),
    )


def _repeating(manifest: dict[str, Any]) -> list[str] | None:
    """An earlier release stored the command with every default in it."""
    try:
        require_resumable(manifest)
    except ValueError:
        return manifest.get("command")
    needed = command(manifest["config"])
    return [word for word in manifest.get("command", needed) if word in needed]


def _benchmark_key(row: Row) -> tuple[str, ...]:
    return tuple(row[name] for name in (*GROUP, "benchmark"))


def _group(run: Run, board: pd.DataFrame, frame: pd.DataFrame) -> dict[str, Any]:
    """The leaderboard of one objective and LLVM, and how its first two compare."""
    entries = rows(board)
    top, comparison = entries[0], None
    if len(entries) > 1 and top["benchmarks"]:
        (comparison,) = rows(_within(compare(run, top["algorithm"], entries[1]["algorithm"]), top))
    baseline = baselines(_within(frame, top))
    return {"top": top, "entries": entries, "comparison": comparison, "baseline": baseline}


def _within(table: pd.DataFrame, row: Row) -> pd.DataFrame:
    """The part of the table with that row's objective and LLVM."""
    return table[(table["objective"] == row["objective"]) & (table["llvm"] == row["llvm"])]


def _tradeoffs(run: Run, objectives: set[str], notes: list[str]) -> Iterator[dict[str, Any]]:
    """Size against the first few measured metrics, starting with those that were minimised."""
    measured = [name for name in metric_names(run) if name not in SCREENED_METRICS]
    for name in sorted(measured, key=lambda name: name not in objectives)[:_MOST_TRADEOFFS]:
        with contextlib.suppress(UsageError):  # No candidate has both, or no scale fits them all.
            table, more = fronts(run, "size", name)
            notes += more
            plot = functools.partial(plots.draw_fronts, table, "size", name)
            points = rows(table.head(_MOST_POINTS))
            yield {"metric": name, "source": _svg(plot), "points": points, "count": len(table)}


def _pictures(
    run: Run, winners: pd.DataFrame, notes: list[str], replay: bool
) -> Iterator[tuple[str, str]]:
    """The title and image of each plot that has something to show."""
    benchmarks = winners["benchmark"].nunique()
    draw = functools.partial
    wanted: list[tuple[str, Callable[..., object], int]] = [
        ("Convergence by evaluations", draw(plots.convergence, run), 0),
        ("Convergence by time", draw(plots.convergence, run, x="seconds"), 0),
        ("Gain by benchmark", draw(plots.gains, run), benchmarks),
        ("Throughput", draw(plots.throughput, run), 0),
    ]
    if not benchmarks:  # An image's gain has a section of its own.
        del wanted[2]
    if benchmarks > 1 and scored(run)[0]["algorithm"].nunique() > 1:
        wanted.insert(3, ("Performance profile", draw(plots.profile, run), 0))
    # Each pass costs a replay, so only the greatest gain is taken apart. Its cost must come from
    # the compiler alone, because making a report must not run anything that a folder holds.
    greatest = winners[(winners["ratio"] > 1) & winners["objective"].isin(SCREENED_METRICS)].head(1)
    if replay and len(greatest):
        try:
            table = ablated(run, greatest, notes)
            wanted.append(("Pass contributions", draw(plots.contributions, table), len(table)))
        except CgrayError as error:
            notes.append(f"Pass contributions are not shown. {error}")
    for title, plot, labels in wanted:
        with contextlib.suppress(UsageError):  # Nothing to plot, for a reason among the notes.
            yield title, _svg(plot, labels)


def _svg(plot: Callable[..., object], labels: int = 0) -> str:
    image = io.BytesIO()
    # The browser draws the text, and so also has the glyphs that matplotlib's font lacks.
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(**plots.figure_options(labels))
        plot(ax=figure.subplots())
        figure.savefig(image, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"


def _files(folder: RunFolder, row: Row) -> dict[str, Any]:
    """A winner's command and function sizes. A run may have been copied without their files."""
    found: dict[str, Any] = {"command": None, "functions": [], "problem": None}
    try:
        if row["command_file"]:
            found["command"] = folder.artifact(row["command_file"]).decode(errors="replace")
        if row["baseline_object_file"] and row["object_file"]:
            objects = [folder.artifact(row[x]) for x in ("baseline_object_file", "object_file")]
            found["functions"] = _functions(*map(function_sizes, objects))
    except CgrayError as error:
        found["problem"] = str(error).replace(f"{folder.path}/", "")
    except ELFError as error:
        found["problem"] = f"An object file is damaged: {error}"
    return found


def _functions(before: dict[str, int], after: dict[str, int]) -> list[tuple[str, int, int]]:
    """The functions whose size changed most, and then the rest as one row."""
    sizes = [(name, before.get(name, 0), after.get(name, 0)) for name in sorted(before | after)]
    sizes.sort(key=lambda entry: (-abs(entry[1] - entry[2]), -entry[1]))
    shown, rest = sizes[:_MOST_FUNCTIONS], sizes[_MOST_FUNCTIONS:]
    if rest:
        totals = sum(entry[1] for entry in rest), sum(entry[2] for entry in rest)
        shown.append((f"({counted(len(rest), 'other function')})", *totals))
    return shown


def _number(value: float | None, decimals: int | None = None) -> str:
    if value is None or math.isnan(value):
        return "–"
    if math.isinf(value):
        return "∞"
    if decimals is not None:
        return f"{value:,.{decimals}f}"
    return f"{value:,.0f}" if value == round(value) or abs(value) >= 1000 else f"{value:.4g}"
