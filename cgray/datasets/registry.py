"""The known datasets, and what each spelling of `benchmark=` stands for."""

import itertools
import os
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from cachetools import TTLCache

from cgray.base.choice import chosen, using
from cgray.base.errors import UsageError
from cgray.base.files import cache_folder, digest
from cgray.base.terminal import encodable
from cgray.datasets import builtin, published, unpacking
from cgray.datasets.csmith import Csmith
from cgray.datasets.dataset import Dataset, NotFound, Subset, not_found, without_scheme
from cgray.datasets.folder import FolderDataset
from cgray.datasets.kernels import Kernels
from cgray.datasets.libraries import Libcxx, Musl
from cgray.programs.benchmark import Benchmark
from cgray.programs.source import LANGUAGES, Source, SourceFile, require_file

if TYPE_CHECKING:
    from numpy.random import Generator

T = TypeVar("T")

_SLICE = re.compile(r"(.+?)(?::(\d{1,18}))?:(\d{1,18})")
_CHOICE = re.compile(r"(.+):(instructions|hash)=([^:/]*)")
_RANGE = re.compile(r"(\d{0,18})\.\.(\d{0,18})")
# One command looks a name up several times, and measuring a dataset's members is slow.
_FILTERED: TTLCache[Hashable, Sequence[str] | Sequence[int]] = TTLCache(64, ttl=30)
_VERSION = re.compile(r"-v\d+$")


