"""The base class of objectives, and those that read a metric."""

from abc import ABC, abstractmethod

from cgray.compilers.artifact import Artifact
from cgray.evaluation.outcomes import Status
from cgray.toolchain.clang import Level


class MeasurementError(Exception):
    """A candidate could not be measured. It is logged with this status."""

    def __init__(self, message: str, status: Status = "crash") -> None:
        super().__init__(message, status)
        self.message, self.status = message, status

    def __str__(self) -> str:
        return self.message


class Objective(ABC):
    """Says what a built candidate costs.

    For each benchmark, a copy of it is started once. That copy is then pickled for each worker,
    where it sees every distinct object that the search builds.
    """

    noisy: bool = False
    """Whether one candidate's cost varies. It is then sampled in turn with the baseline's."""
    baseline: Level = "Oz"
    """Clang's level to beat."""
    unit: str = ""
    """What a cost counts, for messages."""

    _screened_by = ""
    """The metric that it is, if screening can estimate that without a clean build."""

    def start(self, baseline: Artifact) -> None:  # noqa: B027
        """Set up for a benchmark. An exception means that the benchmark can't be searched."""

    def prepare(self, candidate: Artifact) -> None:  # noqa: B027
        """Work that should disturb no noisy sample, such as linking. It comes before `cost`."""

    @abstractmethod
    def cost(self, candidate: Artifact) -> float:
        """Lower is better. It may not be negative, nor 0 if it is noisy. An exception is logged."""


class MetricObjective(Objective):
    """One of a candidate's metrics."""

    def __init__(self, name: str, *, noisy: bool = False) -> None:
        self.name, self.noisy = name, noisy
        self.unit = SCREENED_METRICS.get(name, name)
        self._screened_by = name if name in SCREENED_METRICS else ""

    def cost(self, candidate: Artifact) -> float:
        return metric(candidate, self.name)


class Executed(MetricObjective):
    """The instructions that QEMU runs for the check, which stand for time on another target."""

    baseline: Level = "O3"

    def __init__(self) -> None:
        super().__init__(EXECUTED)
        self.unit = "instructions run"


EXECUTED = "executed"
SCREENED_METRICS = {"instructions": "IR instructions", "size": "bytes"}
"""Those that every build has, and their units."""


def metric(candidate: Artifact, name: str) -> float:
    if name not in candidate.metrics:
        known = ", ".join(sorted(candidate.metrics))
        raise MeasurementError(f"it has no metric {name}, only {known}", "invalid")
    return candidate.metrics[name]
