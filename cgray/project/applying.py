"""Finding one source's recipe, and making its object as the search did."""

import contextlib
import dataclasses
import json
import os
import re
import resource
import signal
from collections.abc import Callable, Sequence
from pathlib import Path

from cgray.benchmarks.benchmark import Benchmark
from cgray.benchmarks.program import Program
from cgray.benchmarks.source import Source
from cgray.errors import CgrayError
from cgray.evaluation import replay
from cgray.evaluation.recipe import Recipe
from cgray.files import cached, digest
from cgray.llvm import choice
from cgray.llvm.engine import engine
from cgray.project import compiler, recipes, translation, usual
from cgray.project.command import Command, Input
from cgray.project.recipes import Recipes, Unit
from cgray.toolchain import clang, triples, zig
from cgray.toolchain.objects import sizes

_DEBUG = re.compile(r"-g(gdb|lldb)?\d?|-gdwarf(-\d)?|-gline-tables-only|-f(debug|file)-.*=.*")


class NotApplied(Exception):
    """Its message completes "is compiled normally, as ..."."""


def using_engine(name: str) -> contextlib.AbstractContextManager[None]:
    try:
        return choice.using(choice.pin(name))
    except CgrayError as error:
        raise NotApplied(f"it needs engine={name}. {error}".rstrip(".")) from None


class Application:
    def __init__(
        self,
        command: Command,
        source: Input,
        usual_compiler: usual.Compiler,
        known: Recipes,
        path: Path,
        warn: Callable[[str], None],
    ) -> None:
        self._command, self._source, self._usual = command, source, usual_compiler
        self._known, self._path, self._warn = known, path, warn
        self._programs: dict[tuple[str | None, tuple[str, ...]], Program] = {}

    def identify(self, units: Sequence[Unit], dependency_flags: Sequence[str]) -> Unit | None:
        """Which of these it is. None if it only shares their file name."""
        self._dependency_flags = tuple(dependency_flags)
        reasons = []
        for unit in units:
            try:
                if not (reason := self._difference(unit)):
                    return unit
            except translation.Untunable as error:
                reason = str(error)
            except CgrayError:  # The usual compiler will explain.
                reason = "its source has changed"
            if str(Path(self._source.path).resolve()).endswith(f"/{unit.source}"):
                reasons.append(reason)
        if reasons:
            raise NotApplied(max(reasons))  # A change of source says more than one of flags.
        return None

    def make(self, unit: Unit, target: str) -> None:
        try:
            if unit.recipe:
                Path(target).write_bytes(self._apply(unit))
                return
            command, own = self._command, self._own(unit)
            flags = command.words("system", "search", "code", "debug", "report")
            source = ["-c", "-x", unit.language, self._source.path, "-o", target]
            args = [*flags, *(unit.compiler_flags or ()), "-w", *source]
            compiler.run(own or "cc", args, command.directory, "compile it")
        except (CgrayError, KeyError, TypeError) as error:
            raise NotApplied(f"that failed: {error}".rstrip(".")) from None

    def _own(self, unit: Unit) -> str | None:
        if not self._usual.is_named:
            return unit.compiler and usual.installed(unit.compiler)
        own = usual.installed(self._usual.name)
        if not unit.compiler and unit.language == "c":
            # C from the bundled headers links with any compiler's C for this machine.
            theirs = compiler.defaults(own, "c", (), self._command.directory).triple
            if triples.Triple.parse(theirs).is_host and triples.chosen(unit.copt).is_host:
                return None
        return own

    def _difference(self, unit: Unit) -> str:
        command = self._command
        if self._known.clang != clang.version():
            return f"it was tuned with clang {self._known.clang}, and this is {clang.version()}"
        if command.language(self._source, self._usual.name) != unit.language:
            return f"it was tuned as {unit.language.upper()}"
        if unit.level not in ("", command.level):
            return f"its flags have changed: {unit.level} is now {command.level or 'missing'}"
        read = self._program(unit).units[0]
        if (flags := recipes.shaping(read.flags)) != unit.flags:
            changes = [f"{x} is new" for x in flags if x not in unit.flags]
            changes += [f"{x} is gone" for x in unit.flags if x not in flags]
            return f"its flags have changed: {', '.join(changes[:4]) or 'one is repeated'}"
        if (
            recipes.fingerprint(read.data, [*command.words("search"), *unit.copt])
            != unit.fingerprint
        ):
            return "its source, headers or -D flags have changed"
        return ""

    def _program(self, unit: Unit) -> Program:
        if (key := (self._own(unit), tuple(unit.copt))) not in self._programs:
            path = self._source.path
            language = self._command.language(self._source, self._usual.name)
            assert language
            file = translation.source_file(self._command, path, language, *key)
            flags = (*file.preprocessing, *self._dependency_flags)
            source = Source(path, (dataclasses.replace(file, preprocessing=flags),))
            level: clang.Level = "O3" if self._known.baseline == "O3" else "Oz"
            self._programs[key] = source.read(key[1], level, as_clang=True)
        return self._programs[key]

    def _apply(self, unit: Unit) -> bytes:
        program = self._program(unit)
        read = program.units[0]
        debug = [x for x in self._command.words("debug", "search") if _DEBUG.fullmatch(x)]
        wants_debug = [x for x in debug if x.startswith("-g")][-1:] not in ([], ["-g0"])
        if not wants_debug and (code := _stored(unit, read.data, self._path)):
            return code
        recipe, settings = Recipe.from_json(json.dumps(unit.recipe)), _settings(program)
        engine()  # Once, for all the forks.

        def build(*added: str) -> bytes:
            assert read.language
            unoptimised = (read.name, read.data, read.language, read.flags, program.level)
            bitcode = clang.to_bitcode(*unoptimised, debug=added)
            return _in_fork(Benchmark.from_json(settings, bitcode), recipe)

        if not wants_debug:
            return build()
        # Passes should ignore debug information, but in unusual orders some do not.
        plain = b""
        for lesser in ([], ["-gline-tables-only"]):
            try:
                code = build(*debug, *lesser)
            except CgrayError:
                continue
            if (size := sizes(code).total) != unit.size:  # In another folder, __FILE__ may differ.
                plain = plain or build()
            if size == (sizes(plain).total if plain else unit.size):
                if lesser:
                    self._warn(f"{read.name} has only line tables, as -g would change its code.")
                return code
        plain = plain or build()
        self._warn(f"{read.name} has no debug information, as -g would change its code.")
        return plain


