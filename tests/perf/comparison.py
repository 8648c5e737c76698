"""search.auto beside its peers on the test corpus: the published tables and plot, in one command.

    python tests/perf/comparison.py --out runs/comparison [--compilergym LAUNCHER]

The full protocol takes about ten hours. Run it again to continue, as each search is a run folder
of its own. comparison.md and convergence.png cover all that --out holds, and say what was reduced.
"""

import argparse
import contextlib
import itertools
import sys
import time
from pathlib import Path

import corpus
import evaluator
from comparison_protocol import EVALUATOR, GROUPS, PARTS, SEEDS, WORKERS, folder
from comparison_report import finished, write_report

from cgray.base.errors import CgrayError
from cgray.cluster.launch import connect
from search.driver import algorithms
from search.sweep import sweep


def search(args: argparse.Namespace, parts: list[str]) -> None:
    budgets = {name: max(1.0, round(PARTS[name].seconds * args.scale, 1)) for name in parts}
    made = {name: algorithms.make(PARTS[name].algorithm, PARTS[name].parameters) for name in parts}
    # Parts vary fastest, so that whenever this stops, they have had the same programs and seeds.
    programs = args.programs or [*corpus.names("test"), *corpus.names("test-large")]
    todo = [
        (name, program, seed, out)
        for seed, program, name in itertools.product(args.seeds, programs, parts)
        if program in PARTS[name].programs
        if finished(out := folder(args.out, name, budgets[name], program, seed)) is None
    ]
    minutes = sum(budgets[name] for name, *_ in todo) / 60
    print(f"{len(todo)} searches to make: {minutes:.1f} minutes, and their start-up.", flush=True)
    with connect(cpus=args.workers) if todo and args.workers else contextlib.nullcontext():
        for number, (name, program, seed, out) in enumerate(todo, 1):
            start = time.monotonic()
            (benchmark,) = corpus.programs(PARTS[name].split, [program], PARTS[name].target)
            sweep(
                benchmark,
                made[name],
                seeds=[seed],
                objective=PARTS[name].objective,
                seconds=budgets[name],
                workers=args.workers,
                out=out,
                resume=True,
                progress=False,
            )
            (result,) = finished(out).results.itertuples()
            print(
                f"{number}/{len(todo)} {name}, {benchmark}, seed {seed}: {result.ratio:.4f}, "
                f"{result.validation}, {result.evaluations} evaluations, {result.seconds:.1f} s, "
                f"{time.monotonic() - start:.0f} s in all",
                flush=True,
            )


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add, everything = parser.add_argument, [*PARTS, "evaluator"]
    add("--out", type=Path, required=True)
    add("--parts", nargs="+", choices=[*GROUPS, *everything], default=everything)
    add("--seeds", nargs="+", type=int, default=SEEDS)
    add("--programs", nargs="+", choices=[*corpus.names("test"), *corpus.names("test-large")])
    add("--scale", type=float, default=1.0, help="multiplies each time budget, down to 1 s")
    add("--workers", type=int, default=WORKERS, help="0 runs one, without Ray")
    add("--compilergym", type=Path, metavar="LAUNCHER", help="runs a script under its Python")
    add("--report", action="store_true", help="measure nothing, and report what --out holds")
    args = parser.parse_args()
    if not 0 < args.scale < float("inf") or args.workers < 0:
        parser.error("--scale must be above 0, and --workers at least 0")
    return args


def main() -> int:
    args = arguments()
    chosen = [] if args.report else [x for name in args.parts for x in GROUPS.get(name, [name])]
    speeds, status = args.out / EVALUATOR, 0
    try:
        # Asking for this part alone measures it again.
        if "evaluator" in chosen and (len(chosen) == 1 or not speeds.exists()):
            args.out.mkdir(parents=True, exist_ok=True)
            evaluator.measure(args.compilergym).to_json(speeds)
        if parts := [name for name in PARTS if name in chosen]:
            search(args, parts)
    except KeyboardInterrupt:
        print("Stopped. The same command continues from here.", file=sys.stderr)
        status = 130
    print(write_report(args.out))
    return status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except CgrayError as error:
        sys.exit(str(error))
