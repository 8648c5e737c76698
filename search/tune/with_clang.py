"""Clang's search of a project's unit, and the reasons why clang may not take it."""

from pathlib import Path

from cgray.base.errors import BenchmarkInitError, CgrayError, CompileError
from cgray.base.isolation import ChildDied, isolated
from cgray.cc import carrying, database, linking, recipes
from cgray.cc.compilation import Compilation
from cgray.cc.translation import Translation, Untunable, translate
from cgray.cc.vetting import objections, options
from cgray.cc.vetting.subject import Subject
from cgray.checks.contract.imports import Link
from cgray.compilers.llvm import replay
from cgray.programs.benchmark import Benchmark
from cgray.programs.program import Program
from cgray.programs.source import Source
from cgray.toolchain import zig
from cgray.toolchain.command_line import parse
from cgray.toolchain.objects import code_bytes, sizes, with_stack_note_of
from search.driver.settings import Settings
from search.tune import changing
from search.tune.units import UnitSearch

SMALL = "-Os"


class ClangSearch(UnitSearch):
    def measure(self, settings: Settings) -> list[str]:
        own = self.unit.own
        return self._measure_beside(own, settings) if own else self._measure_alone(settings)

    def _read(self, settings: Settings) -> tuple[Program, recipes.Unit | None]:
        compiling, level, origin = settings.compiling, settings.goal.level, self.unit.origin
        if isinstance(origin, database.Entry):
            translation = self._translate(settings)
            program = compiling.read(Source(self.name, (translation.file,)), level)
            identity = translation.identity
            return program, self._record(program, origin.command, identity, compiling.flags)
        program = compiling.read(origin, level)
        if not self.unit.path:
            return program, None
        # With no database, the build must give the flags of `copt` itself.
        identity = recipes.shaping(program.units[0].flags)
        return program, self._record(program, parse(compiling.flags, Path()), identity, [])

    def _translate(self, settings: Settings) -> Translation:
        """The database's command for the unit, as clang must be given it."""
        entry, own = self.unit.origin, self.unit.own
        assert isinstance(entry, database.Entry)
        language = entry.command.language(entry.source, entry.compiler)
        assert language
        command, path = own.command if own else entry.command, entry.source.path
        carried = carrying.for_clang(own, settings.harmless) if own else []
        headers_from, added = own.compiler if own else None, settings.compiling.flags
        with settings.compiling.using_engine():
            return translate(command, path, language, headers_from, added, carried)

    def _measure_alone(self, settings: Settings) -> list[str]:
        """For a unit that has no project compiler."""
        reasons: list[str] = []
        try:
            if isinstance(entry := self.unit.origin, database.Entry):
                given, refused = entry.command.options("code"), self._translate(settings).refused
                reasons += options.to_command(entry.command, settings.harmless)
                of_clang = "clang" in Path(entry.compiler).name
                reasons += options.objection(
                    options.unknown(given, refused, settings.harmless, of_clang)
                )
            self.code_bytes = code_bytes(_baseline(self.read(settings).compile()))
        except Untunable as reason:
            return [*reasons, str(reason)]
        except (CgrayError, ChildDied) as error:
            raise CompileError(str(error)) from None
        return reasons if self.code_bytes else ["it has no code"]

    def _measure_beside(self, own: Compilation, settings: Settings) -> list[str]:
        entry, harmless = self.unit.origin, settings.harmless
        assert isinstance(entry, database.Entry)
        reasons = list(options.to_command(own.command, harmless))
        if changes := list(changing.objections(own, entry.recorded, harmless)):
            return [*reasons, *changes]  # The command as it is written may not even compile.
        try:
            return [*reasons, *self._compare(own, settings, is_refused=bool(reasons))]
        except (BenchmarkInitError, zig.TookTooLong) as error:  # Over a limit: compile no more.
            return [*reasons, str(error).rstrip(".")]
        except (CgrayError, ChildDied) as error:
            failure = str(error) if isinstance(error, Untunable) else objections.failure(error)
        self.unit.reference(harmless)  # It raises if the project's compiler fails on it too.
        given, of_clang = own.command.options("code"), not own.defaults.is_gcc
        unknown = options.unknown(given, (), harmless, of_clang)
        return [*reasons, *options.objection(unknown), failure]

    def _compare(self, own: Compilation, settings: Settings, *, is_refused: bool) -> list[str]:
        """Build the unit with both compilers. Returns the reasons not to give it to clang."""
        program, harmless = self.read(settings), settings.harmless
        benchmark, read = program.compile(), program.units[0]
        reference = self.unit.reference(harmless)
        subject = Subject(own, self._translate(settings), read, settings.goal.level, harmless)
        reasons, code = objections.objections(subject), _baseline(benchmark)
        self.code_bytes = code_bytes(code)
        if not self.code_bytes:
            return reasons or ["it has no code"]
        self.vetted = objections.stamp(subject)
        code = with_stack_note_of(reference.code, code)
        link = Link.of(benchmark.flags, reference.provided)
        reasons += [f"with clang, {x}" for x in linking.objections(own, reference.code, code, link)]
        if not (reasons or is_refused):
            reasons += [f"with clang, {x}" for x in self.differences(settings, code)]
        if carrying.may_shrink(own.command) and not (reasons or is_refused):
            smaller = own.object(SMALL, *carrying.for_smaller(own, read.data))
            self.unit.own_small_bytes = sizes(smaller).total
        return reasons


def _baseline(benchmark: Benchmark) -> bytes:
    return isolated(replay.baseline_object, benchmark, timeout=zig.TIMEOUT_SECONDS)
