"""Profile-guided optimisation with GCC."""

import re
import struct
from collections.abc import Iterator, Sequence

from cgray.base import scratch
from cgray.base.errors import CompileError
from cgray.compilers import profiles
from cgray.compilers.profiles import Profile
from cgray.programs.gcc import GccBenchmark

FILE = "unit.gcda"
"""What GCC looks for in its working folder."""
# A function is then known by its number and the unit's fixed name, and not by its file and line.
# So its counts still fit in another build folder, and after a comment is edited.
_NAMING = ("--param=profile-func-internal-id=1", "-dumpbase", "unit", "-dumpdir", "./")
USE = ("-fprofile-use", "-fprofile-correction", *_NAMING)

_FUNCTION, _ARCS = 0x01000000, 0x01A10000
_FIRST_IN_BYTES = 12
"""Before this version, lengths are in words."""
_EDGE = re.compile(r'sourcename: "(?:[^"]*:)?([\w.$]+)" targetname: "(?:[^"]*:)?([\w.$]+)"')


def collect(benchmark: GccBenchmark, arguments: Sequence[str]) -> Profile:
    """`arguments` compile the baseline from standard input."""
    gcc, doing, text = benchmark.gcc, f"instrument {benchmark}", benchmark.source
    graph = gcc.outputs([*arguments, "-O0", "-fcallgraph-info"], doing=doing, stdin=text)[".ci"]
    with scratch.folder() as folder:
        counting = ["-fprofile-generate", "-ftest-coverage", *_NAMING, "-c", "-o", "unit.o"]
        gcc.run([*arguments, *counting], doing=doing, stdin=text, cwd=folder)
        program = benchmark.link((folder / "unit.o").read_bytes(), libraries=["-lgcov"])
        profiles.train(benchmark, program)
        if not (folder / FILE).exists():
            problem = "the program ended without saving its counters, as `_exit` does"
            raise CompileError.could_not("take a profile", problem)
        data, notes = (folder / FILE).read_bytes(), (folder / "unit.gcno").read_bytes()
    counts = _counts(data, notes, 1 if gcc.major >= _FIRST_IN_BYTES else 4)
    calls = _EDGE.findall(graph.decode(errors="replace"))
    return Profile.of(data[:8] + bytes(4) + data[12:], counts, calls)  # That word is the time.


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
