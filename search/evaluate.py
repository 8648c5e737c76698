"""Scoring pairs of program and passes that were made elsewhere, such as by a language model."""

from collections.abc import Iterable, Iterator

from cgray.evaluation.goal import Goal
from cgray.evaluation.task import Limits
from search.driver.pairs import Pair, Score, Terms, score_all
from search.driver.programs import Compiling
from search.driver.settings import Cluster

__all__ = ["Score", "evaluate"]


def evaluate(
    pairs: Iterable[Pair],
    *,
    objective: str = "instructions",
    copt: str = "",
    compiler: str = "clang",
    compare: bool = True,
    limit_seconds: float = 30.0,
    limit_memory_mb: int = 4096,
    workers: int | None = None,
    address: str | None = None,
) -> Iterator[Score]:
    """Yield a score for each `(id, benchmark, passes)`, in the order that they finish.

    `passes` holds names, old-style flags, pipeline text or the indices of `env.actions`, as a
    string or a list. It may also be `env.commandline()`, a `Recipe` or a recipe's JSON. `pairs` is
    read as it is needed, and may be endless. A bad pair is a failed score, never an exception.

    `compiler` may name a GCC, with `objective="size"`. `passes` then holds its flags, or a recipe.
    """
    limits = Limits(limit_seconds, limit_memory_mb)
    compiling = Compiling(copt, compiler=compiler)
    goal = Goal.of(objective, compare=compare)
    return score_all(pairs, Terms(goal, limits, compiling, Cluster(workers, address)))
