"""Winners as they are stored: which one leads each benchmark, and how to replay one."""

from pathlib import PurePosixPath
from typing import Any

import pandas as pd

from cgray.base.errors import UsageError
from cgray.compilers.recipe import Recipe
from cgray.compilers.registry import stored_benchmark
from cgray.evaluation.goal import Goal
from cgray.evaluation.task import Limits, Task
from search.results.scoring import GROUP
from search.store.folder import DamagedRunError, RunFolder, reading
from search.store.schema import BENCHMARK_SETTINGS, MANIFEST

Row = dict[str, Any]
"""One of the results, with None for what is missing."""


def rows(frame: pd.DataFrame) -> list[Row]:
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def leaders(frame: pd.DataFrame) -> pd.DataFrame:
    """The best search of each benchmark, greatest gain first. Ties go to the shortest recipe."""
    ranked = frame.assign(length=frame["recipe"].str.len()).sort_values(
        ["ratio", "length", "benchmark", "recipe"], ascending=[False, True, True, False]
    )
    return ranked.drop_duplicates([*frame.columns.intersection(GROUP), "benchmark"]).drop(
        columns="length"
    )


def stored_task(folder: RunFolder, row: Row) -> Task:
    settings = str(PurePosixPath(row["input_file"]).with_name(BENCHMARK_SETTINGS))
    data, text = folder.artifact(row["input_file"]), folder.artifact(settings)
    with reading(folder.path / settings):
        benchmark = stored_benchmark(text.decode(), data)
    with reading(folder.path / MANIFEST):
        limits = Limits(**folder.manifest["config"].get("limits", {}))
    return Task(benchmark, Goal.stored(row["objective"], benchmark.level), limits)


def stored_recipe(folder: RunFolder, row: Row) -> Recipe:
    name = f"The recipe for {row['benchmark']} in {folder.name}"
    try:
        with reading(name):
            return Recipe.from_json(row["recipe"])
    except UsageError as error:
        raise DamagedRunError(f"{name} is damaged or too new. {error}") from None
