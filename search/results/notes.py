"""Saying what a table holds, and what was left out of it."""

import warnings
from collections.abc import Iterable

import pandas as pd


class ResultsWarning(UserWarning):
    """A table left something out, or rests on searches that are not quite alike."""


def annotated(table: pd.DataFrame, caption: str, notes: Iterable[str] = ()) -> pd.DataFrame:
    """Attach the caption and notes to the table, for exports, and warn of each note."""
    table = table.reset_index(drop=True)
    table.attrs = {"caption": caption, "notes": list(dict.fromkeys(notes))}
    for note in table.attrs["notes"]:
        warnings.warn(note, ResultsWarning, stacklevel=3)
    return table


def some(names: Iterable[object], most: int = 5) -> str:
    """The first few names, and a count of the rest."""
    texts = sorted(set(map(str, names)))
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def counted(number: int, noun: str) -> str:
    plural = "es" if noun.endswith(("ch", "ss")) else "s"
    return f"{number:,} {noun}{'' if number == 1 else plural}"
