"""Distinct candidates a second in evolutionary search, against two ways of running them afresh.

    python tests/perf/evaluator.py [--compilergym LAUNCHER] [--seconds 4]

LAUNCHER is a command that runs a script under CompilerGym's Python. Everything runs on one core,
by the wall clock, so the machine should be idle. Exits 1 if a target is missed.

Clang's whole pipeline is one action of a candidate. CompilerGym gets one pass in its place, which
favours CompilerGym, and then as many passes as it holds (Oz expanded).
"""

import argparse
import json
import random
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path

import corpus
import pandas as pd

from cgray.base.errors import CgrayError, UsageError
from cgray.base.isolation import isolated
from cgray.compilers.llvm import replay
from cgray.evaluation.goal import Goal
from cgray.evaluation.supervisor import Supervisor
from cgray.evaluation.task import Task
from cgray.llvm.passes import catalogue, default_passes
from cgray.programs.benchmark import Benchmark
from cgray.toolchain.objects import sizes
from search import Problem, Recipe
from search.evolutionary import Evolutionary
from search.results import to_markdown

# In C, as CompilerGym's clang comes without a C++ library.
PROGRAMS = ("heatshrink", "hiredis", "kdtree")
SECONDS = 4.0
TARGETS = {"scratch": 4.0, "CompilerGym": 5.0}
SAMPLE = 24
EXPANDED = "CompilerGym, Oz expanded"


def evolve(benchmark: Benchmark, objective: str, seconds: float) -> tuple[list[Recipe], float]:
    """The distinct candidates that were scored, and the time that all candidates took."""
    task, algorithm = Task(benchmark, Goal.of(objective)), Evolutionary()
    found: dict[Recipe, None] = {}
    with Supervisor() as supervisor:
        supervisor.screen(task, [Recipe()])  # Starts the process, and caches no pass.
        start = time.perf_counter()
        (baseline,) = supervisor.screen(task, [Recipe((benchmark.level,))])
        problem = Problem(passes=default_passes(), baseline=baseline, objective=objective)
        algorithm.start(problem, random.Random(0))
        while time.perf_counter() - start < seconds:
            batch = [algorithm.ask() for _ in range(algorithm.lookahead)]
            for evaluation in supervisor.screen(task, batch):
                algorithm.tell(evaluation)
                if evaluation.status == "ok":
                    found[evaluation.recipe] = None
        return list(found), time.perf_counter() - start


def scratch_rate(benchmark: Benchmark, objective: str, recipes: list[Recipe]) -> float:
    """Each is parsed, run as one pipeline and measured, all in one process."""

    def score(recipe: Recipe) -> int:
        with replay.optimise(benchmark, recipe) as module:
            if objective == "size":
                return sizes(benchmark.screening_object(module)).total
            return module.instruction_count()

    score(recipes[0])  # Pages LLVM in.
    start = time.perf_counter()
    for recipe in recipes:
        score(recipe)
    return len(recipes) / (time.perf_counter() - start)


def count_passes(benchmark: Benchmark, recipe: Recipe) -> int:
    """Its length, if clang's pipeline counts as the passes in it and not as one action."""
    pipeline = re.sub(r"<[^<>]*>", "", benchmark.pipelines[benchmark.level])
    # Only those that are actions too, which leaves out analyses and adaptors.
    inside = sum(name in catalogue() for name in re.findall(r"([\w-]+)(?:[,)]|$)", pipeline))
    return sum(inside if action == benchmark.level else 1 for action in recipe.actions)


def compilergym_rates(
    launcher: Path, lengths: Mapping[tuple[str, str], list[int]]
) -> dict[tuple[str, str], float]:
    """For random passes that both have. The keys are a program and a column."""
    flags = [catalogue()[name].flag for name in default_passes()]
    jobs = []
    for (name, _), counts in lengths.items():
        file = corpus.source_file(name)
        source = [*file.preprocessing, "-x", str(file.language), str(file.path)]
        jobs.append(
            {"source": source, "directory": str(file.directory), "flags": flags, "lengths": counts}
        )
    command = [launcher.absolute(), Path(__file__).with_name("evaluator_peer.py")]
    done = subprocess.run(command, input=json.dumps(jobs), stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise CgrayError(f"CompilerGym failed with status {done.returncode}.")
    return dict(zip(lengths, json.loads(done.stdout), strict=True))


def measure(launcher: Path | None, seconds: float = SECONDS) -> pd.DataFrame:
    """Candidates a second, for each program and objective."""
    if launcher and not launcher.is_file():
        raise UsageError(f"No such launcher for CompilerGym: {launcher}.")
    rows, lengths = [], {}
    for benchmark in corpus.programs("test", PROGRAMS):
        for objective in ("instructions", "size"):
            distinct, spent = evolve(benchmark, objective, seconds)
            # Running them all from scratch would take many times as long as the search.
            sample = random.Random(0).sample(distinct, min(SAMPLE, len(distinct)))
            scratch = isolated(scratch_rate, benchmark, objective, sample, timeout=600)
            counts = [len(recipe.actions) for recipe in distinct]
            if objective == "instructions":
                lengths[benchmark.name, "CompilerGym"] = random.Random(0).choices(counts, k=100)
                lengths[benchmark.name, EXPANDED] = [count_passes(benchmark, x) for x in sample]
            rows.append(
                {
                    "program": benchmark.name,
                    "objective": objective,
                    "seconds": spent,
                    "mean length": statistics.mean(counts),
                    "cgray": len(distinct) / spent,
                    "scratch": scratch,
                }
            )
    table = pd.DataFrame(rows)
    theirs = compilergym_rates(launcher, lengths) if launcher else {}
    for column in ("CompilerGym", EXPANDED):
        rates = pd.Series([theirs.get((name, column)) for name in table["program"]], dtype=float)
        table[column] = rates.where(table["objective"] == "instructions")
    return table


def speedup(table: pd.DataFrame, other: str, objective: str = "instructions") -> float | None:
    """The geometric mean over programs, if `other` was measured."""
    ratios = (table["cgray"] / table[other])[table["objective"] == objective].dropna()
    return statistics.geometric_mean(ratios) if len(ratios) else None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--compilergym", type=Path, metavar="LAUNCHER")
    parser.add_argument("--seconds", type=float, default=SECONDS, help="of each search")
    args = parser.parse_args()
    if not args.seconds >= 1:
        parser.error("--seconds must be at least 1")
    table = measure(args.compilergym, args.seconds)
    print(to_markdown(table, decimals=1))
    met = True
    for other, target in TARGETS.items():
        if (ratio := speedup(table, other)) is not None:
            met &= ratio >= target
            print(f"objective=instructions against {other}: {ratio:.1f}× (target {target:g}×)")
    if ratio := speedup(table, EXPANDED):
        print(f"objective=instructions against {EXPANDED}: {ratio:.1f}×")
    print(f"objective=size against scratch: {speedup(table, 'scratch', 'size'):.1f}×")
    return 0 if met else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except CgrayError as error:
        sys.exit(str(error))
