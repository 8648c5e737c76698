"""Finding one source's recipe, and making an object that can stand for the plain build's."""

import contextlib
import functools
import json
import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cgray.base import choice
from cgray.base.errors import CgrayError, CompileError
from cgray.base.files import digest
from cgray.cc import (
    carrying,
    compiler,
    flags,
    linking,
    listing,
    recipes,
    replaying,
    stack,
    underlying,
)
from cgray.cc.compilation import Compilation
from cgray.cc.recipes import Recipes, Unit
from cgray.cc.replaying import Made
from cgray.cc.translation import Translation, Untunable, translate
from cgray.cc.vetting import constructs, objections, options
from cgray.cc.vetting.subject import Subject
from cgray.checks.contract.imports import Link
from cgray.compilers.recipe import Recipe
from cgray.programs.program import Program
from cgray.programs.source import Source
from cgray.toolchain import clang, installations, triples
from cgray.toolchain.command_line import Command, Input
from cgray.toolchain.objects import sizes

_DEBUG = re.compile(r"-g(gdb|lldb)?\d?|-gdwarf(-\d)?|-gline-tables-only|-f(debug|file)-.*=.*")


class NotApplied(Exception):
    """Its message completes "is compiled normally, as ..."."""


class _Read(NamedTuple):
    """The source as clang is given it."""

    translation: Translation
    program: Program


def using_engine(name: str) -> contextlib.AbstractContextManager[None]:
    try:
        return choice.using(installations.pin(name))
    except CgrayError as error:
        raise NotApplied(f"it needs engine={name}. {error}".rstrip(".")) from None


def stored_key(program: Program) -> str:
    """What a run folder's object must have been made from, to be used as it is."""
    return digest(program.units[0].data, program.units[0].flags)


