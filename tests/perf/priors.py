"""Mine the priors that `search.auto` has for GCC's parameters, from the training set alone.

    python tests/perf/priors.py [x86-64] [cortex-m4] [rv32]

Each change is tried alone on each program. Starts are then grown greedily from the best changes.
"""

import argparse
import json
import os
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor

from corpus import with_gcc

from cgray.base.errors import CompileError
from cgray.compilers.gcc.compiler import GccCompiler
from cgray.compilers.parameters import setting
from cgray.compilers.recipe import Recipe
from search.techniques import moves, priors

PARTS = 10_000
LARGEST_BYTES = 8000  # Larger programs would take most of the time, and count no more.
GROUP = 4
CANDIDATES = 28
STARTS = 4


def score(compiler, changes):
    values = {name: x for name, x in changes if name in compiler.parameters}
    try:
        return compiler.screen(Recipe(("Os",), parameters=values, itemised=True), "size")
    except CompileError:
        return None


def effects(compiler, idle):
    """The saving, function upside and whether it changes the object, for each single change.

    `idle` holds the changes that have done nothing so far, which share compilations.
    """
    base, found = score(compiler, []), {}
    every = moves.neighbours({}, compiler.parameters)
    quiet = [x for x in every if x in idle]
    step = -(-len(quiet) // GROUP // 2)
    groups = [[x] for x in every if x not in idle] + [quiet[n::step] for n in range(step)]
    while groups:
        group = groups.pop()
        is_clash = len(dict(group)) < len(group)
        after = None if is_clash else score(compiler, group)
        if after and after.state == base.state:
            found |= dict.fromkeys(group, (0, 0, 0))
        elif len(group) > 1:
            groups += [group[::2], group[1::2]]
        elif after:
            parts = base.function_costs.items()
            upside = sum(max(0, cost - after.function_costs.get(x, cost)) for x, cost in parts)
            found[group[0]] = PARTS * (1 - after.cost / base.cost), PARTS * upside / base.cost, 1
        else:
            found[group[0]] = -PARTS / 100, 0, 1
    return found


def summary(figures):
    savings, function_upsides, changes = zip(*figures, strict=True)
    upsides = [max(0, x) for x in savings]
    return [round(statistics.fmean(x), 2) for x in (savings, upsides, function_upsides, changes)]


def starts(pool, compilers, table):
    """A change joins the set if it helps on the whole. Those that only help some start others."""

    def ratios(changes):
        scores = pool.map(lambda x: score(x, changes), compilers)
        return [x.cost / y if x else 2 for x, y in zip(scores, bases, strict=True)]

    bases = [score(x, []).cost for x in compilers]
    ranked = sorted(table, key=lambda move: -table[move][0] - table[move][1])
    chosen, best, others = [], [1.0] * len(compilers), []
    for move in ranked[:CANDIDATES]:
        if move[0] not in dict(chosen):
            now = ratios([*chosen, move])
            if statistics.geometric_mean(now) < statistics.geometric_mean(best) - 1e-4:
                chosen, best = [*chosen, move], now
            else:
                others.append((sum(max(0, x - y) for x, y in zip(best, now, strict=True)), move))
    print(f"  the first start gives {1 / statistics.geometric_mean(best):.4f}", flush=True)
    further = [move for _, move in sorted(others, key=lambda x: -x[0])[: STARTS - 2]]
    return [chosen, chosen[: (len(chosen) + 1) // 2], *([*chosen, move] for move in further)]


def mine(pool, target):
    compilers = [GccCompiler(x) for x in with_gcc.programs("train", target)]
    sizes = {x: found.cost for x in compilers if (found := score(x, []))}
    # C++ spends its time on headers, so the size of the text counts too.
    kept = [x for x in sizes if sizes[x] + len(x.benchmark.source) / 100 < LARGEST_BYTES]
    kept.sort(key=sizes.get)
    print(f"{target}: {', '.join(x.benchmark.name for x in kept)}", flush=True)
    measured = []
    for first in range(0, len(kept), GROUP):
        idle = {x for x in (measured or [{}])[0] if sum(y[x][2] for y in measured if x in y) < 2}
        measured += pool.map(lambda x, idle=idle: effects(x, idle), kept[first : first + GROUP])
    every = dict.fromkeys(move for found in measured for move in found)
    table = {move: summary([x[move] for x in measured if move in x]) for move in every}
    return priors.group_of(kept[0].benchmark.target.triple), {
        "starts": [[setting(*x) for x in start] for start in starts(pool, kept, table)],
        "effects": {setting(*move): figures for move, figures in table.items()},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("targets", nargs="*", default=list(with_gcc.TARGETS))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for target in parser.parse_args().targets:
            name, mined = mine(pool, target)
            stored = json.loads(priors.SHIPPED.read_bytes())
            stored.setdefault("gcc", {})[name] = mined
            priors.SHIPPED.write_text(json.dumps(stored).replace("], ", "],\n") + "\n")


if __name__ == "__main__":
    sys.exit(main())
