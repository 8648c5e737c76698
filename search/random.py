"""Random search: random passes around the compiler's own pipeline, and random parameters."""

from dataclasses import dataclass

from search import Algorithm, Recipe
from search.techniques import moves

__all__ = ["Random"]


@dataclass(kw_only=True)
class Random(Algorithm):
    lookahead: int = 256
    length: int = 24
    """The most passes in a candidate, besides clang's pipeline, and the most parameters it sets."""

    def ask(self) -> Recipe | None:
        rng, recipe = self.rng, self.problem.baseline.recipe
        if self.problem.passes:
            passes = rng.choices(self.problem.passes, k=rng.randint(1, self.length))
            cut = rng.randint(0, len(passes))
            recipe = Recipe((*passes[:cut], *recipe.actions, *passes[cut:]))
        if space := moves.wanted(self.problem):
            count = rng.randint(1, min(self.length, len(space)))
            return moves.applied(recipe, space, moves.random_moves(rng, {}, space, count))
        return recipe if self.problem.passes else None


if __name__ == "__main__":
    from search.cli.main import run

    run("search", "random")
