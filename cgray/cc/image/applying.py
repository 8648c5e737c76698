"""Replacing the image that a link has just made with the one that its recipe gives."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from cgray.base import threads
from cgray.base.errors import CgrayError
from cgray.base.files import write_whole
from cgray.base.isolation import ChildDied, isolated
from cgray.cc.application import using_engine
from cgray.cc.builder import NotApplied
from cgray.cc.image.assembly import Assembly, Terms
from cgray.cc.image.capture import capture, output_of
from cgray.cc.recipes import ImageRecipe, Recipes
from cgray.checks.contract.images import ImageCheck
from cgray.compilers.artifact import Artifact
from cgray.compilers.image.compiler import ImageCompiler, uses_clang
from cgray.compilers.recipe import Recipe
from cgray.programs.image import ImageBenchmark
from cgray.programs.link import ADDED, shown
from cgray.toolchain import footprint
from cgray.toolchain.command_line import Command
from cgray.toolchain.link_map import CROSS_REFERENCES, Linked
from cgray.toolchain.objects import sizes

_BUILD_SECONDS = 3600.0


def apply(program: str, command: Command, started: float, known: Recipes) -> Iterator[str]:
    """Gives notes for the user. Raises `NotApplied`, and then leaves the plain image."""
    stored, output = known.image, output_of(command)
    assert stored
    try:
        recipe = Recipe.from_json(json.dumps(stored.recipe))
        captured = capture(program, command, started)
        terms = Terms(
            ("gcc", "clang") if uses_clang(recipe) else ("gcc",),
            *(stored.exclude, known.harmless, stored.unreadable, stored.vetted, known.level),
        )
        with using_engine(known.engine):
            assembly = Assembly(captured, terms)
            for place in sorted(assembly.linked - captured.records.keys()):
                if (name := Path(place).name) in stored.objects:
                    raise NotApplied(f"{name} was compiled without CGRAY_RUN. Build from clean")
            benchmark = ImageBenchmark.of(output.name, assembly.image(), known.engine)
            # LLVM may abort, which must not end the build.
            linked = isolated(_build, benchmark, recipe, timeout=_BUILD_SECONDS)
    except (CgrayError, ChildDied) as error:
        raise NotApplied(f"its recipe failed: {error}".rstrip(".")) from None
    plain, is_new = output.read_bytes(), linked.content != stored.checked
    if is_new:
        if known.level == "Oz" and (loss := sizes(linked.image).total - sizes(plain).total) > 0:
            raise NotApplied(f"its recipe now makes it {loss:,} bytes larger")
        _require_limits(stored, plain, linked.image, captured.link.gcc.tool("objdump"))
    mode = output.stat().st_mode
    write_whole(output, linked.image, durable=False)
    output.chmod(mode)
    if captured.map_file and (path := command.directory / captured.map_file).is_file():
        is_listed = any("--cref" in word for word in captured.link.words)
        text = linked.map if is_listed else linked.map.partition(CROSS_REFERENCES)[0]
        text = shown(text).replace(f"{ADDED}/{output.name}", output.name)
        write_whole(path, os.fsencode(text), durable=False)
    if linked.printed.strip():
        yield f"for the tuned {output.name}, the linker says:\n{shown(linked.printed).rstrip()}"
    if is_new:
        yield f"{output.name} has its recipe, but its code is newer than its last check. Test it."
        for pattern in assembly.unmatched:
            yield f"exclude={pattern} no longer matches any file or function."


def _build(benchmark: ImageBenchmark, recipe: Recipe) -> Linked:
    """For a child process."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # LLVM's remarks are not the build's.
    compiler, check = ImageCompiler(benchmark, threads.CORES), ImageCheck()
    linked, parts, bitcode = compiler.route(recipe).make(recipe)
    check.use(compiler)
    verdict = check.check(Artifact(benchmark, recipe, bitcode, linked.image, {}, parts))
    if verdict.failed:
        raise CgrayError(verdict.note)
    return linked


def _require_limits(stored: ImageRecipe, plain: bytes, tuned: bytes, objdump: str) -> None:
    """Those that need no run of the image."""
    if stored.at_most:
        then, now = (footprint.metrics(image, objdump) for image in (plain, tuned))
        for name, multiple in stored.at_most.items():
            if name in then and now.get(name, 0) > multiple * then[name]:
                raise NotApplied(f"its recipe would now break at_most.{name}={multiple:g}")
