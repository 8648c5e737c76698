"""Building an image's winner as the project would ship it, checking that, and recording it."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from cgray.base.errors import CgrayError
from cgray.base.files import remove, write_whole
from cgray.base.shell import ShellCommand
from cgray.cc import recipes, stack
from cgray.cc.image.assembly import Assembly
from cgray.cc.recipes import ImageRecipe, Recipes
from cgray.checks.command import PLACEHOLDER, executed
from cgray.checks.contract.outline import source_name
from cgray.compilers.image.compiler import ImageCompiler
from cgray.compilers.image.linking import DEBUG
from cgray.compilers.parameters import PROFILE
from cgray.compilers.recipe import Recipe
from cgray.evaluation.builds import Build, Survey
from cgray.evaluation.supervisor import Supervisor
from cgray.evaluation.task import Task
from cgray.evaluation.tester import Tester
from cgray.programs.image import ImageBenchmark
from cgray.programs.link import shown
from cgray.toolchain import clang, elf
from cgray.toolchain.link_map import Linked
from search.driver.settings import Settings
from search.loop.races import NO_GAIN
from search.loop.scorer import with_cost
from search.results import image_changes
from search.results.image_report import WORDING
from search.results.winners import Row
from search.store import schema
from search.store.artifacts import Artifacts, SearchResult
from search.store.log import LogEntry, SearchKey, entries
from search.store.shards import Shards
from search.store.writer import RunWriter
from search.tune.image import summary

_MOST_TRIES = 5
_EARLIER = "The recipe that from= names"
_STOPPED = f"{NO_GAIN}: the search was stopped before it could confirm one"
_READ = ("recipe", "object_file", "evaluations", "seconds", "baseline_cost", "best_cost")
_BUDGET = ("budget_evaluations", "budget_seconds")
_EVIDENCE = ("timing_note", "ratio_low", "ratio_high")


class ImageShipment:
    def __init__(
        self, benchmark: ImageBenchmark, settings: Settings, assembly: Assembly, ending: str
    ) -> None:
        self._benchmark, self._settings, self._assembly = benchmark, settings, assembly
        self._ending, self._compiler = ending, ImageCompiler(benchmark)
        name, label, _ = settings.algorithms[0]
        self._key = SearchKey(benchmark.name, name, label, settings.seeds[0])

    def ship(self, writer: RunWriter) -> None:
        if not (log := list(entries(Shards(writer.folder, []).log(self._key)))):
            return
        # A stopped search has no result, or an older one. Its row gets no budget, so it resumes.
        rows = writer.results.read(*_READ, *_BUDGET, *_EVIDENCE)
        done = next((x for x in rows if x["evaluations"] >= len(log)), {})
        with Supervisor() as supervisor, contextlib.closing(Tester()) as tester:
            judge = _Judge(self._benchmark, self._settings, supervisor, tester)
            choose = self._confirmed if self._settings.goal.objective.noisy else self._cheapest
            result = choose(judge, log, done)
        baseline = self._counted(dataclasses.replace(judge.baseline, evaluation=result.baseline))
        best = result.winner and self._counted(result.winner)
        result = result._replace(winner=best, baseline=baseline.evaluation, evaluations=len(log))
        result = result._replace(seconds=done.get("seconds", log[-1].elapsed))
        artifacts = Artifacts(writer.folder, judge.task, Survey(baseline, baseline))
        row = artifacts.row(self._key, result, True)
        if self._benchmark.image.is_timed:
            (writer.folder / row["object_file"]).chmod(0o755)
        writer.results.add(row | {name: done.get(name) for name in _BUDGET})
        writer.close()
        if done.get("object_file") not in (None, row["object_file"], row["baseline_object_file"]):
            remove(writer.folder / done["object_file"])  # No one should flash it.
        self._write_recipe(writer.folder, best or baseline)
        described = self._described(baseline, best or baseline, log) | {"file": row["object_file"]}
        write_whole(writer.folder / schema.IMAGE, json.dumps(described, indent=1).encode())

    def _cheapest(self, judge: "_Judge", log: Sequence[LogEntry], done: Row) -> SearchResult:
        leaders = [x.evaluation for x in log if x.checked and x.evaluation.beats(log[0].evaluation)]
        tried = [Recipe.from_json(done["recipe"])] if done and leaders else []
        tried += [x.recipe for x in sorted(leaders, key=lambda x: x.cost or 0)]
        builds = (judge.build(self._with_debug(x)) for x in tried[:_MOST_TRIES])
        baseline = judge.baseline.evaluation
        return SearchResult(
            next((x for x in builds if x.evaluation.beats(baseline)), None), baseline
        )

    def _confirmed(self, judge: "_Judge", log: Sequence[LogEntry], done: Row) -> SearchResult:
        """For a noisy cost. Only the search's own winner has been shown to be faster."""
        name, cost = self._settings.goal.name, done.get("baseline_cost", log[0].evaluation.cost)
        baseline = with_cost(judge.baseline.evaluation, name, cost)
        if not done.get("ratio_low"):
            return SearchResult(None, baseline, done.get("timing_note", _STOPPED))
        build = judge.build(self._with_debug(Recipe.from_json(done["recipe"])))
        if not build.is_ok:
            problem = f"the winner failed as it was built to ship: {build.evaluation.error}"
            return SearchResult(None, baseline, f"{NO_GAIN}: {problem}")
        told = with_cost(build.evaluation, name, done["best_cost"])
        winner = dataclasses.replace(build, evaluation=told)
        return SearchResult(winner, baseline, *(done[x] for x in _EVIDENCE))

    def _with_debug(self, recipe: Recipe) -> Recipe:
        """The search leaves out debug information, which would only slow it."""
        is_wanted = any(unit.gcc and unit.gcc.debug for unit in self._benchmark.image.units)
        values = {**recipe.parameters, **({DEBUG: True} if is_wanted else {})}
        return dataclasses.replace(recipe, parameters=values, itemised=False)

    def _counted(self, build: Build) -> Build:
        """With the instructions that the check runs, if it starts an emulator."""
        check, metrics = self._settings.check, build.evaluation.metrics or {}
        if "executed" in metrics or not (isinstance(check, str) and PLACEHOLDER in check):
            return build
        command = ShellCommand("check", check, float(self._settings.check_seconds))
        if (count := executed(command, build.artifact(self._benchmark))) is None:
            return build
        told = dataclasses.replace(build.evaluation, metrics={**metrics, "executed": count})
        return dataclasses.replace(build, evaluation=told)

    def _write_recipe(self, folder: Path, best: Build) -> None:
        settings, assembly = self._settings, self._assembly
        image = ImageRecipe(
            self._ending,
            json.loads(best.evaluation.recipe.to_json()),
            Linked(best.code).content,
            sorted({Path(unit.place).name for unit in assembly.sources}),
            *(settings.exclude, settings.at_most, assembly.unreadable, assembly.vetted),
        )
        engine, level = self._benchmark.engine, self._benchmark.level
        known = Recipes(engine, clang.version(), level, [], image=image)
        known._replace(harmless=settings.harmless).write(folder / recipes.FILE_NAME)

    def _described(self, baseline: Build, best: Build, log: Sequence[LogEntry]) -> dict[str, Any]:
        image, assembly = self._benchmark.image, self._assembly
        told = {entry.evaluation.recipe: entry.evaluation for entry in reversed(log)}
        named = dict(zip([_EARLIER], map(Recipe.from_json, image.starts), strict=False))
        named |= self._compiler.stock
        cost = WORDING[self._settings.goal.name].key
        names = {unit.place: unit.name for unit in image.units}
        free = {unit.place for unit in image.units if unit.gcc}
        return {
            "image": self._benchmark.name,
            "before": baseline.evaluation.metrics,
            "after": best.evaluation.metrics,
            "stock": [
                {"name": name, "bytes": (told[x].metrics or {}).get("size"), "error": told[x].error}
                | {cost: told[x].cost}
                for name, x in named.items()
                if x in told
            ],
            "units": summary.unit_rows(image),
            "is_guided": any(PROFILE in recipe.parameters for recipe in told),
            "prebuilt": sorted(map(shown, assembly.linked - names.keys())),
            "level_macros": {
                names[x.place]: x.level_macros for x in assembly.sources if x.place in free
            },
            "side_files": sorted(set(self._side_files())),
            "not_collected": self._compiler.linker.against_collecting,
            "dropped": [] if image.link.collects else _dropped_variables(baseline.code, best.code),
            "symbols": image_changes.symbols(assembly.reference, names, baseline.code, best.code),
        }

    def _side_files(self) -> Iterator[str]:
        """The flags whose files describe the project's own objects."""
        for command in (unit.command for unit in self._assembly.sources):
            yield from (x.partition("=")[0] for x in command.options("listing"))
            yield from (x for x in command.words("report") if x == stack.FLAG)


