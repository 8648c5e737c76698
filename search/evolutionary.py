"""Evolutionary search: a steady-state genetic algorithm, seeded with the baseline."""

import random
from dataclasses import dataclass

from cgray.compilers.recipe import count_parts
from search import Algorithm, Evaluation, Problem, Recipe
from search.techniques import moves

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
        self._individuals, self._space = [problem.baseline], moves.wanted(problem)

    def ask(self) -> Recipe | None:
        rng, space, has_passes = self.rng, self._space, bool(self.problem.passes)
        if not (has_passes or space):
            return None
        parent = self._parent()
        actions, values = list(parent.actions), dict(parent.parameters)
        if rng.random() < self.crossover:
            other = self._parent()
            if has_passes:
                tail = other.actions[rng.randint(0, len(other.actions)) :]
                actions[rng.randint(0, len(actions)) :] = tail
            differing = sorted({*values, *other.parameters})
            taken = [(x, other.parameters.get(x)) for x in differing if rng.random() < 0.5]
            values = moves.moved(values, space, taken)
        for _ in range(rng.randint(1, self.mutations)):
            if space and (not has_passes or rng.random() < 0.5):
                values = moves.moved(values, space, moves.random_moves(rng, values, space, 1))
            else:
                self._mutate(actions)
        return Recipe(tuple(actions[: self.length]), parameters=values)

    def tell(self, evaluation: Evaluation) -> None:
        if evaluation.status != "ok":
            return
        # Keep one individual for each program, or copies of the best would crowd out the rest.
        by_state = {x.state: x for x in self._individuals}
        same = by_state.get(evaluation.state)
        if same is None or count_parts(evaluation.recipe) < count_parts(same.recipe):
            by_state[evaluation.state] = evaluation
            ranked = sorted(by_state.values(), key=lambda x: (x.cost, count_parts(x.recipe)))
            self._individuals = ranked[: self.population]

    def _parent(self) -> Recipe:
        rank = min(self.rng.choices(range(len(self._individuals)), k=self.tournament))
        return self._individuals[rank].recipe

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
