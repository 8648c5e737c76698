"""Asking an algorithm for candidates, and telling it their scores. It knows nothing of Ray."""

import asyncio
import copy
import dataclasses
import math
import random
import sys
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from cachetools import LRUCache

from cgray.base import plugins
from cgray.base.errors import CgrayError, UsageError
from cgray.compilers.recipe import Recipe
from cgray.evaluation.builds import Build
from cgray.evaluation.outcomes import Evaluation
from search.algorithm import Algorithm, Problem
from search.store.log import LogEntry

T = TypeVar("T")

_REMEMBERED = 10_000


class AlgorithmError(CgrayError):
    """An algorithm raised an exception or broke its contract. That ends only its own search."""


@dataclass(frozen=True)
class Budget:
    evaluations: int | None = None
    seconds: float | None = None

    def times(self, share: float) -> "Budget":
        if share == 1:
            return self
        evaluations = self.evaluations and max(1, round(self.evaluations * share))
        return Budget(evaluations, self.seconds and self.seconds * share)


class Scoring(Protocol):
    """What the loop needs of a `Scorer`."""

    deadline: float

    def screen(self, recipe: Recipe) -> asyncio.Future[Evaluation]: ...

    def build(self, recipe: Recipe) -> Awaitable[Build]: ...


class Loop:
    """What is asked and told, and in what order, depends only on the seed and the scores."""

    def __init__(
        self,
        name: str,
        algorithm: Algorithm,
        problem: Problem,
        seed: int,
        sink: Callable[[int, LogEntry], None],
    ) -> None:
        self.best = problem.baseline
        self.best_build: Build | None = None
        """None if the leader is the baseline, or came from the log."""
        self.objects = {} if problem.is_screened else {self.best.state: self.best}
        """By state, what was told of each object, unless costs are only screened."""
        self.told = 0
        self.has_restarted = False
        """Whether the log came from another version of the algorithm, which asked otherwise."""
        self._name, self._sink, self._seed, self._baseline = name, sink, seed, problem.baseline
        self._algorithm = _guarded("Copying the algorithm", copy.deepcopy, algorithm)
        _guarded("start()", self._algorithm.start, problem, random.Random(seed))
        self._window: deque[Recipe] = deque()
        self._judged: LRUCache[str, Evaluation] = LRUCache(_REMEMBERED)
        self._failed: LRUCache[Recipe, Evaluation] = LRUCache(_REMEMBERED)

    async def replay(self, log: Iterator[LogEntry], evaluations: int | None) -> float:
        """Tell the algorithm what an earlier run logged. Returns the seconds spent then."""
        elapsed = 0.0
        for entry in log:
            if self.has_restarted or not await self.retell(entry, evaluations):
                if not self._algorithm._can_restart:
                    raise UsageError(
                        f"Can't resume {self._name}: the algorithm now asks for something else "
                        f"at evaluation {self.told}. Restore its code, or start a new run."
                    )
                self.has_restarted = True
                self._note(entry.evaluation, entry.checked)
                self.told += 1
            elapsed = entry.elapsed
        return elapsed

    async def catch_up(self, scorer: Scoring, *, is_exact: bool) -> None:
        """After `replay`, go on from the best logged candidate that still passes the checks.

        `is_exact` says whether building a candidate again must give its logged cost.
        """
        if not self._algorithm._can_restart:
            return
        if is_exact:
            leaders = [x for x in self._judged.values() if x.beats(self._baseline)]
            self.best = self._baseline
            for logged in sorted(leaders, key=lambda x: x.cost or 0):
                if (build := await scorer.build(logged.recipe)).evaluation.cost == logged.cost:
                    self.best, self.best_build = logged, build
                    break
                del self._judged[logged.state]
                self.has_restarted = True
        if self.has_restarted:
            self._window.clear()
            rng = random.Random(f"{self._seed}/{self.told}")
            _guarded("start()", self._algorithm._restart, self.best, rng)

    async def retell(self, entry: LogEntry, evaluations: int | None) -> bool:
        """Tell one logged entry. False if the algorithm asked for something else."""
        if self.told:
            self._fill(evaluations)
            if not self._window or self._window.popleft() != entry.evaluation.recipe:
                return False
            self._tell(entry.evaluation, entry.checked)
        self.told += 1
        if self.told % 1000 == 0:
            await asyncio.sleep(0)  # Other searches share this thread.
        return True

    async def run(
        self, scorer: Scoring, evaluations: int | None, start: float, until: int = sys.maxsize
    ) -> None:
        """Search until the budget or the scorer's deadline. `start` is on the monotonic clock.

        `until` pauses it at that many evaluations, without changing what the algorithm is asked.
        """
        if not self.told:
            self._record(LogEntry(self.best, True, 0.0))
        scores: deque[asyncio.Future[Evaluation] | Evaluation] = deque()
        while time.monotonic() < scorer.deadline and self.told < until:
            self._fill(evaluations)
            for place in range(len(scores), min(len(self._window), until - self.told)):
                recipe = self._window[place]
                scores.append(self._failed.get(recipe) or scorer.screen(recipe))
            if not scores:
                return
            score = scores.popleft()
            try:
                async with asyncio.timeout(seconds_until(scorer.deadline)):
                    screened = score if isinstance(score, Evaluation) else await score
                    evaluation, checked = await self._judge(screened, scorer)
            except TimeoutError:
                return
            self._window.popleft()
            self._tell(evaluation, checked)
            self._record(LogEntry(evaluation, checked, time.monotonic() - start))

    def _fill(self, evaluations: int | None) -> None:
        room = min(self._algorithm.lookahead, (evaluations or math.inf) - self.told)
        while (
            len(self._window) < room
            and (recipe := _guarded("ask()", self._algorithm.ask)) is not None
        ):
            _require_recipe(recipe)
            self._window.append(recipe)

    async def _judge(self, screened: Evaluation, scorer: Scoring) -> tuple[Evaluation, bool]:
        """Deleting needed code makes a program smaller, so nothing may lead unchecked."""
        # Whether this was screened before or after its object failed must not show in the log.
        if (earlier := self.objects.get(screened.state)) and earlier.status != "ok":
            return dataclasses.replace(earlier, recipe=screened.recipe), False
        if not screened.beats(self.best):
            return screened, False
        if known := self._judged.get(screened.state):
            return dataclasses.replace(known, recipe=screened.recipe), False
        build = await scorer.build(screened.recipe)
        real = build.evaluation
        if real.beats(self.best):
            self.best_build = build
        return dataclasses.replace(
            screened, status=real.status, cost=real.cost, error=real.error, metrics=real.metrics
        ), True

    def _tell(self, evaluation: Evaluation, checked: bool) -> None:
        self._note(evaluation, checked)
        _guarded("tell()", self._algorithm.tell, evaluation)

    def _note(self, evaluation: Evaluation, checked: bool) -> None:
        if checked:
            self._judged[evaluation.state] = evaluation
            if evaluation.beats(self.best):
                self.best = evaluation
        elif evaluation.status in ("crash", "timeout", "oom") and not evaluation.state:
            self._failed[evaluation.recipe] = evaluation
        if self.objects and evaluation.state and (checked or evaluation.state not in self.objects):
            self.objects[evaluation.state] = evaluation

    def _record(self, entry: LogEntry) -> None:
        self._sink(self.told, entry)
        self.told += 1


def _guarded(doing: str, function: Callable[..., T], *args: Any) -> T:
    try:
        return function(*args)
    except (Exception, SystemExit) as error:
        raise AlgorithmError(plugins.failure(doing, error)) from error


def _require_recipe(recipe: object) -> None:
    """One that can't be logged would end the searches that share its shard."""
    if not isinstance(recipe, Recipe):
        raise AlgorithmError(f"ask() must give a Recipe or None, not {recipe!r}.")
    try:
        "".join(recipe.actions).encode()
        hash(recipe)
        if not recipe.is_pipeline:
            recipe.to_json()
    except (TypeError, ValueError, AttributeError) as error:
        raise AlgorithmError(f"ask() gave a malformed recipe, {recipe!r}: {error}.") from None


def seconds_until(deadline: float) -> float | None:
    return None if deadline == math.inf else deadline - time.monotonic()
