"""Mining a library: search some programs, try the winners' parts on all, and record the gains."""

import dataclasses
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from cgray.base.errors import UsageError
from cgray.base.isolation import isolated
from cgray.base.places import Place
from cgray.cc.database import is_database
from cgray.compilers.llvm.features import features_of
from cgray.compilers.recipe import Recipe
from cgray.programs.benchmark import Benchmark
from search.driver import algorithms
from search.driver.candidates import candidates
from search.driver.programs import Listed
from search.driver.runner import run
from search.driver.settings import Settings
from search.driver.sources import ProgramSource, SourceFactory
from search.store import schema
from search.store.folder import RunFolder
from search.store.log import entries
from search.techniques import as_ordinary, library
from search.techniques.library import Example, Library
from search.techniques.priors import group_of
from search.techniques.trials import Trials

MOST_SEARCHED = 20
_KEPT_STARTS, _KEPT_FUNCTIONS = 16, 40
# No one program's gain or loss counts for more than this many thousandths.
_MOST_GAIN, _MOST_LOSS = 300, 100
# An entry's gain is shrunk as if it had also done nothing for functions of this cost.
_DOUBT = 1000

_Mined = dict[str, Library]
"""By the group of targets."""


class _Sample(ProgramSource):
    """At most `MOST_SEARCHED` of the programs, evenly spaced."""

    def _count(self) -> int:
        self._step = -(-super()._count() // MOST_SEARCHED)
        return -(-super()._count() // self._step)

    def programs(self) -> Iterator[Listed]:
        return itertools.islice(super().programs(), 0, None, self._step)


class _Searched(NamedTuple):
    benchmark: Benchmark
    row: Mapping[str, Any]


def mine(settings: Settings, folder: Place, make_source: SourceFactory = ProgramSource) -> _Mined:
    """The searches and the trials are runs under `folder`, and resume if they are there."""
    if not settings.goal.screened_by:
        raise UsageError(
            f"A library is mined for instructions or size, not for objective={settings.goal.name}."
        )
    if settings.compiling.gcc or settings.compiler in ("own", "any"):
        raise UsageError("A library holds LLVM's passes, so it is mined with compiler=clang.")
    is_project = any(isinstance(x, str) and is_database(x) for x in settings.benchmark)
    is_sampled = not is_project and ProgramSource(settings).total > MOST_SEARCHED
    searching = dataclasses.replace(settings, out=folder / "searches", resume=True)
    winners = defaultdict[str, list[Recipe]](list)
    for benchmark, row in _results(run(searching, _Sample if is_sampled else make_source)):
        winners[benchmark.target.triple].append(Recipe.from_json(row["recipe"]))
    earlier = library.parse(library.read(library.SHIPPED)).get(settings.goal.name, {})
    found = {group_of(x): candidates(y, library.for_target(earlier, x)) for x, y in winners.items()}
    if is_sampled:  # Only the starts that suit the sample are worth trying on every program.
        starts = {name: Library(x.starts) for name, x in found.items()}
        for name, x in _tried(settings, starts, folder / "sample", _Sample).items():
            found[name] = Library(tuple(x.ranked(())[:_KEPT_STARTS]), found[name].functions)
    return _tried(settings, found, folder / "all", make_source)


def _tried(settings: Settings, found: _Mined, out: Place, make_source: SourceFactory) -> _Mined:
    trials = algorithms.variants([("trials", Trials(candidates={settings.goal.name: found}))])
    budget: dict[str, Any] = {"evaluations": algorithms.MAX_PARAMETER, "seconds": None}
    trying = dataclasses.replace(
        settings, algorithms=trials, seeds=(0,), compare=False, out=out, resume=True, **budget
    )
    stored = RunFolder(run(trying, make_source))
    log = pa.concat_tables(stored.shard(x, schema.EVALUATION_SCHEMA) for x in stored.shards)
    log = log.sort_by([("benchmark", "ascending"), ("index", "ascending")])
    logs = defaultdict[str, list[Any]](list)
    for name, entry in zip(log["benchmark"].to_pylist(), entries(log), strict=True):
        logs[name].append(as_ordinary(entry.evaluation))
    programs = defaultdict[str, list[tuple[Benchmark, list[Any]]]](list)
    for benchmark, row in _results(out):
        if (group := group_of(benchmark.target.triple)) in found:
            programs[group].append((benchmark, logs[row["benchmark"]]))
    return {name: _library(found[name], x) for name, x in programs.items()}


def _library(tried: Library, programs: Sequence[tuple[Benchmark, list[Any]]]) -> Library:
    """Each log has the baseline, and then what `Trials` asked for."""
    examples, saved, spent = [], Counter[tuple[str, ...]](), Counter[tuple[str, ...]]()
    for benchmark, (baseline, *scores) in programs:
        gains = (_gain(baseline.cost, x.cost) for x in scores[: len(tried.starts)])
        examples.append(Example(isolated(features_of, benchmark.bitcode, timeout=600), (*gains,)))
        plain, *trials = scores[len(tried.starts) :] or [None]
        for trial in trials:
            for name, entry in trial.recipe.functions:
                before = plain.function_costs[name]
                saved[entry] += max(0, before - (trial.function_costs or {}).get(name, before))
                spent[entry] += before
    functions = sorted(+saved, key=lambda x: (-saved[x] / (spent[x] + _DOUBT), x))
    # A few programs can't show that the other entries are useless.
    functions += (x for x in tried.functions if not saved[x])
    return Library(tried.starts, tuple(functions[:_KEPT_FUNCTIONS]), tuple(examples))


def _gain(baseline: float, cost: float | None) -> int:
    if cost is None or not baseline:
        return -_MOST_LOSS
    return max(-_MOST_LOSS, min(_MOST_GAIN, round(1000 * (1 - cost / baseline))))


def _results(folder: Place) -> Iterator[_Searched]:
    stored = RunFolder(folder)
    ordered = stored.whole_results.sort_by([(x, "ascending") for x in schema.SEARCH_KEY])
    for row in ordered.to_pylist():
        settings = str(Path(row["input_file"]).with_name(schema.BENCHMARK_SETTINGS))
        text, data = stored.artifact(settings).decode(), stored.artifact(row["input_file"])
        yield _Searched(Benchmark.from_json(text, data), row)
