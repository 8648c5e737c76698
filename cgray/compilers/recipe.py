"""`Recipe`: the choices that make one candidate, and their stored form."""

import dataclasses
import itertools
import json
import operator
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

from cgray.base.errors import UsageError
from cgray.compilers.parameters import Value, Values

RECIPE_VERSION = 3
MAX_ACTIONS = 10_000

Purpose = Literal["", "estimate", "trial", "build", "observe"]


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
    """How to turn a benchmark's input into an object: `inlining`, `actions`, then the rest.

    Any field may be given as a list, and `functions` also as a mapping. They are kept as tuples.
    """

    actions: tuple[str, ...] = ()
    """Names of passes, or text for `opt -passes=`, run in order on the whole module.

    For GCC it holds only the level, such as `Os`."""
    inlining: tuple[Inlining, ...] = field(default=(), kw_only=True)
    functions: tuple[tuple[str, tuple[str, ...]], ...] = field(default=(), kw_only=True)
    """Pairs of a function's name and further choices for it alone. Repeats are joined, in order.

    A choice is an action, or sets a value, as in `tree-pre=false`. GCC has only the latter."""
    codegen: tuple[str, ...] = field(default=(), kw_only=True)
    """Names of code generation options."""
    parameters: Mapping[str, Value] = field(default=Values(), kw_only=True)
    """Values for the compiler's options, by name. The rest keep their defaults."""
    profile: str = field(default="", kw_only=True, repr=False)
    """The compiler's profile, compressed. A search asks for it with the parameter `profile`."""
    itemised: bool = field(default=False, kw_only=True)
    """Asks for `Evaluation.function_costs`. It does not change the code."""
    _purpose: Purpose = field(default="", kw_only=True, repr=False)
    """How a search is to treat it. It does not change the code.

    An estimate is screened and never built. A trial is only measured function by function: those
    in `functions`, or else all. A build is built and checked, without being screened. The
    last kind is only observed."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "actions", _names(self.actions, "actions"))
        object.__setattr__(self, "codegen", _names(self.codegen, "codegen options"))
        object.__setattr__(
            self, "inlining", tuple(map(_decision, _items(self.inlining, "decisions")))
        )
        object.__setattr__(self, "functions", _by_function(self.functions))
        if not isinstance(self.profile, str):
            raise UsageError(f"A recipe's profile is text, unlike {self.profile!r:.200}.")
        if not isinstance(self.parameters, Values):
            object.__setattr__(self, "parameters", Values(self.parameters))
        object.__setattr__(self, "itemised", bool(self.itemised))
        if len(self.actions) > MAX_ACTIONS:
            raise UsageError(f"A recipe may have at most {MAX_ACTIONS:,} actions.")

    @property
    def is_pipeline(self) -> bool:
        """Whether the recipe is only `actions`, so that one `opt` command can express it."""
        return not any((self.inlining, self.functions, self.codegen, self.parameters, self.profile))

    def to_json(self) -> str:
        extras: dict[str, Any] = {
            "inlining": [decision._asdict() for decision in self.inlining],
            "functions": dict(self.functions),
            "codegen": self.codegen,
            "parameters": dict(self.parameters),
            "profile": self.profile,
            "itemised": self.itemised,
            "purpose": self._purpose,
        }
        given = {key: value for key, value in extras.items() if value}
        # An older reader would drop the parameters or the profile without a word.
        version = 3 if self.profile else 2 if self.parameters else 1
        return json.dumps({"version": version, "actions": self.actions, **given})

    @classmethod
    def from_json(cls, text: str) -> Self:
        try:
            fields = json.loads(text)
            version, actions = fields["version"], fields.get("actions")
            newer = version > RECIPE_VERSION
        except (ValueError, KeyError, TypeError, RecursionError):
            raise UsageError(
                f'A recipe is a JSON object with "version" and "actions", unlike {text!r:.200}.'
            ) from None
        if newer:
            raise UsageError(
                f"This recipe has version {version}, and this cgray reads up to "
                f"{RECIPE_VERSION}. Upgrade cgray."
            )
        return cls(
            actions,
            inlining=fields.get("inlining", ()),
            functions=fields.get("functions", ()),
            codegen=fields.get("codegen", ()),
            parameters=fields.get("parameters", ()),
            profile=fields.get("profile", ""),
            itemised=fields.get("itemised", False),
            _purpose=fields.get("purpose", ""),
        )


def _items(given: Any, kind: str) -> tuple[Any, ...]:
    if isinstance(given, tuple):
        return given
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise UsageError(f"A recipe takes a sequence of {kind}, not {given!r:.200}.")
    return tuple(given)


def _names(given: Any, kind: str) -> tuple[str, ...]:
    for name in (names := _items(given, kind)):
        if not isinstance(name, str):
            raise UsageError(f"A recipe's {kind} are text, unlike {name!r:.200}.")
    return names


def _decision(given: Any) -> Inlining:
    if isinstance(given, Inlining):
        return given
    try:
        named = isinstance(given, Mapping)
        callee, inline, caller, call = Inlining(**given) if named else Inlining(*given)
        if isinstance(callee, str) and isinstance(caller, str) and inline in (True, False):
            return Inlining(callee, bool(inline), caller, operator.index(call))
    except TypeError:
        pass
    raise UsageError(f"An inlining decision is (callee, inline, caller, call), not {given!r:.200}.")


def _by_function(given: Any) -> tuple[tuple[str, tuple[str, ...]], ...]:
    joined: dict[str, tuple[str, ...]] = {}
    for pair in given.items() if isinstance(given, Mapping) else _items(given, "functions"):
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], str)):
            raise UsageError(f"functions holds pairs of a name and actions, not {pair!r:.200}.")
        joined[pair[0]] = joined.get(pair[0], ()) + _names(pair[1], "actions")
    return tuple(joined.items())


def plain(recipe: Recipe) -> Recipe:
    """Only the choices that make the code, without what a search asked to know of it."""
    return dataclasses.replace(recipe, itemised=False, _purpose="")


def count_parts(recipe: Recipe) -> int:
    """How many choices a recipe holds: actions, inlining decisions, options and parameters."""
    whole = sum(map(len, (recipe.actions, recipe.inlining, recipe.codegen, recipe.parameters)))
    return whole + sum(len(actions) for _, actions in recipe.functions)


def without(recipe: Recipe, parts: Container[int]) -> Recipe:
    """A copy of a recipe without the choices in `parts`, numbered from 0 to `count_parts`."""
    numbers = itertools.count()

    def kept(choices: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(choice for choice in choices if next(numbers) not in parts)

    functions = [(name, kept(actions)) for name, actions in recipe.functions]
    return Recipe(
        functions=tuple(pair for pair in functions if pair[1]),
        actions=kept(recipe.actions),
        inlining=kept(recipe.inlining),
        codegen=kept(recipe.codegen),
        parameters=dict(kept(tuple(recipe.parameters.items()))),
        profile=recipe.profile,
    )
