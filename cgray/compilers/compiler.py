"""The base class of compilers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cgray.base.errors import CompileError, UsageError
from cgray.compilers.artifact import Artifact
from cgray.compilers.parameters import Parameter
from cgray.compilers.profiles import Profile
from cgray.compilers.recipe import Recipe
from cgray.programs.benchmark import Benchmark


@dataclass(frozen=True)
class Space:
    """What a recipe may vary for one benchmark, besides parameters. `Problem` has the details."""

    has_passes: bool = False
    functions: Mapping[str, int] = field(default_factory=dict)
    calls: tuple[tuple[str, str, int], ...] = ()
    codegen: tuple[str, ...] = ()
    function_parameters: tuple[str, ...] = ()
    function_codegen: Mapping[str, Parameter] = field(default_factory=dict)
    readers: Mapping[str, str] = field(default_factory=dict)
    features: tuple[float, ...] = ()


class Screened(NamedTuple):
    cost: float | None
    """None for a trial, which has only `function_costs`."""
    state: str
    """Recipes that share it make the same program."""
    function_costs: Mapping[str, int] | None = None


class Commands(NamedTuple):
    """How to build a recipe without cgray."""

    files: Mapping[str, bytes]
    """By suffix. `.sh` is a script that makes the object, and any others are its inputs."""
    pipeline: str | None = None


class Compiler(ABC):
    """Says what may vary for one benchmark, and builds recipes for it.

    Making one is cheap, and `parameters`, `parameter`, `flags` and `commands` are safe in any
    process. The other methods may crash or hang theirs, so an `Evaluator` calls them in a child.
    What a recipe gives never depends on which recipes came before it.

    A recipe that makes no sense raises `UsageError`, and one that the compiler fails on raises
    `CompileError`.
    """

    quickest_metric = "size"
    """What to screen for when only the state is wanted."""
    offset = 0.0
    """What `screen` adds to an inexact size, so that the baseline's equals its real one."""

    def __init__(self, benchmark: Benchmark) -> None:
        self.benchmark = benchmark
        self.baseline = Recipe((benchmark.baseline,))

    @property
    def alternatives(self) -> Sequence["Compiler"]:
        """The compilers that it chooses among, if any. It builds the recipes of each."""
        return ()

    @property
    def starts(self) -> Sequence[Recipe]:
        """Recipes to try before any search."""
        return ()

    @property
    @abstractmethod
    def parameters(self) -> Mapping[str, Parameter]:
        """The options that are searched by default, each with the range that is worth trying."""

    @abstractmethod
    def parameter(self, name: str) -> Parameter:
        """An option with all the values that it takes. `UsageError` says why it can't be set."""

    @abstractmethod
    def space(self, *, is_run: bool) -> Space:
        """`is_run` says whether each winner is checked by running it."""

    @abstractmethod
    def build(self, recipe: Recipe) -> Artifact:
        """From clean input. Whatever is checked, reported or shipped is made here."""

    @abstractmethod
    def screen(self, recipe: Recipe, metric: str) -> Screened:
        """A metric of what `build` would give. It may be quicker, and need not be exact."""

    def observe(self, recipe: Recipe, metric: str, names: Sequence[str]) -> dict[str, Any]:
        """Observations of the code that `screen` would measure for this metric."""
        raise UsageError("Observations are of LLVM's IR, so they need clang, and no image.")

    def profile(self) -> Profile:
        """Run an instrumented build on the benchmark's input. Raises `CompileError` if it can't."""
        raise CompileError.could_not("take a profile", "this is not a single program")

    @abstractmethod
    def unoptimised(self) -> bytes:
        """The object whose behaviour every candidate must match."""

    @abstractmethod
    def flags(self, recipe: Recipe) -> tuple[str, ...] | None:
        """What to add to the benchmark's own flags to get this recipe. None if no flags can."""

    @abstractmethod
    def commands(self, recipe: Recipe, stem: str) -> Commands:
        """For files named `stem` and a suffix, in the folder that holds the benchmark's input."""
