"""How often objective=runtime claims a gain that is not there, and finds one that is.

    python tests/perf/runtime.py [--trials 20] [--workers 0]

Exits 1 if over 1 trial in 20 claims a false gain, or if any misses the real one.
"""

import argparse
import asyncio
import dataclasses
import math
import os
import statistics
import sys
import tempfile
from pathlib import Path

import pandas as pd

from cgray.cluster.dispatch import Dispatcher
from cgray.cluster.handles import ThreadHandle
from cgray.cluster.mailbox import Mailbox
from cgray.evaluation.goal import Goal
from cgray.evaluation.task import Limits
from search import Algorithm, Recipe
from search.driver.programs import Compiling, list_programs
from search.loop import races
from search.loop.preparing import prepare
from search.loop.scorer import Machines
from search.loop.worker import Worker
from search.sweep import sweep

# -O3 inlines `units` and then finds its argument constant. A recipe that asks before inlining
# skips one unit of work in five, so the true saving is known: 20%, less the start of a process.
PROGRAM = r"""
#include <stdio.h>
static int units(int x) { return __builtin_constant_p(x) ? 5 : 4; }
int main(void) {
    unsigned long state = 1;
    for (long i = units(1) * 2000000L; i; i--) {
        state = state * 6364136223846793005UL + 1;
        __asm__ volatile("" : "+r"(state));
    }
    puts("done");
}
"""
# Passes change this one's object, but it is placed last and never runs.
UNUSED = r"""
int unused(int *a, int n) {
    int sum = 0;
    for (int i = 0; i < n; i++) sum += a[i] > 3 ? a[i] / n : a[i & 7];
    return sum;
}
"""
EARLY = "lower-constant-intrinsics"


@dataclasses.dataclass(kw_only=True)
class Decoys(Algorithm):
    """Asks for recipes that change only `unused`."""

    def start(self, problem, rng):
        self._left = [("reg2mem", then) for then in ("dce", "instcombine", "gvn", "early-cse")]

    def ask(self):
        return Recipe(("O3",), functions=(("unused", self._left.pop()),)) if self._left else None


async def identical(source: Path, trials: int) -> list[bool]:
    """The race and the confirmation, on copies of the baseline that differ only in padding."""
    program = next(list_programs([str(source)], Compiling(), "O3")).read()
    machines, worker = Machines(Dispatcher(), Mailbox()), ThreadHandle(Worker(), Worker.close)
    machines.dispatcher.assign([worker])
    try:
        task, survey = await prepare(machines, program, Goal.of("runtime"), Limits())
        assert task.calibration
        print(f"One run takes {1000 * task.calibration.cost:.1f} ms.")
        baseline = survey.baseline
        copies = [dataclasses.replace(baseline, code=baseline.code + bytes(n)) for n in (1, 2)]
        claims = []
        with machines.scorer(task) as scorer:
            for _ in range(trials):
                best, *_ = await races.race(scorer, copies, math.inf)
                claims.append(bool((await races.confirm(scorer, best, 1.0)).gain))
        return claims
    finally:
        worker.kill()


def searched(source: Path, algorithm, trials: int, workers: int, **keys) -> pd.DataFrame:
    out = Path(tempfile.mkdtemp(dir=source.parent))
    keys |= {"objective": "runtime", "workers": workers, "out": out, "progress": False}
    return pd.read_parquet(sweep(source, algorithm, seeds=trials, **keys) / "results.parquet")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--workers", type=int, default=0)
    options = parser.parse_args()
    trials, workers = options.trials, options.workers
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "spin.c")
        source.write_text(PROGRAM + UNUSED)
        copies = sum(asyncio.run(identical(source, trials)))
        print(f"Identical objects: a gain was claimed in {copies} of {trials} trials.")

        null = searched(source, Decoys(), trials, workers, seconds=4.0)
        decoys = int(null["ratio_low"].notna().sum())
        tested = null["timing_note"].str.contains("fresh pairs").sum()
        print(
            f"Whole searches that change only unused code: a gain was claimed in {decoys} of "
            f"{trials}. In {tested}, noise had put a candidate ahead."
        )

        passes = [EARLY, "gvn", "licm"]
        few = math.ceil(trials / 4)
        real = searched(source, "evolutionary", few, workers, seconds=8.0, passes=passes)
        found = real[real["ratio_low"] > 1]
        print(f"A real saving of 20%: found in {len(found)} of {few} searches.")
        for row in found.itertuples():
            print(f"  {row.ratio:.3f} ({row.ratio_low:.3f} to {row.ratio_high:.3f})", *row.actions)
    print(f"Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores.")
    missed = len(found) < few or statistics.median(found["ratio"]) < 1.15
    return int(missed or max(copies, decoys) > trials / 20)


if __name__ == "__main__":
    sys.exit(main())
