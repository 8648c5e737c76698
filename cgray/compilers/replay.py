"""Applying a recipe to clean input: first its changes to the IR, then code generation."""

import dataclasses
from collections.abc import Iterable

from cgray.base.errors import UsageError
from cgray.compilers import codegen
from cgray.compilers.recipe import Inlining, Recipe
from cgray.llvm import functions
from cgray.llvm.module import Module
from cgray.llvm.passes import is_function_action
from cgray.programs.benchmark import Benchmark


def optimise(benchmark: Benchmark, recipe: Recipe) -> Module:
    """The module that a recipe gives. Its actions run as one pipeline, exactly as in `opt`."""
    module = Module(benchmark.bitcode)
    mark_calls(module, recipe.inlining)
    module.run(benchmark.pipeline(recipe.actions), benchmark.target)
    if recipe.functions:
        require_function_actions(recipe)
        pipelines = ((name, benchmark.pipeline(actions)) for name, actions in recipe.functions)
        functions.run_on_each(module, pipelines, benchmark.target)
    if codegen.NO_MINSIZE in recipe.codegen:
        functions.drop_minsize(module)
    module.verify()
    return module


def ir_part(recipe: Recipe) -> Recipe:
    """The recipe without the code generation options that leave the IR unchanged."""
    kept = tuple(name for name in recipe.codegen if name == codegen.NO_MINSIZE)
    return dataclasses.replace(recipe, codegen=kept)


def to_object(benchmark: Benchmark, recipe: Recipe, bitcode: bytes) -> bytes:
    flags = (*benchmark.flags, *codegen.flags(recipe.codegen))
    return dataclasses.replace(benchmark, flags=flags).to_object(bitcode)


def mark_calls(module: Module, inlining: Iterable[Inlining]) -> None:
    if decisions := {functions.CallSite(x.caller, x.callee, x.call): x.inline for x in inlining}:
        functions.decide_inlining(module, decisions)


def require_function_actions(recipe: Recipe) -> None:
    for name, actions in recipe.functions:
        for action in actions:
            if not is_function_action(action):
                raise UsageError(f"{action} works on a whole module, so not on {name} alone.")
