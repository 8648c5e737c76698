"""Sharing the budget among a project's units, and each unit's between its two compilers."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from cgray.base.files import write_whole
from search.store.schema import SHARES, SPLITS
from search.tune.units import ProjectUnit, UnitSearch

# This much of the budget is spread evenly, so that a small unit still gets a search.
_EVEN_PART = 0.2
# Each compiler first gets this much of its unit's budget.
_TRIAL_PART = 0.2
# A compiler that then leads by this much gets all of the rest.
_CLEAR_LEAD = 0.03


class Budgets:
    """What a run has given out is stored and never taken back, or its logs would not replay."""

    def __init__(self, folder: Path, *, resume: bool) -> None:
        self._folder = folder
        self._shares = _stored(folder / SHARES) if resume else {}
        self._splits = _stored(folder / SPLITS) if resume else {}

    def of(self, search: UnitSearch) -> float:
        """As a multiple of `budget.*`."""
        part = _TRIAL_PART if len(search.unit.active) > 1 else 1.0
        return self._shares.get(search.unit.name, 1.0) * self._splits.get(search.name, part)

    def share_by_bytes(self, units: Sequence[ProjectUnit]) -> None:
        mean = sum(unit.code_bytes for unit in units) / len(units)
        shares = {x.name: _EVEN_PART + (1 - _EVEN_PART) * x.code_bytes / mean for x in units}
        self._shares = shares | self._shares
        write_whole(self._folder / SHARES, json.dumps(self._shares).encode())

    def on_trial(self, unit: ProjectUnit) -> bool:
        """Whether two compilers have yet to show what they give for the unit."""
        return len(unit.active) > 1 and any(x.name not in self._splits for x in unit.active)

    def split(self, units: Sequence[ProjectUnit], sizes: Mapping[str, int]) -> None:
        """`sizes` has the best that each search has reached in its trial."""
        for unit in units:
            parts = [1.0] * len(unit.active)
            if self.on_trial(unit):
                first, second = (sizes.get(x.name, math.inf) for x in unit.active)
                lead = 0.0 if first == second else math.log(second) - math.log(first)
                tilt = max(-1.0, min(1.0, lead / _CLEAR_LEAD))
                parts = [_TRIAL_PART + (0.5 - _TRIAL_PART) * (1 + x) for x in (tilt, -tilt)]
            elif len(parts) > 1:
                continue
            for search, part in zip(unit.active, parts, strict=True):
                self._splits[search.name] = max(part, self._splits.get(search.name, 0.0))
        write_whole(self._folder / SPLITS, json.dumps(self._splits).encode())


def _stored(path: Path) -> dict[str, float]:
    return json.loads(path.read_bytes()) if path.exists() else {}