def _stored(unit: Unit, preprocessed: bytes, recipes_file: Path) -> bytes | None:
    """The search's own object, if it is beside the recipes and was made from just this text."""
    if unit.stored and unit.stored["text"] == digest(preprocessed):
        with contextlib.suppress(OSError):
            code = (recipes_file.parent / unit.stored["file"]).read_bytes()
            return code if digest(code) == unit.stored["object"] else None
    return None


def _settings(program: Program) -> str:
    """A benchmark's fields besides its code. Cached, as they take three runs of clang to learn."""
    empty = dataclasses.replace(program.units[0], name="", data=b"")
    blank = dataclasses.replace(program, name="", units=(empty,))
    key = digest(empty.flags, blank, clang.version(), Path(__file__).stat().st_mtime_ns)
    return cached("settings", key, lambda: blank.compile().to_json().encode()).read_text()


def _in_fork(benchmark: Benchmark, recipe: Recipe) -> bytes:
    """LLVM may abort, which must not stop a build. A fork is far quicker than a new Python."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        status = 1
        try:
            signal.alarm(int(zig.TIMEOUT_SECONDS))
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            with os.fdopen(writing, "wb") as pipe:
                try:
                    bitcode = replay.optimise(benchmark, recipe).bitcode()
                    pipe.write(replay.to_object(benchmark, recipe, bitcode))
                    status = 0
                except CgrayError as error:
                    pipe.write(str(error).encode())
        finally:
            os._exit(status)
    os.close(writing)
    with os.fdopen(reading, "rb") as answer:
        data = answer.read()
    if os.waitpid(child, 0)[1]:
        raise CgrayError(data.decode(errors="replace") or "LLVM stopped")
    return data
