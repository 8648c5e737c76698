"""What every dataset can do, given the names of its members and the source of each."""

import itertools
import math
import os
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from cgray.base.choice import BUNDLED, chosen, using
from cgray.base.errors import CgrayError, UsageError, unknown
from cgray.base.files import cached, digest
from cgray.base.isolation import ChildDied, isolated
from cgray.programs.benchmark import Benchmark
from cgray.programs.program import Program
from cgray.programs.source import Source

if TYPE_CHECKING:
    from numpy.random import Generator

_MAX_NAMES_COMPARED = 20_000
_COUNT_SECONDS = 600


class NotFound(UsageError, LookupError):
    """No benchmark or dataset has this name."""


def not_found(kind: str, name: str, known: Iterable[str]) -> NotFound:
    compared = itertools.islice(known, _MAX_NAMES_COMPARED)
    return NotFound(str(unknown(kind, name, compared, "`cgray benchmarks` lists them.")))


def without_scheme(uri: str) -> str:
    for scheme in ("benchmark://", "generator://", "file://"):
        uri = uri.removeprefix(scheme)
    return uri


class Dataset(ABC):
    """Benchmarks in a fixed order. Each is compiled when it is asked for."""

    name: str
    description: str
    license: str = ""
    _endless = False
    _engine = BUNDLED

    @abstractmethod
    def _members(self) -> Sequence[str] | Sequence[int]: ...

    @abstractmethod
    def _source(self, member: str) -> Source: ...

    @property
    def installed(self) -> bool:
        return True

    def install(self, *archives: str | os.PathLike[str]) -> None:
        """Make the dataset available. Nothing else in cgray downloads one."""
        if archives:
            raise UsageError(f"{self.name} does not come from an archive.")

    def uninstall(self) -> None:  # noqa: B027
        """Delete what `install` wrote, if anything."""

    @property
    def size(self) -> int:
        return len(self._members())

    def benchmark_uris(self) -> Iterator[str]:
        return (self._uri(str(member)) for member in self._members())

    def benchmarks(self) -> Iterator[Benchmark]:
        return map(self._compile, self._sources())

    def benchmark(self, uri: str) -> Benchmark:
        """One member, by its URI or by the part after the dataset's name."""
        return self._compile(self._find(self._member(uri)))

    def random_benchmark(self, random_state: "Generator | int | None" = None) -> Benchmark:
        """A uniform choice, by a numpy generator or a seed."""
        from numpy.random import default_rng

        if not (members := self._members()):
            raise UsageError(f"{self.name} is empty.")
        member = members[int(default_rng(random_state).integers(len(members)))]
        return self._compile(self._source(str(member)))

    def split(
        self, *fractions: float, seed: int = 0, stable: bool = False
    ) -> tuple["Dataset", ...]:
        """Disjoint parts that cover the dataset: `train, test = dataset.split(0.8, 0.2)`.

        If `stable`, a member's part depends on its name alone, so the sizes are only about right.
        """
        if not math.isclose(sum(fractions), 1) or min(fractions) <= 0:
            raise UsageError(f"The fractions must be positive and add up to 1, unlike {fractions}.")
        self._require_an_end("Split")
        if stable:
            bounds = [0, *itertools.accumulate(fractions[:-1]), 1]
            return tuple(self._by_hash(*pair, seed) for pair in itertools.pairwise(bounds))
        # Order by hash, so that a split is the same under any version of Python or numpy.
        members = sorted(map(str, self._members()), key=lambda member: digest(int(seed), member))
        ends = [round(total * len(members)) for total in itertools.accumulate(fractions)]
        return tuple(Subset(self, members[a:b]) for a, b in itertools.pairwise([0, *ends]))

    def filter(self, min_instructions: int = 0, max_instructions: float = math.inf) -> "Dataset":
        """The members that compile to this many unoptimised instructions, both ends included."""
        self._require_an_end("Filter")
        members = list(map(str, self._members()))
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            counts = list(threads.map(self._instructions, members))
        pairs = zip(members, counts, strict=True)
        kept = [x for x, y in pairs if y is not None and min_instructions <= y <= max_instructions]
        return Subset(self, kept)

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[Benchmark]:
        return self.benchmarks()

    def __getitem__(self, uri: str) -> Benchmark:
        return self.benchmark(uri)

    def __contains__(self, benchmark: object) -> bool:
        return self._has(self._member(str(benchmark)))

    def __repr__(self) -> str:
        return self.name

    def _require_an_end(self, verb: str) -> None:
        if self._endless:
            raise UsageError(f"{self.name} is endless. {verb} a slice, such as {self.name}:1000.")

    def _by_hash(self, low: float, high: float, seed: int = 0) -> "Dataset":
        """The members whose names hash to this part of the range from 0 to 1."""
        self._require_an_end("Split")
        places = ((x, int(digest(int(seed), str(x))[:12], 16) / 16**12) for x in self._members())
        return Subset(self, [str(x) for x, place in places if low <= place < high])

    def _instructions(self, member: str) -> int | None:
        """None if it does not compile."""
        try:
            with using(self._engine):
                return _count(self._source(member).read())
        except (CgrayError, ChildDied, subprocess.TimeoutExpired):
            return None

    def _uri(self, member: str) -> str:
        return f"{self.name}/{member}"

    def _member(self, uri: str) -> str:
        return without_scheme(uri).removeprefix(f"{without_scheme(self.name)}/")

    def _compile(self, source: Source) -> Benchmark:
        with using(self._engine):
            return source.read().compile()

    def _has(self, member: str) -> bool:
        return member in self._members()

    def _find(self, member: str) -> Source:
        if not self._has(member):
            raise not_found(f"benchmark of {self.name}", member, map(str, self._members()))
        return self._source(member)

    def _sources(self) -> Iterator[Source]:
        return (self._source(str(member)) for member in self._members())


def _count(program: Program) -> int:
    def counted() -> bytes:
        count = isolated(_instruction_count, program.compile().bitcode, timeout=_COUNT_SECONDS)
        return str(count).encode()

    return int(
        cached("instructions", digest(program.fingerprint(), chosen()), counted).read_bytes()
    )


def _instruction_count(bitcode: bytes) -> int:
    from cgray.llvm.module import Module

    with Module(bitcode) as module:
        return module.instruction_count()


class Subset(Dataset):
    """Some of another dataset's members, under the URIs that they have there."""

    def __init__(self, whole: Dataset, members: Sequence[str] | Sequence[int]) -> None:
        self.name, self.description, self.license = whole.name, whole.description, whole.license
        self._whole, self._engine = whole, whole._engine
        self._chosen = members

    def _members(self) -> Sequence[str] | Sequence[int]:
        return self._chosen

    def _source(self, member: str) -> Source:
        return self._whole._source(member)

    def _uri(self, member: str) -> str:
        return self._whole._uri(member)

    def _member(self, uri: str) -> str:
        return self._whole._member(uri)

    def _has(self, member: str) -> bool:
        if isinstance(self._chosen, range):
            return member.isdecimal() and int(member) in self._chosen
        return member in self._chosen
