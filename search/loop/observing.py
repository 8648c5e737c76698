"""The observations that an algorithm gets besides those of new candidates. None is ever stored."""

import asyncio
import dataclasses
from collections import deque
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import Any

from cgray.base.errors import CgrayError, UsageError
from cgray.compilers.recipe import Recipe
from cgray.evaluation.outcomes import Evaluation
from search.algorithm import Algorithm, Problem
from search.loop.scorer import Scorer
from search.store.log import LogEntry

_AHEAD_FOR_EACH_WORKER = 16


def observed_by(algorithm: Algorithm) -> tuple[str, ...]:
    """The names that it lists. It may also use the attribute for something else of its own."""
    names = algorithm.observations
    names = [names] if isinstance(names, str) else names
    if not (isinstance(names, list | tuple) and names and all(isinstance(x, str) for x in names)):
        return ()
    from cgray.observations.catalogue import repeatable

    try:
        return tuple(repeatable(name).id for name in names)
    except UsageError:
        if "observations" not in vars(algorithm):
            raise
        return ()


async def with_observations(problem: Problem, scorer: Scorer) -> Problem:
    """Of its input and its baseline."""
    if not scorer.task.observations:
        return problem
    of_input = _seen(await scorer.observe(Recipe()), "the input")
    of_baseline = _seen(await scorer.observe(problem.baseline.recipe), "the baseline")
    baseline = dataclasses.replace(problem.baseline, observations=of_baseline)
    return dataclasses.replace(problem, observations=of_input, baseline=baseline)


async def observed_again(log: Iterable[LogEntry], scorer: Scorer) -> AsyncIterator[LogEntry]:
    """Each entry as it was told."""
    waiting: deque[tuple[LogEntry, asyncio.Future[Evaluation] | None]] = deque()

    async def oldest() -> LogEntry:
        entry, again = waiting.popleft()
        if again is None:
            return entry
        seen = _seen(await again, "a logged candidate")
        return entry._replace(evaluation=dataclasses.replace(entry.evaluation, observations=seen))

    for entry in log:
        is_observed = scorer.task.observations and entry.evaluation.status == "ok"
        waiting.append((entry, scorer.observe(entry.evaluation.recipe) if is_observed else None))
        if len(waiting) > _AHEAD_FOR_EACH_WORKER * scorer.queue.workers:
            yield await oldest()
    while waiting:
        yield await oldest()


def _seen(evaluation: Evaluation, subject: str) -> Mapping[str, Any]:
    if evaluation.status != "ok":
        raise CgrayError(f"Could not observe {subject}: {evaluation.error}")
    return evaluation.observations
