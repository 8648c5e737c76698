"""Static libraries in the format of GNU ar."""

import os
import struct
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePosixPath

EMPTY = b"!<arch>\n"
THIN = b"!<thin>\n"

_HEADER = struct.Struct("16s32x10s2x")
_INDEXES = (b"/", b"/SYM64/")


def is_archive(data: bytes) -> bool:
    return data.startswith((EMPTY, THIN))


def members(data: bytes, read: Callable[[str], bytes] | None = None) -> dict[str, bytes]:
    """By name. A repeated name gets a prefix. `read` fetches the files of a thin archive."""
    found: dict[str, bytes] = {}
    for name, content in _entries(data):
        unique = PurePosixPath(name).name
        while unique in found:
            unique = f"{len(found)}-{unique}"
        found[unique] = read(name) if read and data.startswith(THIN) else content
    return found


def is_plain(data: bytes) -> bool:
    """Whether it holds its members itself, under the names that `members` gives."""
    return data.startswith(EMPTY) and [name for name, _ in _entries(data)] == list(members(data))


def without_index(contents: Iterable[tuple[str, bytes]]) -> bytes:
    """An archive that `ar s` must still give its index."""
    names, entries = b"", []
    for name, content in contents:
        entries.append(_entry(b"/%d" % len(names), content))
        names += os.fsencode(name) + b"/\n"
    return b"".join([EMPTY, _entry(b"//", names), *entries]) if entries else EMPTY


def _entry(name: bytes, content: bytes) -> bytes:
    header = b"%-16b%-12d%-6d%-6d%-8d%-10d`\n" % (name, 0, 0, 0, 644, len(content))
    return header + content + b"\n" * (len(content) % 2)


def _entries(data: bytes) -> Iterator[tuple[str, bytes]]:
    place, names = len(EMPTY), b""
    while place + _HEADER.size <= len(data):
        name, length = (field.strip() for field in _HEADER.unpack_from(data, place))
        is_table = name in (*_INDEXES, b"//")
        size = int(length) if is_table or data.startswith(EMPTY) else 0
        content = data[place + _HEADER.size : place + _HEADER.size + size]
        place += _HEADER.size + size + size % 2
        if name == b"//":
            names = content
        elif not is_table:
            if name.startswith(b"/"):
                start = int(name[1:].split()[0].rstrip(b"/"))
                name = names[start : names.index(b"\n", start)]
            yield os.fsdecode(name.removesuffix(b"/")), content
