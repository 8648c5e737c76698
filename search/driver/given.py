"""Pairs of program and passes as a run, so that they can be ranked beside searches."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from cgray.base.errors import UsageError
from cgray.base.files import digest
from cgray.base.terminal import encodable
from cgray.compilers.recipe import Recipe
from cgray.compilers.written import as_text, to_gcc_recipe, to_recipe
from cgray.datasets import find_sources, is_collection
from search.driver.algorithms import BUILT_IN, Variant
from search.driver.settings import Settings
from search.store.keys import GIVEN
from search.techniques import BatchAlgorithm, Batches, with_purpose

_LONGEST_LABEL = 100


class Pair(NamedTuple):
    id: Any
    benchmark: str | None
    passes: Any
    seed: int


@dataclass(kw_only=True)
class Given(BatchAlgorithm):
    """It has each of a search's recipes built and checked, in order."""

    lookahead: int = 256
    recipes: Mapping[tuple[str, int], Sequence[Recipe]]
    """By benchmark and seed."""

    def _cgray_stored(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {}

    @property
    def _cgray_inputs(self) -> dict[str, str]:
        return {"pairs": digest(sorted(self.recipes.items()))}

    def _cgray_for_search(self, benchmark: str, seed: int) -> "Given | None":
        own = self.recipes.get((benchmark, seed))
        return Given(recipes={(benchmark, seed): own}) if own else None

    def _batches(self) -> Batches[None]:
        yield [with_purpose(x, "build") for own in self.recipes.values() for x in own]


def as_run(
    pairs: Iterable[Pair], label: str, settings: Settings
) -> tuple[Settings, list[dict[str, Any]]]:
    """The run's settings, and for each pair a row that says where the log has it."""
    if label in BUILT_IN or not (0 < len(label.strip()) <= _LONGEST_LABEL and label.isprintable()):
        raise UsageError(
            f"label must be a name of up to {_LONGEST_LABEL} printable characters, and not that of "
            f"a built-in algorithm, unlike {label!r:.200}."
        )
    names: dict[str, str] = {}
    recipes, rows = defaultdict[tuple[str, int], list[Recipe]](list), []
    for pair in pairs:
        if not pair.benchmark or pair.passes is None:
            raise UsageError(f"The pair {pair.id!r:.100} needs a benchmark and passes.")
        if pair.benchmark not in names:
            if is_collection(pair.benchmark):
                raise UsageError(f"{pair.benchmark} is a dataset, not one benchmark.")
            names[pair.benchmark] = next(find_sources(pair.benchmark)).name
        own = recipes[names[pair.benchmark], pair.seed]
        recipe, error = _recipe(pair.passes, settings)
        own.append(recipe)
        place = {"benchmark": names[pair.benchmark], "seed": pair.seed, "index": len(own)}
        rows.append(
            {"id": pair.id, **place, "passes": encodable(as_text(pair.passes)), "unreadable": error}
        )
    if not rows:
        raise UsageError("There are no pairs to make a run of.")
    keys: dict[str, Any] = {
        "algorithms": (Variant(label, "", Given(recipes=dict(recipes))),),
        "benchmark": tuple(names),
        "seeds": tuple(sorted({seed for _, seed in recipes})),
        "evaluations": 1 + max(map(len, recipes.values())),
        "seconds": None,
    }
    return dataclasses.replace(settings, start=GIVEN, **keys), rows


def _recipe(passes: Any, settings: Settings) -> tuple[Recipe, str]:
    """Passes that can't be read are logged as an invalid recipe, and come with the reason."""
    try:
        if settings.compiling.gcc:
            return to_gcc_recipe(passes), ""
        return to_recipe(passes, settings.compiling.llvm_options), ""
    except UsageError as error:
        return Recipe((f"? {encodable(as_text(passes)):.200}",)), encodable(str(error))
