"""Compiling the native engine on first use, and calling it. Unicorn may abort its process."""

import ctypes
import functools
import itertools
import re
import weakref
from array import array
from collections.abc import Iterable, Iterator, Sequence
from ctypes import POINTER, c_bool, c_char_p, c_int64, c_uint64, c_void_p
from pathlib import Path
from typing import NamedTuple, TypeVar

import unicorn

from cgray.checks.emulation import tables
from cgray.checks.emulation.report import CannotCompare
from cgray.checks.emulation.tables import Cell, Difference, Effort, Most, Processor, Side, Step
from cgray.toolchain import headers, native

R = TypeVar("R", Cell, Step, Side, Difference)

# Each uses only those before it.
_FILES = "engine.h inputs.c feedback.c memory.c calls.c arithmetic.c printing.c library.c machine.c"
_FILES += " equality.c compare.c trial.c mutation.c explore.c"
_UNICORN = Path(unicorn.__file__).parent
_NO_START = "the emulator can't reserve its memory, which needs about 30 GB of address space"

Table = Sequence[Sequence[int]]


def column(values: Iterable[int]) -> Table:
    return [(x,) for x in values]


class Program(NamedTuple):
    tables: Sequence[Table]
    """In the order of the engine's `Program`."""
    content: bytes


class Tally(NamedTuple):
    covered: bytes
    """For each of the reference's sites, whether a run that counts reached it."""
    obstacles: list[tuple[int, int]]
    """For each entry, how a run that was discarded stopped, and where."""


class Finding(NamedTuple):
    difference: Difference
    sides: list[Side]
    texts: list[bytes]
    """The last that each build printed."""
    steps: list[Step]
    cells: list[Cell]
    regions: list[int]
    """The address that each region's offsets count from."""


class World:
    """A reference and its witness, ready to run."""

    def __init__(
        self,
        processor: Processor,
        shared: Sequence[Table],
        reference: Program,
        witness: Program,
        witness_traps: bool,
    ) -> None:
        self._kept = [_Packed(x) for x in (shared, reference.tables, witness.tables)]
        first, second, third = (x.address for x in self._kept)
        self._sites, self._entries = len(reference.tables[2]), len(reference.tables[3])
        self._handle = _library().open_world(
            _words(processor).tobytes(),
            first,
            second,
            reference.content,
            third,
            witness.content,
            witness_traps,
        )
        if not self._handle:
            raise CannotCompare(_NO_START)
        weakref.finalize(self, _library().close_world, self._handle)

    def learn(self, effort: Effort, seed: int) -> Tally:
        covered, obstacles = self._buffers()
        _library().learn(self._handle, _words(effort).tobytes(), seed, covered, obstacles)
        return _tally(covered, obstacles)

    def compare(
        self, shared: Sequence[Table], candidate: Program, effort: Effort
    ) -> Tally | Finding:
        library, packed = _library(), [_Packed(shared), _Packed(candidate.tables)]
        covered, obstacles = self._buffers()
        addresses = (x.address for x in packed)
        status = library.compare(
            self._handle,
            *addresses,
            candidate.content,
            _words(effort).tobytes(),
            covered,
            obstacles,
        )
        if status < 0:
            raise CannotCompare(_NO_START)
        if not status:
            return _tally(covered, obstacles)
        texts, steps, cells = library.last_texts(), c_int64(), c_int64()
        return Finding(
            _rows(Difference, library.last_difference(), 1)[0],
            _rows(Side, library.last_sides(), 2),
            [ctypes.string_at(texts + side * Most.TEXT, Most.TEXT) for side in range(2)],
            _rows(Step, library.last_steps(ctypes.byref(steps)), steps.value),
            _rows(Cell, library.last_cells(ctypes.byref(cells)), cells.value),
            [library.last_region(number) for number in range(Most.REGIONS)],
        )

    def _buffers(self) -> tuple[ctypes.Array[ctypes.c_char], ctypes.Array[c_int64]]:
        return ctypes.create_string_buffer(self._sites + 1), (c_int64 * (2 * self._entries + 2))()


class _Packed:
    """Tables as a structure of pointers and counts."""

    def __init__(self, all_tables: Sequence[Table]) -> None:
        self._rows = [_words(itertools.chain.from_iterable(x)) for x in all_tables]
        pairs = zip(self._rows, all_tables, strict=True)
        self._header = _words(y for rows, x in pairs for y in (rows.buffer_info()[0], len(x)))
        self.address = self._header.buffer_info()[0]


def _words(values: Iterable[int]) -> "array[int]":
    return array("Q", [value & 0xFFFF_FFFF_FFFF_FFFF for value in values])


def _rows(kind: type[R], address: int, count: int) -> list[R]:
    width = len(kind._fields)
    words = array("q", ctypes.string_at(address, 8 * width * count))
    return [kind._make(words[n * width : (n + 1) * width]) for n in range(count)]


def _tally(covered: ctypes.Array[ctypes.c_char], obstacles: ctypes.Array[c_int64]) -> Tally:
    return Tally(covered.raw, list(zip(obstacles[::2], obstacles[1::2], strict=True)))


@functools.cache
def _library() -> ctypes.CDLL:
    folder = Path(__file__).with_name("native")
    texts = (f'#line 1 "{name}"\n{(folder / name).read_text()}' for name in _FILES.split())
    source = "\n".join([*_header(), *texts]).encode()
    flags = ["-fwrapv", "-ffp-contract=off", f"-I{_UNICORN / 'include'}"]
    flags += headers.include_flags(cxx=False)
    ctypes.CDLL(str(min((_UNICORN / "lib").glob("libunicorn.*[2b]"))), ctypes.RTLD_GLOBAL)
    library = ctypes.CDLL(str(native.library(f"emulation-{unicorn.__version__}", source, flags)))
    library.open_world.argtypes = (
        c_char_p,
        c_void_p,
        c_void_p,
        c_char_p,
        c_void_p,
        c_char_p,
        c_bool,
    )
    library.close_world.argtypes = (c_void_p,)
    library.learn.argtypes = (c_void_p, c_char_p, c_uint64, c_char_p, POINTER(c_int64))
    library.compare.argtypes = (*[c_void_p] * 3, *[c_char_p] * 3, POINTER(c_int64))
    for name in (
        "open_world",
        "last_difference",
        "last_sides",
        "last_texts",
        "last_steps",
        "last_cells",
    ):
        getattr(library, name).restype = c_void_p
    return library


def _header() -> Iterator[str]:
    yield "#define _DEFAULT_SOURCE\n#include <stddef.h>\n#include <stdint.h>\ntypedef int64_t i64;"
    for enum in tables.ENUMS:
        prefix = re.sub(r"(?<=.)(?=[A-Z])", "_", enum.__name__).upper()
        yield from (f"#define {prefix}_{name} {int(x)}LL" for name, x in enum.__members__.items())
    for row in tables.ROWS:
        yield f"typedef struct {{ i64 {', '.join(row._fields)}; }} {row.__name__};"
