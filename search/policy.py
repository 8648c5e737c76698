"""A trained policy as an algorithm. Each roll-out starts from the input, as an episode does."""

import contextlib
import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cloudpickle

from cgray.base import plugins
from cgray.base.errors import UsageError, unknown
from search import Evaluation, Recipe
from search.techniques import BatchAlgorithm, Batches
from search.techniques.acting import Actor, Odds, drawn, likeliest

__all__ = ["Policy"]

_ROLLOUTS = ("greedy", "sampled", "beam")


class _Place(NamedTuple):
    """Where a roll-out has got to."""

    actions: tuple[str, ...]
    observations: Mapping[str, Any]


@dataclass(kw_only=True)
class Policy(BatchAlgorithm):
    function: Callable[..., Any] | str = ""
    """Gives an action, odds for each, or None to stop. It may be named, as `package:function`."""
    observation: str | Sequence[str] = "Autophase"
    """What the function is given. For several names it gets a dictionary."""
    rollout: str = "greedy"
    steps: int = 45
    """The most actions in a roll-out."""
    width: int = 4
    """How many roll-outs are sampled side by side, or are kept in the beam."""
    name: str = ""
    """Tells apart several policies in one sweep, such as two checkpoints."""

    def __post_init__(self) -> None:
        if self.rollout not in _ROLLOUTS:
            raise unknown("rollout", self.rollout, _ROLLOUTS, "Give greedy, sampled or beam.")
        if not self.observation:
            raise UsageError("A policy needs an observation, such as Autophase.")
        found = self.function
        if isinstance(found, str) and plugins.is_class_name(found):
            found = plugins.find(found, "policy", "function")
        if not callable(found):
            raise UsageError(
                "A policy needs a function, as in algorithm.function=package:function, "
                f"not {self.function!r:.100}."
            )
        self._function = found

    @property
    def observations(self) -> tuple[str, ...]:  # type: ignore[override]
        return (self.observation,) if isinstance(self.observation, str) else (*self.observation,)

    @property
    def _cgray_inputs(self) -> dict[str, str]:
        """An object or closure holds its weights, which tell two trainings apart."""
        with contextlib.suppress(Exception):  # Without Ray, it need not be possible to send it.
            return {"function": hashlib.sha256(cloudpickle.dumps(self._function)).hexdigest()}
        return {}

    def _cgray_stored(self, fields: dict[str, Any]) -> dict[str, Any]:
        is_named = isinstance(self.function, str)
        return fields if is_named else fields | {"function": plugins.name_of(self.function)}

    def _batches(self) -> Batches[None]:
        self._actor = Actor(self._function, self.problem.passes)
        first = _Place((), self.problem.observations)
        if self.rollout == "sampled":
            yield from self._sampled(first)
        else:
            yield from self._beam(first, self.width if self.rollout == "beam" else 1)

    def _sampled(self, first: _Place) -> Batches[None]:
        has_choice = self._actor.is_random
        while True:
            places, asked = [first] * self.width, 0
            for _ in range(self.steps):
                odds = [self._odds(place) for place in places]
                has_choice = has_choice or any(len(x) > 1 for x in odds)
                steps = ((x, drawn(y, self.rng)) for x, y in zip(places, odds, strict=True))
                scores = yield [Recipe((*x.actions, action)) for x, action in steps if action]
                places, asked = [_place(x) for x in scores if x.status == "ok"], asked + len(scores)
            if not (has_choice and asked):  # Another round would be the same.
                return

    def _beam(self, first: _Place, width: int) -> Batches[None]:
        """Each place tries its likeliest actions, and the cheapest new modules go on."""
        places, visited = [first], set[str]()
        for _ in range(self.steps):
            scores = yield [
                Recipe((*place.actions, action))
                for place in places
                for action in likeliest(self._odds(place), width)
            ]
            visited = set() if self._actor.has_memory else visited
            places = []
            for score in sorted((x for x in scores if x.status == "ok"), key=lambda x: x.cost or 0):
                if len(places) < width and score.state not in visited:
                    visited.add(score.state)
                    places.append(_place(score))

    def _odds(self, place: _Place) -> Odds:
        return self._actor.odds(place.observations, place.actions, self.rng)


def _place(score: Evaluation) -> _Place:
    return _Place(score.recipe.actions, score.observations)


if __name__ == "__main__":
    from search.cli.main import run

    run("search", "policy")
