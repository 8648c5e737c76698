"""`cgray tune`: the default search, for size, on a user's own code."""

import dataclasses
from pathlib import Path

from cgray.base.errors import UsageError
from search.cli import arguments, runs
from search.cli.help import print_help
from search.driver.lists import join_list, with_listed

_DEFAULTS = {"algorithms": "auto", "objective": "size", "share": "bytes", "compiler": "any"}
_USAGE = """\
usage: cgray tune FILE... [KEY=VALUE ...]

Make your own code smaller. FILE is a source file, a folder, a compile_commands.json, or @LIST for
a file that names one of those on each line. To ship the result, build with CC=cgray-cc and
CGRAY_RUN set to the run folder.
Example: cgray tune build/compile_commands.json check="make -B CC=cgray-cc test"
"""


def main(argv: list[str]) -> int:
    line = arguments.parse(argv)
    if line.help:
        print_help(_USAGE, ["auto"], _DEFAULTS | {"benchmark": "FILE..."})
        return 0
    chosen = dict(line.keys)
    if "algorithm" in chosen:  # Hydra's name for the group.
        chosen.setdefault("algorithms", chosen.pop("algorithm"))
    if line.words and "benchmark" in chosen:
        raise UsageError("Give the files to tune or benchmark=, not both.")
    if line.words:
        chosen["benchmark"] = join_list(map(_database_in, with_listed(line.words)))
    elif "benchmark" not in chosen:
        _require_run(chosen)
    return runs.execute(dataclasses.replace(line, keys=chosen, words=[]), _DEFAULTS, "tune")


def _require_run(chosen: dict[str, str]) -> None:
    """With no files given, only an earlier run can say what to tune."""
    example = "as in: cgray tune build/compile_commands.json"
    if not runs.is_resuming(chosen):
        raise UsageError(f"Name what to tune, {example}")
    if (out := chosen.get("out")) and not runs.holds_run(out):
        raise UsageError(
            f"{out} holds no run to resume. To start a new run, name what to tune, {example}"
        )


def _database_in(word: str) -> str:
    """A build folder stands for its database, as the sources in it are only CMake's probes."""
    path = Path(word).expanduser()
    if (path / "compile_commands.json").is_file():
        return str(path / "compile_commands.json")
    # A folder of the user's may share its name with a built-in benchmark, such as json.
    return f"{word}/" if path.is_dir() and "/" not in word else word
