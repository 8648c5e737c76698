"""Reading what the C preprocessor wrote."""

import os
import re
from collections.abc import Iterator

MARKER = re.compile(r'^# (\d+) "(.*)"((?: \d)*)$', re.MULTILINE)
"""A line marker: its line, its file and its flags."""
_LINE_MARKER = re.compile(rb'^# \d+ "(.*)".*\n', re.MULTILINE)


def marked_files(preprocessed: bytes) -> set[bytes]:
    """The files that line markers name, unescaped, which are the values `__FILE__` can take."""
    names = _LINE_MARKER.findall(preprocessed)
    return {name.decode("unicode_escape").encode("latin-1") for name in names}


def without_layout(preprocessed: bytes) -> bytes:
    """Drop line markers, blank lines and indentation. Other spaces may be in a string."""
    lines = _LINE_MARKER.sub(b"", preprocessed).splitlines()
    return b"\n".join(filter(None, map(bytes.strip, lines)))


def unescaped(name: str) -> str:
    """The path that a line marker's escaped file name stands for."""
    return os.fsdecode(os.fsencode(name).decode("unicode_escape").encode("latin-1"))


def regions(text: str, *, with_markers: bool = False) -> Iterator[tuple[str, str]]:
    """Split the text into stretches of code, each with the file that it came from.

    A marker within a line of code, as GCC writes around a system header's macro, ends no stretch.
    """
    file, start = "", 0
    for marker in MARKER.finditer(text):
        if (name := unescaped(marker[2])) != file:
            yield file, _stretch(text[start : marker.start()], with_markers)
            file, start = name, marker.start()
    yield file, _stretch(text[start:], with_markers)


def _stretch(text: str, with_markers: bool) -> str:
    return text if with_markers else MARKER.sub("", text)
