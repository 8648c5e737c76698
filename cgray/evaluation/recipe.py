"""What to do to a program."""

import itertools
import json
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from cgray.errors import UsageError

RECIPE_VERSION = 1
MAX_ACTIONS = 10_000


class Inlining(NamedTuple):
    """A decision that overrides the inliner's, for calls in the unoptimised input."""

    callee: str
    inline: bool
    caller: str = ""
    """Empty for every call of `callee`."""
    call: int = 0
    """Which of the caller's calls of `callee`, from 0."""


@dataclass(frozen=True)
class Recipe:
    """How to turn a benchmark's input into an object: `inlining`, `actions`, then the rest."""

    actions: tuple[str, ...] = ()
    """Names of passes, or text for `opt -passes=`, run in order on the whole module."""
    inlining: tuple[Inlining, ...] = field(default=(), kw_only=True)
    functions: tuple[tuple[str, tuple[str, ...]], ...] = field(default=(), kw_only=True)
    """Pairs of a function's name and further actions for it alone."""
    codegen: tuple[str, ...] = field(default=(), kw_only=True)
    """Names of code generation options."""
    itemised: bool = field(default=False, kw_only=True)
    """Asks for `Evaluation.function_costs`. It does not change the code."""

    def __post_init__(self) -> None:
        if isinstance(self.actions, str):
            raise UsageError(f"A recipe takes a sequence of actions, not {self.actions!r}.")
        object.__setattr__(self, "actions", tuple(self.actions))
        if len(self.actions) > MAX_ACTIONS:
            raise UsageError(f"A recipe may have at most {MAX_ACTIONS:,} actions.")

    @property
    def is_pipeline(self) -> bool:
        """Whether `actions` is all of it, so that one `opt` command can express it."""
        return not (self.inlining or self.functions or self.codegen)

    def to_json(self) -> str:
        extras: dict[str, Any] = {
            "inlining": [decision._asdict() for decision in self.inlining],
            "functions": dict(self.functions),
            "codegen": self.codegen,
            "itemised": self.itemised,
        }
        given = {key: value for key, value in extras.items() if value}
        return json.dumps({"version": RECIPE_VERSION, "actions": self.actions, **given})

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        if fields["version"] > RECIPE_VERSION:
            raise UsageError(
                f"This recipe has version {fields['version']}, and this cgray reads up to "
                f"{RECIPE_VERSION}. Upgrade cgray."
            )
        return cls(
            fields["actions"],
            inlining=tuple(Inlining(**decision) for decision in fields.get("inlining", ())),
            functions=tuple((name, tuple(x)) for name, x in fields.get("functions", {}).items()),
            codegen=tuple(fields.get("codegen", ())),
            itemised=fields.get("itemised", False),
        )


def count_parts(recipe: Recipe) -> int:
    """How many choices it holds."""
    whole = len(recipe.actions) + len(recipe.inlining) + len(recipe.codegen)
    return whole + sum(len(actions) for _, actions in recipe.functions)


def without(recipe: Recipe, parts: Container[int]) -> Recipe:
    """A copy that lacks some of its choices, which are numbered from 0."""
    numbers = itertools.count()

    def kept(choices: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(choice for choice in choices if next(numbers) not in parts)

    functions = [(name, kept(actions)) for name, actions in recipe.functions]
    return Recipe(
        functions=tuple(pair for pair in functions if pair[1]),
        actions=kept(recipe.actions),
        inlining=kept(recipe.inlining),
        codegen=kept(recipe.codegen),
    )
