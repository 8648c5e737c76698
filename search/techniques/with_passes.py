"""Setting up the techniques that `auto` uses with LLVM."""

import dataclasses
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from cgray.compilers.llvm.codegen import SETTINGS
from cgray.compilers.parameters import Integer, Parameter, is_setting, read_setting, setting
from cgray.llvm.passes import default_passes, is_function_action
from search import Evaluation, Problem, Recipe
from search.techniques import Batches, Strategy, library
from search.techniques.base_recipe import Base, Improving, Step
from search.techniques.combining import Combining
from search.techniques.function_moves import Move, Moves
from search.techniques.functions import FunctionSearch
from search.techniques.inlining import InliningSearch
from search.techniques.modules import ModuleSearch
from search.techniques.mutation import FUNCTION_VARIANTS, MODULE_VARIANTS, Mutator
from search.techniques.options import OptionSearch, with_options
from search.techniques.parameters import ParameterSearch
from search.techniques.priors import Prior
from search.techniques.starts import STARTS, StartSearch, fitted

# A trial takes about a tenth of a second for functions of this many bytes or instructions.
_PART = {"size": 6000, "instructions": 3000}
# With a larger lookahead, a function is in many trials that await their scores.
_NARROW = 256
# On x86 either keeps the unwind tables small. A start has one, and many functions prefer the other.
_FRAMES = (("minsize=false", "frame-pointer=false"), ("minsize=true", "frame-pointer=true"))


class Wanted(NamedTuple):
    """The keys of `auto` of these names."""

    lookahead: int
    variants: bool
    functions: bool
    inlining: bool
    codegen: bool
    learning: bool


def with_passes(
    problem: Problem,
    start: Evaluation,
    rng: random.Random,
    wanted: Wanted,
    libraries: library.Libraries,
    prior: Prior,
    first: Sequence[Recipe] = (),
) -> Strategy:
    """`first` are starts to try before the library's."""
    # A user's own choice of passes is kept to, so the library and variants are left out.
    use_variants = wanted.variants and has_default_passes(problem)
    # Nothing is known of a user's objective. If its baseline is -Oz, it is treated as size.
    is_like_size = not problem.is_screened and problem.baseline.recipe.actions == ("Oz",)
    objective = "size" if is_like_size else problem.objective
    if not (wanted.codegen and objective == "size"):
        problem = dataclasses.replace(problem, codegen=(), _function_codegen={})
    mined, starts = library.Library(), list[Recipe]()
    local, whole = [x for x in problem.passes if is_function_action(x)], [*problem.passes]
    if use_variants:
        known = libraries.get(problem.objective) or libraries.get(objective, {})
        mined = library.for_target(known, problem.target)
        starts = mined.ranked(problem._features)
        starts = starts or ([Recipe(STARTS[objective])] if objective in STARTS else [])
        local += FUNCTION_VARIANTS
        whole += FUNCTION_VARIANTS + MODULE_VARIANTS
    own = dataclasses.replace(start.recipe, functions=(), itemised=False)
    fitting = [fitted(x, problem, own) for x in starts]
    starts = [*first[:1], *fitting[:1], *first[1:], *fitting[1:]]
    starts = [fitted(x, problem, x) for x in starts]
    tunes_functions = problem.is_screened and wanted.functions and bool(local)
    options = problem.codegen
    if tunes_functions and problem._function_codegen and starts:
        # Each function chooses these for itself, and a change to the unit's would undo that.
        shared = {*starts[0].codegen} & {*SETTINGS}
        starts = [with_options(x, {*x.codegen} - {*SETTINGS} | shared) for x in starts]
        options = tuple(x for x in options if x not in SETTINGS)
    starts = list(dict.fromkeys(starts))
    sequences = [x.actions for x in starts]
    standard = problem.baseline.recipe.actions[0] if use_variants else ""

    base, width = Base(start, estimates=problem.is_screened), max(2, wanted.lookahead // 16)
    if own != start.recipe:  # Its cost without those choices is not yet known.
        base.best = base.lowest = base.checked = dataclasses.replace(
            problem.baseline, cost=None, state=""
        )
        starts.insert(0, own)
    generating = float(objective == "size")
    modules = ModuleSearch(rng, Mutator(rng, whole, sequences, standard), sequences, width)
    parameters = ParameterSearch(rng, problem.parameters, prior, width)
    opening = max(2, wanted.lookahead // 32)
    # Each technique's step, the work of one candidate, and what it saves at first for that work.
    steps: list[tuple[Step, float, float]] = [
        (StartSearch(starts[opening:], width // 2).improve, 1 + generating, 0.002),
        (modules.improve, 1 + generating, 0.0005),
    ]
    if options:
        steps.append((OptionSearch(options, starts, width).improve, 1, 0.001))
    if problem.is_screened and wanted.inlining:
        steps.append((InliningSearch(rng, problem, width).improve, 1 + generating, 0.002))
    if problem.parameters:
        steps.append((lambda x: parameters.improve(x, 1), 1 + generating, 0.0005))
    functions = None
    if tunes_functions:
        moves = _moves(problem, rng, local, mined, learning=wanted.learning)
        part, work = _PART.get(objective, _PART["size"]), 0.4 + 0.8 * generating
        is_wide = wanted.lookahead > _NARROW
        functions = FunctionSearch(
            rng, base, moves, part=part, work=work, promise=0.004, is_wide=is_wide
        )
        functions.adopt(start.recipe)
    first_step = _or_baseline(StartSearch(starts[:opening], opening).improve, problem.baseline)
    return Combining(
        base,
        Improving(base, first_step, work=1, promise=0),
        [Improving(base, step, work=work, promise=promise) for step, work, promise in steps],
        functions,
        most=max(2, wanted.lookahead // 4),
    )


def has_default_passes(problem: Problem) -> bool:
    return set(problem.passes) >= set(default_passes())


def function_settings(problem: Problem) -> dict[str, Parameter]:
    """Every value that one function may be given."""
    passing = {name: problem.parameters[name] for name in problem.function_parameters}
    return {**passing, **problem._function_codegen}


def plain_moves(problem: Problem, passes: Sequence[str]) -> Iterator[Move]:
    """Each pass, each setting of code generation, and each parameter with a pass that reads it."""
    yield from ((x,) for x in passes)
    for name, parameter in problem._function_codegen.items():
        values = (0,) if isinstance(parameter, Integer) else parameter.alternatives()
        yield from ((setting(name, x),) for x in values)
    for name in problem.function_parameters:
        if (action := problem._readers.get(name, "")) in passes:
            yield from ((setting(name, x), action) for x in problem.parameters[name].alternatives())
    yield from (("minsize=true",),) * ("minsize" in problem._function_codegen)


def is_possible(move: Move, settings: Mapping[str, Parameter]) -> bool:
    given = map(read_setting, filter(is_setting, move))
    return bool(move) and all(name in settings and x in settings[name] for name, x in given)


def _moves(
    problem: Problem,
    rng: random.Random,
    passes: Sequence[str],
    mined: library.Library,
    *,
    learning: bool,
) -> Moves:
    settings = function_settings(problem)
    known = [x for x in (*_FRAMES, *mined.functions) if is_possible(x, settings)]
    mutator, others = Mutator(rng, passes, known), plain_moves(problem, passes)
    return Moves(rng, mutator, known, others, problem._function_codegen, learning=learning)


def _or_baseline(step: Step, baseline: Evaluation) -> Step:
    def opening(base: Evaluation) -> Batches[Evaluation]:
        found = yield from step(base)
        return baseline if found.status == "ok" and found.cost is None else found

    return opening
