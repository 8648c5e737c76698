"""Finding inputs for a reference once, and comparing candidates with it on them."""

import contextlib
import struct
from collections.abc import Iterator

from elftools.common.exceptions import DWARFError, ELFError
from elftools.construct import ConstructError

from cgray.checks.emulation import explaining, library, symbols
from cgray.checks.emulation.builds import Build, plain_name
from cgray.checks.emulation.catalogue import Catalogue
from cgray.checks.emulation.dwarf import DebugTypes
from cgray.checks.emulation.engine import Finding, Tally, World, column
from cgray.checks.emulation.loading import Binary
from cgray.checks.emulation.processors import Family, family_of
from cgray.checks.emulation.report import CannotCompare, Depth, Material, Reach, Report
from cgray.checks.emulation.tables import Effort, Stop, Trait
from cgray.toolchain import elf

_DAMAGE = (
    ELFError,
    DWARFError,
    ConstructError,
    struct.error,
    LookupError,
    ValueError,
    TypeError,
    AssertionError,
    ArithmeticError,
    AttributeError,
    RecursionError,
    NotImplementedError,
    OSError,
)
_POOR_COVERAGE = 0.3
_UNREADABLE = "its debug information is damaged, or is not that of a plain -g"
_UNFINISHED: dict[int, str] = {
    Stop.FAULTED: "it faults on every input that was tried",
    Stop.TRAPPED: "it traps on every input that was tried",
    Stop.OUT_OF_TIME: "it does not finish within the limits",
}


