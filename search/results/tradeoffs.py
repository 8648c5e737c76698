"""The candidates that trade one measured metric against another: the Pareto front."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cgray.base.errors import UsageError, unknown
from cgray.base.files import digest
from cgray.compilers.recipe import Recipe
from search.results.notes import annotated, counted, some
from search.results.run import Run, require_run
from search.results.running_best import KEY
from search.results.scoring import program_hashes
from search.store.folder import RunFolder
from search.store.schema import SEARCH_KEY

# An evaluation may list hundreds of actions and metrics.
_CHUNK_ROWS = 20_000
_LOGGED = [*SEARCH_KEY, "index", "checked", "actions", "recipe", "metrics"]
_COLUMNS = [*_LOGGED, "run", "is_baseline"]
# Of candidates with equal metrics, the first in this order stands for all.
_ORDER = ["program", "x", "y", "is_candidate", "is_unchecked", "length", *KEY, "index"]
_MOST_LISTED = 30


def pareto(run: Run, x: str, y: str) -> pd.DataFrame:
    """For each benchmark, the measured candidates that no other beats on both `x` and `y`.

    Lower is better in both. Each row also has the baseline's two values. A metric that is named
    like another column gets `metrics.` before its name.
    """
    front, notes = fronts(run, x, y)
    table = front[_COLUMNS].copy()
    values = {"x": x, "y": y, "baseline_x": f"baseline_{x}", "baseline_y": f"baseline_{y}"}
    for place, (column, name) in enumerate(values.items(), start=1):
        while name in table:
            name = f"metrics.{name}"
        table.insert(place, name, front[column])
    return annotated(table, f"The candidates that no other beats on both {x} and {y}.", notes)


def fronts(run: Run, x: str, y: str) -> tuple[pd.DataFrame, list[str]]:
    """`pareto`'s rows, with the two metrics in columns `x` and `y`, and its notes."""
    _require_metrics(run, x, y)
    front = baselines = None
    for points in _points(run, x, y):
        # A point that is beaten within part of the log is beaten in all of it.
        front = _unbeaten(pd.concat([front, points]))
        baselines = pd.concat([baselines, points[~points["is_candidate"]]])
        baselines = baselines.sort_values(KEY).drop_duplicates("program")
    if front is None or baselines is None:
        raise UsageError(f"No candidate was measured for both {x!r} and {y!r}.")
    baselines = pd.concat([baselines, _unlogged_baselines(run, x, y)]).drop_duplicates("program")
    front = front.join(
        baselines.set_index("program")[["x", "y"]].add_prefix("baseline_"), "program"
    )
    front["is_baseline"] = ~front["is_candidate"]
    front["actions"] = front["actions"].map(list)
    front["metrics"] = front["metrics"].map(dict)
    plain = front["actions"].map(lambda actions: Recipe(actions).to_json())
    front["recipe"] = front["recipe"].fillna(plain).astype(str)

    notes = [f"Skipped {counted(len(run.damaged), 'damaged shard')}."] if run.damaged else []
    if (differs := front.groupby("benchmark")["program"].transform("nunique") > 1).any():
        names = some(front.loc[differs, "benchmark"])
        notes.append(f"Runs differ in source, flags, LLVM or measure, so are kept apart: {names}.")
        front.loc[differs, "benchmark"] += " #" + front["program"].str[:6]
    if noisy := _noisy_metrics(run) & {x, y}:
        notes.append(f"Values of {some(noisy)} are noisy and unconfirmed, so the best flatter.")
    return front.sort_values(["benchmark", "x"], ignore_index=True), notes


def metric_names(run: Run) -> list[str]:
    """The name of every metric in the log."""
    names: set[str] = set()
    for chunk in run._chunks(["metrics"], _CHUNK_ROWS):
        for maps in chunk["metrics"].chunks:
            entries = maps.cast(pa.list_(pa.struct([maps.type.key_field, maps.type.item_field])))
            names.update(entries.flatten().field(0).unique().to_pylist())
    return sorted(names)


