"""From the winners of some searches, the parts that may help other programs."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from cgray.compilers.llvm.function_choices import is_seed
from cgray.compilers.llvm.options import for_functions
from cgray.compilers.parameters import is_setting
from cgray.compilers.recipe import Recipe
from search.techniques.library import Library

# Every candidate is tried on several programs, so their number is bounded.
_MOST_STARTS, _MOST_FUNCTIONS = 64, 64
# A longer recipe takes too long to try, and seldom suits another program.
_MOST_PIPELINES, _MOST_PASSES = 2, 4


def candidates(winners: Sequence[Recipe], earlier: Library) -> Library:
    """`earlier` is the library that the searches started from."""
    options = Counter(x for winner in winners for x in winner.codegen)
    values = Counter(x for winner in winners for x in winner.parameters.items())
    usual = Recipe(
        codegen=tuple(sorted(x for x, count in options.items() if 2 * count >= len(winners))),
        parameters=dict(x for x, count in values.items() if 2 * count >= len(winners)),
    )
    own = [Recipe(x.actions, codegen=x.codegen, parameters=x.parameters) for x in winners]
    usual_ones = [dataclasses.replace(usual, actions=x.actions) for x in own]
    mixed = itertools.chain.from_iterable(itertools.zip_longest(own, earlier.starts, usual_ones))
    starts = dict.fromkeys(x for x in mixed if x and _pipelines(x) <= _MOST_PIPELINES)
    moves = Counter(x for winner in winners for x in dict.fromkeys(_moves(winner)))
    found = (x for x, _ in moves.most_common())
    ranked = itertools.chain.from_iterable(itertools.zip_longest(earlier.functions, found))
    functions = dict.fromkeys(filter(None, ranked))
    return Library(tuple(starts)[:_MOST_STARTS], tuple(functions)[:_MOST_FUNCTIONS])


def _pipelines(recipe: Recipe) -> int:
    return sum(x.partition("<")[0] in ("Oz", "O3") for x in recipe.actions)


def _moves(winner: Recipe) -> Iterator[tuple[str, ...]]:
    """Code generation is kept apart from passes, or one good setting would be in every entry."""
    for _, choices in winner.functions:
        yield from ((f"{_name(x)}=0",) for x in choices if is_seed(x))
        passing = tuple(x for x in choices if not is_setting(x) or _name(x) in for_functions())
        yield tuple(sorted(x for x in choices if x not in passing and not is_seed(x)))
        if len(passing) <= _MOST_PASSES:
            yield passing


def _name(choice: str) -> str:
    return choice.partition("=")[0]
