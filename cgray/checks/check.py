"""The base class of checks."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from cgray.base.errors import CgrayError, UsageError
from cgray.compilers.artifact import Artifact

Outcome = Literal["passed", "compared", "unchecked", "miscompile", "invalid"]
_STRENGTHS = ("unchecked", "compared", "passed")


@dataclass(frozen=True)
class Verdict:
    """What a check found."""

    outcome: Outcome
    """`compared` means that it agrees with the reference on generated inputs. `unchecked` means
    that it found nothing wrong, and did not show that the code works."""
    note: str = ""
    """What was wrong, why it could not be checked, or why the check is weak."""
    coverage: float | None = None
    """For `compared`, the share of the reference's basic blocks that the inputs reached."""

    def __post_init__(self) -> None:
        # A misspelt failure must not count as a pass.
        if self.outcome not in get_args(Outcome) or not isinstance(self.note, str):
            known = ", ".join(get_args(Outcome))
            raise UsageError(f"A Verdict takes one of {known}, and a note as text, not {self}.")

    @property
    def failed(self) -> bool:
        return self.outcome in ("miscompile", "invalid")


class CheckError(CgrayError):
    """A check or a measurement fails on the baseline, so it can say nothing about a candidate."""


class Check(ABC):
    """Says whether a candidate means the same as the baseline.

    For each benchmark, a copy of it is started once. That copy is then pickled for each worker,
    where it sees every candidate that would take the lead.
    """

    def start(self, baseline: Artifact) -> None:  # noqa: B027
        """Learn what is expected. An exception means that the benchmark can't be searched."""

    @abstractmethod
    def check(self, candidate: Artifact) -> Verdict:
        """The same candidate must get the same verdict, and the baseline must not fail."""


def combined(verdicts: Iterable[Verdict]) -> Verdict:
    """The first failure, after which no more are asked for. Otherwise the last that says most."""
    best = Verdict("unchecked")
    for verdict in verdicts:
        if verdict.failed:
            return verdict
        gain = _STRENGTHS.index(verdict.outcome) - _STRENGTHS.index(best.outcome)
        if gain > 0 or (gain == 0 and (verdict.outcome != "unchecked" or verdict.note)):
            best = verdict
    return best
