"""Run short searches on csmith programs, and judge each winner by an unoptimised GCC build.

    python tests/perf/emulation/campaign.py FOLDER [--searches 504] [--workers N]

No search is given a check, so cgray's own decide. The runs are kept in FOLDER/campaign. It exits 1
if a wrong winner was reported as passed or compared. It needs csmith, the cross GCCs and qemu-user.
"""

import argparse
import itertools
import math
import shutil
import subprocess
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

import pandas as pd
from running import link, run, system_calls
from units import TARGETS, clang, gcc

from cgray.compilers.recipe import Recipe
from cgray.evaluation.supervisor import Supervisor
from search.results import load
from search.results.winners import rows, stored_task
from search.store.folder import RunFolder
from search.sweep import sweep

VALIDATIONS = ("passed", "compared", "unchecked")
MISCOMPILING = ("attributor", "attributor-cgscc", "structurizecfg")
ORDINARY = ("sroa", "instcombine", "simplifycfg", "gvn", "globalopt", "ipsccp")
# For each target: a compiler, its algorithms and passes, and their share of the searches. Among all
# the passes, a short search seldom draws one that miscompiles, so some searches have few others.
SWEEPS = {
    "clang": ("clang", ("auto", "evolutionary"), ("default", *MISCOMPILING), 6),
    "risky": ("clang", ("random",), (*ORDINARY, *MISCOMPILING), 1),
    "gcc": ("gcc", ("auto", "random"), ("default",), 5),
}
# Pointers to packed members would be misaligned, which is undefined.
CSMITH = (
    "--no-argc --no-packed-struct --max-funcs 3 --max-block-depth 3 --max-expr-complexity 6"
    " --max-array-dim 2 --max-array-len-per-dim 4"
)
SOURCE_BYTES = range(5000, 20000)
HEADERS = "-I/usr/include/csmith"
CROSS = {
    "cortex-m4": {"target": "thumbv7em-none-eabihf", "cpu": "cortex-m4"},
    "rv32": {"target": "riscv32-none-elf", "cpu": "rv32imac"},
}


class Judge:
    def __init__(self, target, folder):
        self.target, self.folder = target, folder
        self.expected = {}

    def outcome(self, code, seconds):
        """None if it does not link."""
        (path := self.folder / "judged.o").write_bytes(code)
        objects, program = [path, *system_calls(self.target, self.folder)], self.folder / "judged"
        return None if link(self.target, objects, program) else run(self.target, program, seconds)

    def admits(self, source):
        """Whether the unoptimised program finishes soon, which not all of csmith's do."""
        words = [*gcc(self.target), "-O0", "-w", HEADERS, "-c", source, "-o", self.folder / "O0.o"]
        subprocess.run(words, check=True)
        outcome = self.expected[source.stem] = self.outcome(words[-1].read_bytes(), 0.3)
        return outcome.status == 0 and outcome.output.startswith(b"checksum")

    def fault(self, benchmark, code):
        """In words, and empty if there is none."""
        outcome = self.outcome(code, 1)
        return outcome.difference(self.expected[Path(benchmark).stem]) if outcome else "won't link"


def sources(seeds, judge):
    for seed in seeds:
        words = ["csmith", "--seed", str(seed), *CSMITH.split()]
        text = subprocess.check_output(words, cwd=judge.folder)  # It writes platform.info.
        if len(text) in SOURCE_BYTES:
            (path := judge.folder / f"csmith-{seed}.c").write_bytes(text)
            if judge.admits(path):
                yield path


def keys(compiler, target):
    if compiler == "gcc":
        name, *flags = gcc(target)
        return {"compiler": name, "copt": " ".join([*flags, HEADERS])}
    chosen = {"copt": f"{HEADERS} -w"}
    if target in CROSS:
        headers = next(Path(x) for x in clang(target, "c") if Path(x, "stdio.h").is_file())
        chosen |= {**CROSS[target], "sysroot": headers.parent}
    return chosen


def judge_winners(folder, winners, judge, tally):
    for row in winners:
        name, validation = row["benchmark"], row["validation"]
        code, baseline = (folder.artifact(row[x]) for x in ("object_file", "baseline_object_file"))
        tally.update({"searches": 1, "not the baseline": int(code != baseline), validation: 1})
        if fault := judge.fault(name, code):
            tally[f"wrong, {validation}"] += 1
            also = ", and the baseline is wrong too" if judge.fault(name, baseline) else ""
            print(
                f"A winner that is {validation} {fault}{also}: {folder.path / row['object_file']}"
            )


def judge_stopped(folder, winners, evaluations, judge, tally):
    tasks = {row["benchmark"]: row for row in winners}
    stopped = {
        (row["benchmark"], row["state"] or row["recipe"] or tuple(row["actions"])): row
        for row in rows(evaluations[evaluations["status"] == "miscompile"])
    }
    with Supervisor() as supervisor:
        for (name, _), row in stopped.items():
            recipe = (
                Recipe.from_json(row["recipe"]) if row["recipe"] else Recipe(list(row["actions"]))
            )
            built = supervisor.build(stored_task(folder, tasks[name]), recipe, check=False)
            is_wrong = built.is_ok and bool(judge.fault(name, built.code))
            tally.update({"stopped": 1, "stopped, and wrong": int(is_wrong)})
            if not is_wrong:
                print(f"Stopped, but not confirmed: {name} {recipe.to_json()}: {row['error']}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--searches", type=int, default=504)
    parser.add_argument("--evaluations", type=int, default=24, help="for each search")
    parser.add_argument("--seed", type=int, default=0, help="csmith's first")
    parser.add_argument("--workers", type=int, help="0 runs without Ray")
    options = parser.parse_args()
    shutil.rmtree(root := options.folder.absolute() / "campaign", ignore_errors=True)
    seeds, table = itertools.count(options.seed), defaultdict(Counter)
    each = options.searches / len(TARGETS) / sum(x[-1] for x in SWEEPS.values())
    for name, target in itertools.product(SWEEPS, TARGETS):
        compiler, algorithms, passes, share = SWEEPS[name]
        start, count = time.monotonic(), math.ceil(each * share / len(algorithms))
        (folder := root / f"{name}-{target}").mkdir(parents=True)
        judge, tally = Judge(target, folder), table[compiler, target]
        out = sweep(
            list(itertools.islice(sources(seeds, judge), count)),
            algorithms,
            passes=passes,
            objective="size",
            evaluations=options.evaluations,
            workers=options.workers,
            out=folder / "run",
            progress=False,
            **keys(compiler, target),
        )
        stored, loaded = RunFolder(out), load(out)
        judge_winners(stored, winners := rows(loaded.results), judge, tally)
        judge_stopped(stored, winners, loaded.evaluations, judge, tally)
        print(f"{folder.name} took {time.monotonic() - start:.0f} s", flush=True)
    table["all", ""] = total = sum(table.values(), Counter())
    lines = ["searches", "not the baseline", *VALIDATIONS, *(f"wrong, {x}" for x in VALIDATIONS)]
    lines += ["stopped", "stopped, and wrong"]
    columns = {cell: [tally[x] for x in lines] for cell, tally in table.items()}
    print(pd.DataFrame(columns, lines).to_string())
    return int(bool(total["wrong, passed"] or total["wrong, compared"]))


if __name__ == "__main__":
    sys.exit(main())