class Comparer:
    """Raises `CannotCompare`, whose reason is about the file that was last given."""

    def __init__(self, material: Material, depth: Depth, seed: int = 0) -> None:
        self._material, self._depth = material, depth
        self._skipped: dict[str, str] = {}
        self._own_reasons: dict[str, str] = {}
        with _reading():
            self._family, binary = _open(material.code)
            with _reading(_UNREADABLE):
                debug = DebugTypes(*material.typed or [material.code], pure=material.pure)
            if not debug:
                raise CannotCompare(
                    "it has no debug information for its functions, so build it with -g"
                )
            catalogue = self._catalogue = Catalogue(self._family, debug)
            twin = _open(material.witness)[1] if material.witness else binary
            for each in (binary, twin):
                for name, is_called in each.imports.items():
                    catalogue.add_import(name, is_called)
            self._reference = Build(binary, catalogue, 0, material.foreign)
            witness = Build(twin, catalogue, 1, material.foreign, is_reversed=True)
            if not material.typed:
                self._reference.add_locals(catalogue)
            self._add_variables(witness)
            self._add_entries(witness)
            self._refuse_inlined(catalogue, twin)
            first, second = self._reference.program(catalogue), witness.program(catalogue)
            self._pages = column(self._reference.device_pages())
            tables = [*catalogue.tables(), self._pages]
        if not self._reference.functions:
            raise CannotCompare("it has no function")
        self._world = World(self._family.processor, tables, first, second, bool(material.witness))
        self._blocks = sum(map(len, self._reference.code.blocks.values()))
        self.own_report = self._report(
            self._world.learn(self._effort(depth.learning), seed), self._reference, catalogue
        )
        """How far the reference alone was reached."""
        self._own_reasons = self.own_report.unreached

    def compare(self, code: bytes, most: int = 1) -> Report:
        """It stops at `most` differences."""
        if code == self._material.code:
            return self.own_report
        with _reading():
            family, binary = _open(code)
            if family != self._family:
                raise CannotCompare(
                    f"it is for {family.name}, and the reference is for {self._family.name}"
                )
            if binary.is_image != self._reference.binary.is_image:
                raise CannotCompare("only one of the two is linked")
            catalogue = self._catalogue.copy()
            for name, is_called in binary.imports.items():
                catalogue.add_import(name, is_called)
            self._refuse_inlined(catalogue, binary)
            candidate = Build(binary, catalogue, 2, self._material.foreign)
            self._keep_private(catalogue, candidate)
            mismatches = (
                [] if binary.is_image else list(symbols.mismatches(self._reference, candidate))
            )
        left_out: set[str] = set()
        while len(mismatches) < most:
            with _reading():
                program = candidate.program(catalogue, left_out)
            tables = [*catalogue.tables(), self._pages]
            found = self._world.compare(tables, program, self._effort(self._depth.comparing))
            if not isinstance(found, Finding):
                return self._report(found, candidate, catalogue)._replace(
                    mismatches=tuple(mismatches)
                )
            mismatches.append(explaining.explain(found, catalogue, self._reference, candidate))
            # A difference in the constructors would show before every function.
            if found.difference.step < 0:
                break
            left_out.add(catalogue.entries[found.steps[found.difference.step].entry])
        return Report(mismatches=tuple(mismatches[:most]))

    def _effort(self, each_block: int) -> Effort:
        blocks = min(self._blocks, 1500) + 100
        return Effort(
            total=each_block * blocks,
            each=each_block * 600,
            patience=min(each_block * 20, 1_500_000),
            long_runs=each_block * 800,
        )

    def _refuse_inlined(self, catalogue: Catalogue, other: Binary) -> None:
        """A call of a function can't be compared with that function's body."""
        for name in self._reference.binary.imports.keys() ^ other.imports.keys():
            is_inline = name in self._material.inline or catalogue.debug.is_inline(name)
            if name in catalogue.stubs and (is_inline or library.may_be_inlined(name)):
                catalogue.refuse(name)

    def _add_variables(self, witness: Build) -> None:
        """A compiler may change how it keeps a static variable, unless that is volatile."""
        for name, symbol in self._reference.variables.items():
            type = self._catalogue.debug.variable(name)
            if symbol.binding != elf.LOCAL or (type and type.traits & Trait.VOLATILE):
                self._catalogue.variable(name, symbol.size)
        self._keep_private(self._catalogue, witness)

    def _keep_private(self, catalogue: Catalogue, other: Build) -> None:
        for name, own in self._reference.variables.items():
            theirs = other.variables.get(name)
            is_hidden = theirs and theirs.binding == elf.LOCAL and own.binding != elf.LOCAL
            type = catalogue.debug.variable(name)
            if is_hidden and type and type.traits & Trait.VOLATILE:
                continue
            if name in catalogue.variables and (not theirs or theirs.size != own.size or is_hidden):
                catalogue.keep_private(name)

    def _add_entries(self, witness: Build) -> None:
        reference, debug = self._reference, self._catalogue.debug
        typed = {
            x.start: plain_name(x) for x in reference.functions if debug.has_function(plain_name(x))
        }
        for name, symbol in reference.entries.items():
            prototype = debug.definition(name) or debug.definition(typed.get(symbol.start, ""))
            try:
                if not prototype or not prototype.result:
                    raise CannotCompare("it has no debug information")
                if name in witness.entries:
                    self._catalogue.add_entry(
                        name, prototype, symbol.start == reference.loaded.entry
                    )
            except CannotCompare as reason:
                self._skipped[name] = str(reason)

    def _report(self, tally: Tally, candidate: Build, catalogue: Catalogue) -> Report:
        reference, reasons = self._reference, dict(self._skipped)
        reached = {
            x.address for x, is_hit in zip(reference.sites, tally.covered, strict=False) if is_hit
        }
        for name, (stop, address) in zip(catalogue.entries, tally.obstacles, strict=False):
            if name not in candidate.entries:
                reasons[name] = "the builds do not both have it with the same interface"
            elif stop == Stop.RUNNING and name in self._own_reasons:  # It was not tried again.
                reasons[name] = self._own_reasons[name]
            elif stop == Stop.UNSUPPORTED:
                reasons[name] = explaining.obstacle(address, reference, candidate)
            else:
                reasons[name] = _UNFINISHED.get(
                    stop, "what it does is not defined for any input that was tried"
                )
        functions = {}
        for symbol in {x.start: x for x in reference.functions}.values():
            blocks, name = reference.code.blocks[symbol.start], plain_name(symbol)
            count = len(reached.intersection(blocks))
            reason = "" if count else reasons.get(name, "no run that counts calls it")
            functions[symbol.name] = Reach(count, len(blocks), reason, name in catalogue.entries)
        return Report(functions)


def comparer_for(material: Material, depth: Depth, seed: int = 0) -> Comparer:
    """Without the witness if that rules out most of the code, which would then go unchecked.

    A witness may split a volatile access another way, or trap on what works with this compiler.
    """
    first = Comparer(material, depth, seed)
    if not material.witness or first.own_report.coverage >= _POOR_COVERAGE:
        return first
    second = Comparer(material._replace(witness=b""), depth, seed)
    return second if second.own_report.coverage > 2 * first.own_report.coverage else first


def _open(code: bytes) -> tuple[Family, Binary]:
    if code.startswith(b"!<arch>"):
        raise CannotCompare("it is an archive, so compare its members")
    if code.startswith(b"BC\xc0\xde"):
        raise CannotCompare("it is LLVM bitcode, so build it without -flto")
    if not elf.is_elf(code):
        raise CannotCompare("it is not an ELF file")
    family, binary = family_of(code), Binary(code)
    if not binary.elf.symbols:
        raise CannotCompare("it has no symbol table, as it was stripped")
    if not binary.defined[1:] and binary.elf.find(".gnu.lto_.opts"):
        raise CannotCompare("it has no machine code, as it was built with -flto")
    return family, binary


@contextlib.contextmanager
def _reading(reason: str = "it is damaged") -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise CannotCompare(f"{reason} ({type(error).__name__}: {error})"[:200]) from error
