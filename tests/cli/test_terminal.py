"""Control characters in file names stay text."""

import io
import os
import sys
from pathlib import Path

import pytest

from cgray.base.terminal import escaped_output, printable
from search.driver.progress import Progress, display
from search.loop.stages import Standing

NAME = "\x1b]0;title\x07\x1b[31mred"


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


def test_no_command_prints_a_names_escapes(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("src").mkdir()
    Path(f"src/{NAME}.c").write_text("int f(int x) { return x * 3; }")
    Path(f"src/{NAME}-broken.c").write_text("int f(")
    quick = ["budget.evaluations=2", "workers=0"]
    for line in (
        ["search", "random", "benchmark=src", f"out={NAME}", "target=wasm32-wasi", *quick],
        ["search", "random", f"benchmark=src/{NAME}-broken.c", *quick],
        ["tune", f"src/{NAME}-missing.c"],
        ["validate", NAME],
        ["benchmarks", "src"],
    ):
        done = command(*line)
        assert "]0;title" in done.stdout + done.stderr, line
        assert not {"\x1b", "\x07"} & set(done.stdout + done.stderr), line


def test_the_progress_bar_keeps_its_own_escapes(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    monkeypatch.setenv("TERM", "xterm")
    with escaped_output(), display(True) as show:
        show(0.5, "halfway")
        print(NAME, file=sys.stderr)
    hide_cursor, shown = "\x1b[?25l", terminal.getvalue()
    assert all(text in shown for text in (hide_cursor, "halfway", printable(NAME)))
    assert "\x1b[31m" not in shown


def test_the_time_left_of_a_lone_search_does_not_count_its_set_up():
    progress = Progress(1)
    progress.describe(2, [])
    assert progress.describe(2, [Standing(0.1, 1.0, seconds=60.0)])[1].endswith("0:09:00 left")
