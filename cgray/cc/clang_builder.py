"""Applying the recipes of units that were found fit for clang."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cgray.base.errors import CompileError
from cgray.cc import carrying, replaying, stack, underlying
from cgray.cc.builder import Builder, Made, NotApplied, Request
from cgray.cc.recipes import Unit
from cgray.cc.translation import Translation, translate
from cgray.cc.vetting import constructs, objections, options
from cgray.cc.vetting.subject import Subject
from cgray.compilers.recipe import Recipe
from cgray.programs.program import Program
from cgray.programs.source import Source
from cgray.toolchain import clang, triples
from cgray.toolchain.objects import sizes


class _Read(NamedTuple):
    """The source as clang is given it."""

    translation: Translation
    program: Program


class ClangBuilder(Builder):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._reads: dict[tuple[str | None, tuple[str, ...]], _Read] = {}

    def other_compiler(self, unit: Unit) -> str:
        then, now = self.request.known.clang, clang.version()
        return f"it was tuned with clang {then}, and this is {now}" * (then != now)

    def identity(self, unit: Unit) -> list[str]:
        return self._read(unit).translation.identity

    def read(self, unit: Unit) -> Program:
        return self._read(unit).program

    def objections(self, unit: Unit) -> list[str]:
        request, (translation, program) = self.request, self._read(unit)
        harmless = request.known.harmless
        if not request.own:
            given = request.command.options("code")
            found = options.objection(options.unknown(given, translation.refused, harmless, True))
            return [*found, *constructs.reading_files(program.units[0].data)]
        subject = Subject(request.own, translation, program.units[0], program.level, harmless)
        return [] if unit.vetted == objections.stamp(subject) else objections.objections(subject)

    def build(self, unit: Unit) -> Made:
        return self._replay(unit) if unit.recipe else self._recompile(unit)

    def target_flags(self, unit: Unit) -> tuple[str, ...]:
        return self.read(unit).units[0].flags

    def _headers_from(self, unit: Unit) -> str | None:
        """The compiler whose headers and defaults clang is given."""
        if not self.request.compiler.is_named:
            return unit.compiler and underlying.installed(unit.compiler)
        own = self.request.own
        assert own
        if not unit.compiler and unit.language == "c":
            # C from the bundled headers links with any compiler's C for this machine.
            theirs = triples.Triple.parse(own.defaults.triple)
            if theirs.is_host and triples.chosen(unit.copt).is_host:
                return None
        return own.compiler

    def _read(self, unit: Unit) -> _Read:
        if (key := (self._headers_from(unit), tuple(unit.copt))) not in self._reads:
            request, own = self.request, self.request.own
            carried = carrying.for_clang(own, request.known.harmless) if own else []
            command, path = own.command if own else request.command, request.source.path
            translation = translate(command, path, request.language, *key, carried)
            source = Source(path, (translation.file,))
            program = source.read(key[1], request.known.level, as_clang=True)
            self._reads[key] = _Read(translation, program)
        return self._reads[key]

    def _recompile(self, unit: Unit) -> Made:
        if not (own := self.request.own):
            raise CompileError("its compiler is not the one that it was tuned with")
        kept = carrying.for_smaller(own, self.read(unit).units[0].data)
        asked = [*own.command.words("debug"), *[stack.FLAG] * stack.is_wanted(own.command)]
        outputs = own.outputs(*(unit.compiler_flags or ()), *kept, *asked, *own.source)
        return Made(outputs[".o"], outputs.get(".su", b""))

    def _replay(self, unit: Unit) -> Made:
        program, debug = self.read(unit), self._debug_flags(unit)
        if code := self.request.stored(unit, program):
            return Made(code)
        recipe = Recipe.from_json(json.dumps(unit.recipe))
        with_stack = stack.is_wanted(self.request.command)
        made = replaying.build(program, recipe, debug, with_stack=with_stack)
        # Passes should ignore debug information, but in unusual orders some do not. In another
        # folder, `__FILE__` may give another size too.
        if debug and (size := sizes(made.code).total) != unit.size:
            plain = replaying.build(program, recipe, (), with_stack=False)
            if size != sizes(plain.code).total:
                raise NotApplied("-g would change its tuned code")
        return made

    def _debug_flags(self, unit: Unit) -> list[str]:
        macros = self.request.own.defaults.macros if self.request.own else {"__clang__": ""}
        return debug_flags_for_clang(self.request.debug_flags, macros, self.target_flags(unit))


def debug_flags_for_clang(
    given: list[str], macros: Mapping[str, str], flags: Sequence[str]
) -> list[str]:
    """`macros` are those of the project's compiler, and `flags` are clang's."""
    if not given:
        return []
    # GNU ld 2.40 crashes on the relocations of clang's DWARF 5 for RISC-V.
    is_riscv = triples.chosen(flags).family.startswith("riscv")
    is_old = "__clang__" not in macros and int(macros.get("__GNUC__", "0")) < 11
    has_version = any(x.startswith("-gdwarf-") and x != "-gdwarf-5" for x in given)
    return given + ["-gdwarf-4"] * ((is_riscv or is_old) and not has_version)
