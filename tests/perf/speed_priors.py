"""Mines what each change does for speed, from the searches of speed_searches.py on `train`.

    python tests/perf/speed_priors.py FOLDER

A change's effect on a program is taken to be drawn from a normal distribution of its own. Those
distributions are fitted by expectation maximisation, and written to speed_priors.json.
"""

import itertools
import json
import re
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import speed

from cgray.compilers.parameters import read_setting
from search import Recipe
from search.techniques import speed_moves
from search.techniques.speed import NOISE, SHIPPED, UNMINED, WORST, Effect
from search.techniques.speed_moves import Move

# The unmined effect counts as much as this many programs.
DOUBT, STEPS = 2, 30
PASSES = {
    speed_moves.applied(Recipe(["O3"]), moves).actions: moves
    for count in range(len(speed_moves._PASSES) + 1)
    for moves in itertools.combinations(
        [Move("passes", name, True) for name in speed_moves._PASSES], count
    )
}


def moves_in(recipe, compiler):
    yield from PASSES[recipe.actions]
    yield from (Move("parameter", *x) for x in recipe.parameters.items())
    yield from (Move("codegen", "tune" if "tune" in x else x, x) for x in recipe.codegen)
    yield from (Move("inline", "", x.inline) for x in recipe.inlining)
    for _, entries in recipe.functions:
        if compiler == "gcc":
            yield from (Move("function", read_setting(x)[0], (x,)) for x in entries)
        for name, own in speed_moves._FOR_LLVM_FUNCTION.items() if compiler == "clang" else ():
            yield from (Move("function", name, x) for x in own if x[0] in entries)


def observations(run, compiler):
    """For each candidate, how often it made each change, and its gain."""
    log = pd.read_parquet(run / "evaluations").sort_values("index")
    gains = np.log(log["cost"].iloc[0] / log["cost"])
    gains = gains.fillna(-np.inf).clip(lower=gains.median() - WORST)
    for row, gain in list(zip(log.itertuples(), gains, strict=True))[1:]:
        recipe = Recipe.from_json(row.recipe) if pd.notna(row.recipe) else Recipe(list(row.actions))
        yield Counter(x.label for x in moves_in(recipe, compiler)), gain


def fitted(programs):
    labels = sorted({label for rows in programs for made, _ in rows for label in made})
    first = np.array([UNMINED.get(x, Effect()) for x in labels])
    data = [
        (np.array([[made[x] for x in labels] for made, _ in rows]), np.array([y for _, y in rows]))
        for rows in programs
    ]
    tried = np.array([made.any(axis=0) for made, _ in data])
    mean, variance = first[:, 0], first[:, 1] ** 2
    for _ in range(STEPS):
        means, doubts = [], []
        for made, gains in data:
            covariance = np.linalg.inv(np.diag(1 / variance) + made.T @ made / NOISE**2)
            means.append(covariance @ (mean / variance + made.T @ gains / NOISE**2))
            doubts.append(np.diag(covariance))
        weight = tried.sum(axis=0) + DOUBT
        mean = ((tried * means).sum(axis=0) + DOUBT * first[:, 0]) / weight
        spread = tried * ((np.array(means) - mean) ** 2 + doubts)
        variance = (spread.sum(axis=0) + DOUBT * first[:, 1] ** 2) / weight
    return dict(zip(labels, np.column_stack([mean, variance**0.5]).round(4).tolist(), strict=True))


def main():
    found = defaultdict(lambda: defaultdict(list))
    for name in speed.names("train"):
        for run in Path(sys.argv[1], name).glob("auto-*"):
            compiler = run.name.split("-")[1]
            found[compiler][name] += observations(run, compiler)
    priors = json.loads(SHIPPED.read_text())
    for compiler, programs in found.items():
        priors[compiler] = fitted(list(programs.values()))
        print(
            f"{compiler}: {sum(map(len, programs.values()))} candidates, {len(programs)} programs"
        )
    SHIPPED.write_text(re.sub(r"(?<=[\[\d])(,?)\n", r"\1", json.dumps(priors, indent=0)) + "\n")


if __name__ == "__main__":
    main()
