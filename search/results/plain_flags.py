"""The best recipe of each benchmark that plain compiler flags can give, built and checked again."""

import dataclasses
import heapq
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import pyarrow.compute as pc

from cgray.base.errors import CgrayError
from cgray.compilers.recipe import Recipe, count_parts, plain, without
from cgray.compilers.registry import compiler_for
from cgray.evaluation.builds import Build
from cgray.evaluation.supervisor import Supervisor
from search.results.user_check import UserCheck
from search.results.winners import Row, stored_recipe, stored_task
from search.store.folder import RunFolder, shard_schema

_MOST_CANDIDATES = 8
_LEVEL = r'"actions": \["O[sz3]"\]'


class PlainResult(NamedTuple):
    flags: tuple[str, ...]
    build: Build
    is_winner: bool
    """Whether its object is the winner's, and so has passed all that the winner did."""


def logged(folder: RunFolder, benchmarks: Collection[str]) -> dict[str, list[Recipe]]:
    """For each benchmark, the cheapest logged recipes that hold nothing but options."""
    found: dict[str, list[tuple[float, str]]] = defaultdict(list)
    for shard in folder.shards:
        table = folder.shard(shard, shard_schema(["benchmark", "cost", "recipe"]))
        has_more = pc.match_substring_regex(table["recipe"], '"(functions|inlining)":')
        is_plain = pc.and_(pc.invert(has_more), pc.match_substring_regex(table["recipe"], _LEVEL))
        for row in table.filter(is_plain).to_pylist():
            if row["cost"] is not None and row["benchmark"] in benchmarks:
                found[row["benchmark"]].append((row["cost"], row["recipe"]))
        for name, rows in found.items():
            found[name] = heapq.nsmallest(_MOST_CANDIDATES, set(rows))
    return {name: [Recipe.from_json(text) for _, text in rows] for name, rows in found.items()}


class PlainSearch:
    """For one row of the results."""

    def __init__(
        self, folder: RunFolder, row: Row, supervisor: Supervisor, user_check: UserCheck
    ) -> None:
        self._folder, self._row = folder, row
        self._supervisor, self._user_check = supervisor, user_check
        self._task = stored_task(folder, row)
        self._compiler = compiler_for(self._task.benchmark)
        self._baseline = supervisor.build(self._task, self._compiler.baseline)
        if not self._baseline.is_ok:
            error = self._baseline.evaluation.error
            raise CgrayError(f"The baseline of {row['benchmark']} no longer builds: {error}")

    def best(self, logged_recipes: Sequence[Recipe]) -> PlainResult:
        """It is the baseline if no flags do better."""
        winner, chosen = stored_recipe(self._folder, self._row), self._baseline
        # Only a cost that the compiler gives can be had again for other recipes.
        if self._task.goal.screened_by and not self._folder.manifest["config"].get("at_most"):
            builds = map(self._build, self._candidates(winner, logged_recipes))
            better = sorted((x for x in builds if _cost(x) < _cost(chosen)), key=_cost)
            shortest = itertools.chain(map(self._shortened, better[:1]), better)
            chosen = next(filter(None, map(self._checked, shortest)), chosen)
        elif self._compiler.flags(winner):
            chosen = self._checked(self._build(winner)) or chosen
        flags = self._compiler.flags(chosen.evaluation.recipe)
        assert flags
        return PlainResult(
            flags, chosen, chosen.code == self._folder.artifact(self._row["object_file"])
        )

    def _candidates(self, winner: Recipe, logged_recipes: Sequence[Recipe]) -> Iterator[Recipe]:
        codegen = (x for x in winner.codegen if self._is_plain(codegen=[x]))
        stripped = Recipe(
            self._compiler.baseline.actions, codegen=tuple(codegen), parameters=winner.parameters
        )
        recipes = map(plain, (stripped, *logged_recipes))
        return filter(self._compiler.flags, dict.fromkeys(recipes))

    def _is_plain(self, codegen: Sequence[str]) -> bool:
        recipe = dataclasses.replace(self._compiler.baseline, codegen=tuple(codegen))
        return bool(self._compiler.flags(recipe))

    def _shortened(self, build: Build) -> Build:
        """Without each flag that saves nothing. The first part is the level."""
        for part in range(count_parts(build.evaluation.recipe) - 1, 0, -1):
            trial = self._build(without(build.evaluation.recipe, {part}))
            build = trial if _cost(trial) <= _cost(build) else build
        return build

    def _build(self, recipe: Recipe) -> Build:
        return self._supervisor.build(self._task, recipe, check=False)

    def _checked(self, build: Build) -> Build | None:
        build = self._supervisor.build(self._task, build.evaluation.recipe)
        if build.is_ok:
            build = self._user_check.judge(self._folder.manifest, self._task, build, self._baseline)
        return build if build.is_ok else None


def _cost(build: Build) -> float:
    cost = build.evaluation.cost
    return cost if build.is_ok and cost is not None else float("inf")
