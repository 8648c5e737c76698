from dataclasses import dataclass

import pandas as pd
import pytest

from search import Algorithm, Recipe
from search.driver.coordinator import Coordinator
from search.driver.progress import Progress
from search.loop.scorer import Scorer
from search.loop.stages import Standing
from search.sweep import sweep

WINNER = ("Oz", "gvn-hoist", "iroutliner", "simplifycfg-late", "instcombine", "mergefunc")


@dataclass(kw_only=True)
class Padded(Algorithm):
    """One winner, most of which does nothing."""

    def start(self, problem, rng):
        self.left = [Recipe(WINNER + ("dce",) * 200)]

    def ask(self):
        return self.left.pop() if self.left else None


def test_minimising_is_bounded_repeatable_and_shown(tmp_path, monkeypatch):
    coordinators, seen = [], []
    screen, showing = Scorer.screen, Coordinator._showing

    def watched_showing(self, run, standing):
        coordinators.append(standing)
        return showing(self, run, standing)

    def watched_screen(self, recipe):
        seen.append(coordinators[-1]())
        return screen(self, recipe)

    monkeypatch.setattr(Coordinator, "_showing", watched_showing)
    monkeypatch.setattr(Scorer, "screen", watched_screen)
    winners = []
    for name in ("first", "second"):
        seen.clear()
        folder = sweep("qsort", Padded(), evaluations=20, workers=0, out=tmp_path / name)
        (row,) = pd.read_parquet(folder / "results.parquet").itertuples()
        assert [standing.stage for standing in seen] == [""] + ["minimising"] * (len(seen) - 1)
        assert len(seen) - 1 <= 20
        assert row.best_cost == pd.read_parquet(folder / "evaluations").cost[1] < row.baseline_cost
        winners.append(list(row.actions))
    assert winners[0] == winners[1]
    assert len(winners[0]) < 20
    line = Progress(1).describe(1, [seen[-1]])[1]
    assert f"minimising (trial {len(seen) - 2} of at most 20)" in line


@pytest.mark.parametrize(
    ("stages", "shown"),
    [
        ([], "preparing"),
        ([""], "0.0 evaluations/s"),
        (["minimising", "minimising"], "minimising (2 searches)"),
        (["", "confirming"], "0.0 evaluations/s, confirming"),
    ],
)
def test_progress_gives_a_rate_only_while_a_search_evaluates(stages, shown):
    line = Progress(2).describe(1, [Standing(0.0, 1.0, stage) for stage in stages])[1]
    assert line == f"0/2 searches, {shown}, 1 worker, 0 failed, geomean 1.000"