def _require_metrics(run: Run, x: str, y: str) -> None:
    require_run(run)
    if not (known := metric_names(run)):
        raise UsageError("This run has logged no metrics. Search again with measure= to get some.")
    for name in (x, y):
        if name not in known:
            raise unknown("metric", str(name), known, f"The run has {some(known, _MOST_LISTED)}.")
    if x == y:
        raise UsageError(f"Give two different metrics, not {x!r} twice.")


def _points(run: Run, x: str, y: str) -> Iterator[pd.DataFrame]:
    """The candidates that have both metrics and did not fail, a part of the log at a time."""
    hashes, miscompiled = program_hashes(run), _miscompiled(run)
    for chunk in run._chunks([*_LOGGED, "status", "state"], _CHUNK_ROWS):
        for column, name in (("x", x), ("y", y)):
            chunk = chunk.append_column(column, pc.map_lookup(chunk["metrics"], name, "first"))
        is_measured = pc.field("x").is_valid() & pc.field("y").is_valid()
        if not (chunk := chunk.filter(is_measured & (pc.field("status") == "ok"))):
            continue
        points = chunk.to_pandas().astype(dict.fromkeys(KEY[:-1], str))
        folder = run._folders[points["run"].iloc[0]]  # A chunk comes from one run.
        programs = {x: _program(folder, x, hashes) for x in points["benchmark"].unique()}
        has_baseline = folder.manifest["config"].get("start", "baseline") == "baseline"
        is_sound = [x not in miscompiled for x in zip(points.benchmark, points.state, strict=True)]
        yield points.assign(
            program=points["benchmark"].map(programs),
            is_candidate=(points["index"] > 0) | (not has_baseline),
            is_unchecked=~points["checked"].eq(True),
            length=points["actions"].map(len) + points["recipe"].fillna("").map(len),
        )[is_sound]


def _program(folder: RunFolder, name: str, hashes: Mapping[tuple[str, str], str]) -> str:
    setting = folder.llvm, folder.manifest["config"].get("measure") or ""
    return digest(name, hashes.get((folder.name, name)), setting)


def _unlogged_baselines(run: Run, x: str, y: str) -> pd.DataFrame:
    """A search with another start has only what its result says of the baseline."""
    hashes, found = program_hashes(run), []
    for row in run._results.query("start != 'baseline'").itertuples():
        known = {"size": row.baseline_bytes, "instructions": row.baseline_instructions}
        known[row.objective] = row.baseline_cost
        program = _program(run._folders[row.run], row.benchmark, hashes)
        found.append((program, known.get(x), known.get(y)))
    return pd.DataFrame(found, columns=["program", "x", "y"]).astype({"x": float, "y": float})


def _miscompiled(run: Run) -> set[tuple[str, str]]:
    """The benchmark and state of code that failed a check. Another search may not have run one."""
    found: set[tuple[str, str]] = set()
    for chunk in run._chunks(["benchmark", "state", "status", "checked"]):
        failed = chunk.filter(pc.field("checked") & (pc.field("status") == "miscompile"))
        found.update((row["benchmark"], row["state"]) for row in failed.to_pylist() if row["state"])
    return found


def _unbeaten(points: pd.DataFrame) -> pd.DataFrame:
    """In order of `x`, a point is on the front if its `y` is below that of all before it."""
    points = points.sort_values(_ORDER, ignore_index=True)
    programs = points["program"]
    lowest_before = points["y"].groupby(programs).cummin().groupby(programs).shift()
    return points[points["y"] < lowest_before.fillna(np.inf)]


def _noisy_metrics(run: Run) -> set[str]:
    declared = (manifest["config"].get("noisy") or () for manifest in run.manifests.values())
    return set(run._results.dropna(subset="timing_note")["objective"]).union(*declared)
