"""All that a run is asked to do, checked before any of it starts."""

import dataclasses
import functools
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from cgray.base.errors import UsageError, unknown
from cgray.base.places import place
from cgray.base.shell import ShellCommand
from cgray.base.terminal import encodable
from cgray.cc.database import is_database
from cgray.evaluation.goal import Goal
from cgray.evaluation.task import Limits
from cgray.llvm.passes import catalogue, default_passes, find_pass, is_pipeline_text, offered_from
from cgray.programs.benchmark import Benchmark
from search.algorithm import Algorithm
from search.driver.algorithms import Variant, variants
from search.driver.lists import with_listed
from search.driver.programs import Compiling, read_input
from search.loop.ask_tell import Budget
from search.loop.observing import observed_by
from search.store.keys import GIVEN, KEYS, Keys, Kind, default_objective

SHARES = ("equal", "bytes")
MAX_SEEDS = 100_000
MAX_WORKERS = 100_000


@dataclass(frozen=True)
class Cluster:
    workers: int | None = None
    """None is every CPU, and 0 runs without Ray."""
    address: str | None = None
    workers_per_coordinator: int = Keys.workers_per_coordinator
    max_workers: int | None = None

    def __post_init__(self) -> None:
        if not 0 <= (self.workers or 0) <= MAX_WORKERS:
            raise UsageError(f"workers must be from 0 to {MAX_WORKERS}, not {self.workers}.")
        if self.max_workers is not None and not 0 < self.max_workers <= MAX_WORKERS:
            raise UsageError(
                f"cluster.max_workers must be from 1 to {MAX_WORKERS}, not {self.max_workers}."
            )
        if self.workers == 0 and self.address:
            raise UsageError("workers=0 runs without Ray, so it can't use cluster.address.")


