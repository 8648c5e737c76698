"""Text that is safe to print or to put in a cell, whatever the file names in it hold."""

import contextlib
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TextIO, cast

# Controls but tab and newline, the marks that reorder a line, and lone surrogates.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_PASSWORD = re.compile(
    r"\b((?:s3|gs|gcs|abfss?|fsspec\+\w+)://?)[^\s/@:]*:(?:[^\s/]*@|(?=[^\s/@]*/)\S*@)"
)
_FORMULA = re.compile(r"(?!-\d+\Z)(?:\s*[=+@-]|['\t\r\n])")


def printable(text: str) -> str:
    r"""Escape control characters, as in `\x1b`, and bytes that are not UTF-8, as in `\xe9`."""
    return _UNPRINTABLE.sub(_escaped, text)


def encodable(text: str) -> str:
    """Escapes only what UTF-8 can't hold, for text that is stored."""
    return _SURROGATE.sub(_escaped, text)


def without_passwords(text: str) -> str:
    """Less the user and password of each store's URI in it, even one with a bare slash."""
    return _PASSWORD.sub(r"\1", text)


def as_cell(text: str) -> str:
    """With an apostrophe before it, if a spreadsheet would run it as a formula.

    Text that starts with an apostrophe gets another, so a reader removes exactly what was added.
    """
    return f"'{text}" if _FORMULA.match(text) else text


def shortened(name: str, length: int = 44) -> str:
    """Escaped, so that it can be padded, and with only its end if it is long."""
    return text if len(text := printable(name)) <= length else f"…{text[1 - length :]}"


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """A table's lines, with the first column to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]


def as_clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def _escaped(match: re.Match[str]) -> str:
    code = ord(match[0])
    if 0xDC80 <= code <= 0xDCFF:  # How Python holds a byte that it could not decode.
        return f"\\x{code - 0xDC00:02x}"
    return f"\\x{code:02x}" if code < 0x80 else f"\\u{code:04x}"


class _EscapingStream:
    def __init__(self, target: TextIO) -> None:
        self.target = target

    def write(self, text: str) -> int:
        self.target.write(printable(without_passwords(text)))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.target, name)


def escaping(stream: TextIO) -> TextIO:
    """A stream that passes all that is written through `printable`."""
    return cast(TextIO, _EscapingStream(unescaped(stream)))


def unescaped(stream: TextIO) -> TextIO:
    """The reverse of `escaping`, for cgray's own colours and progress bars."""
    return stream.target if isinstance(stream, _EscapingStream) else stream


@contextlib.contextmanager
def escaped_output() -> Iterator[None]:
    with (
        contextlib.redirect_stdout(escaping(sys.stdout)),
        contextlib.redirect_stderr(escaping(sys.stderr)),
    ):
        yield
