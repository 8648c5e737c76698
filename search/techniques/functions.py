"""A further sequence for each function. A trial generates code for that function alone."""

import dataclasses
import random
from collections import defaultdict
from collections.abc import Iterable, Mapping

from search import Evaluation, Recipe
from search.techniques import Batches, saving
from search.techniques.mutation import Mutator

# Extracting a function costs a pass over the module, so only this many of the largest are tuned.
_MOST_FUNCTIONS = 200
_SHARED_SEQUENCES = 200
# The functions' search restarts only if the module has become smaller by this share.
_WORTH_REBASING = 0.002
_TRIALS_EACH = 24


class FunctionSearch:
    def __init__(
        self, rng: random.Random, mutator: Mutator, library: Iterable[tuple[str, ...]], width: int
    ) -> None:
        self._rng, self._mutator, self._width = rng, mutator, width
        self._library = list(library)
        self._chosen: dict[str, tuple[str, ...]] = {}
        self._base: Evaluation | None = None

    def adopt(self, recipe: Recipe) -> None:
        """Try first the sequences that a recipe gives its functions."""
        self._chosen = dict(recipe.functions)

    def improve(self, base: Evaluation, turns: int) -> Batches[Evaluation]:
        """Returns the evaluation to continue from, which has no passes for single functions."""
        earlier = self._base
        if not earlier or saving(earlier, base) > _WORTH_REBASING * (base.cost or 0):
            itemised, plain = yield [dataclasses.replace(base.recipe, itemised=True), base.recipe]
            self._rebase(plain, itemised.function_costs or {})
        # The search may be stopped at any time, so the best sequences are often combined.
        for _ in range(turns):
            yield from self._climb()
            (score,) = yield [self._combined()]
            if score.status != "ok":
                self._forget_half()
                # Only leaders are checked, so the fault may lie in a base that never led.
                if earlier and self._base is not earlier:
                    self._base = None
                    return earlier
        return base

    def _rebase(self, base: Evaluation, costs: Mapping[str, int]) -> None:
        """Restart on a new module. The sequences chosen for the last one are tried first."""
        self._base = base
        largest = sorted(costs, key=lambda name: -costs[name])[:_MOST_FUNCTIONS]
        self._weights = {name: costs[name] + 1 for name in largest}
        self._earlier, self._chosen = self._chosen, {}
        self._saved: dict[str, float] = defaultdict(float)
        self._next: dict[str, int] = defaultdict(int)

    def _combined(self) -> Recipe:
        assert self._base
        helped = sorted(pair for pair in self._chosen.items() if self._saved[pair[0]] > 0)
        return dataclasses.replace(self._base.recipe, functions=tuple(helped))

    def _forget_half(self) -> None:
        """After a failure, leave half of the functions that were changed as they are."""
        for name in self._rng.sample(sorted(self._chosen), (len(self._chosen) + 1) // 2):
            del self._chosen[name], self._weights[name]

    def _climb(self) -> Batches[None]:
        assert self._base
        for _ in range(-(-_TRIALS_EACH * len(self._weights) // self._width)):
            names = self._rng.choices(
                list(self._weights), list(self._weights.values()), k=self._width
            )
            # Sorting sends a function's trials to one worker, which has that function cached.
            trials = [(name, self._propose(name)) for name in sorted(names)]
            parents = dict(self._chosen)
            before = dict(self._saved)
            scores = yield [dataclasses.replace(self._base.recipe, functions=(x,)) for x in trials]
            for (name, actions), score in zip(trials, scores, strict=True):
                saved = saving(self._base, score)
                helped = saved > before.get(name, 0)
                self._mutator.learn(parents.get(name, ()), actions, helped=helped)
                self._consider(name, actions, saved)
            self._mutator.update()

    def _propose(self, name: str) -> tuple[str, ...]:
        rng, own = self._rng, self._chosen.get(name, ())
        if name in self._earlier:
            return self._earlier.pop(name)
        if self._next[name] < len(self._library) and rng.random() < 0.6:
            self._next[name] += 1
            sequence = self._library[self._next[name] - 1]
            return (*own, *sequence) if rng.random() < 0.5 and len(own) < 24 else sequence
        return self._mutator.mutate(own, at_end=0.5)

    def _consider(self, name: str, actions: tuple[str, ...], saved: float) -> None:
        own = self._chosen.get(name, ())
        if saved > self._saved[name]:
            self._chosen[name], self._saved[name] = actions, saved
            # A sequence that helps one function often helps others of the module.
            is_new = actions not in self._library and len(actions) <= 8
            if is_new and len(self._library) < _SHARED_SEQUENCES:
                self._library.append(actions)
        elif saved == self._saved[name] and len(actions) < len(own):
            self._chosen[name] = actions
