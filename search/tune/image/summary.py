"""What a run on an image prints: its cost before and after, and what to do next."""

import json
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from cgray.base.places import Place
from cgray.base.terminal import printable
from cgray.compilers.image.compiler import uses_clang
from cgray.compilers.recipe import Recipe
from cgray.programs.image import AS_BUILT, Image
from search.results.image_report import WORDING
from search.store import schema
from search.store.folder import RunFolder
from search.tune.summary import for_cgray_cc, listing

Row = dict[str, Any]

_METRICS = {"size": "text and data", "ram": "RAM", "stack": "stack", "executed": "instructions run"}
_MOST_NAMES = 8
_HEADINGS = {
    "fixed": "Kept as the project builds them",
    "apart": "Tuned by GCC, each on its own",
    "joined": "Kept from clang",
}


def unit_rows(image: Image) -> list[Row]:
    return [{"name": x.name, "role": x.role, "reason": x.reason} for x in image.units]


def _left_out(units: Sequence[Row]) -> Iterator[str]:
    for role, heading in _HEADINGS.items():
        if found := [(x["name"], x["reason"]) for x in units if x["role"] == role and x["reason"]]:
            yield f"{heading}, {len(found)} of {len(units)} units:"
            yield from listing(found)


def print_image(path: Place) -> None:
    print(*map(printable, _lines(path)), sep="\n")


def _lines(path: Place) -> Iterator[str]:
    folder, found = RunFolder(path), json.loads((path / schema.IMAGE).read_bytes())
    (row,), config = folder.results.to_pylist(), folder.manifest["config"]
    key, unit, better, scale = words = WORDING[config["objective"]]
    before, after = (round(row[x] * scale) for x in ("baseline_cost", "best_cost"))
    if after < before:
        saved = f"{before - after:,} {unit.split()[0]} or {1 - after / before:.1%} {better}"
        saved = f"which is {row['ratio']:.3f} times as fast" if row["timing_note"] else saved
        yield f"{found['image']}: {before:,} {unit} before and {after:,} after, {saved}."
        is_checked = row["validation"] == "passed"
        yield "Next, build it:" if is_checked else "Nothing has run it. Next, build it and test it:"
        first, run = for_cgray_cc(path)
        yield f"  {first}export CGRAY_RUN={run}; {config['build']}"
    elif row["timing_note"]:
        yield f"{found['image']}: {before:,} {unit} before and after, with {row['timing_note']}."
    else:
        yield f"{found['image']}: {before:,} {unit} before and after. Nothing did better."
        yield "Next, give a larger budget, or see below what was left alone and what failed."
    yield ""
    yield f"{'':<40}{'before':>12}{'after':>12}"
    for name in {**_METRICS, **config["at_most"]}:
        then, now = (found[x].get(name) for x in ("before", "after"))
        if row["timing_note"] and then is None:
            continue
        change = f"{now / then - 1:>+9.1%}" if then and now is not None else ""
        limit = f"  (limit {x - 1:+.0%})" if (x := config["at_most"].get(name)) else ""
        yield f"{_METRICS.get(name, name):<40}{_count(then):>12}{_count(now):>12}{change}{limit}"
    yield ""
    yield f"{'Stock builds':<44}{unit:>20}"
    for build in found["stock"]:
        error = " ".join(build["error"].split())
        yield f"  {build['name']:<50}{_count(words.shown(build[key])):>12}  {error[:160]}".rstrip()
    if (
        row["timing_note"]
        and found["stock"]
        and not (found["is_guided"] or config.get("parameters"))
    ):
        yield "No profile could be taken. To see why, give parameters=default,profile."
    yield ""
    yield from _left_out(found["units"])
    if prebuilt := found["prebuilt"]:
        names = _some([Path(x).name for x in prebuilt])
        yield f"Linked as they are, as cgray-cc compiled no C or C++ for them: {names}"
    if found["not_collected"]:
        yield f"No unused code is discarded, as with --gc-sections {found['not_collected']}."
        yield "  Add KEEP() to the linker script, and tune again."
    if dropped := found["dropped"]:
        yield f"Variables that are gone: {_some(dropped)}. If a tool reads one, give exclude=NAME."
    if found["side_files"] and after < before:
        yield f"The files from {', '.join(found['side_files'])} describe the code before tuning."
    recipe = Recipe.from_json(row["recipe"])
    builder = "clang" if uses_clang(recipe) else "GCC"
    builder = "the project's objects" if recipe.actions in ((), (AS_BUILT,)) else builder
    builder += " with a profile" * bool(recipe.profile)
    yield f"winner   {builder}, after {row['evaluations']:,} candidates"
    if row["ratio_low"]:
        yield f"timing   {row['timing_note']}"
    yield f"check    {schema.validation_text(row)}"
    yield f"image    {path / found['file']}"
    yield f"run      {path}  (cgray report {shlex.quote(str(path))})"


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + f" and {more:,} more" * (more > 0)


def _count(value: float | None) -> str:
    return "-" if value is None else f"{value:,.10g}"
