"""Mine the library that `search.auto` ships with, from the training set. It is `cgray mine`.

    python tests/perf/library.py FOLDER [SECONDS] [OBJECTIVE]

The same command again continues where it stopped.
"""

import sys
from pathlib import Path

import corpus

from cgray.cluster.launch import connect
from cgray.llvm.module import Module
from search.auto import Auto
from search.driver import mining, settings
from search.techniques.library import SHIPPED, read

# Larger programs get too few evaluations in the time to find anything.
MOST_INSTRUCTIONS = 3000


def main(folder, seconds="20", *objectives):
    programs = corpus.programs("train")
    small = [x for x in programs if Module(x.bitcode).instruction_count() <= MOST_INSTRUCTIONS]
    libraries = read(SHIPPED)
    with connect():
        for objective in objectives or ("size", "instructions"):
            chosen = settings.Settings.of(
                [("auto", Auto())], benchmark=small, objective=objective, seconds=float(seconds)
            )
            libraries[objective] = mining.mine(chosen, Path(folder, objective))
    SHIPPED.write_bytes(mining.to_json(libraries))


if __name__ == "__main__":
    main(*sys.argv[1:])
