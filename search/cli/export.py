"""`cgray export`: a run's winning recipes as a small file to commit, or its best plain flags."""

import argparse
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from cgray.base.errors import UsageError
from cgray.base.files import write_whole
from cgray.base.places import Place, place
from cgray.base.terminal import printable
from cgray.cc import recipes
from cgray.compilers.recipe import Recipe
from cgray.programs.image import AS_BUILT

if TYPE_CHECKING:
    from search.store.folder import RunFolder
    from search.tune.flag_export import Exported


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="cgray export",
        description="Write a run's winning recipes as one file, which CGRAY_RUN can name. "
        "It holds none of the code. With --flags, give the best result that plain compiler flags "
        "can, which runs the programs stored in the run to check it.",
    )
    parser.add_argument("run", metavar="RUN", help="a run folder")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="with --flags, a .cmake or .mk file"
    )
    parser.add_argument("--flags", action="store_true", help="flags to add to the program's own")
    checks = parser.add_mutually_exclusive_group()
    checks.add_argument("--check", metavar="COMMAND", help="check the flags with this, as check=")
    checks.add_argument(
        "--stored-check", action="store_true", help="check them with the command stored in the run"
    )
    options = parser.parse_args(argv)
    check = options.stored_check if options.check is None else options.check
    if not options.flags and (check or not options.output):
        parser.error("a check needs --flags" if check else "give -o FILE, or --flags")

    run, output = place(options.run), options.output and options.output.expanduser()
    if not run.exists():
        raise UsageError(f"There is no run at {run}: the folder does not exist.")
    _require_from_baseline(run)
    if options.flags:
        _export_flags(run, output, check)
    else:
        _export_recipes(run, output)
    return 0


def _require_from_baseline(run: Place) -> None:
    from search.store.folder import load_manifest
    from search.store.schema import MANIFEST

    config = load_manifest(run / MANIFEST, str(run))["config"] if (run / MANIFEST).exists() else {}
    if config.get("start", "baseline") != "baseline":
        raise UsageError(
            f"{run} has start=scratch or a label, so its results may be worse than the baseline, "
            "and none is exported."
        )


def _export_recipes(run: Place, output: Path) -> None:
    known = recipes.read(recipes.locate(run))
    try:
        if output.exists() and output.stat().st_size:
            _require_recipes(output)
        known._replace(units=[_portable(unit) for unit in known.units]).write(output)
    except OSError as error:
        raise UsageError(f"Could not write {output}: {error.strerror}.") from None
    if known.image:
        is_plain = Recipe.from_json(json.dumps(known.image.recipe)) == Recipe((AS_BUILT,))
        print(f"{output}: the recipe for {known.image.file}{', which changes nothing' * is_plain}.")
        return
    tuned = sum(unit.is_tuned for unit in known.units)
    print(f"{output}: {tuned:,} of {len(known.units):,} units are tuned.")


def _require_recipes(output: Path) -> None:
    try:
        recipes.read(output)
    except UsageError:
        raise _not_an_export(output) from None


def _not_an_export(output: Path) -> UsageError:
    return UsageError(f"{output} exists and is not an export, so it is left as it is.")


def _portable(unit: recipes.Unit) -> recipes.Unit:
    """Without the unit's name and stored object, which are paths on this machine."""
    return unit._replace(name=unit.source, stored=None)


def _export_flags(run: Place, output: Path | None, check: str | bool) -> None:
    from search.store.folder import RunFolder
    from search.tune import flag_files
    from search.tune.flag_export import FlagExport

    cmake = bool(output and flag_files.is_for_cmake(output))
    old = output.read_bytes() if output and output.is_file() else b""
    if output and old and not old.startswith(flag_files.HEADING.encode()):
        raise _not_an_export(output)
    folder = RunFolder(run)
    if folder.manifest["config"].get("image"):
        _export_image_flags(folder, output, check)
        return
    export = FlagExport(folder)
    if len(export.rows) > 1 and not output:
        raise UsageError(
            f"{run} has {len(export.rows):,} programs, and each has flags of its own. Add "
            "-o flags.cmake or -o flags.mk for a file that gives each source its flags."
        )
    found = export.find(check)
    if output:
        export.notes += _write_flags(output, found, cmake)
    else:
        print(*found[0].flags)
    stored = "" if check else folder.manifest["config"].get("check")
    if stored and not all(x.result.is_winner for x in found):
        advice = "Add --stored-check" if "{}" in stored else "Run your tests"
        export.notes.append(f"The run's check has not tried these flags. {advice} to be sure.")
    for note in (*export.notes, *_figures(found)):
        print(f"cgray: {note}", file=sys.stderr)


def _export_image_flags(folder: "RunFolder", output: Path | None, check: str | bool) -> None:
    from search.tune import flag_files
    from search.tune.image import flags

    found = flags.export(folder, check)
    if output:
        _write(output, flag_files.as_variable(found.flags, cmake=flag_files.is_for_cmake(output)))
    else:
        print(*found.flags)
    for note in found.notes:
        print(printable(f"cgray: {note}"), file=sys.stderr)


def _write_flags(output: Path, found: "Sequence[Exported]", cmake: bool) -> list[str]:
    """Returns a note for each program that the file can't name."""
    from search.tune import flag_files

    if len(found) == 1 and not found[0].source:
        text, unnamed = flag_files.as_variable(found[0].flags, cmake=cmake), []
    else:
        unnamed = [x for x in found if not (x.source and x.source.can_be_named(cmake=cmake))]
        if len(unnamed) == len(found):
            raise UsageError(f"{output} could name none of the programs, such as {found[0].name}.")
        named = {x.source: x.flags for x in found if x.source and x.flags and x not in unnamed}
        text = flag_files.for_sources(named, cmake=cmake)
    _write(output, text)
    return [f"{x.name} gets no flags, as {output} can't name it." for x in unnamed]


def _write(output: Path, text: str) -> None:
    try:
        write_whole(output, text.encode(errors="surrogateescape"))
    except OSError as error:
        raise UsageError(f"Could not write {output}: {error.strerror}.") from None


def _figures(found: "Sequence[Exported]") -> Iterator[str]:
    if not (tuned := [x for x in found if x.flags]):
        yield "No flags beat the project's own."
        return
    row, size = tuned[0].row, sum(x.result.build.size or 0 for x in tuned)
    baseline, best = (sum(x.row[f"{kind}_bytes"] for x in tuned) for kind in ("baseline", "best"))
    compiler = row["compiler"] or "clang"
    yield (
        f"With these flags {compiler} gives {size:,} bytes, against {baseline:,} with "
        f"-{row['baseline']} and {best:,} with the whole recipe{'s' * (len(tuned) > 1)}."
    )
    if unchecked := [x for x in tuned if x.result.build.validation == "unchecked"]:
        yield f"{len(unchecked):,} of {len(tuned):,} unchecked: {unchecked[0].result.build.note}"
