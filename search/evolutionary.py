"""Evolutionary search: a steady-state genetic algorithm, seeded with the baseline."""

import random
from collections import deque
from dataclasses import dataclass

from cachetools import LRUCache

from cgray.compilers.recipe import count_parts
from search import Algorithm, Evaluation, Problem, Recipe
from search.techniques import edits, moves

__all__ = ["Evolutionary"]

# With a larger lookahead, most children of a generation are made before any is scored.
_NARROW = 64
_REMEMBERED, _TRIES, _MOST_MERGED = 100_000, 20, 8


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
        self._asked: LRUCache[Recipe, bool] = LRUCache(_REMEMBERED)
        self._parents: deque[Evaluation] = deque()
        self._gains: LRUCache[Recipe, list[Evaluation]] = LRUCache(self.population)
        """For a parent, the children that beat it."""
        self._merged: deque[tuple[Evaluation, Recipe]] = deque(maxlen=_MOST_MERGED)

    def ask(self) -> Recipe | None:
        if not (self.problem.passes or self._space):
            return None
        for _ in range(_TRIES if self._is_wide else 1):
            parent, child = self._merged.pop() if self._merged else self._child(self._parent())
            if child not in self._asked:
                break
        self._asked[child] = True
        self._parents.append(parent)
        return child

    @property
    def _is_wide(self) -> bool:
        """Whether it avoids repeats, and merges the gains of a parent's children."""
        return self.lookahead > _NARROW

    _can_restart = _is_wide

    def _restart(self, best: Evaluation, rng: random.Random) -> None:
        self.start(self.problem, rng)
        self._individuals = [best]

    def _child(self, chosen: Evaluation) -> tuple[Evaluation, Recipe]:
        rng, space, has_passes = self.rng, self._space, bool(self.problem.passes)
        parent = chosen.recipe
        actions, values = list(parent.actions), dict(parent.parameters)
        if rng.random() < self.crossover:
            other = self._parent().recipe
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
        return chosen, Recipe(tuple(actions[: self.length]), parameters=values)

    def tell(self, evaluation: Evaluation) -> None:
        parent = self._parents.popleft()
        if evaluation.status != "ok":
            return
        if self._is_wide and evaluation.beats(parent):
            self._merge(parent, evaluation)
        # Keep one individual for each program, or copies of the best would crowd out the rest.
        by_state = {x.state: x for x in self._individuals}
        same = by_state.get(evaluation.state)
        if same is None or count_parts(evaluation.recipe) < count_parts(same.recipe):
            by_state[evaluation.state] = evaluation
            ranked = sorted(by_state.values(), key=lambda x: (x.cost, count_parts(x.recipe)))
            self._individuals = ranked[: self.population]

    def _merge(self, parent: Evaluation, child: Evaluation) -> None:
        """Gains in different places often add up. If they clash, the larger is kept."""
        gains = self._gains.setdefault(parent.recipe, [])
        if any(x.state == child.state for x in gains):
            return
        gains[:] = sorted([*gains, child], key=lambda x: x.cost or 0)[:_MOST_MERGED]
        if len(gains) > 1 and child in gains:
            old = parent.recipe.parameters
            changed = (x for y in gains[::-1] for x in y.recipe.parameters.items() - old.items())
            actions = edits.merge(parent.recipe.actions, (x.recipe.actions for x in gains))
            merged = Recipe(actions[: self.length], parameters={**old, **dict(changed)})
            self._merged.append((gains[0], merged))

    def _parent(self) -> Evaluation:
        rank = min(self.rng.choices(range(len(self._individuals)), k=self.tournament))
        return self._individuals[rank]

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
