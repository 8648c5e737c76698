"""Evaluations a second, by the time since a search began."""

import numpy as np
import pandas as pd

from search.results.run import Run
from search.results.running_best import KEY, locate, places
from search.results.scoring import GROUP, labelled

_BINS = 30


def evaluation_rates(run: Run) -> pd.DataFrame:
    """The mean `rate` of each algorithm's running searches, by `seconds` since they began."""
    frame, _ = labelled(run)
    columns = [*GROUP, "algorithm", "seconds", "rate"]
    if not (end := frame["seconds"].max()) > 0:
        return pd.DataFrame(columns=columns)
    searches = places(run._results)
    algorithms = frame.groupby([*GROUP, "algorithm"])
    algorithm = algorithms.ngroup().to_numpy()
    counts, last = np.zeros(algorithms.ngroups * _BINS), np.zeros(len(frame))
    for chunk in run._chunks([*KEY[1:], "index", "elapsed"]):
        _, rows = locate(chunk, searches)
        # The baseline is measured before the clock starts.
        kept = (rows >= 0) & (chunk["index"].to_numpy() > 0)
        rows, elapsed = rows[kept], chunk["elapsed"].to_numpy()[kept]
        bins = np.minimum(elapsed * _BINS / end, _BINS - 1).astype(int)
        counts += np.bincount(algorithm[rows] * _BINS + bins, minlength=len(counts))
        np.maximum.at(last, rows, elapsed)
    width, found = end / _BINS, []
    for (names, own), count in zip(algorithms, counts.reshape(-1, _BINS), strict=True):
        for step in range(_BINS):
            # A search counts until its last evaluation, as minimising its winner logs nothing.
            if spent := np.clip(last[own.index] - step * width, 0, width).sum():
                found.append((*names, (step + 0.5) * width, count[step] / spent))
    return pd.DataFrame(found, columns=columns)
