"""The tables and the plot of comparison.py, from whichever searches have finished."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import evaluator
import numpy as np
import pandas as pd
from comparison_protocol import ABLATIONS, EVALUATOR, PARTS, PEERS, SEEDS, WORKERS
from matplotlib.figure import Figure

from cgray.base.errors import UsageError
from search.results import Run, improvements, load, to_markdown
from search.results.notes import counted
from search.store import schema

Parts = Mapping[str, pd.DataFrame]

# For each part: its row's title, and its targets for the geometric mean and the median.
_ROWS = {
    "size": ("`objective=size`", 1.22, None),
    "short": ("`objective=size`", 1.183, None),
    "cortex-m4": ("`objective=size`, Cortex-M4", 1.11, None),
    "rv32": ("`objective=size`, RV32", 1.11, None),
    "large": ("`objective=size`, large units", 1.12, None),
    "no-codegen": ("The same, without code generation options", None, None),
    "instructions": ("`objective=instructions`", 1.19, 1.15),
    "quick": ("`objective=instructions`, start-up aside", 1.09, None),
}
_CATCH_UP_SECONDS = 6.0
# A search keeps the end of its budget for minimising, so unequal budgets are compared before that.
_COMPARABLE_SHARE = 0.9


def finished(folder: Path) -> Run | None:
    run = load(folder) if (folder / schema.MANIFEST).exists() else None
    return run if run is not None and len(run.results) else None


def write_report(out: Path) -> str:
    every = _read(out)
    speeds = pd.read_json(out / EVALUATOR) if (out / EVALUATOR).exists() else None
    if not every and speeds is None:
        raise UsageError(f"{out} holds no finished search.")
    # Where a part was run at several budgets, the one with most searches stands for it.
    parts = {name: max(runs, key=lambda x: (len(x), _budget(x))) for name, runs in every.items()}
    sections = {"Targets": _table(_targets(parts, speeds)), "Protocol": _protocol(parts)}
    if every:
        rows = (_summary(name, x) for name, runs in every.items() for x in runs)
        sections["Every search"] = _table(rows)
        sections["Each program"] = _each_program(parts)
    if _plot(parts, out / "convergence.png"):
        sections["Convergence"] = "![Size against time](convergence.png)\n"
    if "size" in parts and parts.keys() & ABLATIONS:
        sections["What each technique contributes"] = _table(_contributions(parts))
    if speeds is not None:
        sections["Distinct candidates a second, on one core"] = to_markdown(speeds, decimals=1)
    text = "\n".join(f"## {title}\n\n{body}" for title, body in sections.items())
    (out / "comparison.md").write_text(text, encoding="utf-8")
    return text


def _read(out: Path) -> dict[str, list[pd.DataFrame]]:
    """For each part and budget, its searches by program and seed."""
    every: dict[str, list[pd.DataFrame]] = {}
    for name in PARTS:
        for budget in sorted((out / name).glob("*s")):
            if rows := [_row(run) for run in map(finished, sorted(budget.iterdir())) if run]:
                searches = pd.DataFrame(rows).set_index(["benchmark", "seed"])
                every.setdefault(name, []).append(searches)
    return every


def _row(run: Run) -> dict[str, Any]:
    (row,), (manifest,) = run.results.to_dict("records"), run.manifests.values()
    leads = improvements(run)
    row["leads"] = [*zip(leads["elapsed"], leads["cost"], strict=True)]
    if row["validation"] == "unchecked":  # It earns nothing, but it stays in the mean.
        row |= {f"best_{x}": row[f"baseline_{x}"] for x in ("cost", "bytes", "instructions")}
        row |= {"ratio": 1.0, "leads": []}
    machine = manifest["hardware"]
    return row | {
        "workers": manifest["config"]["workers"],
        "hardware": f"{machine['cpu']}, {machine['cores']} cores, LLVM {row['llvm']}",
    }


def _budget(searches: pd.DataFrame) -> float:
    return searches["budget_seconds"].iloc[0]


def _by_program(ratios: pd.Series) -> pd.Series:
    return ratios.groupby("benchmark").agg(geometric_mean)


def _mean(ratios: pd.Series) -> float:
    """Each program has the same weight, however many seeds it has had."""
    return geometric_mean(_by_program(ratios))


def _ratios_at(searches: pd.DataFrame, seconds: float) -> pd.Series:
    best = searches["leads"].map(
        lambda leads: min((cost for at, cost in leads if at <= seconds), default=math.inf)
    )
    return (searches["baseline_cost"] / best).clip(lower=1)


def _paired(*parts: pd.DataFrame) -> list[pd.DataFrame]:
    """Each with only the programs and seeds that all of them have."""
    shared = sorted(set.intersection(*(set(part.index) for part in parts)))
    return [part[part.index.isin(shared)].sort_index() for part in parts]


def _extent(searches: pd.DataFrame) -> str:
    return f"{len(searches)} on {counted(searches.index.unique('benchmark').size, 'program')}"


def _summary(name: str, searches: pd.DataFrame) -> dict[str, Any]:
    by_seed = searches["ratio"].groupby("seed").agg(geometric_mean)
    return {
        "Algorithm": PARTS[name].title,
        "Objective": PARTS[name].objective,
        "Budget": f"{_budget(searches):g} s",
        "Searches": _extent(searches),
        "Checked": int((searches["validation"] != "unchecked").sum()),
        "Bytes": _mean(searches["baseline_bytes"] / searches["best_bytes"]),
        "Instructions": _mean(searches["baseline_instructions"] / searches["best_instructions"]),
        "Median": _by_program(searches["ratio"]).median(),
        "Worst and best seed": f"{by_seed.min():.3f}–{by_seed.max():.3f}",
        "Longest search": f"{searches['seconds'].max():.1f} s",
        "Median evaluations": int(searches["evaluations"].median()),
    }


def _verdict(value: float, target: float | None, digits: int = 3) -> str:
    if target is None:
        return ""
    return f"{target:g}: " + (
        "met" if value >= target else f"missed by {target - value:.{digits}f}"
    )


def _targets(parts: Parts, speeds: pd.DataFrame | None) -> Iterable[dict[str, str]]:
    def row(measure: str, result: str = "Not measured", target: str = "") -> dict[str, str]:
        return {"Measure": measure, "Result": result, "Target": target}

    for name, (title, mean_target, median_target) in _ROWS.items():
        if name not in parts:
            yield row(title)
            continue
        found = _summary(name, parts[name])
        mean, median = _mean(parts[name]["ratio"]), found["Median"]
        other = "Instructions" if PARTS[name].objective == "size" else "Bytes"
        target = _verdict(mean, mean_target)
        target += f"; median {_verdict(median, median_target)}" if median_target else ""
        result = f"{mean:.3f}, median {median:.3f}; {other.lower()} {found[other]:.3f}"
        yield row(f"{title}, {found['Budget']} a program", result, target)
    yield from (row(*_catching_up(parts, name)) for name in PEERS)
    for other, goal in evaluator.TARGETS.items():
        title = f"Evolutionary search, distinct candidates a second, against {other}"
        if speeds is None or (ratio := evaluator.speedup(speeds, other)) is None:
            yield row(title)
            continue
        on_size = evaluator.speedup(speeds, other, "size")
        result = f"{ratio:.1f}×" + (f"; {on_size:.1f}× on size" if on_size else "")
        if other == "CompilerGym":
            expanded = evaluator.speedup(speeds, evaluator.EXPANDED)
            result += f" if Oz counts as one pass; {expanded:.1f}× if as the passes in it"
        yield row(title, result, _verdict(ratio, goal, 1))


def _catching_up(parts: Parts, name: str) -> tuple[str, ...]:
    """When the mean of auto's ratios first equals a peer's final mean, on the same searches."""
    title = f"Time to reach the result of {PEERS[name].title}"
    if not {"size", name} <= parts.keys():
        return (title,)
    ours, peer = _paired(parts["size"], parts[name])
    if ours.empty:
        return (title,)
    goal, budget = _mean(peer["ratio"]), _budget(peer)
    times = sorted({0.0, *(at for leads in ours["leads"] for at, _ in leads)})
    reached = next((at for at in times if _mean(_ratios_at(ours, at)) >= goal - 1e-12), math.inf)
    # Against a peer that had less time, auto is allowed less too.
    limit = _CATCH_UP_SECONDS * min(1, budget / PEERS[name].seconds)
    in_time = int((_ratios_at(ours, limit) >= peer["ratio"] - 1e-12).sum())
    return (
        f"{title} ({goal:.3f} in {budget:g} s)",
        (f"{reached:.1f} s" if reached < math.inf else f"Not within {_budget(ours):g} s")
        + f"; {in_time} of {len(ours)} searches match it by {limit:g} s",
        f"{limit:g} s: {'met' if reached <= limit else 'missed'}",
    )


def _contributions(parts: Parts) -> Iterable[dict[str, Any]]:
    for name in filter(parts.__contains__, ABLATIONS):
        pair = _paired(parts["size"], parts[name])
        if pair[0].empty:
            continue
        seconds, ratios = min(map(_budget, pair)), [x["ratio"] for x in pair]
        if _budget(pair[0]) != _budget(pair[1]):
            seconds *= _COMPARABLE_SHARE
            ratios = [_ratios_at(x, seconds) for x in pair]
        gain = ratios[0] / ratios[1]
        yield {
            "Technique": name.removeprefix("no-"),
            "Size, after": f"{seconds:g} s",
            "Searches": _extent(pair[0]),
            "With": _mean(ratios[0]),
            "Without": _mean(ratios[1]),
            "Gain": f"{_mean(gain) - 1:+.2%}",
            "Helps": int((gain > 1).sum()),
            "Hurts": int((gain < 1).sum()),
        }


def _is_cross(name: str) -> bool:
    return PARTS[name].target != "x86-64"


def _each_program(parts: Parts) -> str:
    first = pd.concat(parts[x] for x in sorted(parts, key=_is_cross)).groupby("benchmark").first()
    table = first[["initial_instructions", "baseline_instructions", "baseline_bytes"]]
    table = table.set_axis(["Unoptimised", "Oz instructions", "Oz bytes"], axis=1)
    shown = [name for name in parts if name in _ROWS or name not in ABLATIONS]
    table = table.assign(**{name: _by_program(parts[name]["ratio"]) for name in shown})
    return to_markdown(table.sort_values("Unoptimised").reset_index(names="Program"))


def _protocol(parts: Parts) -> str:
    lines = []
    for name, searches in parts.items():
        programs, changes = PARTS[name].programs, []
        if _budget(searches) != PARTS[name].seconds:
            changes.append(f"{_budget(searches):g} s in place of {PARTS[name].seconds:g} s")
        if (full := len(programs) * len(SEEDS)) > len(searches):
            seeds = ", ".join(map(str, sorted(searches.index.unique("seed"))))
            changes.append(f"{len(searches)} of {full} searches (seeds: {seeds})")
        if missing := [x for x in programs if x not in searches.index.unique("benchmark")]:
            changes.append(f"without {', '.join(missing)}")
        if (workers := set(searches["workers"])) != {WORKERS}:
            changes.append(f"workers={','.join(map(str, sorted(workers)))}")
        lines += [f"- `{name}` was reduced: {'; '.join(changes)}."] if changes else []
    if absent := [f"`{name}`" for name in PARTS if name not in parts]:
        lines.append(f"- Not run: {', '.join(absent)}.")
    machines = sorted({x for searches in parts.values() for x in searches["hardware"]})
    return (
        f"`python tests/perf/comparison.py --out FOLDER`{''.join(f', on {x}' for x in machines)}.\n"
        f"In full, it makes one search at a time with {WORKERS} workers, for each test "
        f"program and {len(SEEDS)} seeds.\nFigures are geometric means of `clang -Oz` ÷ best, and "
        "medians are over programs. A winner that was not checked counts as 1.\nA search's clock "
        "starts once Ray is up and the program and its baseline are compiled.\n\n"
        + "".join(f"{line}\n" for line in lines)
    )


def _plot(parts: Parts, path: Path) -> bool:
    """Only the parts that have all their programs, so that the lines can be compared."""
    shown = "size", "cortex-m4", "rv32", "large", "no-codegen", *PEERS, "evolutionary"
    names = [
        x
        for x in shown
        if x in parts and len(_by_program(parts[x]["ratio"])) == len(PARTS[x].programs)
    ]
    if not (series := [parts[name] for name in names]):
        return False
    figure = Figure(figsize=(7.2, 4.2), layout="constrained")
    ax = figure.subplots()
    for name, searches in zip(names, series, strict=True):
        times = np.geomspace(0.1, _budget(searches), 80)
        means = [_mean(_ratios_at(searches, at)) for at in times]
        style = "--" if name in ABLATIONS else "-"
        ax.step(times, means, style, where="post", label=PARTS[name].title)
    ax.set(xscale="log", xlabel="Seconds of search", ylabel="clang -Oz bytes ÷ best bytes")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set_title("Best so far: geometric mean over the test programs", loc="left")
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)
    ax.legend(loc="upper left", fontsize="small")
    figure.savefig(path, dpi=130)
    return True


def _table(rows: Iterable[Mapping[str, Any]]) -> str:
    rows = list(rows)
    if not rows:
        return "No program and seed has both searches yet.\n"
    # Code spans are meant here, and the exporter escapes them.
    return to_markdown(pd.DataFrame(rows)).replace("\\`", "`")
