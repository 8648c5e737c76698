"""What came of a recipe. Failure is a value here, never an exception."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from cgray.compilers.recipe import Recipe

Status = Literal["ok", "crash", "timeout", "oom", "invalid", "miscompile"]


@dataclass(frozen=True)
class Evaluation:
    """A candidate and its score."""

    recipe: Recipe
    status: Status
    cost: float | None = None
    """Lower is better. None unless `status` is `ok`."""
    error: str = ""
    state: str = ""
    """A hash of the optimised code. Recipes that share it made the same program."""
    function_costs: Mapping[str, int] | None = field(default=None, hash=False)
    """Each function's part of the cost, where that was measured."""

    def beats(self, other: "Evaluation | None") -> bool:
        """Whether this has a cost, and `other` has a higher one or none."""
        if self.cost is None:
            return False
        return other is None or other.cost is None or self.cost < other.cost


@dataclass(frozen=True)
class Build:
    """A recipe replayed from clean input, verified, compiled by clang and checked."""

    evaluation: Evaluation
    validation: Literal["passed", "unchecked"] = "unchecked"
    note: str = ""
    """Why it is unchecked, or why the check is weak."""
    instructions: int = 0
    size: int = 0
    bitcode: bytes = field(default=b"", repr=False)
    code: bytes = field(default=b"", repr=False)
    """The object."""


@dataclass(frozen=True)
class Survey:
    """A benchmark before any search."""

    initial: Build
    baseline: Build
    offset: float
    """What to add to a screening cost so that the baseline's equals its real one."""
    functions: Mapping[str, int]
    """Each function's instructions in the input."""
    calls: tuple[tuple[str, str, int], ...]
    """Those of the input that a recipe may decide to inline, as caller, callee and number."""
