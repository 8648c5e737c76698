"""Control characters in file names stay text."""

import os

import pytest

from cgray.terminal import printable


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("café.c\tok\n", "café.c\tok\n"),
        ("\x1b[2Ja\r\x07\x7f.c", r"\x1b[2Ja\x0d\x07\x7f.c"),
        ("\x9b2J\u202e.c", r"\u009b2J\u202e.c"),
        (os.fsdecode(b"caf\xe9.c"), r"caf\xe9.c"),
        ("\ud800", r"\ud800"),
    ],
)
def test_printable_escapes_only_what_a_terminal_would_act_on(text, shown):
    assert printable(text) == shown
