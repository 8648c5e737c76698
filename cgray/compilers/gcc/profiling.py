"""Profile-guided optimisation with GCC."""

import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from cgray.base import scratch
from cgray.compilers import profiles
from cgray.compilers.profiles import Profile
from cgray.programs.gcc import GccBenchmark

FILE = "unit.gcda"
"""What GCC looks for in its working folder."""
# A function is then known by its number and the unit's fixed name, and not by its file and line.
# So its counts still fit in another build folder, and after a comment is edited.
_NAMING = ("--param=profile-func-internal-id=1", "-dumpbase", "unit", "-dumpdir", "./")
AT_LINK = "-fprofile-use"
"""With LTO, the counts are already in the objects."""
USE = (AT_LINK, "-fprofile-correction", *_NAMING)
LIBRARY = "-lgcov"

_FUNCTION, _ARCS = 0x01000000, 0x01A10000
_FIRST_IN_BYTES = 12
"""Before this version, lengths are in words."""
_EDGE = re.compile(r'sourcename: "(?:[^"]*:)?([\w.$]+)" targetname: "(?:[^"]*:)?([\w.$]+)"')


class Counted(NamedTuple):
    """What a run shows of one unit."""

    file: bytes
    counts: Mapping[str, int]
    calls: Sequence[tuple[str, str]]


class Instrumented:
    """A unit whose program saves its counters in `folder`."""

    def __init__(self, benchmark: GccBenchmark, arguments: Sequence[str], folder: Path) -> None:
        """`arguments` compile the baseline from standard input."""
        gcc, doing, text = benchmark.gcc, f"instrument {benchmark}", benchmark.source
        self._folder, self._unit = folder, 1 if gcc.major >= _FIRST_IN_BYTES else 4
        graph = gcc.outputs([*arguments, "-O0", "-fcallgraph-info"], doing=doing, stdin=text)[".ci"]
        self._calls = _EDGE.findall(graph.decode(errors="replace"))
        counting = ["-fprofile-generate", "-ftest-coverage", *_NAMING, "-c", "-o", "unit.o"]
        gcc.run([*arguments, *counting], doing=doing, stdin=text, cwd=folder)
        self.code = (folder / "unit.o").read_bytes()

    def counted(self) -> Counted | None:
        """After the run. A unit that has no function saves nothing."""
        if not (self._folder / FILE).exists():
            return None
        data, notes = ((self._folder / name).read_bytes() for name in (FILE, "unit.gcno"))
        timeless = data[:8] + bytes(4) + data[12:]
        return Counted(timeless, _counts(data, notes, self._unit), self._calls)


def collect(benchmark: GccBenchmark, arguments: Sequence[str]) -> Profile:
    with scratch.folder() as folder:
        unit = Instrumented(benchmark, arguments, folder)
        profiles.train(benchmark, benchmark.link(unit.code, libraries=[LIBRARY]))
        if not (counted := unit.counted()):
            raise profiles.no_counters()
    return Profile.of(*counted)


def _counts(data: bytes, notes: bytes, unit: int) -> dict[str, int]:
    """Each function's sum of counts. A clone, like `f.part.0`, counts as its original."""
    header, names = 12 + 4 * (unit == 1), {}
    # The notes also name the working folder, and say whether they list unexecuted blocks.
    start = header + 8 + unit * struct.unpack_from("=I", notes, header)[0]
    for body in (x for tag, x in _records(notes, start, unit) if tag == _FUNCTION):
        number, _, _, length = struct.unpack_from("=4I", body)
        name = body[16 : 16 + unit * length].rstrip(b"\0").decode(errors="replace")
        names[number] = name.partition(".")[0]
    counts, current = dict.fromkeys(names.values(), 0), ""
    for tag, body in _records(data, header, unit):
        if tag == _FUNCTION and body:
            current = names[struct.unpack_from("=I", body)[0]]
        elif tag == _ARCS:
            counts[current] += sum(
                low | high << 32 for low, high in struct.iter_unpack("=II", body)
            )
    return counts


def _records(file: bytes, place: int, unit: int) -> Iterator[tuple[int, bytes]]:
    while place + 8 <= len(file):
        tag, length = struct.unpack_from("=Ii", file, place)
        size = unit * max(0, length)  # A negative length stands for that many zeros.
        yield tag, file[place + 8 : (place := place + 8 + size)]