@dataclass(frozen=True, kw_only=True)
class Settings(Keys):
    """The keys with their shorthands expanded, and the objects that they stand for. See `of`."""

    algorithms: tuple[Variant, ...]

    @classmethod
    def of(cls, algorithms: Iterable[tuple[str, Algorithm]], **given: Any) -> Self:
        """From named algorithms, and fields of `Keys` in any form that `sweep` takes."""
        if any(given.get(name) is not None for name in ("evaluations", "seconds")):
            given = {"evaluations": None, "seconds": None} | given  # One lifts the other's default.
        else:
            given |= {"evaluations": Keys.evaluations, "seconds": Keys.seconds}
        values = {key.field: key.default for key in KEYS.values()} | given
        for key in (key for key in KEYS.values() if key.kind in (Kind.LIST, Kind.PATHS)):
            is_one = isinstance(items := values[key.field], str | os.PathLike | Benchmark)
            values[key.field] = (items,) if is_one else tuple(items)
        offered_from(values["start"], ())  # A user can't give the start of `cgray evaluate`.
        values |= {
            "benchmark": tuple(x for spec in values["benchmark"] for x in _benchmarks(spec)),
            "algorithms": variants(list(algorithms)),
            "seeds": _seeds(values["seeds"], values["seed"]),
            "passes": expand_passes(values["passes"]),
            "compiler": (compiler := os.fspath(values["compiler"]) or "clang"),
            "objective": given.get("objective") or default_objective(compiler),
            "at_most": dict(values["at_most"] or {}),
            "sysroot": os.fspath(values["sysroot"]),
            "out": place(values["out"]) if values["out"] else None,
        }
        return cls(**values)

    def __post_init__(self) -> None:
        for key in KEYS.values():
            value = getattr(self, key.field)
            # A seed and a number of workers may be 0, and have checks of their own.
            is_amount = key.kind in (Kind.WHOLE, Kind.NUMBER) and key.default
            if is_amount and value is not None and not 0 < value < 2**63:
                raise UsageError(f"{key.name} must be a finite number above 0, not {value}.")
        for name in ("benchmark", "algorithms", "seeds", "passes"):
            if not getattr(self, name):
                raise UsageError(f"{name} can't be empty.")
        self.compiling, self.cluster, self.goal  # noqa: B018  Making each of these checks its keys.
        if self.compiler not in ("clang", "any") and not (self.build or self.image):
            self._require_fit_for_gcc()
            self._require_fit_for_project()
        if self.start != "baseline":
            self._require_fit_for_start()
        observing = [name for name, _, x in self.algorithms if observed_by(x)]
        if observing and (self.compiler != "clang" or self.image):
            raise UsageError(
                f"{observing[0]} observes LLVM's IR, so it needs compiler=clang, and no image."
            )
        if self.share not in SHARES:
            raise unknown("share", self.share, SHARES, "Choose equal or bytes.")
        if encodable(str(self.out)) != str(self.out):
            raise UsageError(f"out={encodable(str(self.out))} is not UTF-8. Choose another name.")
        if self.resume and self.out is None:
            raise UsageError("resume=true needs out=, the folder of the run to continue.")

    @functools.cached_property
    def goal(self) -> Goal:
        goal = Goal.of(self.objective, **self._fields(Goal.of.__kwdefaults__ or ()))
        if not (self.confirm_args or self.confirm_stdin or self.confirm_inputs):
            return goal
        if not goal.checks_itself:
            raise UsageError(
                "confirm.* gives a second input to time, so it needs objective=runtime."
            )
        given = self.confirm_args, self.confirm_stdin, self.confirm_inputs
        return dataclasses.replace(goal, second_input=read_input("confirm", *given))

    @functools.cached_property
    def compiling(self) -> Compiling:
        return Compiling(**self._fields(x.name for x in dataclasses.fields(Compiling)))

    @property
    def cluster(self) -> Cluster:
        return Cluster(self.workers, self.address, self.workers_per_coordinator, self.max_workers)

    @property
    def budget(self) -> Budget:
        return Budget(self.evaluations, self.seconds)

    @property
    def limits(self) -> Limits:
        return Limits(float(self.limit_seconds), self.limit_memory_mb)

    @functools.cached_property
    def actions(self) -> tuple[str, ...]:
        """`passes`, less those that `start` keeps out."""
        return self.passes if self.start == GIVEN else offered_from(self.start, self.passes)

    @property
    def needs_all_units(self) -> bool:
        """Whether a key needs every benchmark to be listed and compiled before any search."""
        return bool(self.share == "bytes" or self.exclude or self.project_check)

    @property
    def project_check(self) -> ShellCommand | None:
        """A check without `{}`, which rebuilds the project through `cgray-cc` at the end."""
        if self.goal.check or not (self.check and isinstance(self.check, str)):
            return None
        return ShellCommand("check", self.check, float(self.check_seconds))

    def _require_fit_for_start(self) -> None:
        """A result may be worse than the baseline, so it can't be shipped, raced or bounded."""
        self.actions  # noqa: B018
        unfit = {
            "a project": self.image or self.build or any(map(is_database, self.benchmark)),
            "exclude, share=bytes or a check without {}": self.needs_all_units,
            "GCC, which has no passes": self.start != GIVEN and self.compiler != "clang",
            "a noisy objective": self.goal.objective.noisy,
            "at_most": self.start != GIVEN and self.at_most,
        }
        for what in filter(unfit.get, unfit):
            key = "label" if self.start == GIVEN else f"start={self.start}"
            raise UsageError(f"{key} is for comparing algorithms, and does not work with {what}.")

    def _require_fit_for_gcc(self) -> None:
        if "instructions" in (self.goal.name, *self.at_most):
            raise UsageError("GCC has no LLVM instructions to count. Give objective=size.")
        if self.passes != default_passes():
            raise UsageError("passes= chooses LLVM's passes. For GCC's options give parameters=.")

    def _require_fit_for_project(self) -> None:
        in_database = [is_database(x) for x in self.benchmark]
        if self.compiler != "own" and any(in_database):
            raise UsageError(
                "A compile_commands.json names its own compilers. To keep to those, give "
                "compiler=own."
            )
        if self.compiler == "own" and not all(in_database):
            raise UsageError(
                "compiler=own needs a compile_commands.json. For other files name a GCC, as in "
                "compiler=gcc."
            )
        if self.compiler == "own" and self.copt:
            raise UsageError(
                "For a project, copt= adds flags for clang, so compiler=own takes none."
            )

    def _fields(self, names: Iterable[str]) -> dict[str, Any]:
        """The values of these fields, to pass to parameters of the same names."""
        return {name: getattr(self, name) for name in names}


def _benchmarks(spec: str | os.PathLike[str] | Benchmark) -> Iterable[str | Benchmark]:
    return [spec] if isinstance(spec, Benchmark) else with_listed([os.fspath(spec)])


def _seeds(count_or_list: int | Iterable[int], first: int) -> tuple[int, ...]:
    if isinstance(count_or_list, int):
        if not 0 < count_or_list <= MAX_SEEDS:
            raise UsageError(f"seeds must be from 1 to {MAX_SEEDS}, not {count_or_list}.")
        count_or_list = range(first, first + count_or_list)
    chosen = tuple(dict.fromkeys(count_or_list))
    # Python's generator treats -1 as 1, which would count one search twice.
    if wrong := [seed for seed in chosen if type(seed) is not int or not 0 <= seed < 2**63]:
        raise UsageError(f"A seed must be a whole number from 0 to 2^63, not {wrong[0]}.")
    return chosen


def expand_passes(names: Iterable[str]) -> tuple[str, ...]:
    """`default` and `all` stand for those sets. Text for `opt -passes=` is an action too."""
    chosen: list[str] = []
    for name in names:
        if name in ("default", "all"):
            chosen += default_passes() if name == "default" else catalogue()
        else:
            chosen.append(name if is_pipeline_text(name) else find_pass(name).name)
    return tuple(dict.fromkeys(chosen))
