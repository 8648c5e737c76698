"""A run on an image: learning it from its build, one search, and shipping the winner."""

import dataclasses
import json
import sys
from collections.abc import Iterator

from cgray.base import choice
from cgray.base.errors import CompileError, UsageError
from cgray.base.places import place
from cgray.cc import recipes
from cgray.cc.image.assembly import Assembly, Terms
from cgray.cc.image.capture import Captured
from cgray.checks.command import PLACEHOLDER
from cgray.compilers.compiler import Compiler
from cgray.compilers.image.linking import DEBUG
from cgray.compilers.parameters import PROFILE
from cgray.compilers.recipe import Recipe
from cgray.compilers.registry import compiler_for
from cgray.evaluation.objective import Executed
from cgray.evaluation.runtime import Runtime
from cgray.programs.image import ImageBenchmark
from cgray.programs.link import Link
from cgray.programs.program import Program
from cgray.toolchain import elf
from cgray.toolchain.execution import Execution
from cgray.toolchain.gcc import Gcc
from cgray.toolchain.triples import Triple
from search.driver.programs import Listed
from search.driver.settings import Settings
from search.driver.sources import ProgramSource
from search.store.keys import KEYS
from search.store.writer import RunWriter
from search.tune.image.shipping import ImageShipment
from search.tune.image.watching import watch

_COMPILERS = {"any": ("gcc", "clang"), "own": ("gcc",), "clang": ("clang",)}
_FOR_FILES = ("copt", "target", "cpu", "sysroot", "baseline")
_FOR_TIMING = tuple(name for name in KEYS if name.startswith("program."))


class ImageSource(ProgramSource):
    ships_when_stopped = True

    def __init__(self, settings: Settings, *, quiet: bool) -> None:
        _require_keys(settings)
        super().__init__(settings)
        starts, self._quiet = _starts(settings.start_from), quiet
        self._say("Building the project twice, to learn how it makes the image.")
        captured, ending = watch(settings.build, settings.image)
        _require_repeatable(captured, settings.image)
        if is_timed := settings.goal.checks_itself:
            _require_native(captured.link, settings.image)
        self._say("Reading its units, to learn what each compiler may do with them.")
        terms = Terms(_COMPILERS[settings.compiler], settings.exclude, settings.harmless)
        assembly = Assembly(captured, terms._replace(level=settings.goal.level))
        image = dataclasses.replace(assembly.image(), starts=starts, is_timed=is_timed)
        for pattern in assembly.unmatched:
            example = "".join(f" One file is {unit.name}." for unit in image.units[:1])
            raise UsageError(
                f"exclude={pattern} matches no file, function or variable of the image.{example}"
            )
        run = settings.compiling.execution(Execution())
        self._benchmark = ImageBenchmark.of(settings.image, image, choice.chosen(), run)
        self._shipment = ImageShipment(self._benchmark, settings, assembly, ending)

    @property
    def compilers(self) -> dict[str, Gcc]:
        gcc = self._benchmark.image.link.gcc
        return {gcc.name: gcc}

    def only_program(self) -> Program:
        return self._benchmark.program()

    def programs(self) -> Iterator[Listed]:
        yield Listed(self._benchmark.name, self._benchmark.program)

    def finish(self, writer: RunWriter) -> None:
        self._say("Building the best image to ship, and checking it.")
        self._shipment.ship(writer)

    def _count(self) -> int:
        return 1

    def _sample_compilers(self) -> Iterator[Compiler]:
        yield compiler_for(self._benchmark)

    def _say(self, line: str) -> None:
        if not self._quiet:
            print(line, file=sys.stderr, flush=True)


def _require_keys(settings: Settings) -> None:
    if not (settings.build and settings.image):
        raise UsageError(
            "An image needs both build= and image=, as in: cgray tune build='make -B "
            'CC="cgray-cc gcc"\' image=app.elf'
        )
    if settings.compiler not in _COMPILERS:
        raise UsageError(
            "An image's build names its own compiler. Give compiler=any, own or clang."
        )
    if settings.goal.name != "size" and not isinstance(settings.goal.objective, Executed | Runtime):
        raise UsageError(
            "An image is tuned for size, for runtime, or with objective=executed for the "
            "instructions that its check runs under QEMU. Bound other metrics with at_most.METRIC=."
        )
    if "instructions" in settings.at_most:
        raise UsageError(
            "An image has no count of IR instructions. Give at_most.executed= instead."
        )
    if [x.name for x in settings.algorithms] != ["auto"] or len(settings.seeds) > 1:
        raise UsageError("An image has one search, by algorithms=auto and with one seed.")
    if settings.project_check:
        raise UsageError(f'check needs {PLACEHOLDER} where the image goes, as in "qemu-arm {{}}".')
    for key in (KEYS[name] for name in _FOR_FILES):
        if getattr(settings, key.field):
            raise UsageError(f"{key.name} does not apply to an image, whose build= says it all.")
    for key in (KEYS[name] for name in _FOR_TIMING if not settings.goal.checks_itself):
        if getattr(settings, key.field):
            raise UsageError(f"{key.name} applies to an image only with objective=runtime.")


def _require_native(link: Link, image: str) -> None:
    is_wide = all(elf.Elf(code).is_wide for code in link.objects.values())
    if not (is_wide and Triple.parse(link.gcc.triple).is_host):
        raise UsageError(
            f"objective=runtime can't time {image}, which is not a 64-bit program for this "
            "machine. objective=executed minimises the instructions that it runs under QEMU."
        )


def _require_repeatable(captured: Captured, image: str) -> None:
    try:
        problem = "it gives other bytes" * (captured.link.run().content != captured.built)
    except CompileError as error:
        problem = f"it fails: {error.reason}"
    if problem:
        raise UsageError(
            f"The link of {image} can't be repeated in another folder, as {problem}. It may depend "
            "on a variable, the time or an absolute path in a script."
        )


def _starts(earlier: str) -> tuple[str, ...]:
    if not earlier:
        return ()
    if not (path := place(earlier)).exists():
        raise UsageError(f"from={path} does not exist. Give a run folder, or its export.")
    if not (image := recipes.read(recipes.locate(path)).image):
        raise UsageError(f"from={path} has recipes for units, and none for an image.")
    recipe = Recipe.from_json(json.dumps(image.recipe))
    values = {name: value for name, value in recipe.parameters.items() if name != DEBUG}
    # Its profile may no longer fit the code, so it asks for a new one.
    values |= {PROFILE: True} if recipe.profile else {}
    return (dataclasses.replace(recipe, parameters=values, profile="").to_json(),)
