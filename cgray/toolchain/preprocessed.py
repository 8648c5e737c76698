"""Reading what the C preprocessor wrote."""

import os
import re
from collections.abc import Iterator

MARKER = re.compile(r'^# (\d+) "(.*)"((?: \d)*)$', re.MULTILINE)
"""A line marker: its line, its file and its flags."""
_LINE_MARKER = re.compile(rb'^# \d+ "(.*)".*\n', re.MULTILINE)


def marked_files(preprocessed: bytes) -> set[bytes]:
    """All that `__FILE__` can be. Line markers escape bytes that it does not."""
    names = _LINE_MARKER.findall(preprocessed)
    return {name.decode("unicode_escape").encode("latin-1") for name in names}


def without_layout(preprocessed: bytes) -> bytes:
    """Spaces within a line stay, as they may be in a string."""
    lines = _LINE_MARKER.sub(b"", preprocessed).splitlines()
    return b"\n".join(filter(None, map(bytes.strip, lines)))


def unescaped(name: str) -> str:
    """A line marker's file."""
    return os.fsdecode(os.fsencode(name).decode("unicode_escape").encode("latin-1"))


def regions(text: str, *, with_markers: bool = False) -> Iterator[tuple[str, str]]:
    """Each file, with a stretch of the code that came from it.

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
