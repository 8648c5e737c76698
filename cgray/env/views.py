"""`env.observation` and `env.reward`, which compute what is asked for and nothing else."""

import functools
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import gymnasium

from cgray.base.errors import UsageError, unknown
from cgray.observations.spec import ObservationSpec

T = TypeVar("T")


class UnknownSpace(UsageError, KeyError):
    __str__ = UsageError.__str__  # KeyError's would put quotes round it.


class Spaces(dict[str, T]):
    """Declarations by name. A name that is missing gets suggestions."""

    def __missing__(self, name: str) -> T:
        raise UnknownSpace(str(unknown("space", str(name), self)))


class View(Generic[T]):
    """`view[name]` passes the declaration of that name to `compute`."""

    def __init__(self, spaces: Spaces[T], compute: Callable[[T], Any]) -> None:
        self.spaces, self._compute = spaces, compute

    def __getitem__(self, name: str) -> Any:
        return self._compute(self.spaces[name])

    def __getattr__(self, name: str) -> Callable[[], Any]:
        """`view.Name()` is `view["Name"]`."""
        if name not in vars(self).get("spaces", ()):
            raise AttributeError(f"There is no space called {name!r}.")
        return functools.partial(self.__getitem__, name)

    def __repr__(self) -> str:
        return f"{type(self).__name__}[{', '.join(self.spaces)}]"


class ObservationView(View[ObservationSpec]):
    """`env.observation`."""

    def add_derived_space(
        self,
        id: str,
        base_id: str,
        translate: Callable[[Any], Any],
        space: gymnasium.Space[Any] | None = None,
        default_value: Any = None,
        deterministic: bool | None = None,
        platform_dependent: bool | None = None,
    ) -> None:
        """Add `translate(self[base_id])` as `id`. What is not given comes from the base."""
        self.spaces[id] = self.spaces[base_id].derive(
            id, translate, space, default_value, deterministic, platform_dependent
        )
