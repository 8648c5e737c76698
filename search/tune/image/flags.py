"""An image's best result as one line of flags for its own GCC.

A search gives each unit flags of its own, and moves LTO's objects out of their libraries. A line
does neither, so each is built again here as the project would build it.
"""

import contextlib
import dataclasses
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from cgray.base.errors import CgrayError, UsageError
from cgray.checks.contract.images import ImageCheck
from cgray.compilers.image.linking import Layout, Linker
from cgray.compilers.image.route import AsBuilt, Made, Route
from cgray.compilers.image.with_gcc import ACTION, unit_compiler
from cgray.compilers.parameters import Value
from cgray.compilers.recipe import Recipe
from cgray.evaluation.builds import Build
from cgray.evaluation.goal import Goal
from cgray.evaluation.outcomes import Evaluation
from cgray.programs.image import AS_BUILT, ImageBenchmark, ImageUnit
from cgray.programs.link import file_of
from cgray.toolchain.link_map import Linked
from search.results.notes import counted
from search.results.user_check import UserCheck
from search.results.winners import stored_recipe, stored_task
from search.store import schema
from search.store.folder import RunFolder, reading, shard_schema

_MOST_CANDIDATES = 4
# Flags go into a shell's command line unquoted, and a run folder may come from anyone.
_FLAG = re.compile(r"-[\w=.,+-]+")
_NO_LTO, _UNFUSED, _WRAPS = "-fno-lto", "-ffp-contract=off", "-fwrapv"
_OF_LOW_LEVELS = (
    "-fno-strict-aliasing",
    "-fno-delete-null-pointer-checks",
    "-fno-tree-loop-distribute-patterns",
    "-fno-isolate-erroneous-paths-dereference",
    "-fno-finite-loops",
    _WRAPS,
)

Macros = Mapping[str, Sequence[str]]
"""By a unit's name, the flags that keep the macros of its own level, where its code reads them."""


class ImageFlags(NamedTuple):
    flags: tuple[str, ...]
    """Empty if the project's own are best."""
    notes: list[str]


def export(folder: RunFolder, check: str | bool) -> ImageFlags:
    """`check` is as for `validate`."""
    if not (results := folder.results.to_pylist()):
        raise UsageError(f"{folder.name} has not finished, and needs resume=true.")
    row, config = results[0], folder.manifest["config"]
    task = stored_task(folder, row)
    if not isinstance(benchmark := task.benchmark, ImageBenchmark):
        raise UsageError(f"{folder.name} is damaged: it names an image, and holds none.")
    if benchmark.level != "Oz":
        raise UsageError(
            f"{folder.name} is tuned for speed, and a line of flags is only for size. Export it "
            "with -o FILE, and build through cgray-cc."
        )
    if "gcc" not in benchmark.image.compilers:
        raise UsageError(
            f"{folder.name} searched only clang, and flags are for the project's own GCC. "
            "Tune it with compiler=own or compiler=any."
        )
    linker = Linker(benchmark.image)
    route = _PlainRoute(benchmark, linker, _macros(folder))
    winner = dataclasses.replace(stored_recipe(folder, row), functions=())
    recipes = [winner, *_logged(folder, row["baseline_bytes"])]
    lines = {route.line(x): x for x in recipes if _is_for_gcc(x)}
    own = AsBuilt(benchmark, linker).build(Recipe((AS_BUILT,)))
    baseline = Build(Evaluation(own.recipe, "ok", metrics=own.metrics), code=own.code)
    limits = config.get("at_most") or {}
    goal = Goal.of(at_most={name: x for name, x in limits.items() if name in own.metrics})
    (contract := ImageCheck()).start(own)
    builds, failures = [], []
    for recipe in list(lines.values())[:_MOST_CANDIDATES]:
        try:
            built = route.build(recipe)
        except CgrayError as error:
            failures.append(str(error))
            continue
        build = Build(Evaluation(recipe, "ok", metrics=built.metrics), code=built.code)
        build = build.judged(contract.check(built))
        if problem := build.evaluation.error or goal.excess(built.metrics, own.metrics):
            failures.append(problem)
        elif build.size < baseline.size:
            builds.append(build)
    with contextlib.closing(UserCheck(check)) as user_check:
        for build in sorted(builds, key=lambda x: (x.size, len(x.evaluation.recipe.parameters))):
            judged = user_check.judge(folder.manifest, task, build, baseline)
            if judged.is_ok:
                break
            failures.append(judged.evaluation.error)
        else:
            why = [f"One line was dropped: {' '.join(x.split())}" for x in failures[:1]]
            return ImageFlags((), ["No flags beat the project's own.", *why])
    flags = route.line(judged.evaluation.recipe)
    if odd := [x for x in flags if not _FLAG.fullmatch(x)]:
        raise UsageError(f"{folder.name} needs {odd[0]!r}, which a line of flags can't hold.")
    notes = list(route.conditions(judged.evaluation.recipe))
    if unmeasured := sorted(limits.keys() - own.metrics.keys()):
        notes.append(f"These flags were not held to at_most.{', at_most.'.join(unmeasured)}.")
    shipped = Linked(folder.artifact(row["object_file"])).content
    is_checked = row["validation"] == "passed" and Linked(judged.code).content == shipped
    if judged.validation != "passed" and not is_checked:
        advice = "Add --stored-check" if config.get("check") and not check else "Run your tests"
        notes.append(f"No check has run the image from these flags. {advice} to be sure.")
    notes.append(route.figure(judged, row["baseline_bytes"], row["best_bytes"]))
    return ImageFlags(flags, notes)


