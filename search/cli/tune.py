"""`cgray tune`: the default search, for size, on a user's own code."""

import dataclasses
from pathlib import Path

from cgray.base.errors import UsageError
from cgray.base.places import place
from search.cli import arguments, runs
from search.cli.help import print_help
from search.driver.lists import join_list, with_listed

_DEFAULTS = {"algorithms": "auto", "objective": "size", "share": "bytes", "compiler": "any"}
_USAGE = """\
usage: cgray tune build=COMMAND image=FILE [KEY=VALUE ...]
       cgray tune FILE... [KEY=VALUE ...]

Make your own code smaller: a linked image as a whole, for 300 s unless you give a budget, or each
unit's object. FILE is a source file, a folder, a compile_commands.json, or @LIST for a file that
names one of those on each line. To ship the result, build through cgray-cc with CGRAY_RUN set to
the run folder. With objective=runtime and program.args it makes an image faster on this machine,
and with objective=executed by QEMU's count of instructions.
Example: cgray tune build='make -B CC="cgray-cc arm-none-eabi-gcc"' image=app.elf \\
           check="qemu-arm {}"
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
    if chosen.keys() & {"build", "image", "from"}:
        return runs.execute(dataclasses.replace(line, keys=chosen), _for_image(line), "tune")
    if line.words:
        chosen["benchmark"] = join_list(map(_database_in, with_listed(line.words)))
    elif "benchmark" not in chosen:
        _require_run(chosen)
    return runs.execute(dataclasses.replace(line, keys=chosen, words=[]), _DEFAULTS, "tune")


def _for_image(line: arguments.CommandLine) -> dict[str, str]:
    """The defaults. One candidate may take as long as a whole search of a unit."""
    if line.words or "benchmark" in line.keys:
        raise UsageError("Give the files to tune, or build= and image=, not both.")
    has_budget = any(key.startswith("budget.") for key in line.keys)
    budget = {} if has_budget or runs.is_resuming(line.keys) else {"budget.seconds": "300"}
    named = {"benchmark": join_list([line.keys.get("image") or "image"])}
    return _DEFAULTS | named | {"share": "equal", "limits.seconds": "600"} | budget


def _require_run(chosen: dict[str, str]) -> None:
    """With no files given, only an earlier run can say what to tune."""
    example = "as in: cgray tune build/compile_commands.json"
    if not runs.is_resuming(chosen):
        raise UsageError(f"Name what to tune, {example}")
    if (out := chosen.get("out")) and not runs.holds_run(out):
        raise UsageError(
            f"{place(out)} holds no run to resume. To start a new run, name what to tune, {example}"
        )


def _database_in(word: str) -> str:
    """A build folder stands for its database, as the sources in it are only CMake's probes."""
    path = Path(word).expanduser()
    if (path / "compile_commands.json").is_file():
        return str(path / "compile_commands.json")
    # A folder of the user's may share its name with a built-in benchmark, such as json.
    return f"{word}/" if path.is_dir() and "/" not in word else word
