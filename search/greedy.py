"""Greedy search: from clang's own pipeline, keep appending whichever pass helps most."""

import random
from dataclasses import dataclass

from search import Algorithm, Evaluation, Problem, Recipe

__all__ = ["Greedy"]


@dataclass(kw_only=True)
class Greedy(Algorithm):
    lookahead: int = 128
    detour: int = 4
    """How many random passes lead off a plateau."""

    def start(self, problem: Problem, rng: random.Random) -> None:
        super().start(problem, rng)
        self._current: Evaluation | None  # The sequence that this round's candidates extend.
        self._round_best: Evaluation | None
        self._pending: int  # How many of the round's candidates await their scores.
        self._best = problem.baseline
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
        passes = self.rng.sample(self.problem.passes, len(self.problem.passes))
        self._begin_round(current, [Recipe((*current.recipe.actions, name)) for name in passes])

    def _leave_plateau(self) -> None:
        """Insert a few passes anywhere in the best sequence, and descend again from there."""
        actions = self._best.recipe.actions
        cut = self.rng.randint(0, len(actions))
        detour = self.rng.choices(self.problem.passes, k=self.detour)
        self._begin_round(None, [Recipe((*actions[:cut], *detour, *actions[cut:]))])

    def _begin_round(self, current: Evaluation | None, recipes: list[Recipe]) -> None:
        self._current = self._round_best = current
        self._unasked, self._pending = recipes, len(recipes)


if __name__ == "__main__":
    from search.cli.main import run

    run("search", "greedy")
