"""Mining a library: search some programs, try each winner on all, and keep what helps others."""

import dataclasses
import json
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from cgray.base.errors import UsageError
from cgray.compilers.recipe import Recipe
from search.driver import algorithms
from search.driver.run import run
from search.driver.settings import Settings
from search.driver.sources import ProgramSource, SourceFactory
from search.store import schema
from search.store.folder import RunFolder
from search.techniques.library import VERSION, Library, Sequences
from search.techniques.trials import Trials

# Every candidate is tried on every program, so their number is bounded.
_MOST_MODULES, _MOST_FUNCTIONS, _MOST_CODEGEN = 32, 80, 16

_Gains = dict[tuple[str, ...], dict[Hashable, float]]
"""For each sequence, the share of a program's cost that it saved in each program or function."""


def mine(settings: Settings, folder: Path, make_source: SourceFactory = ProgramSource) -> Library:
    """The searches and the trials are two runs under `folder`, and resume if they are there."""
    if not settings.goal.screened_by:
        raise UsageError(
            f"A library is mined for instructions or size, not for objective={settings.goal.name}."
        )
    if settings.compiling.gcc or settings.compiler in ("own", "any"):
        raise UsageError("A library holds LLVM's passes, so it is mined with compiler=clang.")
    found = run(dataclasses.replace(settings, out=folder / "searches", resume=True), make_source)
    winners = pq.read_table(found / schema.RESULTS).sort_by(
        [(x, "ascending") for x in schema.SEARCH_KEY]
    )
    trials = Trials(candidates=_candidates(map(Recipe.from_json, winners["recipe"].to_pylist())))
    tried = run(
        dataclasses.replace(
            settings,
            algorithms=algorithms.variants([("trials", trials)]),
            seeds=(0,),
            evaluations=algorithms.MAX_PARAMETER,
            seconds=None,
            out=folder / "trials",
            resume=True,
        ),
        make_source,
    )
    return Library(*map(_cover, _gains(tried)))


def to_json(libraries: Mapping[str, Library]) -> bytes:
    """A library file, with one sequence on each line."""
    objectives = {name: dataclasses.asdict(library) for name, library in libraries.items()}
    text = json.dumps({"version": VERSION, "objectives": objectives})
    return text.replace('], ["', '],\n["').replace("[[", "[\n[").encode() + b"\n"


def _candidates(winners: Iterable[Recipe]) -> Library:
    """The commonest sequences of each kind among the winners."""
    kinds: list[Counter[tuple[str, ...]]] = [Counter(), Counter(), Counter()]
    for winner in winners:
        kinds[0][winner.actions] += 1
        kinds[1].update(actions for _, actions in winner.functions)
        kinds[2][winner.codegen] += 1
    limits = _MOST_MODULES, _MOST_FUNCTIONS, _MOST_CODEGEN
    return Library(
        *(
            tuple(sequence for sequence, _ in counts.most_common(limit) if sequence)
            for counts, limit in zip(kinds, limits, strict=True)
        )
    )


def _gains(folder: Path) -> tuple[_Gains, _Gains, _Gains]:
    """From the trials' log: the gains of module, function and code generation sequences."""
    columns = ["benchmark", "index", "actions", "recipe", "cost"]
    stored, wanted = RunFolder(folder), pa.schema(map(schema.EVALUATION_SCHEMA.field, columns))
    log = pa.concat_tables(stored.shard(path, wanted) for path in stored.shards)
    modules: _Gains = defaultdict(dict)
    functions: _Gains = defaultdict(dict)
    codegen: _Gains = defaultdict(dict)
    for row in log.sort_by([("benchmark", "ascending"), ("index", "ascending")]).to_pylist():
        recipe = Recipe.from_json(row["recipe"]) if row["recipe"] else Recipe(row["actions"])
        # `Trials` asks for each group of candidates just after the recipe it is compared to.
        if row["index"] == 0 or recipe.itemised:
            start, past_codegen = row["cost"], recipe.itemised
        elif row["cost"] is not None and start:
            gain = 1 - row["cost"] / start
            if recipe.functions:
                ((name, actions),) = recipe.functions
                functions[actions][row["benchmark"], name] = gain
            elif past_codegen:
                modules[recipe.actions][row["benchmark"]] = gain
            else:
                codegen[recipe.codegen][row["benchmark"]] = gain
    return modules, functions, codegen


def _cover(gains: _Gains) -> Sequences:
    """Choose sequences greedily, so that each adds most to the gains of those before it."""
    best: dict[Hashable, float] = defaultdict(float)
    chosen: list[tuple[str, ...]] = []

    def added(sequence: tuple[str, ...]) -> float:
        # Discount the largest gain, which is probably in the program that the sequence came from.
        gained = sorted(max(0.0, gain - best[place]) for place, gain in gains[sequence].items())
        return sum(gained[:-1]) + sum(gained[-1:]) / 10

    while gains and added(sequence := max(gains, key=added)) > 0:
        chosen.append(sequence)
        for place, gain in gains[sequence].items():
            best[place] = max(best[place], gain)
    return tuple(chosen)
