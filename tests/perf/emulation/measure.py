"""Measure the comparison in the emulator, on what `units.py` and `mutants.py` wrote.

    python tests/perf/emulation/measure.py FOLDER alarms [--split test] [--depth quick]
    python tests/perf/emulation/measure.py FOLDER mutants

`alarms` compares GCC's -Os with clang's -Oz, and prints each difference and the blocks reached.
`mutants` counts a mutant as found only in a function on which the unchanged build agrees.
"""

import argparse
import collections
import json
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from cgray.checks.emulation import report
from cgray.checks.emulation.comparison import comparer_for
from cgray.checks.emulation.material import with_source
from cgray.checks.emulation.report import CannotCompare

EVERY = 10_000


def learn(path, options):
    material = report.Material(path.read_bytes())
    if options.with_source:
        beside = (path.with_suffix(x).read_bytes() for x in (".witness", ".i"))
        material = with_source(material.code, *beside)
    return comparer_for(material, getattr(report, options.depth.upper()))


def compare_unit(path, options):
    start = time.process_time()
    try:
        comparer = learn(path, options)
        other = path.with_name(path.name.replace(".gcc.", ".clang."))
        return path, comparer.compare(other.read_bytes(), EVERY), time.process_time() - start
    except CannotCompare as reason:
        print(f"Leaving out {path}: {reason}")
        return path, report.Report(), 0


def alarms(pool, folder, options):
    paths = sorted(folder.glob(f"units/{options.split}/{options.target}/{options.only}.gcc.o"))
    by_target = collections.defaultdict(list)
    for path, found, seconds in pool.map(compare_unit, paths, [options] * len(paths)):
        by_target[path.parent.name].append((found, seconds))
        by_target["all"].append((found, seconds))
        if options.verbose:
            print(f"{path.parent.name}/{path.name}: {found.coverage:.2f} in {seconds:.1f} s")
        for x in found.mismatches:
            print(f"{path.parent.name}/{path.name}: {x.function}: {x.reference} | {x.candidate}")
            print("   ", "; ".join(x.input)[:400], flush=True)
    for target, rows in by_target.items():
        functions = [x for found, _ in rows for x in found.functions.values()]
        shares = [x.reached / x.blocks for x in functions if x.blocks]
        compared = sum(x.is_entry and x.reached > 0 for x in functions)
        raised = sum(len(found.mismatches) for found, _ in rows)
        print(
            f"{target}: {len(functions)} functions, {compared} called and compared, "
            f"{raised} alarms ({raised / compared:.2%}). "
            f"Blocks reached: median {statistics.median(shares):.0%}, "
            f"mean {statistics.mean(shares):.0%}, of all "
            f"{sum(x.reached for x in functions) / sum(x.blocks for x in functions):.0%}. "
            f"{shares.count(0)} not reached. {sum(x for _, x in rows):.0f} CPU seconds."
        )


def find_mutants(folder, options):
    comparer = learn(folder / "reference.o", options)

    def differing(name, most):
        return {x.function for x in comparer.compare((folder / name).read_bytes(), most).mismatches}

    unsound = {x: differing(f"{x}.o", EVERY) for x in ("gcc", "clang")}
    mutants = json.loads((folder / "mutants.json").read_text())
    for x in mutants:
        known = unsound[x["compiler"]]
        x["found"] = bool(differing(x["file"], len(known) + 1) - known)
        reach = comparer.own_report.functions.get(x["function"])
        x["reach"] = reach and f"{reach.reached}/{reach.blocks}"
    return folder, mutants


def mutants(pool, folder, options):
    pattern = f"mutants/{options.split}/{options.target}/{options.only}/mutants.json"
    folders = sorted(x.parent for x in folder.glob(pattern))
    counts = collections.defaultdict(list)
    for unit, rows in pool.map(find_mutants, folders, [options] * len(folders)):
        for x in rows:
            for group in (unit.name.partition("-")[0], unit.parent.name, "all"):
                counts[group].append(x["found"])
            if options.verbose and not x["found"]:
                print(
                    f"Missed {unit.parent.name}/{unit.name}/{x['file']} in {x['function']} "
                    f"({x['reach']}): {x['before']} -> {x['after']}"
                )
    for group, found in sorted(counts.items()):
        print(f"{group}: {sum(found)} of {len(found)} ({statistics.mean(found):.1%})")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("measure", choices=("alarms", "mutants"))
    parser.add_argument("--split", default="train", choices=("train", "test"))
    parser.add_argument("--depth", default="quick", choices=("quick", "thorough"))
    parser.add_argument("--with-source", action="store_true", help="as in a search")
    parser.add_argument("--target", default="*")
    parser.add_argument("--only", default="*", help="a pattern of units")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    with ProcessPoolExecutor(options.workers) as pool:
        measure = alarms if options.measure == "alarms" else mutants
        measure(pool, options.folder, options)


if __name__ == "__main__":
    main()
