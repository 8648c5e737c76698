"""Lists as a user types them."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from cgray.base.errors import UsageError

_MAX_FILE_BYTES = 64 << 20


def split_list(text: str) -> list[str]:
    """`a,b` or `[a,b]`. Commas inside brackets or quotes, as in a pipeline, do not split."""
    text = text.strip()
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    items, depth = [""], 0
    for token in re.findall(r"""(?:^|(?<=,))\s*(?:"[^"]*"|'[^']*')\s*(?=,|$)|.""", text, re.DOTALL):
        depth += (token in "(<") - (token in ")>")
        if token == "," and depth <= 0:
            items.append("")
        else:
            items[-1] += token.strip()[1:-1] if len(token) > 1 else token
    return [item.strip() for item in items if item.strip()]


def join_list(items: Iterable[str]) -> str:
    """The reverse of `split_list`."""
    quoted = []
    for item in items:
        quote = "'" if '"' in item else '"'
        plain = split_list(f"{item},x") == [item, "x"] and item[0] not in "['\""
        quoted.append(item if plain else f"{quote}{item}{quote}")
    return ",".join(quoted)


def with_listed(names: Iterable[str]) -> list[str]:
    """`@FILE` stands for the names in FILE, unless a file is itself called `@FILE`."""
    found = []
    for name in names:
        is_list = name.startswith("@") and not os.path.lexists(name)
        found += _read_names(name[1:]) if is_list else [name]
    return found


def _read_names(file: str) -> list[str]:
    try:
        with Path(os.path.expanduser(file)).open("rb") as stream:  # noqa: PTH111  Path's own can raise.
            data = stream.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(
            f"Could not read the list of names in {file or 'the file after @'}: {error.strerror}. "
            f"Nor is there a file called @{file}."
        ) from None
    if len(data) > _MAX_FILE_BYTES:
        raise UsageError(f"{file} is over the limit of {_MAX_FILE_BYTES >> 20} MiB for a list.")
    if b"\0" in data:
        raise UsageError(f"{file} is not UTF-8 text. Save it as that, with one name a line.")
    lines = re.split(r"[\r\n]+", data.decode("utf-8-sig", errors="surrogateescape"))
    if not (names := [name for name in map(_name_on, lines) if name]):
        raise UsageError(f"{file} names no benchmark. Write one name a line.")
    return names


def _name_on(line: str) -> str:
    """The name on a line of a list, if any. A path that exists is taken as it is."""
    if os.path.lexists(line):
        return line
    if (name := line.strip()).startswith("#"):
        return ""
    is_quoted = len(name) > 1 and name[0] == name[-1] and name[0] in "'\""
    return name[1:-1] if is_quoted else name
