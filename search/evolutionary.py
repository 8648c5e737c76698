"""Evolutionary search: a steady-state genetic algorithm, seeded with clang's own pipeline."""

import random
from dataclasses import dataclass

from search import Algorithm, Evaluation, Problem, Recipe

__all__ = ["Evolutionary"]


@dataclass(kw_only=True)
class Evolutionary(Algorithm):
    population: int = 24
    tournament: int = 3
    """How many members compete to be a parent."""
    crossover: float = 0.3
    """The chance that a child has two parents."""
    mutations: int = 4
    """The most changes to a child."""
    length: int = 60
    """The most actions in a candidate."""

    def start(self, problem: Problem, rng: random.Random) -> None:
        super().start(problem, rng)
        self._members = [problem.baseline]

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
        # One member for each distinct program, or copies of the best would crowd out the rest.
        by_state = {member.state: member for member in self._members}
        twin = by_state.get(evaluation.state)
        if twin is None or len(evaluation.recipe.actions) < len(twin.recipe.actions):
            by_state[evaluation.state] = evaluation
            ranked = sorted(by_state.values(), key=lambda x: (x.cost, len(x.recipe.actions)))
            self._members = ranked[: self.population]

    def _parent(self) -> list[str]:
        rank = min(self.rng.choices(range(len(self._members)), k=self.tournament))
        return list(self._members[rank].recipe.actions)

    def _mutate(self, actions: list[str]) -> None:
        # All before a change is cached, so a late one is cheap.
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
