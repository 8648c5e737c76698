"""Rewards: the base class for a user's own, and those that are built in."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

from cgray.env.views import ObservationView, Spaces, View
from cgray.programs.benchmark import Benchmark


class Reward:
    """Override `update`, and pass an instance to `env.reward.add_space`. Forks deep-copy it."""

    def __init__(
        self,
        name: str,
        observation_spaces: Sequence[str] | None = None,
        default_value: float = 0.0,
        min: float | None = None,
        max: float | None = None,
        default_negates_returns: bool = False,
        success_threshold: float | None = None,
        deterministic: bool = False,
        platform_dependent: bool = True,
    ) -> None:
        self.name = name
        self.observation_spaces = list(observation_spaces or ())
        self.default_value = default_value
        self.min = -math.inf if min is None else min
        self.max = math.inf if max is None else max
        self.default_negates_returns = default_negates_returns
        self.success_threshold = success_threshold
        self.deterministic = deterministic
        self.platform_dependent = platform_dependent

    @property
    def range(self) -> tuple[float, float]:
        return self.min, self.max

    def reset(self, benchmark: Benchmark, observation_view: ObservationView) -> None:
        """Called at the start of each episode."""

    def update(
        self, actions: list[int], observations: list[Any], observation_view: ObservationView
    ) -> float:
        """The reward since the last call, given a value for each of `observation_spaces`."""
        raise NotImplementedError

    def reward_on_error(self, episode_reward: float) -> float:
        return self.default_value - (episode_reward if self.default_negates_returns else 0.0)

    def __repr__(self) -> str:
        return self.name


class RewardView(View[Reward]):
    """`env.reward`. Indexing it gives what was earned since that reward was last computed."""

    def __init__(
        self,
        spaces: Spaces[Reward],
        compute: Callable[[Reward], float],
        start: Callable[[Reward], None],
    ) -> None:
        super().__init__(spaces, compute)
        self._start = start

    def add_space(self, space: Reward) -> None:
        if not isinstance(space, Reward):
            raise TypeError(f"Expected a cgray.Reward, not {type(space).__name__}.")
        self._start(space)
        self.spaces[space.name] = space


class _Saving(Reward):
    """The fall in a cost. It observes the cost now, at the start, and at any baseline."""

    def __init__(self, name: str, costs: list[str], *, scaled: bool, **options: Any) -> None:
        super().__init__(name, costs, default_negates_returns=True, deterministic=True, **options)
        self._scaled = scaled
        self._previous: int | None = None

    def reset(self, benchmark: Benchmark, observation_view: ObservationView) -> None:
        self._previous = None

    def update(
        self, actions: list[int], observations: list[Any], observation_view: ObservationView
    ) -> float:
        cost, initial, *baseline = observations
        saving = (initial if self._previous is None else self._previous) - cost
        self._previous = cost
        return saving / (max(initial - sum(baseline), 1) if self._scaled else 1)

    def __deepcopy__(self, _: Any) -> Self:
        return copy.copy(self)  # A deep copy is not needed, and would slow every fork.


def llvm_rewards() -> Iterator[Reward]:
    for prefix, unit in (
        ("IrInstructionCount", ""),
        ("ObjectTextSize", "Bytes"),
        ("TextSize", "Bytes"),
    ):
        costs, flags = [prefix + unit, f"{prefix}O0"], {"platform_dependent": bool(unit)}
        yield _Saving(prefix + unit, costs, scaled=False, **flags)
        yield _Saving(f"{prefix}Norm", costs, scaled=True, max=1, **flags)
        for name in (f"{prefix}O3", f"{prefix}Oz"):
            yield _Saving(name, [*costs, name], scaled=True, success_threshold=1, **flags)


def gcc_rewards() -> Iterator[Reward]:
    for name in ("asm_size", "obj_size", "size"):
        yield _Saving(name, [name, f"{name}_O0"], scaled=False)
