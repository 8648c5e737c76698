"""Finding the evaluations that took the lead, from one chunk of the log at a time."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from search.results.notes import counted
from search.store.schema import SEARCH_KEY

KEY = ["run", *SEARCH_KEY]


class History(NamedTuple):
    """Each evaluation that lowered its search's cost, and notes about gaps in the log."""

    leads: pd.DataFrame
    """`KEY`, `index`, `elapsed`, `cost`, and `search`: the row of the results, or -1."""
    notes: list[str]


def summarise(chunks: Iterable[pa.Table], results: pd.DataFrame) -> History:
    searches = places(results)
    logged = np.zeros(len(results), np.int64)
    empty = results[KEY].iloc[:0].assign(index=0, elapsed=0.0, cost=0.0, search=0)
    parts = [empty]
    for chunk in chunks:
        groups, rows = locate(chunk, searches)
        logged += np.bincount(rows[rows >= 0], minlength=len(results))
        # An evaluation that leads in the whole log also leads in its chunk, whatever their order.
        kept = _possible_leads(chunk, groups)
        part = chunk.take(kept).to_pandas().assign(search=rows[kept])
        parts.append(part[empty.columns].astype(empty.dtypes))
    leads = _leads(pd.concat(parts, ignore_index=True))
    notes = []
    if short := int((logged < results["evaluations"]).sum()):
        notes.append(
            f"Evaluations of {counted(short, 'finished search')} are missing from the log, "
            "so their progress may be understated. resume=true makes them again."
        )
    return History(leads.sort_values([*KEY, "index"], ignore_index=True), notes)


def places(results: pd.DataFrame) -> dict[tuple[object, ...], int]:
    """Each search's row in the results, by its key."""
    keys = zip(*(results[name].tolist() for name in KEY), strict=True)
    return {key: place for place, key in enumerate(keys)}


def locate(
    chunk: pa.Table, searches: dict[tuple[object, ...], int]
) -> tuple[np.ndarray, np.ndarray]:
    """For each evaluation, a number for its search, and that search's place in `searches` or -1."""
    groups, bound = np.zeros(len(chunk), np.int64), 1
    for name in SEARCH_KEY:  # A chunk comes from one run.
        column = chunk[name].combine_chunks().dictionary_encode()
        codes = column.indices.fill_null(len(column.dictionary)).to_numpy()
        if bound >> 31:  # Renumber before the product can overflow.
            groups, bound = pd.factorize(groups)[0], len(chunk)
        kinds = len(column.dictionary) + 1
        groups, bound = groups * kinds + codes, bound * kinds
    groups, distinct = pd.factorize(groups)
    examples = np.empty(len(distinct), np.int64)
    examples[groups] = np.arange(len(chunk))
    keys = zip(*chunk.select(KEY).take(examples).to_pydict().values(), strict=True)
    return groups, np.array([searches.get(key, -1) for key in keys])[groups]


def _possible_leads(chunk: pa.Table, groups: np.ndarray) -> np.ndarray:
    """The rows that no earlier row of their search is seen to match, found without sorting."""
    ok = np.flatnonzero(
        pc.and_(pc.is_in(chunk["status"], pa.array(["ok"])), chunk["cost"].is_valid())
    )
    cost, index = (pd.Series(chunk[name].to_numpy()[ok]) for name in ("cost", "index"))
    by = pd.Categorical.from_codes(groups[ok], range(groups.max() + 1))
    lowest = cost.groupby(by, observed=False).cummin().groupby(by, observed=False).shift()
    in_order = index == index.groupby(by, observed=False).cummax()
    return ok[~(in_order & (cost >= lowest))]


def _leads(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.sort_values("index", kind="stable")
    lowest = frame.groupby(KEY, sort=False)["cost"].cummin()
    return frame[frame["cost"] == lowest].drop_duplicates([*KEY, "cost"])
