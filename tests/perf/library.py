"""Train the prior that `search.auto` ships with. It is `cgray mine`, once for each target.

    python tests/perf/library.py FOLDER [SECONDS]

The same command again continues where it stopped.
"""

import functools
import sys
from pathlib import Path

import corpus
from corpus import training

from cgray.cluster.launch import connect
from search.auto import Auto
from search.driver import mining, settings
from search.techniques.library import SHIPPED, to_json

# Counts of instructions hardly depend on the target, so one serves for all.
TARGETS = {"instructions": ["x86-64"], "size": list(corpus.CLANG_TARGETS)}


def ordered(target):
    """Mining searches evenly spaced units. Those places get large ones, which have more to find."""
    units = sorted(training.units(target), key=lambda x: -len(x.bitcode))
    step = len(units) // mining.MOST_SEARCHED
    searched = units[step:][::4][: mining.MOST_SEARCHED]
    rest = iter([x for x in units if x not in searched])
    return [next(rest) if n % step else searched[n // step] for n in range(len(units))]


def main(folder, seconds="10"):
    libraries, units = {objective: {} for objective in TARGETS}, functools.cache(ordered)
    with connect():
        for objective, target in ((x, y) for x in TARGETS for y in TARGETS[x]):
            keys = {"objective": objective, "seconds": float(seconds), "compare": False}
            chosen = settings.Settings.of([("auto", Auto())], benchmark=units(target), **keys)
            libraries[objective] |= mining.mine(chosen, Path(folder, f"{objective}-{target}"))
    SHIPPED.write_bytes(to_json(libraries))


if __name__ == "__main__":
    main(*sys.argv[1:])
