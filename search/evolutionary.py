"""Evolutionary search: a steady-state genetic algorithm, seeded with clang's own pipeline."""

import random
from dataclasses import dataclass

from search import Algorithm, Evaluation, Problem, Recipe

__all__ = ["Evolutionary"]


@dataclass(kw_only=True)
class Evolutionary(Algorithm):
    population: int = 24
    tournament: int = 3
    """How many individuals compete to be a parent."""
    crossover: float = 0.3
    """The chance that a child has two parents."""
    mutations: int = 4
    """The most changes to a child."""
    length: int = 60
    """The most actions in a candidate."""

    def start(self, problem: Problem, rng: random.Random) -> None:
        super().start(problem, rng)
        self._individuals = [problem.baseline]

    def ask(self) -> Recipe:
        actions = self._parent()
        if self.rng.random() < self.crossover:
            other = self._parent()
            actions[self.rng.randint(0, len(actions)) :] = other[self.rng.randint(0, len(other)) :]
        for _ in range(self.rng.randint(1, self.mutations)):
            self._mutate(actions)
        return Recipe(tuple(actions[: self.length]))

    def tell(self, evaluation: Evaluation) -> None:
        if evaluation.status != "ok":
            return
        # Keep one individual for each program, or copies of the best would crowd out the rest.
        by_state = {x.state: x for x in self._individuals}
        same = by_state.get(evaluation.state)
        if same is None or len(evaluation.recipe.actions) < len(same.recipe.actions):
            by_state[evaluation.state] = evaluation
            ranked = sorted(by_state.values(), key=lambda x: (x.cost, len(x.recipe.actions)))
            self._individuals = ranked[: self.population]

    def _parent(self) -> list[str]:
        rank = min(self.rng.choices(range(len(self._individuals)), k=self.tournament))
        return list(self._individuals[rank].recipe.actions)

    def _mutate(self, actions: list[str]) -> None:
        # Prefer late places: the module before a change is cached, so a late change is cheap.
        place = max(self.rng.choices(range(len(actions) + 1), k=3))
        change = self.rng.choices(("insert", "replace", "delete", "baseline"), (12, 3, 4, 1))[0]
        if change in ("replace", "delete"):
            del actions[place : place + 1]
        if change in ("replace", "insert"):
            actions.insert(place, self.rng.choice(self.problem.passes))
        if change == "baseline":
            actions[place:place] = self.problem.baseline.recipe.actions


if __name__ == "__main__":
    from search.cli.main import run

    run("search", "evolutionary")
