"""`cgray export`: a run's winning recipes, as a small file to commit."""

import argparse
from pathlib import Path

from cgray.base.errors import UsageError
from cgray.cc import recipes


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="cgray export",
        description="Write a run's winning recipes as one file, which CGRAY_RUN can name. "
        "It holds none of the code.",
    )
    parser.add_argument("run", type=Path, metavar="RUN", help="a run folder")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE")
    options = parser.parse_args(argv)

    run, output = options.run.expanduser(), options.output.expanduser()
    if not run.exists():
        raise UsageError(f"There is no run at {run}: the folder does not exist.")
    known = recipes.read(recipes.locate(run))
    try:
        if output.exists() and output.stat().st_size:
            _require_recipes(output)
        known._replace(units=[_portable(unit) for unit in known.units]).write(output)
    except OSError as error:
        raise UsageError(f"Could not write {output}: {error.strerror}.") from None
    tuned = sum(unit.is_tuned for unit in known.units)
    print(f"{output}: {tuned:,} of {len(known.units):,} units are tuned.")
    return 0


def _require_recipes(output: Path) -> None:
    try:
        recipes.read(output)
    except UsageError:
        raise UsageError(f"{output} exists and is not an export, so it is left as it is.") from None


def _portable(unit: recipes.Unit) -> recipes.Unit:
    """Without the unit's name and stored object, which are paths on this machine."""
    return unit._replace(name=unit.source, stored=None)
