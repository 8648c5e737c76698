"""Asking an algorithm for candidates, and telling it their scores. It knows nothing of Ray."""

import asyncio
import copy
import dataclasses
import math
import random
import sys
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from cachetools import LRUCache

from cgray.base import plugins
from cgray.base.errors import CgrayError, UsageError
from cgray.base.files import digest
from cgray.compilers.recipe import Recipe, plain
from cgray.evaluation.builds import Build
from cgray.evaluation.outcomes import WHOLE, Evaluation
from cgray.llvm.passes import is_standard_pipeline
from search.algorithm import Algorithm, Problem
from search.store.log import LogEntry

T = TypeVar("T")

_REMEMBERED = 10_000
# The most of a search's time that is kept for building an algorithm's conclusion.
_CONCLUDING_SHARE = 0.3
_NOT_FROM_SCRATCH = "With start=scratch, a recipe may not hold one of clang's pipelines."


_Score = asyncio.Future[Evaluation] | Evaluation | Recipe
"""A candidate that is being screened, that failed before, or that is being built."""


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
        self.build_seconds = 0.0
        """How long the last build took, with its checks."""
        self.has_restarted = False
        """Whether the log came from another version of the algorithm, which asked otherwise."""
        self._name, self._sink, self._seed, self._baseline = name, sink, seed, problem.baseline
        self._algorithm = _guarded("Copying the algorithm", copy.deepcopy, algorithm)
        _guarded("start()", self._algorithm.start, problem, random.Random(seed))
        self._window: deque[Recipe] = deque()
        self._builds: dict[Recipe, asyncio.Task[Build]] = {}
        """Those that were begun, and whose turn to be told has not yet come."""
        self._ahead: dict[Recipe, Evaluation] = {}
        """The would-be leaders among those, as they were screened."""
        self._unseen: deque[asyncio.Future[Evaluation]] = deque()
        self._is_screened, self._asks_for_builds = problem.is_screened, False
        self._is_from_scratch = problem.start == "scratch"
        self._judged: LRUCache[str, Evaluation] = LRUCache(_REMEMBERED)
        self._failed: LRUCache[Recipe, Evaluation] = LRUCache(_REMEMBERED)

    async def replay(self, log: AsyncIterator[LogEntry], evaluations: int | None) -> float:
        """Tell the algorithm what an earlier run logged. Returns the seconds spent then."""
        elapsed = 0.0
        async for entry in log:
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
            if self._window and self._window[0] == entry.evaluation.recipe:
                self._window.popleft()
                self._tell(entry.evaluation, entry.checked)
            elif entry.evaluation.recipe._purpose == "build":  # It came from `conclude`.
                self._note(entry.evaluation, entry.checked)
            else:
                return False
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
        scores: deque[_Score] = deque()
        try:
            while time.monotonic() < self._stop(scorer, start) and self.told < until:
                self._fill(evaluations)
                for place in range(len(scores), min(len(self._window), until - self.told)):
                    scores.append(self._begin(self._window[place], scorer))
                if not scores:
                    return
                async with asyncio.timeout(seconds_until(self._stop(scorer, start))):
                    evaluation, checked = await self._judged_score(scores[0], scorer)
                scores.popleft()
                self._builds.pop(recipe := self._window.popleft(), None)
                self._ahead.pop(recipe, None)
                self._tell(evaluation, checked)
                self._record(LogEntry(evaluation, checked, time.monotonic() - start))
        except TimeoutError:
            pass
        finally:
            for score in scores:
                if isinstance(score, asyncio.Future):
                    score.cancel()
            self._unseen.clear()

    async def conclude(
        self, scorer: Scoring, evaluations: int | None, start: float, deadline: float
    ) -> None:
        """If the clock ended `run`, finish the algorithm's builds, and build its conclusion.

        They are logged and not told, so a longer search goes on as if there had been none.
        """
        room = (evaluations or sys.maxsize) - self.told
        if room <= 0 or time.monotonic() >= deadline:
            return
        begun = [x for x in self._builds if x._purpose == "build"]
        last = _guarded("ask()", self._algorithm._cgray_conclusion)
        recipes = list(dict.fromkeys([*begun, *filter(None, [last])]))[-room:]
        if tasks := [self._build(x, scorer) for x in recipes]:
            await asyncio.wait(tasks, timeout=seconds_until(deadline))
        for recipe, task in zip(recipes, tasks, strict=True):
            if task.done():
                self._note(evaluation := self._built(recipe, task.result()), checked=True)
                self._record(LogEntry(evaluation, True, time.monotonic() - start))

    def abandon(self) -> None:
        for task in self._builds.values():
            task.cancel()
        self._builds.clear()
        self._ahead.clear()

    def _stop(self, scorer: Scoring, start: float) -> float:
        """An algorithm that asks for its own builds is left the time for one more."""
        kept = min(self.build_seconds, _CONCLUDING_SHARE * (scorer.deadline - start))
        return scorer.deadline - kept * self._asks_for_builds

    def _begin(self, recipe: Recipe, scorer: Scoring) -> _Score:
        if self._is_from_scratch and any(map(is_standard_pipeline, _every_action(recipe))):
            return Evaluation(recipe, "invalid", error=_NOT_FROM_SCRATCH)
        if recipe._purpose == "build":
            self._asks_for_builds = True
            self._build(recipe, scorer)
            return recipe
        if failed := self._failed.get(recipe):
            return failed
        score = scorer.screen(recipe)
        if self._is_screened and not recipe._purpose:
            self._unseen.append(score)
            score.add_done_callback(lambda _: self._build_ahead(scorer))
        return score

    def _build_ahead(self, scorer: Scoring) -> None:
        """Begin to build each candidate that beats all before it, while those are being built."""
        while self._unseen and self._unseen[0].done():
            if (score := self._unseen.popleft()).cancelled() or score.exception():
                continue
            screened = score.result()
            is_lead = all(map(screened.beats, (self.best, *self._ahead.values())))
            if is_lead and screened.state not in self._judged:
                self._ahead[screened.recipe] = screened
                self._build(screened.recipe, scorer)

    def _build(self, recipe: Recipe, scorer: Scoring) -> asyncio.Task[Build]:
        async def timed() -> Build:
            began = time.monotonic()
            build = await scorer.build(dataclasses.replace(recipe, _purpose=""))
            self.build_seconds = time.monotonic() - began
            return build

        if recipe not in self._builds:
            self._builds[recipe] = task = asyncio.create_task(timed())
            # One whose turn never comes has nobody to hear of its error.
            task.add_done_callback(lambda x: x.cancelled() or x.exception())
        return self._builds[recipe]

    async def _judged_score(self, score: _Score, scorer: Scoring) -> tuple[Evaluation, bool]:
        if isinstance(score, Recipe):
            return self._built(score, await asyncio.shield(self._build(score, scorer))), True
        screened = score if isinstance(score, Evaluation) else await score
        evaluation, checked = await self._judge(screened, scorer)
        if screened.observations:
            seen = screened.observations if evaluation.status == "ok" else {}
            evaluation = dataclasses.replace(evaluation, observations=seen)
        return evaluation, checked

    def _built(self, recipe: Recipe, build: Build) -> Evaluation:
        if build.evaluation.beats(self.best):
            self.best_build = build
        state = digest(build.code or plain(recipe))[:16]
        return dataclasses.replace(build.evaluation, recipe=recipe, state=state)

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
        if screened.recipe._purpose == "estimate":
            costs = {WHOLE: round(screened.cost or 0)}
            return dataclasses.replace(screened, cost=None, function_costs=costs), False
        if known := self._judged.get(screened.state):
            return dataclasses.replace(known, recipe=screened.recipe), False
        build = await self._build(screened.recipe, scorer)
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
        if evaluation.observations:  # They may be large, and only the algorithm needs them.
            evaluation = dataclasses.replace(evaluation, observations={})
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


def _every_action(recipe: Recipe) -> list[str]:
    return [*recipe.actions, *(x for _, choices in recipe.functions for x in choices)]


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
