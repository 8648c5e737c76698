"""Starting points that were mined from other programs, the most useful first."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from cgray.base.errors import UsageError

VERSION = 1
SHIPPED = Path(__file__).with_name("library.json")
KINDS = ("modules", "functions", "codegen")

Sequences = tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Library:
    modules: Sequences = ()
    """Actions for a whole module."""
    functions: Sequences = ()
    """Further actions for one function."""
    codegen: Sequences = ()
    """Sets of code generation options."""

    @classmethod
    def from_json(cls, entry: dict[str, list[list[str]]]) -> Self:
        return cls(*(tuple(tuple(map(str, words)) for words in entry[kind]) for kind in KINDS))


def read(path: Path) -> dict[str, Library]:
    """A library for each objective that was mined."""
    try:
        content = json.loads(path.read_bytes())
        if content["version"] > VERSION:
            raise UsageError(f"{path} is a library of version {content['version']}. Upgrade cgray.")
        return {name: Library.from_json(entry) for name, entry in content["objectives"].items()}
    except UsageError:
        raise
    except OSError as error:
        raise UsageError(f"Could not read the library {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UsageError(f"{path} is not a library that `cgray mine` wrote.") from None
