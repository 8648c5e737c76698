"""What to do to a program."""

import json
from collections.abc import Container
from dataclasses import dataclass
from typing import Self

from cgray.errors import UsageError

RECIPE_VERSION = 1


@dataclass(frozen=True)
class Recipe:
    """How to turn a benchmark's input into an object."""

    actions: tuple[str, ...] = ()
    """Names of passes, or text for `opt -passes=`, run in order on the whole module."""

    def __post_init__(self) -> None:
        if isinstance(self.actions, str):
            raise UsageError(f"A recipe takes a sequence of actions, not {self.actions!r}.")
        object.__setattr__(self, "actions", tuple(self.actions))

    @property
    def is_pipeline(self) -> bool:
        """Whether `actions` is all of it, so that one `opt` command can express it."""
        return True

    @property
    def parts(self) -> int:
        """How many choices it holds."""
        return len(self.actions)

    def without(self, parts: Container[int]) -> Self:
        """A copy that lacks some of its choices, which are numbered from 0."""
        kept = tuple(action for part, action in enumerate(self.actions) if part not in parts)
        return type(self)(kept)

    def to_json(self) -> str:
        return json.dumps({"version": RECIPE_VERSION, "actions": self.actions})

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        if fields["version"] > RECIPE_VERSION:
            raise UsageError(
                f"This recipe has version {fields['version']}, and this cgray reads up to "
                f"{RECIPE_VERSION}. Upgrade cgray."
            )
        return cls(fields["actions"])
