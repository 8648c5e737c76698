"""Where the bytes of rich winners come from: each is built again without one kind of choice.

    python tests/perf/winners.py RUN...

The rest of a recipe was tuned with that choice in place, so a search without it would do better.
"""

import dataclasses
import io
import sys
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

import pandas as pd
from elftools.elf.elffile import ELFFile

from cgray.compilers.recipe import Recipe
from cgray.evaluation.goal import Goal
from cgray.evaluation.supervisor import Supervisor
from cgray.evaluation.task import Task
from cgray.programs.benchmark import Benchmark
from cgray.toolchain.objects import sizes
from search.store.schema import BENCHMARK_SETTINGS, RESULTS

REMOVED = {
    "Without code generation options": {"codegen": ()},
    "With plain Oz for the module": {"actions": ("Oz",)},
    "Without inlining decisions": {"inlining": ()},
    "Without choices for each function": {"functions": ()},
}


def without_unwind_tables(code):
    tables = ELFFile(io.BytesIO(code)).get_section_by_name(".eh_frame")
    return sizes(code).total - (tables["sh_size"] if tables else 0)


def main(folders):
    ratios = defaultdict(list)
    with Supervisor() as supervisor:
        for folder in map(Path, folders):
            for row in pd.read_parquet(folder / RESULTS).itertuples():
                source = folder / row.input_file
                settings = source.with_name(BENCHMARK_SETTINGS).read_text()
                task = Task(Benchmark.from_json(settings, source.read_bytes()), Goal.of("size"))
                recipe = Recipe.from_json(row.recipe)
                ratios["Whole"].append(row.baseline_bytes / row.best_bytes)
                before, after = (
                    without_unwind_tables((folder / name).read_bytes())
                    for name in (row.baseline_object_file, row.object_file)
                )
                ratios["Whole, not counting unwind tables"].append(before / after)
                for title, changes in REMOVED.items():
                    less, size = dataclasses.replace(recipe, **changes), row.best_bytes
                    if less != recipe:
                        size = supervisor.build(task, less, check=False).size
                    ratios[title].append(row.baseline_bytes / size)
    for title, values in ratios.items():
        print(f"{title:36}{geometric_mean(values):.3f}")


if __name__ == "__main__":
    main(sys.argv[1:])
