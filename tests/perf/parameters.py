"""What searching a compiler's options gives: the tables of docs/parameters.md.

    python tests/perf/parameters.py --out FOLDER [--parts PART...]

One search runs at a time, with two workers, and the whole takes about 100 minutes. Run it again to
continue. The tables cover all that --out holds.
"""

import argparse
import contextlib
import math
import sys
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import corpus
import pandas as pd
from comparison_report import finished
from corpus import with_gcc
from opentuner_peer import OpenTuner

from cgray.cluster.launch import connect
from search.auto import Auto
from search.nevergrad_peer import Nevergrad
from search.optuna_peer import Optuna
from search.results import improvements, to_markdown
from search.store.folder import RunFolder
from search.sweep import sweep
from search.tune.flag_export import FlagExport

WORKERS = 2


class Part(NamedTuple):
    algorithm: object
    target: str = "x86-64"
    compiler: str = "gcc"
    parameters: tuple = ()


PEERS = {
    "ngopt": Part(lambda: Nevergrad(optimizer="NGOpt")),
    "lengler": Part(Nevergrad),
    "optuna": Part(Optuna),
    "opentuner": Part(OpenTuner),
}
PARTS = {
    **{target: Part(Auto, target) for target in with_gcc.TARGETS},
    **PEERS,
    "clang": Part(Auto, compiler="clang"),
    "clang-without": Part(Auto, compiler="clang", parameters=("none",)),
}
CHECKS = {"cortex-m4": "under_qemu:SameOutput"}


def search(args):
    for name in args.parts:
        part = PARTS[name]
        if part.compiler == "gcc":
            programs = with_gcc.programs(args.split, part.target, args.programs)
        else:
            programs = corpus.programs(args.split, args.programs)
        for benchmark in programs:
            if finished(out := args.out / name / benchmark.name):
                continue
            check = CHECKS.get(part.target, "") * bool(benchmark.execution.harness)
            keys = {"parameters": part.parameters, "check": check, "seconds": args.seconds}
            keys |= {"objective": "size", "workers": WORKERS, "resume": True, "progress": False}
            sweep(benchmark, part.algorithm(), out=out, **keys)
            (row,) = finished(out).results.itertuples()
            print(name, row.benchmark, f"{row.ratio:.4f}", row.validation, row.evaluations)
            sys.stdout.flush()


def read(out, name):
    """A row for each program. On the test set, a winner that did not pass counts as 1."""
    rows = {}
    for folder in sorted((out / name).glob("*")):
        if not (run := finished(folder)):
            continue
        (row,), leads = run.results.to_dict("records"), improvements(run)
        row["leads"] = [*zip(leads["elapsed"], row["baseline_cost"] / leads["cost"], strict=True)]
        if name in with_gcc.TARGETS:
            row["plain"] = row["baseline_bytes"] / _plain_bytes(folder)
        if row["validation"] != "passed" and row["benchmark"] in corpus.names("test"):
            row |= {"ratio": 1.0, "plain": 1.0, "leads": []}
        rows[row["benchmark"]] = row
    return pd.DataFrame.from_dict(rows, orient="index")


def _plain_bytes(folder):
    if not (stored := folder / "plain-bytes.txt").exists():
        (found,) = FlagExport(RunFolder(folder)).find(check=True)
        stored.write_text(str(found.result.build.size))
    return int(stored.read_text())


def mean_at(searches, seconds):
    return geometric_mean(
        max([1, *(x for at, x in leads if at <= seconds)]) for leads in searches["leads"]
    )


def catching_up(ours, peer):
    """When the mean of auto's ratios first equals the peer's last, on the same programs."""
    shared = ours.index.intersection(peer.index)
    ours, goal = ours.loc[shared], geometric_mean(peer.loc[shared, "ratio"])
    times = sorted({0, *(at for leads in ours["leads"] for at, _ in leads)})
    return next((at for at in times if mean_at(ours, at) >= goal), math.inf)


def report(out):
    parts = {name: found for name in PARTS if len(found := read(out, name))}
    summary = pd.DataFrame(
        {
            "Part": name,
            "Programs": len(x),
            "Passed": sum(x["validation"] == "passed"),
            "Ratio": geometric_mean(x["ratio"]),
            "After 10 s": mean_at(x, 10),
            "As plain flags": geometric_mean(x["plain"]) if "plain" in x else None,
            "Median evaluations": int(x["evaluations"].median()),
            "Seconds for auto": catching_up(parts["x86-64"], x)
            if name in PEERS and "x86-64" in parts
            else None,
        }
        for name, x in parts.items()
    )
    each = pd.DataFrame({name: x["ratio"] for name, x in parts.items()})
    print(to_markdown(summary), to_markdown(each.reset_index(names="Program")), sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, required=True)
    wanted = [name for name in PARTS if name != "rv32"]  # Its drivers have no system calls.
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=wanted)
    parser.add_argument("--split", choices=("train", "test"), default="test")
    parser.add_argument("--programs", nargs="+")
    parser.add_argument("--seconds", type=float, default=60.0)
    args = parser.parse_args()
    with connect(cpus=WORKERS) if args.parts else contextlib.nullcontext():
        search(args)
    report(args.out)


if __name__ == "__main__":
    main()
