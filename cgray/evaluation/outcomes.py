"""What came of a recipe. Failure is a value here, never an exception."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from cgray.compilers.recipe import Recipe

WHOLE = ""
"""The key in `function_costs` of an estimate that would have taken the lead, had it been built."""

Status = Literal["ok", "crash", "timeout", "oom", "invalid", "miscompile"]


@dataclass(frozen=True)
class Evaluation:
    """A candidate and its score."""

    recipe: Recipe
    status: Status
    cost: float | None = None
    """Lower is better. None unless `status` is `ok`, and for some of what `auto` asks."""
    error: str = ""
    state: str = ""
    """A hash of the optimised code. Recipes that share it made the same program."""
    function_costs: Mapping[str, int] | None = field(default=None, hash=False)
    """Each function's part of the cost, where that was measured."""
    metrics: Mapping[str, float] | None = field(default=None, hash=False)
    """For one that was built: `instructions`, `size`, and what the `measure` command gave."""
    observations: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """Those that the algorithm lists, if `status` is `ok`. They are not logged."""

    def beats(self, other: "Evaluation | None") -> bool:
        """Whether this has a cost, and `other` has a higher one or none."""
        if self.cost is None:
            return False
        return other is None or other.cost is None or self.cost < other.cost


class Measurement(NamedTuple):
    cost: float
    metrics: Mapping[str, float]


def ratio(baseline: float | None, best: float | None) -> float:
    assert baseline is not None and best is not None
    return 1.0 if baseline == best else baseline / best if best else math.inf
