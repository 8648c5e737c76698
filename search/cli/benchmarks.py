"""`cgray benchmarks`: list the datasets or their benchmarks, and install the published ones."""

import argparse
import sys

from rich.console import Console
from rich.table import Column, Table

from cgray.base.errors import UsageError
from cgray.base.terminal import unescaped
from cgray.datasets import Dataset, Datasets, builtin
from cgray.datasets.dataset import without_scheme


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="cgray benchmarks", description="List the built-in programs and the datasets."
    )
    what = parser.add_mutually_exclusive_group()
    what.add_argument(
        "dataset", nargs="?", help="list the benchmarks in a dataset, folder or slice"
    )
    what.add_argument("--install", metavar="DATASET", help="download a published dataset")
    what.add_argument("--uninstall", metavar="DATASET", help="delete a downloaded dataset")
    parser.add_argument(
        "--archive", nargs="+", default=[], metavar="FILE", help="install from local copies instead"
    )
    options = parser.parse_args(argv)
    if options.archive and not options.install:
        parser.error("--archive goes with --install")
    datasets = Datasets()
    if options.install:
        dataset = datasets[options.install]
        print(f"Installing {dataset} (licence: {dataset.license or 'not stated'})", flush=True)
        dataset.install(*options.archive)
        print(f"Benchmarks: {_size(dataset)}")
    elif options.uninstall:
        datasets[options.uninstall].uninstall()
    elif options.dataset:
        _list_benchmarks(datasets[options.dataset])
    else:
        _list(datasets)
    return 0


def _list_benchmarks(dataset: Dataset) -> None:
    if dataset._endless:
        raise UsageError(f"{dataset} is endless. List a slice, such as {dataset}:10.")
    for uri in dataset.benchmark_uris():
        print(uri)


def _size(dataset: Dataset) -> str:
    if not dataset.installed:
        return "not installed"
    return "endless" if dataset._endless else f"{dataset.size:,}"


def _list(datasets: Datasets) -> None:
    programs = Table(Column("Program", no_wrap=True), "Description", box=None)
    for name, entry in builtin.manifest().items():
        programs.add_row(name, entry["description"])
    size = Column("Benchmarks", justify="right", no_wrap=True)
    sets = Table(Column("Dataset", no_wrap=True), size, "Description", box=None)
    for dataset in datasets:
        sets.add_row(without_scheme(dataset.name), _size(dataset), dataset.description)
    console = Console(file=unescaped(sys.stdout), markup=False, highlight=False)
    if not console.is_terminal:
        console.width = 1000  # One line each, for grep.
    console.print(programs, "", sets)
    print(
        "\nbenchmark= takes any name above, one in a dataset (musl/stdio/printf, csmith/7),\n"
        "the first N (musl:100), a file, a folder or a tar archive.\n"
        "To download a dataset: cgray benchmarks --install NAME"
    )
