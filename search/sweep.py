"""Benchmarks × algorithms × seeds, on one cluster, into one run folder."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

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
    objective: str | Objective = "instructions",
    measure: str = "",
    at_most: Mapping[str, float] | None = None,
    noisy: Sequence[str] = (),
    baseline: str = "",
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
    limit_seconds: float = 30.0,
    limit_memory_mb: int = 4096,
    workers: int | None = None,
    address: str | None = None,
    out: _Path | None = None,
    resume: bool = False,
    progress: bool = True,
) -> Path:
    """Run every search and return the run folder, which `search.results.load` opens.

    The arguments are the command line's keys. `evaluations` and `seconds` are each search's
    budget. To sweep a parameter, give several instances of one algorithm. If Ray is already
    running in this process, that cluster is used.
    """
    from cgray.evaluation.task import Limits
    from search.driver import algorithms as known
    from search.driver import settings
    from search.driver.lists import with_listed
    from search.driver.programs import Compiling
    from search.driver.run import run
    from search.routing import program_source

    specs = [benchmark] if isinstance(benchmark, str | os.PathLike | Benchmark) else benchmark
    benchmarks: list[str | Benchmark] = []
    for spec in specs:
        benchmarks += [spec] if isinstance(spec, Benchmark) else with_listed([os.fspath(spec)])
    chosen = [algorithms] if isinstance(algorithms, str | Algorithm) else algorithms
    named = [
        (x, known.make(x, {})) if isinstance(x, str) else (known.name_of(x), x) for x in chosen
    ]
    return run(
        settings.Settings(
            benchmarks=tuple(benchmarks),
            algorithms=known.variants(named),
            seeds=settings.seeds(seeds, seed),
            objective=objective,
            budget=settings.budget(evaluations, seconds),
            passes=settings.passes([passes] if isinstance(passes, str) else passes),
            limits=Limits(float(limit_seconds), limit_memory_mb),
            compiling=Compiling(
                copt, target=target, cpu=cpu, sysroot=os.fspath(sysroot), engine=engine
            ),
            cluster=settings.Cluster(workers, address),
            out=None if out is None else Path(out).expanduser(),
            resume=resume,
            check=check,
            check_local=check_local,
            check_seconds=check_seconds,
            measure=measure,
            at_most=at_most or {},
            noisy=(noisy,) if isinstance(noisy, str) else tuple(noisy),
            baseline=baseline,
            share=share,
            exclude=(exclude,) if isinstance(exclude, str) else tuple(exclude),
            harmless=(harmless,) if isinstance(harmless, str) else tuple(harmless),
        ),
        lambda chosen: program_source(chosen, quiet=not progress),
        progress=progress,
    )


if __name__ == "__main__":
    from search.cli.main import run

    run("sweep")
