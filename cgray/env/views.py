"""`env.observation` and `env.reward`, which compute what is asked for and nothing else."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import gymnasium

from cgray.base.errors import UsageError, unknown
from cgray.env.rewards import Reward
from cgray.observations.spec import ObservationSpec

if TYPE_CHECKING:
    from cgray.env.episode import Episode

T = TypeVar("T")


class UnknownSpace(UsageError, KeyError):
    __str__ = UsageError.__str__  # KeyError's would put quotes round it.


class Spaces(dict[str, T]):
    """Declarations by name. A name that is missing gets suggestions."""

    def __missing__(self, name: str) -> T:
        raise UnknownSpace(str(unknown("space", str(name), self)))


class _View(Generic[T]):
    spaces: Spaces[T]

    def __getitem__(self, name: str) -> Any:
        raise NotImplementedError

    def __getattr__(self, name: str) -> Callable[[], Any]:
        """`view.Name()` is `view["Name"]`."""
        if name not in vars(self).get("spaces", ()):
            raise AttributeError(f"There is no space called {name!r}.")
        return functools.partial(self.__getitem__, name)

    def __repr__(self) -> str:
        return f"{type(self).__name__}[{', '.join(self.spaces)}]"


class ObservationView(_View[ObservationSpec]):
    def __init__(self, episode: "Episode") -> None:
        self._episode, self.spaces = episode, episode.observations

    def __getitem__(self, name: str) -> Any:
        return self._episode.observe([self.spaces[name]])[0]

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


class RewardView(_View[Reward]):
    def __init__(self, episode: "Episode") -> None:
        self._episode, self.spaces = episode, episode.rewards

    def __getitem__(self, name: str) -> float:
        """What was earned since this reward was last computed."""
        return self._episode.reward(self.spaces[name])

    def add_space(self, space: Reward) -> None:
        if not isinstance(space, Reward):
            raise TypeError(f"Expected a cgray.Reward, not {type(space).__name__}.")
        self._episode.needs([space])  # An unknown observation is an error now, not mid-episode.
        if self._episode.running:
            space.reset(self._episode.benchmark, ObservationView(self._episode))
        self.spaces[space.name] = space
