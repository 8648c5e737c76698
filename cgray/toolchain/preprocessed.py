"""Reading what the C preprocessor wrote."""

import re

_LINE_MARKER = re.compile(rb'^# \d+ "(.*)".*\n', re.MULTILINE)


def marked_files(preprocessed: bytes) -> set[bytes]:
    """All that `__FILE__` can be. Line markers escape bytes that it does not."""
    names = _LINE_MARKER.findall(preprocessed)
    return {name.decode("unicode_escape").encode("latin-1") for name in names}


def without_layout(preprocessed: bytes) -> bytes:
    """Spaces within a line stay, as they may be in a string."""
    lines = _LINE_MARKER.sub(b"", preprocessed).splitlines()
    return b"\n".join(filter(None, map(bytes.strip, lines)))