def _is_for_gcc(recipe: Recipe) -> bool:
    return recipe.actions == (ACTION,) and not (recipe.functions or recipe.inlining)


def _logged(folder: RunFolder, baseline: int) -> list[Recipe]:
    """GCC's recipes that beat the project's build, the cheapest first."""
    found = set()
    for shard in folder.shards:
        table = folder.shard(shard, shard_schema(["status", "cost", "actions", "recipe"]))
        for row in table.to_pylist():
            is_plain = row["actions"] == [ACTION] and '"functions":' not in (row["recipe"] or "")
            if row["status"] == "ok" and is_plain and row["cost"] < baseline:
                found.add((row["cost"], len(text := row["recipe"] or ""), text))
    cheapest = {cost: text for cost, _, text in sorted(found, reverse=True)}
    with reading(folder.path / "evaluations"):
        texts = [cheapest[cost] for cost in sorted(cheapest)[:_MOST_CANDIDATES]]
        return [Recipe.from_json(x) if x else Recipe((ACTION,)) for x in texts]


def _macros(folder: RunFolder) -> Macros | None:
    """None if the run does not say."""
    if not (path := folder.path / schema.IMAGE).exists():
        return None
    with reading(path):
        if (found := dict(json.loads(path.read_bytes())).get("level_macros")) is None:
            return None
        return {name: tuple(map(str, flags)) for name, flags in dict(found).items()}