class Datasets:
    """`env.datasets`. Installed archives live in `site`, which defaults to cgray's cache."""

    def __init__(self, site: str | os.PathLike[str] | None = None) -> None:
        self._site = Path(site or cache_folder() / "datasets").expanduser().absolute()
        self._all = [builtin.Builtin(), Musl(), Libcxx(), Kernels(), Csmith()]
        self._all += [
            published.Published(key, entry, self._site)
            for key, entry in published.descriptions().items()
        ]
        self._engine = chosen()
        for dataset in self._all:
            dataset._engine = self._engine
        self._named = {without_scheme(dataset.name): dataset for dataset in self._all}
        self._named |= {_VERSION.sub("", key): dataset for key, dataset in self._named.items()}

    def datasets(self) -> Iterator[Dataset]:
        """Every named dataset, installed or not."""
        return iter(self._all)

    def dataset(self, name: str | os.PathLike[str]) -> Dataset:
        """By name or URI, or a folder or tar archive. `musl:100` and `musl:100:200` are slices."""
        if (found := self._dataset(name)) is None:
            raise not_found("dataset", os.fspath(name), self._named)
        found._engine = self._engine
        return found

    def benchmark(self, uri: str | os.PathLike[str]) -> Benchmark:
        """One benchmark, by name, URI or path."""
        with using(self._engine):
            return self._one_source(uri).read().compile()

    def benchmark_uris(self) -> Iterator[str]:
        """The URIs in the installed datasets, one from each in turn, as csmith never ends."""
        return _in_turn(dataset.benchmark_uris() for dataset in self._installed())

    def benchmarks(self) -> Iterator[Benchmark]:
        return map(self.benchmark, self.benchmark_uris())

    def random_benchmark(self, random_state: "Generator | int | None" = None) -> Benchmark:
        """A uniform choice of installed dataset, then of benchmark."""
        from numpy.random import default_rng

        generator, choices = default_rng(random_state), self._installed()
        return choices[generator.integers(len(choices))].random_benchmark(generator)

    def __iter__(self) -> Iterator[Dataset]:
        return self.datasets()

    def __len__(self) -> int:
        return len(self._all)

    def __getitem__(self, name: str | os.PathLike[str]) -> Dataset:
        return self.dataset(name)

    def __contains__(self, name: object) -> bool:
        return without_scheme(str(name)).lower() in self._named

    def _installed(self) -> list[Dataset]:
        return [dataset for dataset in self._all if dataset.installed]

    def _dataset(self, spec: str | os.PathLike[str]) -> Dataset | None:
        path = _path(spec)
        if isinstance(spec, str):
            if not spec or spec in builtin.manifest():
                return None
            key = without_scheme(spec).lower()
            # A trailing slash is a shell's completion of a folder, unless this is a URI.
            if (key := key.rstrip("/") if "://" in spec else key) in self._named:
                return self._named[key]
        try:
            if path.is_dir():
                return FolderDataset(path)
        except OSError as error:
            raise UsageError(f"Could not read {path}: {error.strerror}.") from None
        if path.name.endswith(unpacking.SUFFIXES):
            return self._archive(path)
        if choice := _CHOICE.fullmatch(os.fspath(spec)):
            return self._chosen(choice)
        sliced = _SLICE.fullmatch(os.fspath(spec))
        if not sliced or (whole := self._dataset(sliced[1])) is None:
            return None
        if not (members := whole._members()[int(sliced[2] or 0) : int(sliced[3])]):
            raise UsageError(f"{spec} is an empty slice of the {whole.size:,} in {whole.name}.")
        return Subset(whole, members)

    def _chosen(self, spec: re.Match[str]) -> Dataset | None:
        if (whole := self._dataset(spec[1])) is None:
            return None
        if not (ends := _RANGE.fullmatch(spec[3])) or (
            spec[2] == "hash" and int(ends[2] or 0) > 100
        ):
            raise UsageError(
                f"{spec[0]} needs a range of whole numbers, as in instructions=20..500, or from 0 "
                "to 100 as in hash=..80."
            )
        whole._engine, low, high = self._engine, int(ends[1] or 0), float(ends[2] or "inf")
        key = spec[0], Path.cwd(), self._site, self._engine
        if spec[2] == "hash":
            found = whole._by_hash(low / 100, high / 100)
        elif (members := _FILTERED.get(key)) is not None:
            found = Subset(whole, members)
        else:
            found = whole.filter(low, high)
            _FILTERED[key] = found._members()
        if not found.size:
            raise UsageError(f"{spec[0]} has none of the {whole.size:,} in {whole.name}.")
        return found

    def _archive(self, path: Path) -> Dataset:
        status = require_file(path).stat()
        folder = self._site / "local" / digest(path.resolve(), status.st_size, status.st_mtime_ns)
        unpacking.unpack(path, folder)
        return FolderDataset(folder, shown_as=path)

    def _one_source(self, spec: str | os.PathLike[str]) -> Source:
        path = _path(spec)
        if isinstance(spec, str) and spec in builtin.manifest():
            return self._named["builtin"]._find(spec)
        if isinstance(spec, str) and spec.startswith("udf:"):
            from cgray.udf._benchmarks import udf_source

            return udf_source(spec)
        if self._dataset(spec) is not None:
            raise NotFound(
                f"{spec} is a dataset, not one benchmark. `cgray benchmarks {spec}` lists its own."
            )
        if path.is_file():
            return Source(encodable(str(path)), (SourceFile(path),))
        for parent in path.parents:
            if parent.name.endswith(unpacking.SUFFIXES) and parent.is_file():
                return self._archive(parent)._find(str(path.relative_to(parent)))
        text = os.fspath(spec)
        key, _, member = without_scheme(text).partition("/")
        is_uri = "://" in text and not text.startswith("file://")
        if not is_uri and (path.suffix in LANGUAGES or not isinstance(spec, str)):
            require_file(path)
        if key.lower() in self._named:
            return self._named[key.lower()]._find(member)
        if is_uri and key == "user":
            raise NotFound(f"{spec} came from make_benchmark. Pass that object, not its name.")
        if is_uri:
            raise not_found("dataset", key, self._named)
        raise not_found("benchmark", text, [*builtin.manifest(), *self._named])


def _path(spec: str | os.PathLike[str]) -> Path:
    # `Path.expanduser` would raise for the home of an unknown user. This leaves it as typed.
    return Path(os.path.expanduser(os.fspath(spec).removeprefix("file://")))  # noqa: PTH111


def _in_turn(iterators: Iterable[Iterator[T]]) -> Iterator[T]:
    for row in itertools.zip_longest(*iterators):
        yield from (item for item in row if item is not None)


def is_collection(spec: str) -> bool:
    """Whether `spec` names a dataset, folder, archive or slice, rather than one benchmark."""
    return Datasets()._dataset(spec) is not None


def count_sources(spec: str) -> int | None:
    """How many sources `spec` stands for, or None for an endless dataset."""
    datasets = Datasets()
    if (dataset := datasets._dataset(spec)) is None:
        datasets._one_source(spec)
        return 1
    size = dataset.size  # This raises if it is not installed.
    return None if dataset._endless else size


def find_sources(spec: str) -> Iterator[Source]:
    """Each source that `spec` stands for, lazily and in a fixed order."""
    datasets = Datasets()
    if (dataset := datasets._dataset(spec)) is None:
        yield datasets._one_source(spec)
    else:
        yield from dataset._sources()
