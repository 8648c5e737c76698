"""Finding one source's recipe, and making an object that can stand for the plain build's."""

import contextlib
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from cgray.base import choice
from cgray.base.errors import CgrayError
from cgray.cc import compiler, flags, linking, listing, recipes, stack
from cgray.cc.builder import Builder, Made, NotApplied, Request
from cgray.cc.clang_builder import ClangBuilder
from cgray.cc.gcc_builder import GccBuilder
from cgray.cc.recipes import Unit
from cgray.cc.translation import Untunable
from cgray.cc.vetting import objections, options
from cgray.checks.contract.imports import Link
from cgray.toolchain import installations
from cgray.toolchain.objects import with_stack_note_of


def using_engine(name: str) -> contextlib.AbstractContextManager[None]:
    try:
        return choice.using(installations.pin(name))
    except CgrayError as error:
        raise NotApplied(f"it needs engine={name}. {error}".rstrip(".")) from None


class Application:
    def __init__(self, request: Request) -> None:
        self._request, self._command = request, request.command
        self._with_clang, self._with_gcc = ClangBuilder(request), GccBuilder(request)

    def identify(self, units: Sequence[Unit]) -> Unit | None:
        """Which of these it is. None if it only shares their file name."""
        reasons = []
        # GCC's come first, as clang's records leave out the flags that clang does not get.
        for unit in sorted(units, key=lambda x: not x.gcc):
            try:
                if not (reason := self._difference(unit)):
                    return unit
            except Untunable as error:
                reason = str(error)
            except CgrayError as error:
                reason = str(error).rstrip(".") if unit.gcc else objections.failure(error)
            if self.may_be(unit):
                reasons.append(reason)
        if reasons:
            raise NotApplied(max(reasons))  # A change of source says more than one of flags.
        return None

    def may_be(self, unit: Unit) -> bool:
        path = (self._command.directory / self._request.source.path).resolve()
        return str(path).endswith(f"/{unit.source}")

    def plain_object(self) -> bytes:
        """What the underlying compiler makes of the source, without the command's side files."""
        request, path = self._request, self._request.source.path
        if request.own:
            return request.own.object()
        given = self._command.words("system", "search", "code", "level")
        with tempfile.TemporaryDirectory(prefix="cgray-") as scratch:
            source = ["-c", "-x", request.language, path, "-o", f"{scratch}/unit.o"]
            program, *args = request.compiler.command([*given, "-w", *source])
            compiler.run(program, args, self._command.directory, f"compile {path}")
            return Path(scratch, "unit.o").read_bytes()

    def make(self, unit: Unit, reference: bytes) -> Made:
        """`reference` is the plain build's object."""
        builder, harmless = self._builder(unit), self._request.known.harmless
        try:
            own = self._request.own
            _refuse([*options.to_command(self._command, harmless), *builder.objections(unit)])
            made = builder.build(unit)
            code = with_stack_note_of(reference, made.code)
            link = Link.of(builder.target_flags(unit), flags.provided(harmless))
            # The project's own linker need only be tried on another compiler's object.
            _refuse(linking.objections(None if unit.gcc else own, reference, code, link))
            _refuse(stack.objections(self._command, made.stack_usage))
            if own and listing.file(self._command):
                made = made._replace(listing=listing.of(code, own))
        except (CgrayError, subprocess.TimeoutExpired, KeyError, TypeError) as error:
            raise NotApplied(f"its recipe failed: {error}".rstrip(".")) from None
        return made._replace(code=code)

    def _builder(self, unit: Unit) -> Builder:
        return self._with_gcc if unit.gcc else self._with_clang

    def _difference(self, unit: Unit) -> str:
        command, builder = self._command, self._builder(unit)
        if other := builder.other_compiler(unit):
            return other
        if self._request.language != unit.language:
            return f"it was tuned as {unit.language.upper()}"
        if unit.level not in ("", command.level):
            return f"its flags have changed: {unit.level} is now {command.level or 'missing'}"
        if (now := builder.identity(unit)) != unit.flags:
            changes = [f"{x} is new" for x in now if x not in unit.flags]
            changes += [f"{x} is gone" for x in unit.flags if x not in now]
            return f"its flags have changed: {', '.join(changes[:4]) or 'one is repeated'}"
        text = builder.read(unit).units[0].data
        if recipes.fingerprint(text, [*command.words("search"), *unit.copt]) != unit.fingerprint:
            return "its source, headers or -D flags have changed"
        return ""


def _refuse(reasons: Iterable[str]) -> None:
    if joined := "; ".join(reasons):
        raise NotApplied(joined)
