"""How often objective=runtime claims a gain that is not there, and finds one that is.

    python tests/perf/runtime.py [--trials 40] [--workers 0]

Exits 1 if over 1 trial in 40 claims a false gain, or if any misses the real one.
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
from cgray.compilers.registry import compiler_for
from cgray.evaluation.goal import Goal
from cgray.evaluation.task import Limits
from cgray.toolchain.execution import execute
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
# Passes change the size of `unused`, which never runs, and so move the code after it. It ends by
# _Exit, and so has no profile that would show its hot code to be unchanged.
MOVED = r"""
#include <stdio.h>
#include <stdlib.h>
int unused(int *a, int n) {
    int sum = 0;
    for (int i = 0; i < n; i++) sum += a[i] > 3 ? a[i] / n : a[i & 7];
    return sum;
}
__attribute__((noinline)) unsigned scan(volatile unsigned char *text, unsigned sum) {
    for (; *text; text++) sum = *text & 1 ? sum + *text : sum ^ 5;
    return sum;
}
int main(void) {
    static unsigned char text[] = "where a short loop lies decides how fast it is fetched";
    unsigned sum = 0;
    for (int i = 0; i < 150000; i++) sum += scan(text, i);
    printf("%u\n", sum);
    _Exit(fflush(stdout));
}
"""
EARLY = "lower-constant-intrinsics"


@dataclasses.dataclass(kw_only=True)
class Decoys(Algorithm):
    """Asks for recipes that change only `unused`."""

    def start(self, problem, rng):
        self._left = [("reg2mem",), ("reg2mem", "dce"), ("reg2mem", "instcombine")]
        self._left += [("frame-pointer=true", "reg2mem"), ("unroll-count=2", "loop-unroll")]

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


def layout_spread(source: Path) -> float:
    """Over the four places of its code within a cache line."""
    benchmark = next(list_programs([str(source)], Compiling(), "O3")).read().compile()
    code = compiler_for(benchmark).build(Recipe(["O3"])).code
    programs = [benchmark.link(code, 16 * place) for place in range(1, 5)]
    rounds = [
        [execute(x, benchmark.execution, 20).cpu_seconds for x in programs] for _ in range(21)
    ]
    medians = list(map(statistics.median, zip(*rounds, strict=True)))
    return max(medians) / min(medians)


def searched(source: Path, algorithm, trials: int, workers: int, **keys) -> pd.DataFrame:
    out = Path(tempfile.mkdtemp(dir=source.parent))
    keys |= {"objective": "runtime", "workers": workers, "out": out, "progress": False}
    return pd.read_parquet(sweep(source, algorithm, seeds=trials, **keys) / "results.parquet")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--workers", type=int, default=0)
    options = parser.parse_args()
    trials, workers = options.trials, options.workers
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "spin.c")
        source.write_text(PROGRAM)
        copies = sum(asyncio.run(identical(source, trials)))
        print(f"Identical objects: a gain was claimed in {copies} of {trials} trials.")

        (moved := source.with_name("moved.c")).write_text(MOVED)
        print(f"The slowest layout takes {layout_spread(moved):.2f} times as long as its fastest.")
        null = searched(moved, Decoys(), trials, workers, seconds=4.0)
        decoys = int(null["ratio_low"].notna().sum())
        tested = null["timing_note"].str.contains("fresh pairs").sum()
        print(
            f"Whole searches that change only the layout: a gain was claimed in {decoys} of "
            f"{trials}. In {tested}, noise had put a candidate ahead."
        )

        passes = [EARLY, "gvn", "licm"]
        few = math.ceil(trials / 8)
        real = searched(source, "evolutionary", few, workers, seconds=8.0, passes=passes)
        found = real[real["ratio_low"] > 1]
        print(f"A real saving of 20%: found in {len(found)} of {few} searches.")
        for row in found.itertuples():
            print(f"  {row.ratio:.3f} ({row.ratio_low:.3f} to {row.ratio_high:.3f})", *row.actions)
    print(f"Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores.")
    missed = len(found) < few or statistics.median(found["ratio"]) < 1.15
    return int(missed or max(copies, decoys) > trials / 40)


if __name__ == "__main__":
    sys.exit(main())
