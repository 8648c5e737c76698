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
        self._here: Evaluation | None  # What this round's candidates extend.
        self._step: Evaluation | None  # The best of the round so far.
        self._owed: int
        self._best = problem.baseline
        self._extend(problem.baseline)

    def ask(self) -> Recipe | None:
        return self._unasked.pop() if self._unasked else None

    def tell(self, evaluation: Evaluation) -> None:
        self._owed -= 1
        if evaluation.beats(self._step):
            self._step = evaluation
        if evaluation.beats(self._best):
            self._best = evaluation
        if self._owed:
            return
        if self._step and self._step is not self._here:
            self._extend(self._step)
        else:
            self._leave_plateau()

    def _extend(self, here: Evaluation) -> None:
        passes = self.rng.sample(self.problem.passes, len(self.problem.passes))
        self._begin_round(here, [Recipe((*here.recipe.actions, name)) for name in passes])

    def _leave_plateau(self) -> None:
        """Insert a few passes anywhere in the best sequence, and descend again from there."""
        actions = self._best.recipe.actions
        cut = self.rng.randint(0, len(actions))
        detour = self.rng.choices(self.problem.passes, k=self.detour)
        self._begin_round(None, [Recipe((*actions[:cut], *detour, *actions[cut:]))])

    def _begin_round(self, here: Evaluation | None, recipes: list[Recipe]) -> None:
        self._here = self._step = here
        self._unasked, self._owed = recipes, len(recipes)


if __name__ == "__main__":
    from search.cli.main import run

    run("search", "greedy")
