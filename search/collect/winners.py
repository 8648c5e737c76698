"""A run's winners as episodes to play again."""

import functools
import sys
from collections.abc import Container, Iterator
from typing import Any

from cgray.base.errors import UsageError
from cgray.base.files import digest
from cgray.base.places import Place
from cgray.programs.benchmark import Benchmark
from search.collect.collector import Subject
from search.results.image_report import is_image
from search.results.run import load
from search.results.winners import Row, rows, stored_recipe, stored_task


class Winners:
    """Each benchmark's distinct winners, the best first."""

    def __init__(self, path: Place) -> None:
        run = load(path)
        (self._folder,) = run._folders.values()
        results = run._results.query("compiler == 'clang'")
        if results.empty or is_image(self._folder):
            raise UsageError(f"{path} holds no winner of LLVM's passes on a single program.")
        self._rows: dict[str, Row] = {}
        self._sequences: dict[str, dict[tuple[str, ...], None]] = {}
        cut = 0
        for row in rows(results.sort_values(["benchmark", "best_cost"], kind="stable")):
            recipe = stored_recipe(self._folder, row)
            self._rows.setdefault(row["benchmark"], row)
            self._sequences.setdefault(row["benchmark"], {})[recipe.actions] = None
            cut += not recipe.is_pipeline
        if cut:
            note = "hold more than passes for the whole module. Only those passes are played."
            print(f"cgray: {cut:,} of {len(results):,} winners {note}", file=sys.stderr)

    def space(self, leaving: Container[str]) -> dict[str, Any]:
        """The run's keys that number the actions, less those in `leaving`."""
        config = self._folder.manifest["config"]
        start = "scratch" if config.get("start") == "scratch" else "baseline"
        own = {"start": start, "passes": tuple(config["passes"])}
        return {key: value for key, value in own.items() if key not in leaving}

    @property
    def version(self) -> str:
        return digest(self._sequences)

    @property
    def actions(self) -> list[str]:
        return sorted({x for own in self._sequences.values() for actions in own for x in actions})

    def __len__(self) -> int:
        return len(self._rows)

    def subjects(self) -> Iterator[Subject]:
        for name, row in self._rows.items():
            yield Subject(name, functools.partial(self._benchmark, row), [*self._sequences[name]])

    def _benchmark(self, row: Row) -> Benchmark:
        return stored_task(self._folder, row).benchmark
