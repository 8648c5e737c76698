"""Searches for run time on the speed corpus, timed afresh on the input that they did not see.

    python tests/perf/speed_searches.py train|test --out FOLDER [--seconds 180 300]

Run it on an idle machine. It resumes, and its table covers every search that FOLDER holds.
A longer budget goes on from a copy of the shorter one's log, and then races and confirms afresh.
With `--compiler any`, `cgray tune` tunes the linked program, for which GCC and clang compete.
An image is built with LTO, so the table then has stock builds with LTO too.
"""

import argparse
import itertools
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import speed
from scipy.stats import binomtest
from speed import stock

from cgray.compilers.registry import compiler_for, stored_benchmark
from search import Recipe

REFERENCE = "clang -O3"
SIGNIFICANCE = 0.01
PEERS = {"nevergrad": "speed_peers:Nevergrad", "optuna": "speed_peers:Optuna"}


def search(name, algorithm, compiler, seconds, out, earlier=None):
    """Gives the run's folder."""
    program, run = speed.program(name), out / name / f"{algorithm}-{compiler}-{seconds}"
    if earlier and not run.exists():
        shutil.copytree(earlier, run)
    if compiler == "any":
        gcc = stock.COMPILERS["gcc"][program.source.suffix]
        source = shlex.join([*program.flags, str(program.source)])
        build = f"cgray-cc {gcc} -O3 -c {source} -o a.o && cgray-cc {gcc} -no-pie a.o -lm -o app"
        command, keys = ["tune"], {"build": build, "image": "app"}
    else:
        command = ["search", PEERS.get(algorithm, algorithm)]
        keys = {"benchmark": program.source, "copt": shlex.join(program.flags)}
        keys["parameters"] = "default"
    keys |= {
        "program.args": shlex.join(program.tuning.args),
        "program.stdin": program.tuning.stdin,
        "objective": "runtime",
        "compiler": compiler,
        "budget.seconds": seconds,
        "resume": "true",
        "out": run,
    }
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.getenv("PYTHONPATH")]))
    words = [f"{key}={x}" for key, x in keys.items()]
    variables = {"PYTHONPATH": path, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    (tree := out / "builds" / name).mkdir(parents=True, exist_ok=True)
    subprocess.run(["cgray", *command, *words], check=True, cwd=tree, env=os.environ | variables)
    return run


def images(run, row):
    """The winner and the project's own image, each to be linked in any layout."""
    path = run / row.input_file
    stored = stored_benchmark(path.with_name("benchmark.json").read_text(), path.read_bytes())
    recipes = Recipe.from_json(row.recipe), Recipe(["project"])
    return [compiler_for(stored).build(recipe)._moved for recipe in recipes]


def ratios(name, out, layouts, rounds):
    """The reference's time over each build's. A search that confirmed no gain has its baseline."""
    program, claims, baselines = speed.program(name), {}, {}
    objects = stock.builds(program)
    builds = {"fastest stock": list(objects)}
    for run in sorted((out / name).iterdir()):
        for row in pd.read_parquet(run / "results.parquet").itertuples():
            claims[f"{run.name} claimed"] = row.ratio
            if (run / "image.json").exists():
                with_lto = stock.builds(program, ("-O3 -flto",))
                builds["fastest stock, or with LTO"] = [*builds["fastest stock"], *with_lto]
                objects |= with_lto
                baseline, pair = "the project's image", images(run, row)
            else:
                baseline = f"cgray's {row.compiler} -O3"
                pair = run / row.object_file, run / row.baseline_object_file
            baselines[run.name], (objects[run.name], objects[baseline]) = baseline, pair
    times = stock.times(objects, program.reporting, layouts, rounds)
    times.to_csv(out / f"{name}.csv", index=False)
    for winner, baseline in baselines.items():
        for other in (baseline, REFERENCE):
            lost = int((times[winner] > times[other]).sum())
            if binomtest(lost, len(times), alternative="greater").pvalue < SIGNIFICANCE:
                print(f"{name}: {winner} is slower than {other} in {lost} of {len(times)} pairs.")
    found = stock.speedups(times, REFERENCE)
    return found.to_dict() | {label: found[x].max() for label, x in builds.items()} | claims


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("split", choices=speed.SPLITS)
    add("--out", type=Path, required=True)
    add("--seconds", type=int, nargs="+", default=[180, 300])
    add("--compiler", nargs="*", default=["clang"], help="clang, gcc, or any for the image")
    add("--algorithm", nargs="*", default=["auto"], help="nevergrad, optuna, or none for the table")
    add("--only", nargs="*", help="these programs")
    add("--layouts", type=int, default=8)
    add("--rounds", type=int, default=4, help="0 leaves out the table")
    args = parser.parse_args()
    args.out = args.out.absolute()
    names = [x for x in speed.names(args.split) if not args.only or x in args.only]
    for compiler, algorithm, name in itertools.product(args.compiler, args.algorithm, names):
        run = None
        for seconds in sorted(args.seconds):
            run = search(name, algorithm, compiler, seconds, args.out, run)
    if args.rounds:
        table = pd.DataFrame({x: ratios(x, args.out, args.layouts, args.rounds) for x in names})
        table.to_csv(args.out / "table.csv")
        table["geometric mean"] = np.exp(np.log(table).mean(axis=1, skipna=False))
        print(table.round(3).to_string())


if __name__ == "__main__":
    main()