def _dropped_variables(before: bytes, after: bytes) -> list[str]:
    """A debugger or a script may look for a global variable that no code reads.

    One with a version, after `@`, is a shared library's.
    """
    kept = {source_name(symbol.name) for symbol in Linked(after).symbols}
    known = (x for x in Linked(before).symbols if x.kind == elf.OBJECT and x.binding == elf.GLOBAL)
    return sorted({x.name for x in known if not (x.name.startswith("_") or "@" in x.name)} - kept)


class _Judge:
    """Holds a build to all that a search holds its leaders to."""

    def __init__(
        self, benchmark: ImageBenchmark, settings: Settings, supervisor: Supervisor, tester: Tester
    ) -> None:
        self._supervisor, self._tester, goal = supervisor, tester, settings.goal
        task = Task(benchmark, goal, settings.limits)
        if not (built := supervisor.build(task, Recipe((benchmark.baseline,)))).is_ok:
            raise CgrayError(f"The baseline of {benchmark} failed: {built.evaluation.error}")
        task = dataclasses.replace(task, baseline=built.artifact(benchmark))
        if goal.check:
            task = dataclasses.replace(task, goal=tester.start_check(task)[0])
        self.task = tester.start_objective(task, None)[0] if goal.is_measured else task
        self.baseline = self._judged(built)

    def build(self, recipe: Recipe) -> Build:
        build = self._judged(self._supervisor.build(self.task, recipe))
        metrics = build.evaluation.metrics or {}, self.baseline.evaluation.metrics or {}
        excess = build.is_ok and self.task.goal.excess(*metrics)
        return build.failed("invalid", excess) if excess else build

    def _judged(self, build: Build) -> Build:
        if build.is_ok and self.task.goal.check:
            build = self._tester.check(self.task, build)
        if build.is_ok and self.task.goal.is_measured:
            build = self._tester.measure(self.task, build)
        return build
