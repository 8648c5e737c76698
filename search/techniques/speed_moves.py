"""The changes that are tried for speed: to the whole unit, and to each of its hottest functions."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cgray.compilers.parameters import PROFILE, Flag, Value, setting
from cgray.compilers.recipe import Inlining
from search import Problem, Recipe

_HOTTEST, _LEAST_SHARE = 4, 0.05
_CODEGEN = """tune-znver3 tune-skylake no-cmov-conversion no-machine-licm no-machine-sink no-lsr
no-scheduling no-shrink-wrap no-tail-duplication few-jump-tables interprocedural-registers
aggressive-machine-cse"""
_TIDYING = ("instcombine", "simplifycfg-late")
# By name, the passes to run after clang's pipeline.
_PASSES = {
    "twice": ("O3",),
    "threading": ("dfa-jump-threading", "sroa", "jump-threading", "gvn", *_TIDYING),
    "hoisting": ("gvn-hoist", "licm", *_TIDYING),
    "range checks": ("irce", "loop-flatten", *_TIDYING),
    "speculation": ("simplifycfg-speculate", "instcombine"),
    "memory": ("load-store-vectorizer", "mergeicmps", "instcombine"),
}
_FOR_LLVM_FUNCTION: dict[str, list[tuple[str, ...]]] = {
    "unroll": [(f"unroll-count={count}", "loop-unroll", "instcombine") for count in (2, 4)],
    "switch": [("jump-tables=false",)],
    "select": [("two-entry-phi-node-folding-threshold=12", "simplifycfg-speculate")],
}
_FOR_GCC_FUNCTION = """unroll-loops tree-loop-vectorize tree-slp-vectorize tracer if-conversion
schedule-insns ivopts tree-pre"""
# A profile switches these on, so with one, off is the change.
_ON_WITH_PROFILE = ("unroll-loops", "tracer")


class Move(NamedTuple):
    kind: str
    """parameter, codegen, passes, inline or function."""
    name: str
    value: Value | tuple[str, ...]
    function: str = ""

    @property
    def slot(self) -> tuple[str, ...]:
        """Moves that share it exclude each other."""
        return self.kind, self.name, self.function

    @property
    def label(self) -> str:
        """What a prior knows it by, on any program."""
        value = " ".join(self.value) if isinstance(self.value, tuple) else self.value
        return f"{self.kind} {setting(self.name, value)}"


def every(problem: Problem, *, functions: bool, inlining: bool, codegen: bool) -> list[Move]:
    """The last three are the keys of `auto` of those names."""
    found = [
        Move("parameter", name, value)
        for name, parameter in problem.parameters.items()
        for value in parameter.alternatives()
    ]
    hottest = [x for x, share in problem._hot.items() if share >= _LEAST_SHARE][:_HOTTEST]
    if problem.passes:
        found += (Move("passes", name, True) for name in _PASSES)
        options = (x for x in _CODEGEN.split() if codegen and x in problem.codegen)
        found += (Move("codegen", "tune" if "tune" in x else x, x) for x in options)
        called = [x for x in hottest if inlining and any(x == y[1] for y in problem.calls)]
        found += (Move("inline", "", x, y) for x, y in itertools.product((True, False), called))
    elif PROFILE in problem.parameters:
        found += (Move("parameter", x, False) for x in _ON_WITH_PROFILE if x in problem.parameters)
    for function in (x for x in hottest if functions and x in problem.functions):
        found += (Move("function", name, x, function) for name, x in _for_function(problem))
    return list(dict.fromkeys(found))


def _for_function(problem: Problem) -> Iterator[tuple[str, tuple[str, ...]]]:
    if problem.passes:
        yield from ((name, x) for name, own in _FOR_LLVM_FUNCTION.items() for x in own)
    for name in (x for x in _FOR_GCC_FUNCTION.split() if x in problem.function_parameters):
        if isinstance(flag := problem.parameters.get(name), Flag):
            yield name, (setting(name, not flag.default),)


def applied(baseline: Recipe, moves: Iterable[Move]) -> Recipe:
    values, actions = dict(baseline.parameters), baseline.actions
    functions, codegen, inlining = [*baseline.functions], [*baseline.codegen], [*baseline.inlining]
    for kind, name, value, function in sorted(moves, key=lambda x: x.slot):
        if isinstance(value, tuple):
            functions.append((function, value))
        elif kind == "parameter":
            values[name] = value
        elif kind == "codegen":
            codegen += [str(value)] * (value not in codegen)
        elif kind == "inline":
            inlining.append(Inlining(function, bool(value)))
        else:
            actions += _PASSES[name]
    chosen = {"codegen": tuple(codegen), "inlining": tuple(inlining), "functions": tuple(functions)}
    return dataclasses.replace(baseline, actions=actions, parameters=values, **chosen)  # type: ignore[arg-type]
