"""Random search: random passes before and after clang's own pipeline."""

from dataclasses import dataclass

from search import Algorithm, Recipe

__all__ = ["Random"]


@dataclass(kw_only=True)
class Random(Algorithm):
    lookahead: int = 256
    length: int = 24
    """The most passes in a candidate, besides clang's pipeline."""

    def ask(self) -> Recipe:
        passes = self.rng.choices(self.problem.passes, k=self.rng.randint(1, self.length))
        cut = self.rng.randint(0, len(passes))
        return Recipe((*passes[:cut], *self.problem.baseline.recipe.actions, *passes[cut:]))


if __name__ == "__main__":
    from search.cli.main import run

    run("search", "random")
