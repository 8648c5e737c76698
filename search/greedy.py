"""Greedy search: from the baseline, keep adding whichever pass or parameter helps most."""

import dataclasses
import random
from dataclasses import dataclass

from search import Algorithm, Evaluation, Problem, Recipe
from search.techniques import moves

__all__ = ["Greedy"]


@dataclass(kw_only=True)
class Greedy(Algorithm):
    lookahead: int = 128
    detour: int = 4
    """How many random passes, and changes to parameters, lead off a plateau."""

    def start(self, problem: Problem, rng: random.Random) -> None:
        super().start(problem, rng)
        self._current: Evaluation | None  # The sequence that this round's candidates extend.
        self._round_best: Evaluation | None
        self._pending: int  # How many of the round's candidates await their scores.
        self._best, self._space = problem.baseline, moves.wanted(problem)
        self._extend(problem.baseline)

    def ask(self) -> Recipe | None:
        return self._unasked.pop() if self._unasked else None

    def tell(self, evaluation: Evaluation) -> None:
        self._pending -= 1
        if evaluation.beats(self._round_best):
            self._round_best = evaluation
        if evaluation.beats(self._best):
            self._best = evaluation
        if self._pending:
            return
        if self._round_best and self._round_best is not self._current:
            self._extend(self._round_best)
        else:
            self._leave_plateau()

    def _extend(self, current: Evaluation) -> None:
        recipe, space = current.recipe, self._space
        steps = [
            dataclasses.replace(recipe, actions=(*recipe.actions, x)) for x in self.problem.passes
        ]
        steps += [
            moves.applied(recipe, space, [x]) for x in moves.neighbours(recipe.parameters, space)
        ]
        self._begin_round(current, self.rng.sample(steps, len(steps)))

    def _leave_plateau(self) -> None:
        """Make a few random changes to the best recipe, and descend again from there."""
        recipe = self._best.recipe
        if self.problem.passes:
            actions, cut = recipe.actions, self.rng.randint(0, len(recipe.actions))
            detour = self.rng.choices(self.problem.passes, k=self.detour)
            recipe = dataclasses.replace(recipe, actions=(*actions[:cut], *detour, *actions[cut:]))
        changes = moves.random_moves(self.rng, recipe.parameters, self._space, self.detour)
        self._begin_round(None, [moves.applied(recipe, self._space, changes)])

    def _begin_round(self, current: Evaluation | None, recipes: list[Recipe]) -> None:
        self._current = self._round_best = current
        self._unasked, self._pending = recipes, len(recipes)


if __name__ == "__main__":
    from search.cli.main import run

    run("search", "greedy")
