"""Parameters for each function. One compilation tries another change on every function."""

import dataclasses
import random
from collections import defaultdict
from collections.abc import Mapping

from cgray.compilers.parameters import Value, read_setting, setting
from search import Evaluation, Problem, Recipe
from search.techniques import Batches, moves
from search.techniques.moves import Move
from search.techniques.priors import Prior

_Values = dict[str, Value]
# How much less often a change is tried on a function whose size it has left as it was.
_IDLE_WEIGHT = 0.05
_JOINED_IDEAS = 3


class FunctionParameterSearch:
    def __init__(self, rng: random.Random, problem: Problem, prior: Prior, width: int) -> None:
        self._rng, self._prior, self._width = rng, prior, width
        self._functions = problem.functions
        self._space = {x: problem.parameters[x] for x in problem.function_parameters}
        self._own: dict[str, _Values] = {}
        """A function's values in full, so that they stand when the unit's change."""
        self._ideas: dict[str, dict[Move, float]] = defaultdict(dict)
        """The changes that are yet to be tried on a function, and what they saved elsewhere."""
        self._weights: dict[str, dict[Move, float]] = defaultdict(dict)

    def adopt(self, recipe: Recipe) -> None:
        """Start from the values that a recipe gives its functions."""
        for name, settings in recipe.functions:
            self._own[name] = moves.moved(
                self._local(recipe), self._space, map(read_setting, settings)
            )

    def observe(self, move: Move, before: Evaluation, after: Evaluation) -> None:
        """Learn from a change to the whole unit which functions it helps, and which it hurts."""
        if move[0] not in self._space or not (before.function_costs and after.function_costs):
            return
        undo = move[0], before.recipe.parameters.get(move[0])
        for name in before.function_costs.keys() & after.function_costs.keys():
            saved = before.function_costs[name] - after.function_costs[name]
            if saved > 0:
                self._ideas[name][move] = saved
            elif saved < 0 and after.beats(before):
                self._ideas[name][undo] = -saved
            elif not saved:
                self._weights[name][move] = _IDLE_WEIGHT

    def improve(self, base: Evaluation, batches: int) -> Batches[bool]:
        """`base` is itemised, and has no values for single functions. False if its own fail."""
        plain, unit = base.function_costs or {}, self._local(base.recipe)
        names = sorted(plain.keys() & self._functions.keys())
        for _ in range(batches if names else 0):
            start = {name: self._own.get(name, unit) for name in names}
            changes = [
                {x: self._propose(x, start[x], n) for x in names} for n in range(self._width - 1)
            ]
            trials = [
                {x: moves.moved(start[x], self._space, made[x]) for x in names} for made in changes
            ]
            current, *scores = yield [self._recipe(base, values) for values in (start, *trials)]
            if not (costs := current.function_costs) or current.status != "ok":
                self._forget_half()
                return False
            for name in names:
                tried = [
                    (score.function_costs[name], len(values[name]), number)
                    for number, (score, values) in enumerate(zip(scores, trials, strict=True))
                    if name in (score.function_costs or ())
                    if score.function_costs and score.status == "ok"
                ]
                now = costs.get(name, plain[name])
                better = sorted(x for x in tried if x[0] < now)
                if better and better[0][0] < plain[name]:
                    self._accept(name, trials[better[0][2]][name])
                elif plain[name] <= now:
                    self._own.pop(name, None)
                for cost, _, number in better[1:]:
                    self._ideas[name] |= dict.fromkeys(changes[number][name], now - cost)
        if self._own and names:
            (last,) = yield [self._recipe(base, {x: self._own[x] for x in names if x in self._own})]
            if last.status != "ok":
                self._forget_half()
                return False
        return True

    def _accept(self, name: str, values: _Values) -> None:
        self._own[name] = values
        # What failed to help before may help beside the new values.
        weights = self._weights[name]
        self._weights[name] = {move: min(1.0, 4 * weight) for move, weight in weights.items()}

    def _propose(self, name: str, values: _Values, number: int) -> list[Move]:
        ideas = self._ideas[name]
        for move in [x for x in ideas if values.get(x[0]) == x[1]]:
            del ideas[move]
        ranked = sorted(ideas, key=ideas.__getitem__, reverse=True)
        if len(ranked) > 1 and not number:
            return ranked[:_JOINED_IDEAS][::-1]
        if ranked:
            del ideas[ranked[0]]
            return ranked[:1]
        every, weights = moves.neighbours(values, self._space), self._weights[name]
        odds = [weights.get(x, 1.0) * (self._prior.effect(x).function_upside + 0.2) for x in every]
        # Once the likely changes are spent, several at a time are more apt to find something.
        count = 1 + (
            sum(odds) < 0.3 * sum(self._prior.effect(x).function_upside + 0.2 for x in every)
        )
        chosen = self._rng.choices(every, odds, k=self._rng.randint(count, 2 * count))
        for move in chosen:
            weights[move] = weights.get(move, 1.0) * 0.25
        return chosen

    def _recipe(self, base: Evaluation, chosen: Mapping[str, _Values]) -> Recipe:
        unit, functions = self._local(base.recipe), {}
        for name, values in chosen.items():
            differing = sorted(x for x in {*values, *unit} if values.get(x) != unit.get(x))
            wanted = ((x, values.get(x, self._space[x].default)) for x in differing)
            functions[name] = tuple(setting(x, value) for x, value in wanted if value is not None)
        return dataclasses.replace(
            base.recipe, functions=tuple(x for x in functions.items() if x[1])
        )

    def _local(self, recipe: Recipe) -> _Values:
        return {name: value for name, value in recipe.parameters.items() if name in self._space}

    def _forget_half(self) -> None:
        for name in self._rng.sample(sorted(self._own), (len(self._own) + 1) // 2):
            del self._own[name]
