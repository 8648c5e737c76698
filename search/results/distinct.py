"""How many distinct programs a search had made by each of its evaluations."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from search.results.running_best import locate, places


class DistinctPrograms:
    """An evaluation with no `state`, such as a crash or a trial of functions, counts as one."""

    def __init__(self, chunks: Iterable[pa.Table], results: pd.DataFrame) -> None:
        searches = places(results)
        parts = [pd.DataFrame({"search": [], "index": [], "state": []}, dtype=np.int64)]
        for chunk in chunks:
            states, index = chunk["state"].fill_null("").to_numpy(), chunk["index"].to_numpy()
            hashes = np.where(states == "", index, pd.util.hash_array(states).view(np.int64))
            rows = {"search": locate(chunk, searches)[1], "index": index, "state": hashes}
            parts.append(_first_of_each(pd.DataFrame(rows).query("search >= 0")))
        firsts = _first_of_each(pd.concat(parts))
        self._span = int(firsts["index"].to_numpy().max(initial=0)) + 1
        self._firsts = np.sort(firsts["search"].to_numpy() * self._span + firsts["index"])

    def by(self, search: Iterable[int], index: Iterable[int]) -> np.ndarray:
        """For each row of the results and evaluation of it, the count up to that one."""
        start = np.asarray(search, np.int64) * self._span
        end = start + np.minimum(np.asarray(index, np.int64), self._span - 1)
        return np.searchsorted(self._firsts, end, "right") - np.searchsorted(self._firsts, start)


def _first_of_each(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sort_values("index").drop_duplicates(["search", "state"])
