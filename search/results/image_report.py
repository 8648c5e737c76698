"""What the report says of an image. It reads the run's files, and builds nothing."""

import contextlib
import json
import math
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from cgray.compilers.image.compiler import uses_clang
from cgray.programs.image import AS_BUILT
from search.results import image_changes
from search.results.notes import counted
from search.results.winners import Row, stored_recipe
from search.store import schema
from search.store.folder import DamagedRunError, RunFolder, reading

OWN_BUILD = "The project's own build"

_METRICS = {
    "size": "Text and data, in bytes",
    "ram": "RAM, in bytes",
    "stack": "Stack, in bytes",
    "executed": "Instructions run",
}
_HEADINGS = {
    "fixed": "Left as the project builds them",
    "apart": "Kept apart: GCC builds each on its own, without LTO",
    "joined": "Kept from clang",
    "unused": "Not in the image",
}
_MOST_ROWS = {"library": 12, "file": 15, "symbol": 25}
_DEMANGLING_SECONDS = 10


class Wording(NamedTuple):
    """For the cost that an image was tuned for."""

    key: str
    """Of a stock build's cost, in `schema.IMAGE`."""
    unit: str
    better: str
    scale: float = 1
    """How many of `unit` make a cost of 1."""

    def shown(self, cost: float | None) -> int | None:
        return None if cost is None else round(cost * self.scale)


WORDING = {
    "size": Wording("bytes", "bytes", "smaller"),
    "executed": Wording("executed", "instructions run", "fewer"),
    "runtime": Wording("runtime", "microseconds", "less", 1e6),
}


class Change(NamedTuple):
    name: str
    before: float | None
    after: float | None
    remark: str = ""


class StockBuild(NamedTuple):
    name: str
    cost: float | None
    kind: str = "stock"
    error: str = ""


def is_image(folder: RunFolder) -> bool:
    return bool(folder.manifest["config"].get("image"))


def described(folder: RunFolder, row: Row | None) -> dict[str, Any]:
    """`row` is the image's result, if it has one. What can't be shown is given as `problem`."""
    config = folder.manifest["config"]
    found: dict[str, Any] = {"name": config["image"], "run": folder.path.name, "row": row}
    found |= {"build": config.get("build"), "problem": "", "builds": [], "changes": {}}
    found |= {"units": [], "unit_count": 0, "prebuilt": [], "words": WORDING[config["objective"]]}
    if not row:
        return found | {"problem": "The run has shipped no image. Continue it with resume=true."}
    costs = {x: found["words"].shown(row[x]) for x in ("baseline_cost", "best_cost")}
    found["row"] = row = {**row, **costs}
    found["metrics"] = _metrics({"size": row["baseline_bytes"]}, row["metrics"] or {}, config)
    found["builder"] = ""
    try:
        recipe = stored_recipe(folder, row)
        by_gcc = "the project's own objects" if recipe.actions == (AS_BUILT,) else "GCC"
        found["builder"] = "clang" if uses_clang(recipe) else by_gcc
        with reading(schema.IMAGE):
            found |= _details(json.loads((folder.path / schema.IMAGE).read_bytes()), row, config)
    except DamagedRunError as error:
        advice = "Continue the run with resume=true to write it again."
        found["problem"] = f"{error} Stock builds and changes can't be shown without it. {advice}"
    return found


def _details(stored: Any, row: Row, config: Row) -> dict[str, Any]:
    before, after = row["baseline_bytes"], row["best_bytes"]
    symbols: list[Row] = [
        {x: str(each[x]) for x in _MOST_ROWS} | {x: int(each[x]) for x in ("before", "after")}
        for each in stored["symbols"]
    ]
    if [sum(x[when] for x in symbols) for when in ("before", "after")] != [before, after]:
        raise ValueError("it describes another image than the results do")
    words = WORDING[config["objective"]]
    stock = [
        StockBuild(str(x["name"]), words.shown(_number(x[words.key])), error=str(x["error"] or ""))
        for x in stored["stock"]
    ]
    stock.sort(key=lambda x: -math.inf if x.cost is None else x.cost, reverse=True)
    return {
        "metrics": _metrics(dict(stored["before"]), dict(stored["after"]), config),
        "builds": [
            StockBuild(OWN_BUILD, row["baseline_cost"], "own"),
            *stock,
            StockBuild("Shipped", row["best_cost"], "best"),
        ],
        "changes": {column: _changes(symbols, column) for column in _MOST_ROWS},
        "units": list(_left_out(stored["units"])),
        "unit_count": len(stored["units"]),
        "prebuilt": list(map(str, stored["prebuilt"])),
    }


def _number(value: Any) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def _metrics(before: Row, after: Row, config: Row) -> list[Change]:
    limits = config.get("at_most") or {}
    return [
        Change(
            _METRICS.get(name, name),
            _number(before.get(name)),
            _number(after.get(name)),
            f"at most {limits[name]:g} times" if name in limits else "",
        )
        for name in {**_METRICS, **after, **limits}
        if name != "runtime"
    ]


def _changes(symbols: Sequence[Row], column: str) -> list[Change]:
    """The greatest changes, and then the rest as one row."""
    totals, most = image_changes.totals(symbols, column), _MOST_ROWS[column]
    most += len(totals) == most + 1
    shown, rest = [Change(*x) for x in totals[:most]], totals[most:]
    if column == "symbol":
        files = {x["symbol"]: x["file"] for x in symbols if x["file"] != x["symbol"]}
        names = _demangled([x.name for x in shown])
        shown = [
            x._replace(name=name, remark=files.get(x.name, ""))
            for x, name in zip(shown, names, strict=True)
        ]
    if rest:
        name = f"({counted(len(rest), 'other')})"
        shown.append(Change(name, sum(x[1] for x in rest), sum(x[2] for x in rest)))
    return shown


def _demangled(names: Sequence[str]) -> list[str]:
    mangled = [x for x in names if x.startswith("_Z") and x.isascii() and x.isidentifier()]
    plain: dict[str, str] = {}
    if mangled and (tool := shutil.which("c++filt")):
        with contextlib.suppress(OSError, ValueError, subprocess.SubprocessError):
            printed = subprocess.check_output(
                [tool, "-n", *mangled], text=True, timeout=_DEMANGLING_SECONDS
            )
            plain = dict(zip(mangled, printed.splitlines(), strict=True))
    return [plain.get(name, name) for name in names]


def _left_out(units: Sequence[Row]) -> Iterator[tuple[str, int, dict[str, list[str]]]]:
    """For each role: its heading, its count, and the units' names by their reason."""
    for role, heading in _HEADINGS.items():
        names = defaultdict(list)
        for unit in units:
            if unit["role"] == role and unit["reason"]:
                names[str(unit["reason"])].append(str(unit["name"]))
        if names:
            yield heading, sum(map(len, names.values())), dict(names)
