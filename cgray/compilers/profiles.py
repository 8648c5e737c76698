"""What one run of an instrumented program shows, and telling whether its hot code has changed."""

import base64
import functools
import json
import re
import struct
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple, Self

from cgray.base.errors import CompileError, UsageError
from cgray.base.files import digest
from cgray.compilers.artifact import Artifact
from cgray.programs.benchmark import Benchmark
from cgray.toolchain import elf
from cgray.toolchain.execution import REFERENCE_SECONDS, execute

_MOST_BYTES = 256 << 20
_DAMAGED = f"The recipe's profile is damaged, or is over {_MOST_BYTES >> 20} MiB."
# The functions that are left out of the hot ones make up at most this share of the counts.
_COLD_SHARE = 0.01
_CALL_OR_JUMP = re.compile(rb"(?=[\xe8\xe9](....))", re.DOTALL)


class Profile(NamedTuple):
    data: str
    """The compiler's own file, as `Recipe.profile` holds it."""
    hot: Mapping[str, float]
    """Each hot function's share of the counts, the greatest first."""
    cold: frozenset[str]
    """The functions that are not hot, and that no inlining can put hot code into."""

    @classmethod
    def of(cls, file: bytes, counts: Mapping[str, int], calls: Iterable[tuple[str, str]]) -> Self:
        """`counts` has every function, and `calls` has pairs of a caller and its callee."""
        total, hot, left = sum(counts.values()) or 1, {}, 1.0
        for name in sorted(counts, key=lambda x: (-counts[x], x)):
            if left <= _COLD_SHARE or not counts[name]:
                break
            hot[name] = counts[name] / total
            left -= hot[name]
        callers = defaultdict(list)
        for caller, callee in calls:
            callers[callee].append(caller)
        reached, waiting = set(hot), list(hot)
        while waiting:
            found = {x for x in callers[waiting.pop()] if counts.get(x, 1)} - reached
            reached |= found
            waiting += found
        return cls(packed(file), hot, frozenset(counts.keys() - reached))

    @classmethod
    def together(cls, profiles: Mapping[str, Self]) -> Self:
        """Those of several compilers as one, from which `part` gives each back by its name."""
        shares = sorted((-share, x) for each in profiles.values() for x, share in each.hot.items())
        hot: dict[str, float] = {}
        for share, name in shares:
            hot.setdefault(name, -share)
        cold = frozenset.intersection(*(x.cold for x in profiles.values()))
        return cls(packed(bundle({name: x.data for name, x in profiles.items()})), hot, cold)


def packed(file: bytes) -> str:
    return base64.b64encode(zlib.compress(file, 9)).decode()


def unpacked(data: str) -> bytes:
    try:
        reader = zlib.decompressobj()
        file = reader.decompress(base64.b64decode(data, validate=True), _MOST_BYTES)
        if reader.eof:
            return file
    except (ValueError, zlib.error):
        pass
    raise UsageError(_DAMAGED)


def bundle(parts: Mapping[str, str]) -> bytes:
    """One file that holds several packed profiles."""
    return json.dumps(parts).encode()


def part(data: str, name: str) -> str:
    """Of a packed `bundle`. It is empty if there is no such part, or no profile."""
    return _parts(data).get(name, "") if data else ""


@functools.lru_cache(maxsize=2)
def _parts(data: str) -> dict[str, str]:
    try:
        return {name: str(x) for name, x in json.loads(unpacked(data)).items()}
    except (ValueError, AttributeError, RecursionError):
        raise UsageError(_DAMAGED) from None


def no_counters() -> CompileError:
    problem = "the program ended without saving its counters, as `_exit` does"
    return CompileError.could_not("take a profile", problem)


def train(benchmark: Benchmark, program: bytes) -> None:
    """Run an instrumented program on the benchmark's input."""
    if not (seen := execute(program, benchmark.execution, 3 * REFERENCE_SECONDS)).finished:
        raise CompileError.could_not("take a profile", f"the instrumented program {seen.ending}")


def hot_state(built: Artifact, cold: Collection[str]) -> str:
    """Builds that share it differ only in cold functions, and in where functions lie."""
    return digest(*(_hot_code(code, cold) for code in built._objects))


def _hot_code(code: bytes, cold: Collection[str]) -> str:
    if not elf.is_elf(code):
        return digest(code)
    file = elf.Elf(code)
    functions = [x for x in file.symbols if x.kind == elf.FUNCTION and x.section and x.size]
    starts = {(x.section.number, x.offset): x.name for x in functions if x.section}
    bodies = []
    for symbol in sorted(functions, key=lambda x: x.name):
        if symbol.name.partition(".")[0] not in cold and (section := symbol.section):
            body = bytearray(section.data[symbol.offset : symbol.offset + symbol.size])
            callees = []
            # A call within one section has no relocation, and so shows how far its callee is.
            for call in _CALL_OR_JUMP.finditer(bytes(body)) if file.machine == elf.X86_64 else ():
                target = symbol.offset + call.end(1) + struct.unpack("<i", call[1])[0]
                if target != symbol.offset + call.end(1) and (section.number, target) in starts:
                    callees.append(starts[section.number, target])
                    body[call.start(1) : call.end(1)] = bytes(4)
            bodies += [symbol.name, section.alignment, bytes(body), callees]
    return digest(*bodies)
