"""Boiling the log down to the evaluations that took the lead, a piece at a time."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from search.results.notes import counted
from search.results.schema import SEARCH_KEY

KEY = ["run", *SEARCH_KEY]


class Progress(NamedTuple):
    leads: pd.DataFrame
    """`KEY`, `index`, `elapsed`, `cost`, and `search`: the row of the results, or -1."""
    notes: list[str]


def summarise(chunks: Iterable[pa.Table], results: pd.DataFrame) -> Progress:
    searches = pd.MultiIndex.from_frame(results[KEY])
    logged = np.zeros(len(results), np.int64)
    texts = results.dtypes[KEY].to_dict()
    empty = results[KEY].iloc[:0].assign(index=0, elapsed=0.0, cost=0.0, search=0)
    parts = [empty]
    for chunk in chunks:
        frame = chunk.to_pandas()
        frame["search"] = rows = locate(frame, searches)
        logged += np.bincount(rows[rows >= 0], minlength=len(results))
        # Whatever leads overall also leads within its piece, in whatever order pieces come.
        parts.append(_leads(frame.loc[frame["status"] == "ok", empty.columns]).astype(texts))
    leads = _leads(pd.concat(parts, ignore_index=True))
    notes = []
    if short := int((logged < results["evaluations"]).sum()):
        notes.append(
            f"Evaluations of {counted(short, 'finished search')} are missing from the log, "
            "so their progress may be understated."
        )
    return Progress(leads.sort_values([*KEY, "index"], ignore_index=True), notes)


def locate(frame: pd.DataFrame, searches: pd.MultiIndex) -> np.ndarray:
    """Each evaluation's place among `searches`, or -1."""
    return searches.get_indexer(pd.MultiIndex.from_frame(frame[KEY]))


def _leads(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.sort_values("index", kind="stable")
    lowest = frame.groupby(KEY, observed=True, sort=False)["cost"].cummin()
    return frame[frame["cost"] == lowest].drop_duplicates([*KEY, "cost"])