class _PlainRoute(Route):
    """Builds each unit with its own flags and then the line, and links it where it was."""

    def __init__(self, benchmark: ImageBenchmark, linker: Linker, macros: Macros | None) -> None:
        super().__init__(benchmark, linker, os.cpu_count() or 1)
        units = [x for x in self._image.units if x.gcc]
        self._joined = [x for x in units if x.role == "joined"]
        self._is_unfused = bool(self._joined) and all(_UNFUSED in _own(x) for x in self._joined)
        # A unit that is apart may fuse its products and sums, and must go on rounding as it does.
        self._units = [x for x in units if not self._is_unfused or _UNFUSED in _own(x)]
        self._compilers = {x.place: unit_compiler(benchmark, x) for x in self._units}
        self._unread = [x.name for x in self._units if macros is None and not x.is_small]
        self._macros = {x.place: tuple((macros or {}).get(x.name, ())) for x in self._units}

    def line(self, recipe: Recipe) -> tuple[str, ...]:
        layout, values = self.defaults.changed(recipe.parameters)
        shared = {name: x for name, x in values.items() if self._suits_all(name, x)}
        chosen = [
            each.unit_flags(Recipe(each.baseline.actions, parameters=shared))
            for each in self._compilers.values()
        ]
        uses_lto = layout.lto and bool(self._joined)
        flags = [
            *(flag for each in chosen for flag in each),
            *(x for unit in self._units for x in _guards(unit) if self._may_share(x)),
            *(x for x in self._link_lacks if uses_lto and self._all_have(x)),
            *(["-flto", "-flto-partition=one"] * uses_lto),
            *[_NO_LTO] * (not uses_lto and bool(self._image.without_lto)),
            *layout.section_flags,
            *["-Wl,--gc-sections"] * (layout.gc_sections and not self._linker.against_collecting),
            *["-Wl,--sort-section=alignment"] * layout.sort_section,
            *self._linker.roots,
            *(f"-Wl,-u,{name}" for name in self._image.promises.callbacks if uses_lto),
        ]
        return (*dict.fromkeys(flags), *self._shared_macros)

    def make(self, recipe: Recipe) -> Made:
        line = self.line(recipe)
        for_units = [x for x in line if not x.startswith(("-Wl,", "-D", "-U"))]

        def compiled(unit: ImageUnit) -> bytes:
            compiler = self._compilers[unit.place]
            added = [*for_units, *self._further(unit, line)]
            return compiler.outputs(compiler.baseline, added, Path("/"))[".o"]

        codes = dict(zip(self._compilers, self._each(compiled, self._units), strict=True))
        # The line has the linker's options, which must not come twice.
        layout = Layout(gc_sections=False)
        linked = self._linker.link(layout, codes, (), [*line, *self._further_for_link(line)])
        return Made(linked, {x.place: codes[x.place] for x in self._units if x.role == "apart"})

    def conditions(self, recipe: Recipe) -> Iterator[str]:
        """What the user must do besides adding the line."""
        line, image = self.line(recipe), self._image
        yield "Add these flags after the project's own, both to compile and to link."
        fixed = [x for x in image.units if x.role != "unused" and x.place not in self._compilers]
        if plain := [x.name for x in fixed if x.place not in image.without_lto]:
            yield f"These files must keep their own flags, without the line: {_names(plain)}"
        if for_lto := [x.name for x in fixed if x.place in image.without_lto]:
            yield f"These files must get {_NO_LTO} in place of the line: {_names(for_lto)}"
        further = defaultdict(list)
        for unit in self._units:
            macros = () if self._shared_macros else self._macros[unit.place]
            if flags := (*self._further(unit, line), *macros):
                further[" ".join(flags)].append(unit.name)
        for text, names in further.items():
            yield f"These files need {text} after the line: {_names(names)}"
        if flags := self._further_for_link(line):
            yield f"The link also needs {' '.join(flags)}."
        if "-flto" in line and any(file_of(x.place) != x.place for x in self._joined):
            yield "If the link can't find a library's symbols, make the library with gcc-ar."
        if self._unread:
            yield (
                "The line changes macros such as __OPTIMIZE_SIZE__, and the run does not say which "
                f"code reads them. Make sure that these files do not: {_names(self._unread)}"
            )

    def figure(self, build: Build, before: int, shipped: int) -> str:
        others = f"{before:,} as the project builds it and {shipped:,} through cgray-cc"
        if self._unread:
            return f"The size depends on those macros, so it is not given. The image has {others}."
        said = f"With these flags {self.benchmark.name} has {build.size:,} bytes, against {others}."
        if unused := sum(x.role == "unused" for x in self._image.units):
            said += f" That leaves out {counted(unused, 'file')} that the link discards, which"
            said += " may move it by a few bytes."
        return said

    def _further(self, unit: ImageUnit, line: Sequence[str]) -> tuple[str, ...]:
        """What one unit needs that the line can't carry."""
        is_apart = unit.role == "apart" and "-flto" in line
        return (*[_NO_LTO] * is_apart, *(x for x in _guards(unit) if x not in line))

    def _further_for_link(self, line: Sequence[str]) -> tuple[str, ...]:
        return tuple(x for x in self._link_lacks if "-flto" in line and x not in line)

    @property
    def _link_lacks(self) -> list[str]:
        """The units' flags that must hold when LTO makes their code."""
        return [x for x in self._image.lto_flags if x not in self._image.link.words]

    @property
    def _shared_macros(self) -> tuple[str, ...]:
        """They would change the system's headers for a unit that was searched without them."""
        found = set(self._macros.values())
        return found.pop() if len(found) == 1 else ()

    def _all_have(self, flag: str) -> bool:
        return bool(_FLAG.fullmatch(flag)) and all(flag in _own(x) for x in self._units)

    def _may_share(self, guard: str) -> bool:
        """The other guards only make GCC assume less."""
        if guard == _WRAPS:
            return not any("-ftrapv" in _own(x) for x in self._units)
        return guard != _UNFUSED or self._is_unfused

    def _suits_all(self, name: str, value: Value) -> bool:
        try:
            return all(value in x.parameter(name) for x in self._compilers.values())
        except UsageError:
            return False


def _own(unit: ImageUnit) -> tuple[str, ...]:
    return unit.gcc.read.flags if unit.gcc else ()


def _guards(unit: ImageUnit) -> list[str]:
    """Those of a unit's flags that cgray may have added, to keep its meaning."""
    possible = (_UNFUSED, *_OF_LOW_LEVELS * (not unit.is_small))
    return [x for x in possible if x in _own(unit)]


def _names(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(names))