class Application:
    """One source of one command, and the recipes that may be for it."""

    def __init__(
        self,
        command: Command,
        source: Input,
        compiler_used: underlying.Compiler,
        known: Recipes,
        path: Path,
    ) -> None:
        self._command, self._source, self._underlying = command, source, compiler_used
        self._known, self._path = known, path
        language = command.language(source, compiler_used.name)
        assert language
        self._language = language
        self._reads: dict[tuple[str | None, tuple[str, ...]], _Read] = {}

    def identify(self, units: Sequence[Unit]) -> Unit | None:
        """Which of these it is. None if it only shares their file name."""
        reasons = []
        for unit in units:
            try:
                if not (reason := self._difference(unit)):
                    return unit
            except Untunable as error:
                reason = str(error)
            except CgrayError as error:
                reason = objections.failure(error)
            if self.may_be(unit):
                reasons.append(reason)
        if reasons:
            raise NotApplied(max(reasons))  # A change of source says more than one of flags.
        return None

    def may_be(self, unit: Unit) -> bool:
        path = (self._command.directory / self._source.path).resolve()
        return str(path).endswith(f"/{unit.source}")

    def plain_object(self) -> bytes:
        """What the underlying compiler makes of the source, without the command's side files."""
        if self._own:
            return self._own.object()
        given = self._command.words("system", "search", "code", "level")
        with tempfile.TemporaryDirectory(prefix="cgray-") as scratch:
            source = ["-c", "-x", self._language, self._source.path, "-o", f"{scratch}/unit.o"]
            program, *args = self._underlying.command([*given, "-w", *source])
            compiler.run(program, args, self._command.directory, f"compile {self._source.path}")
            return Path(scratch, "unit.o").read_bytes()

    def make(self, unit: Unit, reference: bytes) -> Made:
        """`reference` is the plain build's object."""
        try:
            self._refuse(self._objections(unit))
            made = self._replay(unit) if unit.recipe else self._recompile(unit)
            code = linking.with_stack_note_of(reference, made.code)
            link = Link.of(
                self._read(unit).program.units[0].flags, flags.provided(self._known.harmless)
            )
            self._refuse(linking.objections(self._own, reference, code, link))
            self._refuse(list(stack.objections(self._command, made.stack_usage)))
            if self._own and listing.file(self._command):
                made = made._replace(listing=listing.of(code, self._own))
        except (CgrayError, subprocess.TimeoutExpired, KeyError, TypeError) as error:
            raise NotApplied(f"its recipe failed: {error}".rstrip(".")) from None
        return made._replace(code=code)

    @functools.cached_property
    def _own(self) -> Compilation | None:
        """None where the bundled clang is the underlying compiler."""
        if self._underlying.is_bundled:
            return None
        path = underlying.installed(self._underlying.name)
        found = Compilation(self._command, self._source.path, self._language, path)
        return found.with_plain_headers()

    def _headers_from(self, unit: Unit) -> str | None:
        """The compiler whose headers and defaults clang is given."""
        if not self._underlying.is_named:
            return unit.compiler and underlying.installed(unit.compiler)
        assert self._own
        if not unit.compiler and unit.language == "c":
            # C from the bundled headers links with any compiler's C for this machine.
            theirs = triples.Triple.parse(self._own.defaults.triple)
            if theirs.is_host and triples.chosen(unit.copt).is_host:
                return None
        return self._own.compiler

    def _difference(self, unit: Unit) -> str:
        command = self._command
        if self._known.clang != clang.version():
            return f"it was tuned with clang {self._known.clang}, and this is {clang.version()}"
        if self._language != unit.language:
            return f"it was tuned as {unit.language.upper()}"
        if unit.level not in ("", command.level):
            return f"its flags have changed: {unit.level} is now {command.level or 'missing'}"
        translation, program = self._read(unit)
        if (now := translation.identity) != unit.flags:
            changes = [f"{x} is new" for x in now if x not in unit.flags]
            changes += [f"{x} is gone" for x in unit.flags if x not in now]
            return f"its flags have changed: {', '.join(changes[:4]) or 'one is repeated'}"
        text = program.units[0].data
        if recipes.fingerprint(text, [*command.words("search"), *unit.copt]) != unit.fingerprint:
            return "its source, headers or -D flags have changed"
        return ""

    def _read(self, unit: Unit) -> _Read:
        if (key := (self._headers_from(unit), tuple(unit.copt))) not in self._reads:
            path, own = self._source.path, self._own
            carried = carrying.for_clang(own, self._known.harmless) if own else []
            command = own.command if own else self._command
            translation = translate(command, path, self._language, *key, carried)
            level: clang.Level = "O3" if self._known.baseline == "O3" else "Oz"
            program = Source(path, (translation.file,)).read(key[1], level, as_clang=True)
            self._reads[key] = _Read(translation, program)
        return self._reads[key]

    def _objections(self, unit: Unit) -> list[str]:
        harmless = self._known.harmless
        translation, program = self._read(unit)
        found = list(options.to_command(self._command, harmless))
        if not self._own:
            given = self._command.options("code")
            found += options.objection(options.unknown(given, translation.refused, harmless, True))
            return [*found, *constructs.reading_files(program.units[0].data)]
        subject = Subject(self._own, translation, program.units[0], program.level, harmless)
        if unit.vetted != objections.stamp(subject):
            found += objections.objections(subject)
        return found

    def _refuse(self, reasons: Sequence[str]) -> None:
        if reasons:
            raise NotApplied("; ".join(reasons))

    def _recompile(self, unit: Unit) -> Made:
        if not (own := self._own):
            raise CompileError("its compiler is not the one that it was tuned with")
        kept = carrying.for_smaller(own, self._read(unit).program.units[0].data)
        asked = [*self._command.words("debug"), *[stack.FLAG] * stack.is_wanted(self._command)]
        outputs = own.outputs(*(unit.compiler_flags or ()), *kept, *asked, *own.source)
        return Made(outputs[".o"], outputs.get(".su", b""))

    def _replay(self, unit: Unit) -> Made:
        program, debug = self._read(unit).program, self._debug_flags(unit)
        with_stack = stack.is_wanted(self._command)
        if not (debug or with_stack) and (code := self._stored(unit, program)):
            return Made(code)
        recipe = Recipe.from_json(json.dumps(unit.recipe))
        made = replaying.build(program, recipe, debug, with_stack=with_stack)
        # Passes should ignore debug information, but in unusual orders some do not. In another
        # folder, `__FILE__` may give another size too.
        if debug and (size := sizes(made.code).total) != unit.size:
            plain = replaying.build(program, recipe, (), with_stack=False)
            self._refuse(["-g would change its tuned code"] * (size != sizes(plain.code).total))
        return made

    def _debug_flags(self, unit: Unit) -> list[str]:
        given = [x for x in self._command.words("debug", "search") if _DEBUG.fullmatch(x)]
        if [x for x in given if x.startswith("-g")][-1:] in ([], ["-g0"]):
            return []
        # GNU ld 2.40 crashes on the relocations of clang's DWARF 5 for RISC-V.
        is_riscv = triples.chosen(self._read(unit).program.units[0].flags).family.startswith(
            "riscv"
        )
        macros = self._own.defaults.macros if self._own else {"__clang__": ""}
        is_old = "__clang__" not in macros and int(macros.get("__GNUC__", "0")) < 11
        has_version = any(x.startswith("-gdwarf-") and x != "-gdwarf-5" for x in given)
        return given + ["-gdwarf-4"] * ((is_riscv or is_old) and not has_version)

    def _stored(self, unit: Unit, program: Program) -> bytes | None:
        """The search's own object, if it is beside the recipes and was made from just this."""
        if unit.stored and unit.stored["text"] == stored_key(program):
            with contextlib.suppress(OSError):
                code = (self._path.parent / unit.stored["file"]).read_bytes()
                return code if digest(code) == unit.stored["object"] else None
        return None
