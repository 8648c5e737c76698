"""The 300 units that the shipped prior is trained on. No project of the test set is among them."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import Path

from cgray.base.errors import CgrayError
from cgray.base.files import digest
from cgray.datasets import builtin, find_sources
from cgray.llvm.module import Module
from cgray.programs.benchmark import Benchmark
from cgray.programs.source import LANGUAGES, Source

from . import CLANG_TARGETS, ENTRIES, source_file

COUNT = 300
# Smaller units have little to choose, and larger ones take long to measure.
INSTRUCTIONS = range(200, 5000)
DATASETS = ("musl", "libcxx")


def units(target: str) -> list[Benchmark]:
    """The projects take turns, so that none of the large ones crowds out the rest."""
    projects = [_project(name, x["units"]) for name, x in ENTRIES.items() if "units" in x]
    projects += [list(find_sources(name)) for name in DATASETS]
    projects.append([x for name in builtin.manifest() for x in find_sources(name)])
    fitting = [_fitting(x, CLANG_TARGETS[target]) for x in projects]
    turns = itertools.chain.from_iterable(itertools.zip_longest(*fitting))
    return list(itertools.islice(filter(None, turns), COUNT))


def _project(name: str, patterns: list[str]) -> list[Source]:
    like = source_file(name)
    assert like.directory
    paths = [x.relative_to(like.directory) for y in patterns for x in like.directory.glob(y)]

    def source(path: Path) -> Source:
        file = dataclasses.replace(like, path=path, language=LANGUAGES[path.suffix])
        return Source(f"{name}/{path}", (file,))

    return list(map(source, paths))


def _fitting(sources: list[Source], flags: tuple[str, ...]) -> Iterator[Benchmark]:
    """Those that compile for the target, in an order that has nothing to do with their names."""
    for source in sorted(sources, key=lambda x: digest(x.name)):
        with contextlib.suppress(CgrayError):
            benchmark = source.read(flags).compile()
            with Module(benchmark.bitcode) as module:
                is_fitting = module.instruction_count() in INSTRUCTIONS
            if is_fitting:
                yield benchmark
