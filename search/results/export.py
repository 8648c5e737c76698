"""Tables as CSV, Markdown and LaTeX, in which users' names stay text."""

import csv
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from cgray.base.terminal import as_cell
from search.results.run import Location

_MARKDOWN = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LATEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        # A row that began with one of these would be read as an argument of the `\\` before it.
        **{character: f"{{{character}}}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def to_csv(table: pd.DataFrame, path: Location | None = None) -> str:
    """CSV at full precision. Text that a spreadsheet would run gets an apostrophe before it."""
    flat = _flat(table).astype(object).map(_inert)
    flat.columns = flat.columns.map(_inert)
    # Quoting all text keeps a semicolon or carriage return in it from starting a new cell.
    text = flat.to_csv(index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    return _saved(text, path)


def to_markdown(table: pd.DataFrame, path: Location | None = None, *, decimals: int = 3) -> str:
    """A pipe table, followed by its caption and notes."""
    (header, *rows), numeric = _cells(table, decimals, _markdown)
    rule = ["---:" if right else "---" for right in numeric]
    lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
    if caption := _caption_and_notes(table):
        lines += ["", _markdown(caption)]
    return _saved("\n".join(lines) + "\n", path)


def to_latex(table: pd.DataFrame, path: Location | None = None, *, decimals: int = 3) -> str:
    """A `tabular` for the booktabs package, followed by its caption and notes."""
    cells, numeric = _cells(table, decimals, _latex)
    header, *rows = (" & ".join(row) + r" \\" for row in cells)
    alignment = "".join("r" if right else "l" for right in numeric)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule", *rows]
    lines += [r"\bottomrule", r"\end{tabular}"]
    if caption := _caption_and_notes(table):
        lines.append(rf"\par{{\footnotesize {_latex(caption)}\par}}")
    return _saved("\n".join(lines) + "\n", path)


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    """The table with one row of headings. An index that is not a mere counter becomes columns."""
    counter = table.index.names == [None] and pd.api.types.is_integer_dtype(table.index)
    flat = pd.DataFrame(table).reset_index(drop=counter, allow_duplicates=True)
    flat.columns = pd.Index([_text(name).strip() for name in flat.columns.to_flat_index()])
    return flat


def _text(value: object) -> str:
    return " ".join(map(str, value)) if isinstance(value, list | tuple | np.ndarray) else str(value)


def _missing(value: object) -> bool:
    return pd.isna(value) is True


def _inert(value: object) -> object:
    """A cell that no spreadsheet would run as a formula."""
    if _missing(value) or isinstance(value, int | float | np.number):
        return value
    text = _text(value)
    return text if text.startswith("'") else as_cell(text)  # Nothing reads this file back.


def _cells(
    table: pd.DataFrame, decimals: int, escape: Callable[[str], str]
) -> tuple[list[list[str]], list[bool]]:
    def cell(value: object) -> str:
        if _missing(value):
            return ""
        if isinstance(value, float | np.floating):
            # A p-value of 0.000 would say less than is known.
            tiny = 0 < abs(float(value)) < 0.5 * 10**-decimals
            return f"{value:.1e}" if tiny else f"{value:.{decimals}f}"
        return escape(_text(value))

    flat = _flat(table)
    rows = [flat.columns, *flat.itertuples(index=False, name=None)]
    numeric = [pd.api.types.is_numeric_dtype(kind) for kind in flat.dtypes]
    return [[cell(value) for value in row] for row in rows], numeric


def _caption_and_notes(table: pd.DataFrame) -> str:
    return " ".join([table.attrs.get("caption", ""), *table.attrs.get("notes", [])]).strip()


def one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", one_line(text)).translate(_ENTITIES)


def _latex(text: str) -> str:
    # TeX would join these pairs into dashes, curly quotes and Spanish marks.
    return re.sub(r"-(?=-)|'(?=')|[`!?](?=`)", r"\g<0>{}", one_line(text).translate(_LATEX))


def _saved(text: str, path: Location | None) -> str:
    if path is not None:
        Path(path).expanduser().write_text(text, encoding="utf-8", newline="")
    return text
