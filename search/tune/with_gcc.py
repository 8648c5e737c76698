"""GCC's search of a project's unit, and the reasons why its flags may not be changed."""

import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from cgray.base.errors import BenchmarkInitError, CgrayError, CompileError
from cgray.cc import carrying, database, own_gcc, recipes
from cgray.cc.compilation import Compilation
from cgray.cc.translation import Untunable
from cgray.cc.vetting import options
from cgray.checks.contract import objects
from cgray.checks.contract.imports import Link
from cgray.compilers.gcc.compiler import GccCompiler
from cgray.programs.gcc import GccProgram
from cgray.programs.program import Program
from cgray.toolchain import front_end, gcc, zig
from cgray.toolchain.command_line import parse
from cgray.toolchain.gcc import Gcc
from cgray.toolchain.objects import code_bytes, sizes
from search.driver.settings import Settings
from search.tune import changing
from search.tune.units import UnitSearch


@dataclass(eq=False)
class GccSearch(UnitSearch):
    gcc: Gcc | None = None
    """Known once the unit has been read."""
    _level_macros: list[str] | None = None

    @property
    def level_flags(self) -> list[str]:
        """What GCC is given beside another level, to keep the promises of the project's own."""
        carried = carrying.for_other_level(self.unit.own) if self.unit.own else []
        return [*carried, *(self._level_macros or ())]

    def measure(self, settings: Settings) -> list[str]:
        entry, own = self.unit.origin, self.unit.own
        is_listed = isinstance(entry, database.Entry)
        if not (own or is_listed):
            try:
                self._baseline(settings)
            except CgrayError as error:
                raise CompileError(str(error)) from None
            return ["it has no code"] * (not self.code_bytes)
        if not own:
            return ["its compiler is not installed, or builds for another target"]
        reasons = list(options.to_command(own.command, settings.harmless))
        if isinstance(entry, database.Entry) and (
            changes := list(changing.objections(own, entry.recorded, settings.harmless))
        ):
            return [*reasons, *changes]
        try:
            own_gcc.find(own)
            front_end.require_size(own.command.directory / own.path, front_end.MAX_SOURCE_BYTES)
            return [*reasons, *self._compare(own, settings)]
        except (Untunable, BenchmarkInitError, zig.TookTooLong, gcc.OutOfMemory) as error:
            return [*reasons, str(error).rstrip(".")]
        except CompileError as error:
            self.unit.reference(settings.harmless)  # It raises if the plain build fails too.
            return [*reasons, f"it does not compile at another level: {error.reason}"]

    def _read(self, settings: Settings) -> tuple[Program, recipes.Unit | None]:
        compiling, level, unit = settings.compiling, settings.goal.level, self.unit
        if unit.own and self._level_macros is None:
            self._level_macros = own_gcc.level_macros(unit.own, level)
        added = self._level_macros or []
        if isinstance(unit.origin, database.Entry):
            assert unit.own
            command = unit.own.command
            program = compiling.with_execution(own_gcc.read(unit.own, self.name, added, level))
        else:  # With no database, the build must give the flags of `copt` itself.
            command, copt = parse(compiling.flags, Path()), shlex.join(self.level_flags)
            program = replace(compiling, copt=f"{compiling.copt} {copt}").read(unit.origin, level)
        assert isinstance(program, GccProgram)
        self.gcc = program.gcc
        if not unit.path:
            return program, None
        record = self._record(program, command, recipes.shaping(command.words("code")), added)
        return program, record._replace(compiler=program.gcc.name, gcc=str(program.gcc))

    def _baseline(self, settings: Settings) -> tuple[GccProgram, bytes]:
        program = self.read(settings)
        assert isinstance(program, GccProgram)
        compiler = GccCompiler(program.compile())
        with front_end.using_limits(program.limits):
            code = compiler.build(compiler.baseline).code
        self.code_bytes = code_bytes(code)
        return program, code

    def _compare(self, own: Compilation, settings: Settings) -> list[str]:
        """Build the unit at both levels. Returns the reasons to keep it to its own flags."""
        (program, code), harmless = self._baseline(settings), settings.harmless
        reference = self.unit.reference(harmless)
        reasons = list(own_gcc.objections(own, program, self._level_macros or (), harmless))
        if not self.code_bytes:
            return reasons or ["it has no code"]
        self.vetted = own_gcc.stamp(own, harmless)
        flags = f"--target={own.defaults.triple}", *self.flags
        breaches = list(objects.breaches(reference.code, code, Link.of(flags, reference.provided)))
        if not (reasons or breaches):
            breaches = self.differences(settings, code)
        reasons += [f"with -{program.compile().baseline}, {x}" for x in breaches]
        if program.level == "Oz" and carrying.may_shrink(own.command) and not reasons:
            self.unit.own_small_bytes = sizes(code).total
        return reasons
