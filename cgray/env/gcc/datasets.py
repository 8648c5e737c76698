"""cgray's datasets, with each source preprocessed by one GCC in the place of clang."""

import math
import os
from collections.abc import Callable, Iterator, Sequence

from cgray.datasets import Dataset, Datasets
from cgray.datasets.libraries import Libcxx
from cgray.programs.gcc import GccBenchmark
from cgray.programs.source import LANGUAGES, Source

Reader = Callable[[Source], GccBenchmark]


class GccDatasets(Datasets):
    """`env.datasets`. Listing or drawing its benchmarks leaves out those that need clang."""

    def __init__(self, site: str | os.PathLike[str] | None, read: Reader) -> None:
        super().__init__(site)
        self._read = read

    def datasets(self) -> Iterator[Dataset]:
        return (_GccDataset(dataset, self._read) for dataset in super().datasets())

    def dataset(self, name: str | os.PathLike[str]) -> Dataset:
        return _GccDataset(super().dataset(name), self._read)

    def benchmark(self, uri: str | os.PathLike[str]) -> GccBenchmark:
        return self._read(self._one_source(uri))

    def _installed(self) -> list[Dataset]:
        return [_GccDataset(x, self._read) for x in super()._installed() if _suits_gcc(x)]


class _GccDataset(Dataset):
    def __init__(self, plain: Dataset, read: Reader) -> None:
        self.name, self.description, self.license = plain.name, plain.description, plain.license
        self._plain, self._read, self._endless = plain, read, plain._endless

    @property
    def installed(self) -> bool:
        return self._plain.installed

    def install(self, *archives: str | os.PathLike[str]) -> None:
        self._plain.install(*archives)

    def uninstall(self) -> None:
        self._plain.uninstall()

    def split(self, *fractions: float, seed: int = 0, stable: bool = False) -> tuple[Dataset, ...]:
        parts = self._plain.split(*fractions, seed=seed, stable=stable)
        return tuple(_GccDataset(x, self._read) for x in parts)

    def filter(self, min_instructions: int = 0, max_instructions: float = math.inf) -> Dataset:
        return _GccDataset(self._plain.filter(min_instructions, max_instructions), self._read)

    def _compile(self, source: Source) -> GccBenchmark:
        return self._read(source)

    def _members(self) -> Sequence[str] | Sequence[int]:
        return self._plain._members()

    def _source(self, member: str) -> Source:
        return self._plain._source(member)

    def _uri(self, member: str) -> str:
        return self._plain._uri(member)

    def _member(self, uri: str) -> str:
        return self._plain._member(uri)

    def _has(self, member: str) -> bool:
        return self._plain._has(member)


def _suits_gcc(dataset: Dataset) -> bool:
    if isinstance(dataset, Libcxx):  # Its headers are configured for clang.
        return False
    files = first.files if (first := next(dataset._sources(), None)) else ()
    return any(file.language or LANGUAGES.get(file.path.suffix) for file in files)
