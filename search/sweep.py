"""Benchmarks × algorithms × seeds, on one cluster, into one run folder."""

import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from cgray.checks.check import Check
from cgray.evaluation.objective import Objective
from cgray.programs.benchmark import Benchmark
from search.algorithm import Algorithm

__all__ = ["sweep"]

_Path = str | os.PathLike[str]


def sweep(
    benchmark: _Path | Benchmark | Iterable[_Path | Benchmark] = "qsort",
    algorithms: str | Algorithm | Iterable[str | Algorithm] = ("random", "greedy", "evolutionary"),
    *,
    seeds: int | Iterable[int] = 1,
    seed: int = 0,
    objective: str | Objective | None = None,
    measure: str = "",
    at_most: Mapping[str, float] | None = None,
    noisy: Sequence[str] = (),
    baseline: str = "",
    start: str = "baseline",
    compiler: str = "clang",
    parameters: Sequence[str] = (),
    evaluations: int | None = None,
    seconds: float | None = None,
    passes: Sequence[str] = ("default",),
    copt: str = "",
    target: str = "",
    cpu: str = "",
    sysroot: _Path = "",
    engine: str = "llvmlite",
    exclude: Sequence[str] = (),
    harmless: Sequence[str] = (),
    share: str = "equal",
    check: str | Check = "",
    check_local: bool = False,
    check_seconds: float = 600.0,
    compare: bool = True,
    limit_seconds: float = 30.0,
    limit_memory_mb: int = 4096,
    workers: int | None = None,
    address: str | None = None,
    max_workers: int | None = None,
    out: _Path | None = None,
    resume: bool = False,
    progress: bool = True,
) -> Any:
    """Run every search and return the run folder, which `search.results.load` opens.

    That is a `Path`, or for `out="s3://bucket/run"` and the like, that URI.

    The arguments are the command line's keys. `evaluations` and `seconds` are each search's
    budget. To sweep a parameter, give several instances of one algorithm. If Ray is already
    running in this process, that cluster is used.
    """
    keys = {name: x for name, x in locals().items() if name not in ("algorithms", "progress")}
    from search.driver.algorithms import make, name_of
    from search.driver.runner import run
    from search.driver.settings import Settings
    from search.routing import program_source

    chosen = [algorithms] if isinstance(algorithms, str | Algorithm) else algorithms
    made = [(x, make(x, {})) if isinstance(x, str) else ("", x) for x in chosen]
    named = [(name_of(x, given), x) for given, x in made]
    make_source = functools.partial(program_source, quiet=not progress)
    folder = run(Settings.of(named, **keys), make_source, progress=progress)
    return folder if isinstance(folder, Path) else out


if __name__ == "__main__":
    from search.cli.main import run

    run("sweep")
