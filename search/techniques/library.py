"""A prior: starting points that were mined from other programs, and what each did for them."""

import functools
import heapq
import io
import json
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from cgray.base.errors import UsageError
from cgray.base.places import Place
from cgray.compilers.parameters import is_setting
from cgray.llvm.passes import find_pass, is_pipeline_text
from search import Recipe
from search.techniques.priors import group_of

VERSION = 2
SHIPPED = Path(__file__).with_name("library.json")
MOST_BYTES = 64 << 20

_NEIGHBOURS_SHARE, _LEAST_NEIGHBOURS, _MOST_NEIGHBOURS = 0.1, 8, 64
_MOST_FEATURE = 1e6


class Example(NamedTuple):
    """One training program."""

    features: tuple[float, ...]
    gains: tuple[int, ...]
    """What each start saved of its baseline's cost, in thousandths."""


@dataclass(frozen=True)
class Library:
    starts: tuple[Recipe, ...] = ()
    """For a whole module."""
    functions: tuple[tuple[str, ...], ...] = ()
    """Choices for one function, the most useful first."""
    examples: tuple[Example, ...] = ()

    def ranked(self, features: Sequence[float]) -> list[Recipe]:
        """The starts, so that each adds most to those before it on the most similar programs."""
        rows = [x.gains for x in self._nearest(features)]
        left, best, order = list(range(len(self.starts))), [0] * len(rows), []
        columns = [[row[start] for row in rows] for start in left]

        def added(start: int) -> tuple[int, int]:
            pairs = zip(columns[start], best, strict=True)
            return sum(x - y for x, y in pairs if x > y), sum(columns[start])

        while left:
            left.remove(chosen := max(left, key=added))
            order.append(self.starts[chosen])
            best = list(map(max, best, columns[chosen]))
        return order

    def _nearest(self, features: Sequence[float]) -> Sequence[Example]:
        if not (features and self.examples):
            return self.examples
        columns = zip(*(x.features for x in self.examples), strict=True)
        scales = [_variance(x) or 1 for x in columns]

        def distance(example: Example) -> float:
            terms = zip(example.features, features, scales, strict=False)
            return sum((x - y) * (x - y) / scale for x, y, scale in terms)

        count = min(_MOST_NEIGHBOURS, round(_NEIGHBOURS_SHARE * len(self.examples)))
        return heapq.nsmallest(max(_LEAST_NEIGHBOURS, count), self.examples, key=distance)

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> Self:
        starts = tuple(Recipe.from_json(json.dumps(x)) for x in entry["starts"])
        examples = tuple(
            Example(tuple(map(float, x)), tuple(map(int, y))) for x, y in entry["programs"]
        )
        if len({len(x.features) for x in examples}) > 1 or any(
            len(x.gains) != len(starts) for x in examples
        ):
            raise ValueError
        if not all(abs(value) < _MOST_FEATURE for x in examples for value in x.features):
            raise ValueError
        functions = _sequences(entry["functions"])
        for words in (*(x.actions for x in starts), *functions):
            for word in (x for x in words if not (is_pipeline_text(x) or is_setting(x))):
                find_pass(word)
        return cls(starts, functions, examples)

    @classmethod
    def from_version_1(cls, entry: Mapping[str, Any]) -> Self:
        """It had sequences and sets of options apart, for any target, and no programs."""
        modules = _sequences(entry["modules"]) or (("Oz",),)
        options = _sequences(entry["codegen"]) or ((),)
        starts = [Recipe(x, codegen=options[0]) for x in modules]
        starts[1:1] = (Recipe(modules[0], codegen=x) for x in options[1:])
        return cls(tuple(starts), _sequences(entry["functions"]))


Libraries = Mapping[str, Mapping[str, Library]]
"""By objective, and then by the group of targets."""


def read(path: Place) -> bytes:
    """The content of a file that `parse` takes."""
    try:
        with path.open("rb") if isinstance(path, Path) else io.BytesIO(path.read_bytes()) as file:
            content = file.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES:
            raise UsageError(f"A library may have at most {MOST_BYTES >> 20} MiB, unlike {path}.")
        if (version := json.loads(content)["version"]) > VERSION:
            raise UsageError(f"{path} is a library of version {version}. Upgrade cgray.")
        try:
            parse(content)
        except UsageError as error:
            raise UsageError(f"The library {path} is damaged. {error}") from None
    except UsageError:
        raise
    except OSError as error:
        raise UsageError(
            f"Could not read the library {path}: {error.strerror or 'it is missing'}."
        ) from None
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
        raise UsageError(f"{path} is not a library that `cgray mine` wrote.") from None
    return content


@functools.lru_cache(maxsize=4)
def parse(content: bytes) -> Libraries:
    stored = json.loads(content)
    if stored["version"] == 1:
        return {name: {"": Library.from_version_1(x)} for name, x in stored["objectives"].items()}
    return {
        name: {target: Library.from_json(x) for target, x in targets.items()}
        for name, targets in stored["objectives"].items()
    }


def over(own: Libraries, shipped: Libraries) -> Libraries:
    """A user's library, with the shipped one for each objective and target that it lacks."""
    joined = dict(shipped)
    for objective, targets in own.items():
        rest = {} if "" in targets else shipped.get(objective, {})
        joined[objective] = {**targets, **{x: y for x, y in rest.items() if x not in targets}}
    return joined


def for_target(libraries: Mapping[str, Library], triple: str) -> Library:
    """A target that was not mined gets the first that was."""
    return libraries.get(group_of(triple)) or next(iter(libraries.values()), Library())


def to_json(libraries: Libraries) -> bytes:
    """With one start, sequence or program on each line."""

    def lines(rows: Any) -> str:
        return ",".join(f"\n{json.dumps(row, separators=(',', ':'))}" for row in rows)

    def entry(x: Library) -> str:
        starts = lines(json.loads(start.to_json()) for start in x.starts)
        rest = f'"functions": [{lines(x.functions)}],\n"programs": [{lines(x.examples)}]'
        return f'{{"starts": [{starts}],\n{rest}}}'

    def named(items: Mapping[str, str]) -> str:
        return "{" + ",".join(f"\n{json.dumps(name)}: {x}" for name, x in items.items()) + "}"

    objectives = {
        name: named({target: entry(x) for target, x in targets.items()})
        for name, targets in libraries.items()
    }
    return f'{{"version": {VERSION}, "objectives": {named(objectives)}}}\n'.encode()


def _sequences(rows: Any) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(map(str, words)) for words in rows)


def _variance(values: Sequence[float]) -> float:
    mean = statistics.fmean(values)
    return statistics.fmean((x - mean) * (x - mean) for x in values)
