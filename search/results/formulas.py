"""The formulas that an analysis's `metric=` names, which score a cost. Higher is better."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cgray.base.errors import unknown

Array = np.ndarray


@dataclass(frozen=True)
class Formula:
    name: str
    text: str
    geometric: bool
    neutral: float
    """The baseline's own score."""
    undefined: str
    """Why a score may have no finite value, in words for a note."""
    _function: Callable[[Array, Array, Array], Array]
    least: float = 0.0
    """In a geometric mean, a lower score counts as this."""

    def __call__(self, initial: Array, baseline: Array, best: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self._function(initial, baseline, best)

    @property
    def average(self) -> str:
        return f"{'geometric' if self.geometric else 'arithmetic'} mean of {self.text}"

    def additive(self, values: Array) -> Array:
        """Scores on the scale where their mean is arithmetic. `restored` is the inverse."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(np.maximum(values, self.least)) if self.geometric else values

    def restored(self, values: Array) -> Array:
        return np.exp(values) if self.geometric else values


def _ratio(initial: Array, baseline: Array, best: Array) -> Array:
    return np.where(baseline == best, 1.0, baseline / best)


def _percent_saved(initial: Array, baseline: Array, best: Array) -> Array:
    return np.where(baseline == best, 0.0, 100 * (baseline - best) / baseline)


def _compiler_gym(initial: Array, baseline: Array, best: Array) -> Array:
    return np.where(initial > baseline, (initial - best) / (initial - baseline), np.nan)


FORMULAS = {
    formula.name: formula
    for formula in (
        Formula("ratio", "baseline / best", True, 1.0, "a cost is zero", _ratio),
        Formula(
            "percent_saved",
            "100 (baseline - best) / baseline",
            False,
            0.0,
            "the baseline costs nothing",
            _percent_saved,
        ),
        Formula(
            "compiler_gym",
            "(initial - best) / (initial - baseline)",
            True,
            1.0,
            "the input has no cost, or the baseline is no better than the input",
            _compiler_gym,
            least=0.001,
        ),
    )
}


def find_formula(name: str) -> Formula:
    if name not in FORMULAS:
        raise unknown("metric", name, FORMULAS, f"The metrics are {', '.join(FORMULAS)}.")
    return FORMULAS[name]
