"""Reading a `compile_commands.json`."""

import json
import os
import re
import shlex
from pathlib import Path
from typing import Any, NamedTuple

from cgray.base.errors import UsageError
from cgray.programs.source import require_file
from cgray.toolchain.command_line import Command, Input, parse, split_launchers

MAX_BYTES = 256 << 20
MAX_ENTRIES = 100_000
SUBSTITUTION = re.compile(r"\$\([^()]*\)|`[^`]*`")
"""A command whose output the shell puts in its place."""


class Entry(NamedTuple):
    path: Path
    """Absolute."""
    compiler: str
    command: Command
    source: Input
    recorded: float = 0.0
    """When the database was written."""


def is_database(spec: object) -> bool:
    return isinstance(spec, str) and spec.lower().endswith(".json")


def read(path: Path) -> list[Entry]:
    try:
        if require_file(path).stat().st_size > MAX_BYTES:
            raise UsageError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB.")
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data), "surrogateescape")  # As file names are.
        listed = json.loads(text, object_pairs_hook=_unique) if data.strip() else []
    except PermissionError as error:
        raise UsageError(f"Could not read {path}: {error.strerror}.") from None
    except UsageError:
        raise
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(listed, list):
        raise UsageError(f"{path} is not a compilation database, which is a list of commands.")
    if not listed:
        raise UsageError(
            f"{path} is empty. Bear records only what is compiled, so run it on a clean build."
        )
    if len(listed) > MAX_ENTRIES:
        raise UsageError(f"{path} is over the limit of {MAX_ENTRIES:,} entries.")
    entries, recorded = [], path.stat().st_mtime
    for number, fields in enumerate(listed, 1):
        try:
            entries.append(_entry(fields, path.absolute().parent)._replace(recorded=recorded))
        except ValueError as error:
            raise UsageError(f"Entry {number} of {path}: {str(error).rstrip('.')}.") from None
    # Bear also records clang's calls of itself.
    return [entry for entry in entries if "-cc1" not in entry.command.words("stage")]


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("an entry gives one key twice")
    return fields


def _entry(fields: Any, beside: Path) -> Entry:
    if not isinstance(fields, dict):
        raise ValueError("it must be an object with directory, file, and command or arguments")
    words = fields.get("arguments")
    if words is None:
        words = shlex.split(SUBSTITUTION.sub("$(...)", _text(fields, "command")))
    if not (words and isinstance(words, list) and all(isinstance(x, str) for x in words)):
        raise ValueError("its arguments must be a list of strings")
    if any("\0" in word for word in words):
        raise ValueError("its command holds a null character")
    directory = (beside / _text(fields, "directory")).resolve()
    if not os.path.isdir(directory):  # noqa: PTH112  This never raises.
        raise ValueError(f"its directory, {directory}, is missing. Configure the build again")
    path = (directory / _text(fields, "file")).resolve()
    compiler, args = split_launchers(words)
    command = parse(args, directory)
    for source in command.inputs():
        if (directory / source.path).resolve() == path:
            return Entry(path, compiler, command, source)
    raise ValueError(f"its command does not compile its file, {fields['file']}")


def _text(fields: dict[str, Any], key: str) -> str:
    if not (isinstance(value := fields.get(key), str) and value.strip()):
        others = " or arguments" * (key == "command")
        raise ValueError(f"it has no {key}{others}" if not value else f"its {key} must be text")
    return value
