"""The base class of search algorithms, and what they are told about a problem."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any, ClassVar

from cgray.compilers.parameters import Parameter
from cgray.compilers.recipe import Recipe
from cgray.evaluation.outcomes import Evaluation


@dataclass(frozen=True, kw_only=True)
class Problem:
    passes: tuple[str, ...]
    """The actions to choose from. GCC has none."""
    baseline: Evaluation
    """The compiler's own level, or with `start=scratch` the empty recipe."""
    objective: str
    """Its name."""
    is_screened: bool = True
    """Whether costs come from the compiler alone. Only then are there `function_costs`."""
    functions: Mapping[str, int] = field(default_factory=dict)
    """The unoptimised input's functions, and their instructions.

    For GCC: those that may have parameters of their own, and their bytes in the baseline."""
    calls: tuple[tuple[str, str, int], ...] = ()
    """The caller, callee and number of each call that `Recipe.inlining` may decide."""
    codegen: tuple[str, ...] = ()
    """The options that `Recipe.codegen` may name for this target."""
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    """The options that `Recipe.parameters` may set: each a `Flag`, `Choice` or `Integer`."""
    are_parameters_optional: bool = False
    """True with clang unless the user gave the key. Only `auto` then searches them."""
    function_parameters: tuple[str, ...] = ()
    """Those that `Recipe.functions` may set for one function, as `name=value`.

    With clang they hold while that function's own actions run."""
    target: str = ""
    """The triple that the code is for."""
    benchmark: str = ""
    """Its name."""
    start: str = "baseline"
    """The key of that name. With `scratch`, a recipe that holds clang's pipeline is invalid."""
    observations: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """Of the unoptimised input, for the names that the algorithm lists."""
    budget: int | None = None
    """`budget.evaluations`, which counts the baseline. None unless the algorithm `uses_budget`."""
    _function_codegen: Mapping[str, Parameter] = field(default_factory=dict)
    """The settings of code generation that `Recipe.functions` may give one function."""
    _readers: Mapping[str, str] = field(default_factory=dict)
    """For a parameter of one function, an action that reads it."""
    _features: tuple[float, ...] = ()
    """What a prior knows of the program."""
    _hot: Mapping[str, float] = field(default_factory=dict)
    """With a profile: the hot functions, and their shares of its counts, the greatest first."""
    _alternatives: tuple["Problem", ...] = ()
    """For an image, what each compiler offers. Their baselines' costs are not yet known."""
    _starts: tuple[Recipe, ...] = ()
    """For an image, the recipes to try first."""


@dataclass(kw_only=True)
class Algorithm(ABC):
    """Asks for candidates and is told their scores, in the order that it asked.

    Make a subclass a dataclass, and its fields become `algorithm.NAME=` keys. It must draw all
    its randomness from `rng` and never read the clock, or its runs can't be repeated or resumed.
    """

    lookahead: int = 32
    """How many candidates may await their scores. It bounds the workers that one search uses."""

    observations: ClassVar[Sequence[str]] = ()
    """The names of the environment's observations that it is to get with each score."""
    uses_budget: ClassVar[bool] = False
    """Whether it reads `Problem.budget`. Its searches then can't be given more later."""

    _can_restart = False
    """Whether it can go on from a log that another version of it wrote, by `_restart`."""

    def start(self, problem: Problem, rng: Random) -> None:
        """Called once, on a fresh copy, before the first `ask`."""
        self.problem = problem
        self.rng = rng

    @abstractmethod
    def ask(self) -> Recipe | None:
        """The next candidate. None waits for a score, or ends the search if none is owed."""

    def tell(self, evaluation: Evaluation) -> None:  # noqa: B027
        """The score of the oldest candidate that is still owed one."""

    # The driver uses the members below on every algorithm. Their prefix keeps them apart from the
    # private names of users' subclasses.

    @property
    def _cgray_code(self) -> list[object]:
        """The functions and objects that it was given, whose source is part of its own."""
        return [x for x in vars(self).values() if callable(x)]

    def _cgray_stored(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Its fields as a run records them."""
        return fields

    def _cgray_for_search(self, benchmark: str, seed: int) -> "Algorithm | None":
        """With only what that search needs. None leaves the search out."""
        return self

    @property
    def _cgray_most_workers(self) -> int:
        """About how many workers one search keeps busy."""
        return max(1, self.lookahead // 2)

    @property
    def _cgray_inputs(self) -> dict[str, str]:
        """A hash of each file that decides what it asks, for the run to record."""
        return {}

    def _cgray_conclusion(self) -> Recipe | None:
        """What to build as the time runs out, if it expects that to beat all that was built."""
        return None

    def _restart(self, best: Evaluation, rng: Random) -> None:
        """Forget all that is owed and learned, and search on from `best`."""
        raise NotImplementedError
