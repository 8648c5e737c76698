"""A worker that plays episodes."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from cgray.base import plugins
from cgray.base.errors import CgrayError
from cgray.env.environment import LlvmEnv
from cgray.evaluation.task import Limits
from cgray.programs.benchmark import Benchmark
from search.collect import columns
from search.loop.worker import Worker
from search.techniques.acting import Actor, drawn

# A call ends after the episode that passes either, so its rows take little memory and time.
_CALL_SECONDS, _CALL_BYTES = 1.0, 8 << 20


class PolicyError(CgrayError):
    """The user's policy failed, as it would on any benchmark."""


@dataclass(frozen=True)
class Rules:
    """What all the episodes of a collection share."""

    passes: tuple[str, ...]
    extra_passes: tuple[str, ...]
    """Those that only given sequences hold."""
    observations: tuple[str, ...]
    reward: str
    steps: int | None
    seed: int
    limits: Limits
    policy: Callable[..., Any] | None
    """None draws each pass with equal odds."""


class Game(NamedTuple):
    key: str
    rules: Rules
    name: str
    benchmark: Benchmark
    sequences: Sequence[Sequence[str]] | None
    """Each episode's passes, if they are given."""


class Played(NamedTuple):
    rows: pa.RecordBatch
    episodes: int
    seconds: float


class Player(Worker):
    _env: LlvmEnv | None = None

    def play(self, game: Game, episodes: range) -> Played:
        """The first few of these episodes."""
        rules, began = game.rules, time.monotonic()
        env, schema = self._environment(game), columns.schema(rules.observations)
        batches, size = [], 0
        for episode in episodes:
            batches.append(columns.to_batch(list(_episode(env, game, episode)), schema))
            size += batches[-1].nbytes
            if size > _CALL_BYTES or time.monotonic() - began > _CALL_SECONDS:
                break
        return Played(pa.concat_batches(batches), len(batches), time.monotonic() - began)

    def close(self) -> None:
        if self._env:
            self._env.close()
        super().close()

    def _environment(self, game: Game) -> LlvmEnv:
        rules = game.rules
        self._env = self._env or LlvmEnv(
            game.benchmark,
            reward_space=rules.reward,
            passes=rules.passes,
            extra_passes=rules.extra_passes,
            engine=game.benchmark.engine,
            timeout=rules.limits.seconds,
            memory_limit=rules.limits.memory_mb << 20,
        )
        return self._env


def _episode(env: LlvmEnv, game: Game, episode: int) -> Iterator[tuple[Any, ...]]:
    """What it does depends only on the seed, the benchmark's name and its number."""
    rules, taken = game.rules, list[str]()
    choose = _chooser(game, episode, random.Random(f"{rules.seed}/{game.name}/{episode}"))
    env.reset(benchmark=game.benchmark)
    seen = [env.observation[name] for name in rules.observations]
    action = choose(seen, taken)
    while action is not None:
        after, reward, _, has_failed, info = env.step(action, rules.observations)
        taken.append(action)
        following = None if has_failed or len(taken) == rules.steps else choose(after, taken)
        index = place if (place := env.action_space[action]) < len(rules.passes) else None
        outcome = reward, following is None, info.get("error_type", "ok")
        yield game.name, episode, len(taken) - 1, action, index, *outcome, *seen
        seen, action = after, following


def _chooser(
    game: Game, episode: int, rng: random.Random
) -> Callable[[list[Any], list[str]], str | None]:
    rules = game.rules
    if game.sequences is not None:
        given = iter(game.sequences[episode])
        return lambda *_: next(given, None)
    if rules.policy is None:
        return lambda *_: rng.choice(rules.passes)
    actor = Actor(rules.policy, rules.passes)

    def choose(seen: list[Any], taken: list[str]) -> str | None:
        try:
            return drawn(
                actor.odds(dict(zip(rules.observations, seen, strict=True)), taken, rng), rng
            )
        except (Exception, SystemExit) as error:
            raise PolicyError(plugins.failure(f"On {game.name}, the policy", error)) from None

    return choose
