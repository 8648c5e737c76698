"""Time a set's stock builds on the reporting inputs, as speed-ups over clang -O3.

python tests/perf/speed [SET] [--only NAME...] [--layouts N] [--rounds N]
"""

import argparse
import statistics
import sys
from collections.abc import Iterable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import speed
from speed import stock

BASELINE = "clang -O3"


def show(cells: Iterable[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("split", nargs="?", default="train", choices=speed.SPLITS, metavar="SET")
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--layouts", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    known = speed.names(options.split)
    if strangers := set(options.only or ()) - set(known):
        parser.error(f"The {options.split} set does not have {', '.join(sorted(strangers))}.")
    if min(options.layouts, options.rounds) < 1:
        parser.error("--layouts and --rounds must be at least 1.")

    rows: list[list[float]] = []
    for name in options.only or known:
        program = speed.program(name)
        times = stock.times(
            stock.builds(program), program.reporting, options.layouts, options.rounds
        )
        baseline, ratios = times[BASELINE].median(), stock.speedups(times, BASELINE).drop(BASELINE)
        if not rows:
            show(["Program", f"{BASELINE}, ms", *ratios.index, "Fastest"])
            show(["---"] * (len(ratios) + 3))
        rows.append([*ratios, max(1, *ratios)])
        show([name, f"{baseline * 1000:.1f}", *(f"{ratio:.3f}" for ratio in rows[-1])])
    means = map(statistics.geometric_mean, zip(*rows, strict=True))
    show(["Geometric mean", "", *(f"{mean:.3f}" for mean in means)])


if __name__ == "__main__":
    main()
