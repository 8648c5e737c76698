"""Measure the emulator's share of the workers' time in a 60 s search.

    python tests/perf/emulation/share.py [--split test] [--searches 6]

The searches are on units of the corpus, and take the targets and compilers in turn. The share
counts the emulator's processes, and the further builds that give it types.
"""

import argparse
import contextlib
import itertools
import random
import shlex
import subprocess
import tempfile
import time
from pathlib import Path

import pandas as pd
import psutil
from campaign import keys
from units import SPLITS, TARGETS, corpus_units

from cgray.base.files import cache_folder
from cgray.checks.emulation.material import material_of
from cgray.compilers.registry import compiler_for
from search.results import load
from search.results.winners import rows, stored_task
from search.store.folder import RunFolder


def watch(process):
    """The processor seconds of the emulator's processes."""
    seconds = {}
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            for x in process.children(recursive=True):
                with contextlib.suppress(psutil.Error, OSError):
                    if x.pid in seconds or "libunicorn" in Path(f"/proc/{x.pid}/maps").read_text():
                        seconds[x.pid] = sum(x.cpu_times()[:2])
        time.sleep(0.5)
    return sum(seconds.values())


def seconds_for_types(out):
    (row,) = rows(load(out).results)
    compiler = compiler_for(stored_task(RunFolder(out), row).benchmark)
    baseline = compiler.build(compiler.baseline)
    for path in (cache_folder() / "typed").iterdir():
        path.unlink()
    start = time.monotonic()
    material_of(baseline)
    return time.monotonic() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--split", default="train", choices=SPLITS)
    parser.add_argument("--searches", type=int, default=6)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    units = [x for x in corpus_units(options.split) if x.path.suffix == ".c"]
    chosen = random.Random(0).sample(units, options.searches)
    ways = itertools.cycle(itertools.product(TARGETS, ("clang", "gcc")))
    for unit, (target, compiler) in zip(chosen, ways, strict=False):
        given = keys(compiler, target)
        given["copt"] = f"{given['copt']} {shlex.join(unit.flags)}"
        with tempfile.TemporaryDirectory() as scratch:
            out = Path(scratch, "run")
            given |= {"benchmark": unit.path, "out": out, "workers": options.workers}
            words = ["cgray", "search", "auto", "objective=size", "budget.seconds=60"]
            words += [f"{key}={value}" for key, value in given.items()]
            process = psutil.Popen(words, cwd=unit.directory, stdout=subprocess.DEVNULL)
            emulating = watch(process)
            assert not process.returncode
            spent = emulating + options.workers * seconds_for_types(out)
            row = load(out).results.iloc[0]
            stopped = (pd.read_parquet(out / "evaluations")["status"] == "miscompile").sum()
        print(
            f"{unit.name}, {target}, {compiler}: {spent:.1f} s, "
            f"{spent / (60 * options.workers):.1%} of the workers' time. {row['baseline_bytes']} "
            f"bytes, {row['validation']} {row['coverage']:.0%}, {stopped} stopped.",
            flush=True,
        )


if __name__ == "__main__":
    main()
