"""All that a run is asked to do, checked before any of it starts."""

import functools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cgray.base.errors import UsageError, unknown
from cgray.base.shell import DEFAULT_SECONDS, ShellCommand
from cgray.base.terminal import encodable
from cgray.checks.check import Check
from cgray.evaluation.goal import Goal
from cgray.evaluation.objective import Objective
from cgray.evaluation.task import Limits
from cgray.llvm.passes import catalogue, default_passes, find_pass, is_pipeline_text
from cgray.programs.benchmark import Benchmark
from search.driver.algorithms import Variant
from search.driver.programs import Compiling
from search.loop.ask_tell import Budget

DEFAULT_BUDGET = Budget(evaluations=2000, seconds=30.0)
SHARES = ("equal", "bytes")
MAX_SEEDS = 100_000
MAX_WORKERS = 100_000


@dataclass(frozen=True)
class Cluster:
    workers: int | None = None
    """None is every CPU, and 0 runs without Ray."""
    address: str | None = None
    workers_per_coordinator: int = 16

    def __post_init__(self) -> None:
        if not 0 <= (self.workers or 0) <= MAX_WORKERS:
            raise UsageError(f"workers must be from 0 to {MAX_WORKERS}, not {self.workers}.")
        if self.workers == 0 and self.address:
            raise UsageError("workers=0 runs without Ray, so it can't use cluster.address.")
        require_positive("cluster.workers_per_coordinator", self.workers_per_coordinator)


@dataclass(frozen=True)
class Settings:
    benchmarks: tuple[str | Benchmark, ...]
    algorithms: tuple[Variant, ...]
    seeds: tuple[int, ...]
    objective: str | Objective
    budget: Budget
    passes: tuple[str, ...]
    limits: Limits = field(default_factory=Limits)
    compiling: Compiling = field(default_factory=Compiling)
    cluster: Cluster = field(default_factory=Cluster)
    out: Path | None = None
    resume: bool = False
    check: str | Check = ""
    check_local: bool = False
    check_seconds: float = DEFAULT_SECONDS
    measure: str = ""
    at_most: Mapping[str, float] = field(default_factory=dict)
    noisy: tuple[str, ...] = ()
    baseline: str = ""
    share: str = "equal"
    exclude: tuple[str, ...] = ()
    harmless: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        require_positive("check_seconds", self.check_seconds)
        self.goal  # noqa: B018
        if self.share not in SHARES:
            raise unknown("share", self.share, SHARES, "Choose equal or bytes.")
        for key in ("benchmarks", "algorithms", "seeds", "passes"):
            if not getattr(self, key):
                raise UsageError(f"{key.replace('benchmarks', 'benchmark')} can't be empty.")
        require_positive("budget.evaluations", self.budget.evaluations)
        require_positive("budget.seconds", self.budget.seconds)
        require_positive("limits.seconds", self.limits.seconds)
        require_positive("limits.memory_mb", self.limits.memory_mb)
        if encodable(str(self.out)) != str(self.out):
            raise UsageError(f"out={encodable(str(self.out))} is not UTF-8. Choose another name.")
        if self.resume and self.out is None:
            raise UsageError("resume=true needs out=, the folder of the run to continue.")

    @functools.cached_property
    def goal(self) -> Goal:
        names = ("check", "check_local", "check_seconds", "measure", "at_most", "noisy", "baseline")
        return Goal.of(self.objective, **{name: getattr(self, name) for name in names})

    @property
    def needs_all_units(self) -> bool:
        """Whether a key needs every benchmark to be listed and compiled before any search."""
        return bool(self.share == "bytes" or self.exclude or self.project_check)

    @property
    def project_check(self) -> ShellCommand | None:
        """A check without `{}`. It builds for itself, through `cgray-cc`, after the searches."""
        if self.goal.check or not (self.check and isinstance(self.check, str)):
            return None
        return ShellCommand("check", self.check, float(self.check_seconds))


def require_positive(key: str, value: float | None) -> None:
    if value is not None and not 0 < value < min(math.inf, 2**63):
        raise UsageError(f"{key} must be a finite number above 0, not {value}.")


def budget(evaluations: int | None, seconds: float | None) -> Budget:
    """Giving one lifts the other's default."""
    given = Budget(evaluations, seconds)
    return DEFAULT_BUDGET if given == Budget() else given


def seeds(count_or_list: int | Iterable[int], first: int) -> tuple[int, ...]:
    if isinstance(count_or_list, int):
        if not 0 < count_or_list <= MAX_SEEDS:
            raise UsageError(f"seeds must be from 1 to {MAX_SEEDS}, not {count_or_list}.")
        count_or_list = range(first, first + count_or_list)
    chosen = tuple(dict.fromkeys(count_or_list))
    # Python's generator treats -1 as 1, which would count one search twice.
    if wrong := [seed for seed in chosen if type(seed) is not int or not 0 <= seed < 2**63]:
        raise UsageError(f"A seed must be a whole number from 0 to 2^63, not {wrong[0]}.")
    return chosen


def passes(names: Iterable[str]) -> tuple[str, ...]:
    """`default` and `all` stand for those sets. Text for `opt -passes=` is an action too."""
    chosen: list[str] = []
    for name in names:
        if name in ("default", "all"):
            chosen += default_passes() if name == "default" else catalogue()
        else:
            chosen.append(name if is_pipeline_text(name) else find_pass(name).name)
    return tuple(dict.fromkeys(chosen))
