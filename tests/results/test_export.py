import csv
import io
import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from search.results import ResultsWarning, leaderboard, load, to_csv, to_latex, to_markdown

AWKWARD = pd.DataFrame({"name": ["<script>", "=1+1", "a_b&c"], "gain": [1.23456, -2.0, np.nan]})
TEXTS = st.text("ab1 =+-@;,'\"\\`*_[]()<>&|~$%#{}^!é", min_size=1, max_size=12).map(str.strip)
QUICK = settings(max_examples=60, derandomize=True, deadline=None)


def test_csv(tmp_path):
    text = to_csv(AWKWARD, tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == text
    back = pd.read_csv(tmp_path / "t.csv")
    assert list(back["name"]) == ["<script>", "'=1+1", "a_b&c"]
    pd.testing.assert_series_equal(back["gain"], AWKWARD["gain"])


def test_latex():
    assert to_latex(AWKWARD).splitlines() == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"name & gain \\",
        r"\midrule",
        r"\textless{}script\textgreater{} & 1.235 \\",
        r"=1+1 & -2.000 \\",
        r"a\_b\&c &  \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_markdown():
    assert to_markdown(AWKWARD, decimals=1).splitlines() == [
        "| name | gain |",
        "| --- | ---: |",
        "| &lt;script&gt; | 1.2 |",
        "| =1+1 | -2.0 |",
        "| a_b&amp;c |  |",
    ]


def test_names_stay_text_in_headings_indexes_and_lists():
    table = pd.DataFrame({"=a": [["-Oz", "gvn"]], "n": [3], "p": [1e-7]}, index=["@b"])
    rows = list(csv.reader(io.StringIO(to_csv(table))))
    assert rows == [["index", "'=a", "n", "p"], ["'@b", "'-Oz gvn", "3", "1e-07"]]
    assert "| @b | -Oz gvn | 3 | 1.0e-07 |" in to_markdown(table)


def test_the_metric_and_what_was_left_out_travel_with_the_table(make_run, search):
    made = [search("p", "g", [2, 1]), search("p", "r", [2, 1]), search("a_b&c", "r", [2, 1])]
    with pytest.warns(ResultsWarning):
        board = leaderboard(load(make_run(*made)))
    for export, name in (to_latex, r"a\_b\&c"), (to_markdown, "a_b&amp;c"):
        text = export(board[["algorithm", "value"]])
        assert "geometric mean of baseline / best" in text
        assert f"has finished: {name}" in text


@QUICK
@given(TEXTS.filter(bool))
def test_any_text_survives_csv_and_is_no_formula(text):
    ((cell,),) = list(csv.reader(io.StringIO(to_csv(pd.DataFrame({"x": [text]})))))[1:]
    assert cell == (f"'{text}" if text[0] in "=+-@" else text)


class Cells(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tags, self.text = set(), ""

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data.strip("\n")


@QUICK
@given(TEXTS)
def test_any_text_survives_a_markdown_renderer(text):
    renderer, cells = MarkdownIt().enable(["table", "strikethrough"]), Cells()
    cells.feed(renderer.render(to_markdown(pd.DataFrame({"x": [text], "y": ["z"]}))))
    assert cells.tags == {"table", "thead", "tbody", "tr", "th", "td"}
    assert cells.text == f"xy{text}z"


@QUICK
@given(TEXTS)
def test_no_text_leaves_latex_anything_to_run(text):
    cell = to_latex(pd.DataFrame({"x": [text]})).splitlines()[4].removesuffix(r" \\")
    plain = re.sub(r"\\text[a-z]+\{\}|\\[&%$#_{}]|\{[\[\]*]?\}", ".", cell)
    assert not re.search(r"[\\&%$#_{}~^<>|\[*]|--", plain)
